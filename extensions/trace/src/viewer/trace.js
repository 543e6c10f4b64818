// The run's data, and what follows from it.

/**
 * @typedef {{input: number, output: number, cache_read: number, cache_write: number,
 *   reasoning: number, model_calls: number, tool_calls: number, nanodollars?: number,
 *   priced_calls?: number}} Usage
 * @typedef {{at_ms: number, from: string, to: string, step: number}} Transition
 * @typedef {{path: string, depth: number, kind: string, name: string, status: string, ran: boolean,
 *   replayed: boolean, start_ms: number, duration_ms: number, waited_ms: number,
 *   first_token_ms: ?number, input: string, output: string, error: ?{kind: string, message: string},
 *   usage: ?Usage, finish: ?string, answered_by: ?string, decided_by: ?string, marks: string[],
 *   request: ?number, transitions: Transition[], notes: {at_ms: number, label: string, text: string}[],
 *   attempt: Attempt}} Step
 * @typedef {{kind: string, name: string, by_hook?: boolean, content: [string, string][]}} Item
 * @typedef {{item: Item, isNew: boolean}} Sent
 * @typedef {{base?: number, known?: number, pieces: (number|[number, number])[], tools: number,
 *   messages: number}} Diff
 * @typedef {{started_ms: number, diagram: ?string, usage: Usage, is_turned_away: boolean,
 *   steps: Step[], items: Item[], requests: Diff[], number: number, offset_ms: number}} Attempt
 */

const MOST_ITEMS = 100000;

/** @type {{run_id: string, status: string, usage: Usage, duration_ms: number, attempts: Attempt[]}} */
const trace = JSON.parse(byId("trace").textContent);

// The attempts share one time line, without the time between them.
trace.attempts.reduce((offset_ms, attempt, index) => {
  Object.assign(attempt, { number: index + 1, offset_ms });
  for (const step of attempt.steps) step.attempt = attempt;
  return offset_ms + ((!attempt.is_turned_away && attempt.steps[0]?.duration_ms) || 0);
}, 0);
const allSteps = trace.attempts.flatMap((attempt) => attempt.steps);

/** @param {Step} step */
const statusOf = (step) => (!step.depth && step.attempt.is_turned_away ? "turned away" : step.status);

/** A replayed step was counted in the attempt that ran it. @param {Step} step */
const isProblem = (step) =>
  !step.replayed && !step.attempt.is_turned_away &&
  (!["done", "suspended"].includes(step.status) || step.marks.some((mark) => mark !== "hook"));

/** @param {Step} step */
const tokensOf = (step) => (step.ran && step.usage ? step.usage.input + step.usage.output : 0);

/** How long it worked, without the wait for its approval. @param {Step} step */
const workOf = (step) => (step.ran ? Math.max(0, step.duration_ms - step.waited_ms) : 0);

/** The first of the steps that measure most, unless that is nothing.
 * @param {Step[]} steps @param {(step: Step) => number} measure @returns {Step|undefined} */
function most(steps, measure) {
  let [best, top] = [undefined, 0];
  for (const step of steps) if (measure(step) > top) [best, top] = [step, measure(step)];
  return best;
}

/** The items that a model call does not share with the one before it. @param {Step} step */
const addedItems = ({ attempt: { requests, items }, request }) =>
  (requests[request]?.pieces ?? []).flatMap((piece) => (Array.isArray(piece) ? [] : items[piece] ?? []));

/** A model call's whole request, from its chain of differences. @param {Step} step */
function requestOf({ attempt: { requests, items }, request }) {
  const chain = [];
  for (let diff = requests[request]; diff; diff = requests[diff.base]) chain.push(diff);
  /** @type {Sent[]} */
  let sent = [];
  for (const { pieces, known = 0 } of chain.reverse()) {
    const base = sent;
    sent = [];
    for (const [position, piece] of pieces.entries()) {
      if (sent.length > MOST_ITEMS) break;
      if (Array.isArray(piece)) for (const old of base.slice(...piece)) sent.push(old.isNew ? { ...old, isNew: false } : old);
      else if (items[piece]) sent.push({ item: items[piece], isNew: position >= known });
    }
  }
  return sent;
}
