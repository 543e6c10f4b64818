// Making elements and wording numbers. Content enters the page only as text nodes.

/** @param {string} id @returns {any} */
const byId = (id) => document.getElementById(id);

/** @param {string} tag @param {string} className @param {...(Node|string)} children */
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** @param {string} tag @param {Object<string, string|number>} attributes @param {...(Node|string)} children */
function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children);
  return node;
}

/** @param {string} label @param {() => void} action */
function button(label, action) {
  return Object.assign(element("button", "", label), { onclick: action });
}

/** Takes a list, because a long one is too much for a call's arguments.
 * @param {Element} parent @param {(Node|string)[]} children */
function fill(parent, children) {
  parent.replaceChildren();
  for (const child of children) parent.append(child);
  return parent;
}

const number = new Intl.NumberFormat("en").format;

/** @param {number} ms */
function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60000) return `${(ms / 1000).toFixed(1)} s`;
  return `${Math.floor(ms / 60000)} min ${Math.floor(ms / 1000) % 60} s`;
}

/** An unknown price is never shown as nothing to pay. @param {Usage} usage */
function cost({ nanodollars = 0, priced_calls = 0, model_calls }) {
  if (!priced_calls) return "";
  const dollars = nanodollars / 1e9;
  const amount = `$${dollars && dollars < 0.001 ? dollars.toFixed(6) : dollars.toFixed(4)}`;
  return priced_calls < model_calls ? `at least ${amount}` : amount;
}

/** @param {Usage} usage */
const cacheHits = (usage) => `${usage.input ? Math.round((100 * usage.cache_read) / usage.input) : 0}%`;

/** @param {Usage} usage */
function tokens(usage) {
  const written = usage.cache_write ? `, ${number(usage.cache_write)} written to it` : "";
  const reasoning = usage.reasoning ? ` (${number(usage.reasoning)} reasoning)` : "";
  return `${number(usage.input)} tokens in (${number(usage.cache_read)} from the cache${written}), ` +
    `${number(usage.output)} out${reasoning}`;
}

/** Indents JSON if that changes nothing else: parsing rounds long numbers and drops repeated keys.
 * @param {string} text */
function indented(text) {
  try {
    const value = JSON.parse(text);
    return JSON.stringify(value) === text ? JSON.stringify(value, null, 2) : text;
  } catch {
    return text;
  }
}

