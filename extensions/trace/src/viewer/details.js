// What an opened step shows.

const LONG_TEXT = 100000;
/** Up to this many items of one sort are listed, and more are folded. */
const FEW_ITEMS = 6;
const OUTPUTS = { tool: "Result", model: "Reply" };

/** @param {Step} step */
function timeOf(step) {
  if (step.replayed) return "replayed";
  if (!step.ran) return "not run";
  return step.status === "unfinished" ? `≥ ${duration(Math.max(1, workOf(step)))}` : duration(workOf(step));
}

/** @param {Step} step */
function course(step) {
  const time = duration(workOf(step));
  if (step.replayed) return "replayed from the journal";
  if (!step.ran) return "did not run";
  if (step.status === "unfinished") return `has no ending${workOf(step) ? `, and went on for at least ${time}` : ""}`;
  return `${["approval", "human"].includes(step.kind) ? "waited" : "took"} ${time}`;
}

/** @param {Step} step */
const facts = (step) => [
  `${step.kind} ${step.name}`.trim(),
  `began at ${duration(step.start_ms)}`,
  step.waited_ms && `waited ${duration(step.waited_ms)} for approval`,
  step.kind !== "moment" && course(step),
  step.first_token_ms !== null && `first token after ${duration(step.first_token_ms)}`,
  step.answered_by && `answered by ${step.answered_by}`,
  step.usage && tokens(step.usage),
  step.usage && (cost(step.usage) ? `cost ${cost(step.usage)}` : step.ran && "cost unknown"),
  step.finish && `ended with ${step.finish}`,
  step.decided_by && `decided by ${step.decided_by}`,
].filter(Boolean).join(" · ");

/** A request has the prompt, so that is not shown twice. @param {Step} step @returns {string[][]} */
const fields = (step) => [
  [{ tool: "Arguments", model: "Prompt" }[step.kind] ?? "Input", step.request === null ? step.input : ""],
  [OUTPUTS[step.kind] ?? "Output", step.output],
  [`Error: ${step.error?.kind}`, step.error?.message ?? ""],
  ...step.notes.map(({ label, text }) => [label.charAt(0).toUpperCase() + label.slice(1), text]),
].filter(([, text]) => text);

/** @param {Item} item */
const titleOf = ({ kind, name }) => ({
  format: `answer format ${name}`, system: "system prompt", tool: `tool ${name}`,
  context: `context message from the ${name}`, message: `${name} message`,
})[kind] ?? kind;

/** @param {Item} item */
const textOf = (item) => item.content.flat().filter(Boolean).join("\n");

/** @param {Item} item @param {?RegExp} query */
const itemMatches = (item, query) => Boolean(query?.test(`${titleOf(item)}\n${textOf(item)}`));

/** All that a search looks at. An item of a request belongs to the call that first sent it.
 * @param {Step} step @returns {string[]} */
const textsOf = (step) => [
  fields(step).flat().join("\n"),
  ...addedItems(step).map((item) => `${titleOf(item)}\n${textOf(item)}`),
  facts(step),
  [step.path, step.kind, step.name, statusOf(step), ...step.marks].join(" "),
];

/** @param {string} text @param {?RegExp} query */
function passage(text, query) {
  if (text.length <= LONG_TEXT) return element("pre", "", ...marked(indented(text), query));
  const start = query ? Math.max(0, text.search(query) - LONG_TEXT / 2) : 0;
  const block = element("pre", "", start ? "…" : "", ...marked(text.slice(start, start + LONG_TEXT), query), "\n");
  block.append(button(`Show all ${number(text.length)} characters`, () => fill(block, marked(text, query))));
  return block;
}

/** @param {string[][]} pieces Labels and texts @param {?RegExp} query */
const passages = (pieces, query) => pieces.flatMap(([label, text]) =>
  [...(label ? [element("h3", "", ...marked(label, query))] : []), passage(text, query)]);

/** A `details` element whose content is made when it is first open.
 * @param {string} className @param {Element} summary @param {boolean} isOpen @param {() => Element} content */
function foldable(className, summary, isOpen, content) {
  const node = /** @type {HTMLDetailsElement} */ (element("details", className, summary));
  const build = () => node.open && node.children.length < 2 && node.append(content());
  node.addEventListener("toggle", build);
  node.open = isOpen;
  build();
  return node;
}

/** @param {Sent[]} sent */
const badges = (sent) => [
  sent.some(({ isNew }) => isNew) ? element("span", "badge new", "new") : "",
  sent.some(({ item }) => item.by_hook) ? element("span", "badge hook", "hook") : "",
];

/** @param {Sent} sent @param {?RegExp} query */
function itemView(sent, query) {
  const { item, isNew } = sent;
  const summary = element("summary", "", element("b", "", ...marked(titleOf(item), query)), ...badges([sent]),
    element("span", "preview", textOf(item).slice(0, 200)));
  const isOpen = itemMatches(item, query) || (isNew && !["tool", "settings", "format"].includes(item.kind));
  return foldable(`item${isNew ? " new" : ""}`, summary, isOpen, () => fill(element("div", ""), passages(item.content, query)));
}

/** @param {Step} step @param {?RegExp} query */
function requestView(step, query) {
  /** @type {Sent[][]} */
  const runs = [];
  for (const sent of requestOf(step)) {
    const last = runs.at(-1)?.[0];
    if (last?.item.kind === sent.item.kind && last.isNew === sent.isNew) runs.at(-1).push(sent);
    else runs.push([sent]);
  }
  const added = new Set(addedItems(step));
  const listed = (/** @type {Sent[]} */ run) => run.map((sent) => itemView(sent, added.has(sent.item) ? query : null));
  const folded = (/** @type {Sent[]} */ run) => {
    const title = `${number(run.length)} ${run[0].item.kind === "tool" ? "tools" : "messages"}`;
    const isOpen = run.some(({ item }) => added.has(item) && itemMatches(item, query));
    return foldable("item group", element("summary", "", element("b", "", title), ...badges(run)), isOpen,
      () => fill(element("div", ""), listed(run)));
  };
  const views = runs.flatMap((run) => (run.length > FEW_ITEMS ? [folded(run)] : listed(run)));
  return fill(element("div", "request"), [element("h3", "", "Request"), ...views]);
}

/** @param {Step} step @param {?RegExp} query @param {(step: Step) => void} reveal */
function details(step, query, reveal) {
  const lead = element("p", "", ...marked(facts(step), query));
  const ran = step.replayed && allSteps.findLast((other) =>
    other.path === step.path && other.kind === step.kind && !other.replayed && other.attempt.number < step.attempt.number);
  if (ran) lead.append(" ", button(`See it in attempt ${ran.attempt.number}`, () => reveal(ran)));
  const request = step.request === null ? [] : [requestView(step, query)];
  return fill(element("div", "body"), [lead, ...request, ...passages(fields(step), query)]);
}
