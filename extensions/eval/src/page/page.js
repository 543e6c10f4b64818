const PAGE_SIZE = 200;

function totals(side) {
  const { summary, spend } = side;
  const item = (name, value, note) => make("div", {}, make("dt", {}, name), make("dd", {}, value, note && make("small", {}, ` ${note}`)));
  const rate = (name, rate) => rate && item(name, percent(rate.value), interval(rate));
  const items = [
    rate("Pass rate", summary.pass_rate),
    side.repeats > 1 && rate("Pass every repeat", summary.every_repeat),
    item("Trials passed", `${number(summary.passed)} of ${number(summary.trials)}`),
    item("Errors", number(summary.errors)),
    item("Tokens", number(tokens(side))),
    spend.cost > 0 && item("Cost", spend.cost.toPrecision(3)),
    item("Median run", time(summary.median_ms)),
  ];
  return make("div", { className: side.role }, make("h3", {}, side.label), make("dl", {}, items));
}

const FILTERS = {
  "All cases": () => true,
  Failing: (result) => passes(result) < result.trials.length,
  Flaky: (result) => share(result) > 0 && share(result) < 1,
  Errors: (result) => result.trials.some((trial) => trial.error),
  ...(baseline && { Changed: (result) => rise(result) !== 0 }),
};
const ORDERS = {
  ...(baseline && { "Changed first": (result) => (rise(result) > 0 ? 1 - rise(result) : rise(result) || 2 + share(result)) }),
  "Worst first": share,
  "Slowest first": (result) => -most(result.trials.map((trial) => trial.duration_ms)),
  "Most tokens first": (result) => -most(result.trials.map(tokens)),
  "As given": () => 0,
};

const words = (value) => (value && typeof value === "object" ? Object.values(value).map(words).join(" ") : String(value));
const searched = (result) =>
  (result.words ??= words([result.case, result.trials.map((trial) => [trial.output, trial.calls, faults(trial)])]).toLowerCase());

let listed = [];

function showMore() {
  const shown = $("cases").childElementCount;
  $("cases").append(...listed.slice(shown, shown + PAGE_SIZE).map(caseRow));
  $("more").hidden = shown + PAGE_SIZE >= listed.length;
}

function list() {
  const query = $("search").value.trim().toLowerCase();
  const found = current.cases.filter(FILTERS[$("filter").value]).filter((result) => !query || searched(result).includes(query));
  const keyed = found.map((result) => [ORDERS[$("order").value](result), result]);
  listed = keyed.sort(([a], [b]) => a - b).map(([, result]) => result);
  $("count").textContent = `${number(listed.length)} of ${number(current.cases.length)} cases`;
  $("cases").replaceChildren();
  showMore();
}

document.title = $("title").textContent = baseline ? `${current.name} against ${baseline.name}` : current.name;
if (conclusion) $("notices").append(make("p", { className: conclusion[0] }, conclusion[1]));
if (current.shortfall) $("notices").append(make("p", { className: "incomplete" }, current.shortfall));
$("totals").append(...sides.map(totals));
$("rates").append(...ratePlot());
$("times").append(...histogram((trial) => trial.duration_ms, time));
$("tokens").append(...histogram(tokens, number));
$("filter").append(...Object.keys(FILTERS).map((name) => new Option(name)));
$("order").append(...Object.keys(ORDERS).map((name) => new Option(name)));
$("search").oninput = $("filter").onchange = $("order").onchange = list;
$("more").onclick = showMore;
$("close").onclick = () => $("viewer").close();
list();
