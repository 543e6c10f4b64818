// The state machine, and the tokens of each call.

const PLACES = {
  workflow: [62, 105], recovering: [215, 24], agent: [215, 186], waiting: [330, 105],
  done: [520, 186], failed: [520, 105], cancelled: [520, 24],
};
// How far an arrow bends, where the usual bend would cross a state or another arrow.
const DETOURS = { "workflow failed": 90, "workflow done": -30, "agent cancelled": -80, "agent failed": -16 };
const [HALF_WIDTH, HALF_HEIGHT] = [48, 14];
const MOST_PATH_BUTTONS = 500;

/** Where a line from a state's centre towards a point leaves its box.
 * @param {number[]} centre @param {number[]} towards */
function border([x, y], [toX, toY]) {
  const [dx, dy] = [toX - x, toY - y];
  const part = Math.min((HALF_WIDTH + 3) / Math.abs(dx), (HALF_HEIGHT + 3) / Math.abs(dy));
  return [x + dx * part, y + dy * part];
}

/** A bent arrow, so that the way back does not cover it.
 * @param {string} from @param {string} to @param {number} times */
function edge(from, to, times) {
  const [a, b] = [PLACES[from], PLACES[to]];
  const [dx, dy] = [b[0] - a[0], b[1] - a[1]];
  const bend = (DETOURS[`${from} ${to}`] ?? 22) / Math.hypot(dx, dy);
  const control = [a[0] + dx / 2 + dy * bend, a[1] + dy / 2 - dx * bend];
  const [start, end] = [border(a, control), border(b, control)];
  const line = shape("path", { class: times ? "edge taken" : "edge", d: `M${start} Q${control} ${end}` });
  const [x, y] = [0, 1].map((axis) => (start[axis] + 2 * control[axis] + end[axis]) / 4);
  return times > 1 ? [line, shape("text", { class: "times", x, y }, `×${number(times)}`)] : [line];
}

/** @param {Step} agent @param {(step: Step) => void} reveal */
function drawMachine(agent, reveal) {
  const { transitions: moves, attempt: { steps, diagram } } = agent;
  const mermaid = ((!agent.depth && diagram) || "").toLowerCase();
  const edges = new Map([...mermaid.matchAll(/(\w+) --> (\w+)/g)].map(([, from, to]) => [`${from} ${to}`, 0]));
  for (const { from, to } of moves) edges.set(`${from} ${to}`, (edges.get(`${from} ${to}`) ?? 0) + 1);
  const first = moves[0]?.from ?? mermaid.match(/\[\*\] --> (\w+)/)?.[1];
  const own = steps.indexOf(agent);
  const opening = steps[own + 1]?.depth > agent.depth ? own + 1 : own;
  const path = first ? [{ step: opening, to: first }, ...moves] : [];
  const visited = new Set(path.map((move) => move.to));
  const states = new Set([...visited, ...[...edges.keys()].flatMap((ends) => ends.split(" "))]);
  const isPlaced = (state) => Object.hasOwn(PLACES, state);

  const marker = (id) => shape("marker",
    { id, viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" },
    shape("path", { d: "M0 0 8 4 0 8z" }));
  const picture = shape("svg", { viewBox: "0 0 580 210", role: "img", "aria-label": "State machine" },
    marker("arrow"), marker("arrow-taken"));
  for (const [ends, times] of [...edges].sort((a, b) => a[1] - b[1])) {
    const [from, to] = ends.split(" ");
    if (from !== to && isPlaced(from) && isPlaced(to)) picture.append(...edge(from, to, times));
  }
  for (const state of [...states].filter(isPlaced)) {
    const [x, y] = PLACES[state];
    const marks = `state${visited.has(state) ? " taken" : ""}${state === path.at(-1)?.to ? " last" : ""}`;
    const box = { x: x - HALF_WIDTH, y: y - HALF_HEIGHT, width: 2 * HALF_WIDTH, height: 2 * HALF_HEIGHT, rx: 7 };
    picture.append(shape("g", { class: marks }, shape("rect", box), shape("text", { x, y }, state)));
  }
  fill(byId("machine"), [states.size ? picture : element("p", "", "No transition was recorded.")]);

  const shown = path.slice(0, MOST_PATH_BUTTONS).flatMap(({ step, to }) => [" → ", button(to, () => reveal(steps[step]))]);
  const more = path.length > MOST_PATH_BUTTONS ? ` and ${number(path.length - MOST_PATH_BUTTONS)} more` : "";
  fill(byId("path"), [...shown.slice(1), more]);
}

/** @param {Step[]} steps @param {(step: Step) => void} reveal */
function drawTokens(steps, reveal) {
  const calls = steps.filter(tokensOf);
  const largest = most(calls, tokensOf);
  const describe = (call, lead = "Step") => fill(byId("call"), [`${lead} ${call.path}: ${tokens(call.usage)}`]);
  if (!largest) {
    fill(byId("tokens"), []);
    fill(byId("call"), ["No model reported any tokens."]);
    return;
  }
  const [slots, gap] = [Math.max(calls.length, 8), calls.length > 150 ? 0 : 0.2];
  const bars = { cached: "", fresh: "", output: "" };
  calls.forEach(({ usage }, index) => {
    const parts = { cached: usage.cache_read, fresh: Math.max(0, usage.input - usage.cache_read), output: usage.output };
    let y = 100;
    for (const [part, count] of Object.entries(parts)) {
      const height = (100 * count) / tokensOf(largest);
      y -= height;
      bars[part] += `M${index} ${y}h${1 - gap}v${height}H${index}z`;
    }
  });
  const picture = shape("svg",
    { viewBox: `0 0 ${slots} 100`, preserveAspectRatio: "none", role: "img", "aria-label": "Tokens per model call" },
    ...Object.entries(bars).map(([part, d]) => shape("path", { class: part, d })));
  const pointedAt = (action) => (event) => {
    const { left, width } = picture.getBoundingClientRect();
    const call = calls[Math.floor(((event.clientX - left) / width) * slots)];
    if (call) action(call);
  };
  picture.onpointermove = pointedAt(describe);
  picture.onclick = pointedAt(reveal);
  fill(byId("tokens"), [picture]);
  describe(largest, "The largest is step");
}

