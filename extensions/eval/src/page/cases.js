const faults = (trial) => [
  ...(trial.error ? [trial.error.message] : []),
  ...Object.entries(trial.scores).filter(([, score]) => !score.passed).map(([name, score]) => `${name}: ${score.reason ?? "failed"}`),
];
const status = (trial) => (trial.error ? "error" : faults(trial).length ? "fail" : "pass");
const passes = (result) => result.trials.filter((trial) => status(trial) === "pass").length;
const share = (result) => passes(result) / (result.trials.length || 1);
const MARKS = { pass: "✓", fail: "✗", error: "!" };

function rise(result) {
  const before = baseline?.byId.get(result.case.id);
  return before ? share(result) - share(before) : 0;
}

function openTrace(title, runId) {
  $("viewed").textContent = title;
  $("viewer").querySelector("iframe")?.remove();
  $("viewer").append(make("iframe", { title: "Trace", sandbox: "allow-scripts", srcdoc: traces.head + traces.runs[runId] + traces.tail }));
  $("viewer").showModal();
}

const field = (name, value) => (value === undefined ? [] : [make("h3", {}, name), make("pre", {}, text(value))]);

function trialCard(side, trial) {
  const repeat = `repeat ${trial.repeat + 1}`;
  const open = () => openTrace(`${trial.case}, ${repeat} (${side.label})`, trial.run_id);
  const cost = trial.spend.cost ? `, cost ${trial.spend.cost.toPrecision(3)}` : "";
  const heading = make(
    "div",
    { className: "controls" },
    make("b", { className: status(trial) }, status(trial)),
    make("small", {}, `${repeat}, ${time(trial.duration_ms)}, ${number(tokens(trial))} tokens${cost}`),
    trial.run_id in traces.runs && make("button", { onclick: open }, "Open trace"),
  );
  const calls = trial.calls.map((call) => `${call.name} ${text(call.arguments)}${call.error ? ` → ${call.error}` : ""}`);
  const scores = Object.entries(trial.scores).map(([name, { passed, value, reason }]) => {
    const how = passed ? "pass" : "fail";
    const graded = value === Number(passed) ? "" : ` ${value}`;
    return make("p", {}, make("span", { className: how }, `${MARKS[how]} ${name}${graded}`), reason && ` ${reason}`);
  });
  return make(
    "div",
    { className: "trial" },
    heading,
    trial.error && make("p", { className: "error" }, trial.error.message),
    scores,
    field("Calls", calls.join("\n") || undefined),
    field("Answer", trial.output ?? undefined),
  );
}

function caseDetails({ id, input, expected, calls, never, metadata }) {
  const column = (side) => {
    const cards = side.byId.get(id)?.trials.map((trial) => trialCard(side, trial)) ?? [];
    const heading = baseline && make("h3", { className: side.role }, side.label);
    return make("div", {}, heading, cards.length ? cards : make("p", {}, "It did not run."));
  };
  const fields = { Input: input, Expected: expected, "Expected calls": calls, Never: never, Metadata: metadata };
  return [...Object.entries(fields).flatMap(([name, value]) => field(name, value)), make("div", { className: "sides" }, sides.map(column))];
}

function caseRow(result) {
  const marks = (result) => result?.trials.map((trial) => make("span", { className: status(trial), title: status(trial) }, MARKS[status(trial)])) ?? "new";
  const change = rise(result) > 0 ? "better" : rise(result) < 0 && "worse";
  const summary = make(
    "summary",
    {},
    make("b", {}, result.case.id),
    make("span", {}, baseline && marks(baseline.byId.get(result.case.id)), baseline && " → ", result.trials.length ? marks(result) : "not run"),
    change && make("span", { className: change }, change),
    make("small", {}, (result.trials.flatMap(faults)[0] ?? text(result.case.input)).slice(0, 300)),
  );
  const row = make("details", {}, summary);
  row.addEventListener("toggle", () => row.append(...caseDetails(result.case)), { once: true });
  return row;
}
