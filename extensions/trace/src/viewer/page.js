// The page around the charts and the waterfall.

const [search, problems, machines] = ["search", "problems", "machines"].map(byId);

/** The steps that the search and the checkbox let through. @type {Step[]} */
let shown = [];
/** @type {ReturnType<typeof drawSteps>} */
let rowOf;
/** The step that is open only because it is the current match. @type {Step|undefined} */
let match;

function drawHeader() {
  const { status, usage, attempts } = trace;
  const name = allSteps[0]?.name ?? "Run";
  document.title = `${name}: ${status} · Amphi trace`;
  fill(byId("agent"), [name]);
  fill(byId("status"), [element("span", `badge ${status}`, status)]);
  const began = new Date(attempts[0]?.started_ms).toLocaleString();
  const cut = status === "unfinished" ? " · no ending was recorded: it was still going on, or its process died" : "";
  fill(byId("run"), [`Run ${trace.run_id} · ${began}${cut}`]);
  const runs = allSteps.filter((step) => !step.depth && attempts.length > 1);
  fill(byId("attempts"), runs.map((run) => button(`Attempt ${run.attempt.number}: ${statusOf(run)}`, () => {
    showMachine(run);
    reveal(run);
  })));
  const totals = {
    "Time": `${status === "unfinished" ? "≥ " : ""}${duration(trace.duration_ms)}`,
    "Model calls": number(usage.model_calls),
    "Tool calls": number(usage.tool_calls),
    "Tokens in": number(usage.input),
    "Cache hits": cacheHits(usage),
    "Tokens out": number(usage.output),
    "Cost": cost(usage) || (usage.model_calls + usage.input + usage.output ? "unknown" : "none"),
    "Problems": number(allSteps.filter(isProblem).length),
  };
  fill(byId("totals"), Object.entries(totals).map(([label, value]) =>
    element("div", "", element("dt", "", label), element("dd", "", value))));
}

function drawExtremes() {
  // A step with work inside it is slow only because of that work, and a person's time is not work.
  const isWork = (/** @type {Step} */ step) => !["approval", "human", "moment"].includes(step.kind);
  const inner = new Map();
  const around = [];
  for (const step of allSteps) {
    around[step.depth] = step;
    const outer = around[step.depth - 1];
    const wait = step.kind === "approval" && outer?.waited_ms ? 0 : step.duration_ms;
    inner.set(outer, (inner.get(outer) ?? 0) + wait);
  }
  const ownTime = (/** @type {Step} */ step) => (step.depth && isWork(step) ? workOf(step) - (inner.get(step) ?? 0) : 0);
  const size = (/** @type {Step} */ step) => (step.kind === "tool" && !step.replayed ? step.output.length : 0);
  /** @type {[string, Step|undefined, (step: Step) => string][]} */
  const extremes = [
    ["Slowest", most(allSteps, ownTime), timeOf],
    ["Most tokens", most(allSteps, tokensOf), (step) => number(tokensOf(step))],
    ["Largest result", most(allSteps, size), (step) => `${number(size(step))} characters`],
  ];
  fill(byId("extremes"), extremes.filter(([, step]) => step).map(([label, step, amount]) =>
    button(`${label}: ${amount(step)}, step ${step.path} ${step.name.slice(0, 60)}`, () => reveal(step))));
}

const agents = allSteps.filter((step) =>
  step.kind === "agent" && !step.attempt.is_turned_away && (!step.depth || step.transitions.length));

/** @param {Step|undefined} agent */
function showMachine(agent) {
  if (!agents.includes(agent)) return;
  machines.selectedIndex = agents.indexOf(agent);
  drawMachine(agent, reveal);
}

function filter() {
  const query = queryOf(search.value);
  shown = allSteps.filter((step) =>
    (!problems.checked || isProblem(step)) && (!query || textsOf(step).some((text) => query.test(text))));
  fill(byId("count"), [`${number(shown.length)} of ${number(allSteps.length)} rows`]);
  byId("matches").hidden = !query;
  byId("steps").classList.toggle("filtered", Boolean(query || problems.checked));
  rowOf = drawSteps(shown, query, reveal);
  return query;
}

/** Opens a step and goes to it, whatever was being searched for. @param {Step} step */
function reveal(step) {
  if (search.value || problems.checked) {
    [search.value, problems.checked, match] = ["", false, undefined];
    filter();
  }
  opened.add(step);
  const node = rowOf(step, true);
  scrollToTop(node);
  node.querySelector("summary").focus({ preventScroll: true });
}

/** Opens a step that matches in place of the last one, and scrolls to its first mark.
 * @param {Step|undefined} step */
function goToMatch(step) {
  if (opened.delete(match) && shown.includes(match)) rowOf(match, true);
  if (!step) return;
  [match, place] = [opened.has(step) ? undefined : step, step];
  opened.add(step);
  const node = rowOf(step, true);
  const mark = node.querySelector("pre mark") ?? node.querySelector(".body mark");
  for (const box of node.querySelectorAll("pre:has(mark)")) {
    box.scrollBy(0, box.querySelector("mark").getBoundingClientRect().top - box.getBoundingClientRect().top - 40);
  }
  scrollToTop(node);
  if (mark && mark.getBoundingClientRect().top > innerHeight - 80) scrollBy(0, mark.getBoundingClientRect().top - innerHeight / 2);
}

/** @param {number} direction 1 or -1 */
function nextMatch(direction) {
  const index = shown.indexOf(place);
  goToMatch(shown.at(index < 0 ? 0 : (index + direction) % shown.length));
}

search.oninput = problems.onchange = () => {
  if (filter()) return goToMatch(shown[0]);
  match = undefined;
  if (shown.includes(place)) scrollToTop(rowOf(place));
};
search.onkeydown = (/** @type {KeyboardEvent} */ event) => {
  if (event.key === "Enter" && queryOf(search.value)) nextMatch(event.shiftKey ? -1 : 1);
};
byId("next").onclick = () => nextMatch(1);
byId("previous").onclick = () => nextMatch(-1);
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus({ preventScroll: byId("controls").getBoundingClientRect().top < innerHeight });
  }
});
// A browser takes what lies under the search bar to be in view.
byId("steps").addEventListener("focusin", (/** @type {{target: Element}} */ { target }) => {
  const isCovered = target.getBoundingClientRect().top < byId("controls").getBoundingClientRect().bottom;
  if (isCovered && target.matches(":focus-visible")) scrollToTop(target);
});

const attemptOf = (/** @type {Step} */ step) => (trace.attempts.length > 1 ? `attempt ${step.attempt.number}: ` : "");
fill(machines, agents.map((agent) => element("option", "", `${attemptOf(agent)}${agent.path} ${agent.name}`)));
machines.hidden = agents.length < 2;
machines.onchange = () => showMachine(agents[machines.selectedIndex]);

drawHeader();
drawExtremes();
showMachine(agents.findLast((agent) => !agent.depth));
drawTokens(allSteps, reveal);
fill(byId("axis"), [element("span", "", "0"), element("span", "", duration(trace.duration_ms))]);
filter();
