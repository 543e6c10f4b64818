const $ = (id) => document.getElementById(id);

// Children become text nodes unless they are elements, so content is never read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child != null && child !== false));
  return element;
}

const percent = (share) => `${(share * 100).toFixed(1)}%`;
const interval = (rate) => `${percent(rate.low)} to ${percent(rate.high)}`;
const number = (count) => Math.round(count).toLocaleString("en");
const time = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`);
const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
const tokens = ({ spend }) => spend.usage.input + spend.usage.output;
const most = (values) => values.reduce((a, b) => Math.max(a, b), 0);

// Keeps the digits of a whole number that is too large for a double, such as an id.
const exactly = (_, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source) ? JSON.rawJSON(context.source) : value;
const { sides, conclusion, traces } = JSON.parse($("data").textContent, exactly);
const current = sides.at(-1);
const baseline = sides.at(-2);
for (const side of sides) {
  side.role = side === current ? "current" : "baseline";
  side.label = baseline?.name === current.name ? side.role : side.name;
  side.byId = new Map(side.cases.map((result) => [result.case.id, result]));
  side.trials = side.cases.flatMap((result) => result.trials);
}
