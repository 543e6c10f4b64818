// The waterfall. Rows are made a block at a time as they near the screen, and details when opened.

const BLOCK = 100;

/** The steps that are open, which stay so when the list is drawn again. @type {Set<Step>} */
const opened = new Set();
/** The step that the reader was last at. @type {Step|undefined} */
let place;

/** @param {Step} step @param {?RegExp} query */
function preview(step, query) {
  const found = query && textsOf(step).slice(0, -1).find((text) => query.test(text));
  return excerpt(found || step.error?.message || step.output || step.input || step.notes.at(-1)?.text || "", found ? query : null);
}

/** @param {Step} step @param {?RegExp} query */
function title(step, query) {
  const [isMoment, status] = [step.kind === "moment", statusOf(step)];
  const position = step.depth || trace.attempts.length < 2 ? step.path : `attempt ${step.attempt.number}`;
  const node = element("span", "title",
    element("span", "position", isMoment ? "◆" : position),
    isMoment || !step.name ? "" : element("span", "kind", step.kind),
    element("span", "name", ...marked(step.name.slice(0, 200) || step.kind, query)),
    status === "done" ? "" : element("span", `badge ${status}`, status),
    ...step.marks.map((mark) => element("span", "badge", mark)));
  node.style.setProperty("--depth", String(Math.min(step.depth, 12)));
  return node;
}

/** The pale part is a wait: for the first token, or for approval. @param {Step} step */
function bar(step) {
  const share = (/** @type {number} */ ms, /** @type {number} */ whole) => `${Math.min(100, (100 * ms) / (whole || 1))}%`;
  const node = element("span", `bar ${statusOf(step)}`, element("i", ""));
  node.style.left = share(step.attempt.offset_ms + step.start_ms, trace.duration_ms);
  node.style.width = share(step.duration_ms, trace.duration_ms);
  node.querySelector("i").style.width = step.ran ? share(step.first_token_ms ?? step.waited_ms, step.duration_ms) : "100%";
  return node;
}

/** @param {Step} step @param {?RegExp} query @param {(step: Step) => void} reveal */
function row(step, query, reveal) {
  const { usage } = step;
  const summary = element("summary", "row",
    title(step, query),
    element("span", "preview", ...preview(step, query)),
    element("span", "number tokens", usage ? `${number(usage.input)} · ${cacheHits(usage)} · ${number(usage.output)}` : ""),
    element("span", "number time", step.kind === "moment" ? "" : timeOf(step)),
    element("span", "track", bar(step)));
  const className = `step ${step.kind}${step.replayed ? " replayed" : ""}`;
  const node = foldable(className, summary, opened.has(step), () => details(step, query, reveal));
  // Not on `toggle`, which comes later, and also for a row that was drawn open.
  summary.addEventListener("click", () => (node.open ? opened.delete(step) : opened.add(step)));
  node.addEventListener("focusin", () => (place = step));
  node.addEventListener("pointerdown", () => (place = step));
  return node;
}

/** Scrolls `node` to just below the search bar. @param {Element} node */
function scrollToTop(node) {
  scrollBy(0, node.getBoundingClientRect().top - byId("controls").offsetHeight - 4);
}

/** @type {?IntersectionObserver} */
let watcher = null;

/** Shows `steps`, and returns a function that gives the row of one of them, made anew if `isStale`.
 * @param {Step[]} steps @param {?RegExp} query @param {(step: Step) => void} reveal
 * @returns {(step: Step, isStale?: boolean) => Element} */
function drawSteps(steps, query, reveal) {
  const blocks = Array.from({ length: Math.ceil(steps.length / BLOCK) }, () => element("div", ""));
  const stepsOf = (/** @type {number} */ index) => steps.slice(index * BLOCK, (index + 1) * BLOCK);
  const build = (/** @type {number} */ index) => {
    const block = blocks[index];
    if (block && !block.firstChild) fill(block, stepsOf(index).map((step) => row(step, query, reveal)));
    return block;
  };
  watcher?.disconnect();
  watcher = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && build(blocks.findIndex((block) => block === entry.target))),
    { rootMargin: "1000px" });
  blocks.forEach((block, index) => {
    block.style.minHeight = `calc(${stepsOf(index).length} * var(--row))`;
    watcher.observe(block);
  });
  fill(byId("steps"), blocks);
  build(0);
  return (step, isStale) => {
    const index = steps.indexOf(step);
    // Open rows in the block before would push this one down if that were built later.
    build(Math.floor(index / BLOCK) - 1);
    const rows = build(Math.floor(index / BLOCK)).children;
    if (isStale) rows[index % BLOCK].replaceWith(row(step, query, reveal));
    return rows[index % BLOCK];
  };
}
