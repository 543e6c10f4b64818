import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { AmphiError, defineTool, textOf } from "amphi-web";
import type { AgentEvent, AgentOptions, Hooks, ModelAdapter, ModelRequest, Tool } from "amphi-web";
import { createPythonTool } from "amphi-web/pyodide";
import { add, agentOf, call, eventsOf, only, reported, scripted, told } from "./support.ts";

function tool(execute: Tool["execute"], more: Partial<Tool> = {}): Tool {
  return { name: "act", description: "Act.", inputSchema: { type: "object" }, execute, ...more };
}

test("a run calls a tool, and its stream and listeners get the same events", async () => {
  const usage = { type: "usage", input: 7, output: 2 } as const;
  const { model, requests } = scripted(call("add", { left: 2, right: 3 }), ["It is ", "5", usage]);
  const settings = { effort: "low", topK: 3 } as const;
  const agent = agentOf({ model, system: "Be exact.", tools: [add], settings });
  const heard: AgentEvent[] = [];
  const stop = agent.on((event) => heard.push(event));
  agent.on("text_delta", () => assert.fail("a broken listener"));
  const run = agent.run("2 + 3?");
  const events = await eventsOf(run);
  assert.deepEqual(heard, events);
  assert.ok(events.every(({ seq }, index) => seq === index + 1));
  assert.equal(events.at(-1)?.type, "run_completed");
  assert.equal(reported.splice(0).length, 2);
  assert.deepEqual([requests[0]?.system, requests[0]?.settings], ["Be exact.", settings]);
  assert.deepEqual(told(requests[1]), ["5"]);
  const { output, messages, usage: used } = await run.result;
  assert.deepEqual([output, used.input, used.tool_calls], ["It is 5", 7, 1]);

  stop();
  const history = JSON.parse(JSON.stringify(messages));
  await assert.rejects(agent.run("And?", { history }).result, /the script has ended/);
  assert.equal(requests[2]?.messages.length, 5);
  assert.equal(heard.length, events.length);
});

test("calls that are invalid, unknown or cut off never run", async () => {
  const cut = { type: "finish", reason: "length" } as const;
  const calls = [call("add", { left: "x" }), call("add", "{"), call("nope")];
  const { model, requests } = scripted(calls, [call("add", { left: 1, right: 1 }), cut], "Sorry");
  const events = await eventsOf(agentOf({ model, tools: [add] }).run("go"));
  assert.equal(only(events, "tool_started").length, 0);
  assert.match(told(requests[1]).join("|"), /left.*\|.*not JSON.*\|.*no tool named/s);
  assert.match(told(requests[2])[0]!, /cut off/);
});

test("whatever a tool throws or returns goes back to the model", async () => {
  const cases: [() => unknown, RegExp][] = [
    [() => Promise.reject(new RangeError("too far")), /^Error: too far$/],
    [() => Promise.reject({ code: 7 }), /"code":7/],
    [() => Promise.reject(undefined), /undefined/],
    [() => 1n, /^Error: .*BigInt/],
    [() => undefined, /^Done\.$/],
    [() => ({ cut: "🌞".slice(0, 1), path: "\\ud83c" }), /^{"cut":"\ufffd","path":"\\\\ud83c"}$/],
  ];
  for (const [execute, expected] of cases) {
    const { model, requests } = scripted(call("act"), "ok");
    await agentOf({ model, tools: [tool(execute)] }).run("go").result;
    assert.match(told(requests[1])[0]!, expected);
  }
});

test("a reply may be split anywhere, even inside an emoji", async () => {
  const fragments = [...'{"left":1,"right":2}'].map(
    (text) => ({ type: "tool_call_delta", index: 4, name: "add", arguments: text }) as const,
  );
  const { model, requests } = scripted(fragments, "a🌞b".split(""));
  const run = agentOf({ model, tools: [add] }).run("go");
  const deltas = only(await eventsOf(run), "text_delta").map(({ text }) => text);
  assert.deepEqual([deltas, (await run.result).output], [["a", "🌞", "b"], "a🌞b"]);
  assert.deepEqual(told(requests[1]), ["3"]);
});

test("a read-only call starts before the reply has ended", async () => {
  const { promise: started, resolve } = Promise.withResolvers<void>();
  const model: ModelAdapter = async function* ({ messages }) {
    if (messages.length > 1) return yield "ok";
    yield call("act");
    await started;
  };
  const agent = agentOf({
    model,
    tools: [tool(() => resolve(), { readOnly: true })],
    timeLimitMs: 60_000,
  });
  assert.equal((await agent.run("go").result).usage.tool_calls, 1);
});

test("a tool emits events and asks for approval", async () => {
  const act = tool(async (_, { emit, requestApproval, runId, turn }) => {
    emit({ type: "run_completed" });
    emit({ type: "my.event", seq: 99 });
    const { value } = await requestApproval({ reason: "Go on?", data: [1] });
    return { value, runId, turn };
  });
  const { model, requests } = scripted(call("act"), call("act"), "ok");
  const agent = agentOf({ model, tools: [act] });
  const answers: boolean[] = [];
  agent.on("approval_requested", ({ request: { id } }) => {
    assert.throws(() => agent.resolveApproval(id, { approved: "no" } as never), /a verdict needs/);
    const verdict = answers.length
      ? { approved: false, reason: "once" }
      : { approved: true, value: 8 };
    answers.push(agent.resolveApproval(id, verdict), agent.resolveApproval(id, verdict));
  });
  const events = await eventsOf(agent.run("go"));
  assert.deepEqual(answers, [true, false, true, false]);
  assert.deepEqual(JSON.parse(told(requests[1])[0]!), {
    value: 8,
    runId: events[0]?.run_id,
    turn: 1,
  });
  assert.match(told(requests[2])[0]!, /denied: once/);
  const from = events.findIndex(({ type }) => type === "tool_started");
  assert.deepEqual(
    events.slice(from, from + 3).map(({ type, seq }) => [type, seq - from]),
    [
      ["tool_started", 1],
      ["tool_progress", 2],
      ["my.event", 3],
    ],
  );
});

test("cancelling stops an approval and leaves a valid history", async () => {
  let [signal, ran]: [AbortSignal | undefined, boolean] = [undefined, false];
  const act = tool(async (_, context) => {
    signal = context.signal;
    await context.requestApproval("Go on?");
    ran = true;
  });
  const agent = agentOf({ model: scripted(call("act")).model, tools: [act] });
  agent.on("approval_requested", () => agent.cancel("enough"));
  const run = agent.run("go");
  const events = await eventsOf(run);
  assert.equal(only(events, "run_cancelled")[0]?.reason, "enough");
  const { id } = only(events, "approval_requested")[0]!.request;
  assert.equal(agent.resolveApproval(id, { approved: true }), false);
  const error: AmphiError = await run.result.catch((thrown) => thrown);
  assert.deepEqual(
    error.messages.map(({ role }) => role),
    ["user", "assistant", "tool"],
  );
  assert.deepEqual([error.kind, signal!.aborted, ran], ["cancelled", true, false]);
});

test("an approval that a cancellation follows at once does not go ahead", async () => {
  let ran = false;
  const act = tool(async (_, context) => (ran = (await context.requestApproval("?")).approved));
  const agent = agentOf({ model: scripted(call("act")).model, tools: [act] });
  const run = agent.run("go");
  for await (const event of run) {
    if (event.type !== "approval_requested") continue;
    agent.resolveApproval(event.request.id, { approved: true });
    agent.cancel();
  }
  assert.equal(ran, false);
});

test("leaving the loop, a signal and a new run each stop the adapter", async () => {
  for (const way of ["leave", "signal", "new run"]) {
    const closed = new EventTarget();
    const closing = once(closed, "closed");
    const model: ModelAdapter = async function* (_, { signal }) {
      try {
        yield "So far";
        if (!signal.aborted) await once(signal, "abort");
        yield "never seen";
      } finally {
        closed.dispatchEvent(new Event("closed"));
      }
    };
    const [agent, controller] = [agentOf({ model }), new AbortController()];
    const run = agent.run("go", { signal: controller.signal });
    for await (const { type } of run) {
      if (type !== "text_delta") continue;
      if (way === "leave") break;
      if (way === "signal") controller.abort();
      else agent.run("again").cancel();
    }
    const error: AmphiError = await run.result.catch((thrown) => thrown);
    assert.deepEqual([error.kind, textOf(error.messages.at(-1)!)], ["cancelled", "So far"]);
    await closing;
  }
});

test("closing an agent cancels its run, and refuses later ones", async () => {
  const agent = agentOf({ model: scripted("never").model });
  const run = agent.run("go");
  agent.close();
  agent.close();
  await assert.rejects(run.result, { kind: "cancelled" });
  await assert.rejects(agent.run("go").result, /the agent is closed/);
  assert.equal(agent.resolveApproval("id", { approved: true }), false);
});

test("limits end a run, and a timeout aborts its tool", async () => {
  let signal: AbortSignal | undefined;
  const slow = tool((_, context) => once((signal = context.signal), "abort"), { timeoutMs: 50 });
  const { model } = scripted(call("act"), "unreached");
  const run = agentOf({ model, tools: [slow], maxTurns: 1 }).run("go");
  assert.match(only(await eventsOf(run), "tool_failed")[0]!.error.message, /timed out/);
  await assert.rejects(run.result, { kind: "turn_limit" });
  assert.equal(signal?.aborted, true);
});

test("an answer that misses its format is corrected, within a bound", async () => {
  const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
  const { model, requests } = scripted("one", '```json\n{"n": 1}\n```', "a", "b", "c", "d");
  const agent = agentOf({ model, responseFormat: { schema } });
  assert.deepEqual((await agent.run("go").result).value, { n: 1 });
  assert.deepEqual(requests[0]?.response_format, { name: "answer", schema });
  await assert.rejects(agent.run("go").result, { kind: "invalid_output" });
  assert.equal(requests.length, 5);
});

test("hooks chain, and change requests, calls, results and replies", async () => {
  const seen: string[] = [];
  const first: Hooks = {
    beforeModel: ({ system }) => ({ system: `${system}!`, tools: ["add"] }),
    beforeTool: () => ({ arguments: { left: 10, right: 20 } }),
    afterTool: async (_, result) => ({ result: JSON.stringify(result) }),
    afterModel: ({ finish }) => (finish === "stop" ? { reply: "edited" } : undefined),
  };
  const second: Hooks = {
    beforeModel: ({ system }) => ({ system: `${system}?` }),
    onMessage: ({ role }) => seen.push(role),
    onRunEnd: (ending) => seen.push(ending),
  };
  const { model, requests } = scripted(call("add"), "raw");
  const tools = [add, tool(() => 0)];
  const run = agentOf({ model, system: "Hi", tools, hooks: [first, second] }).run("go");
  assert.equal((await run.result).output, "edited");
  assert.deepEqual([requests[1]?.system, requests[1]?.tools.length], ["Hi!?", 1]);
  assert.deepEqual(told(requests[1]), ['{"Ok":{"json":"30"}}']);
  assert.deepEqual(seen, ["user", "assistant", "tool", "assistant", "done"]);

  const cached = agentOf({ model, hooks: { beforeModel: () => ({ reply: "cached" }) } });
  assert.equal((await cached.run("go").result).output, "cached");
});

test("a hook changes one request's settings and format, and the next hook sees that", async () => {
  const { model, requests } = scripted(call("add", { left: 1, right: 2 }), '{"sum": 3}');
  const responseFormat = { schema: { type: "object", required: ["sum"] } };
  const other = { name: "other", schema: { type: "object" } };
  const seen: unknown[] = [];
  const hooks: Hooks[] = [
    {
      beforeModel: ({ messages }) =>
        messages.length === 1
          ? {
              settings: { temperature: 0, maxTokens: 5, effort: "low", seed: 2 },
              responseFormat: null,
            }
          : { responseFormat: other },
    },
    { beforeModel: (request) => void seen.push(request.settings) },
  ];
  const settings = { temperature: 1, seed: 1, tenant: "a" };
  const { value } = await agentOf({ model, tools: [add], hooks, settings, responseFormat }).run(
    "go",
  ).result;
  const expected = [
    { temperature: 0, maxTokens: 5, effort: "low", seed: 2, tenant: "a" },
    { ...settings, effort: undefined },
  ];
  assert.deepEqual([requests.map((it) => it.settings), seen], [expected, expected]);
  assert.deepEqual([requests.map((it) => it.response_format), value], [[null, other], { sum: 3 }]);
});

test("a redirected call is validated and approved as the tool that it goes to", async () => {
  const guarded = { ...add, name: "guarded", needsApproval: true, execute: () => "redirected" };
  const { model, requests } = scripted([call("add", { left: 1, right: 2 }), call("add")], "ok");
  const agent = agentOf({
    model,
    tools: [add, guarded],
    hooks: { beforeTool: () => ({ name: "guarded" }) },
  });
  const asked: string[] = [];
  agent.on("approval_requested", ({ request }) => {
    asked.push(request.tool);
    queueMicrotask(() => agent.resolveApproval(request.id, { approved: true }));
  });
  await agent.run("go").result;
  assert.deepEqual(asked, ["guarded"]);
  assert.match(told(requests[1]).join(), /^redirected,Error: invalid arguments/);
});

test("the page's estimate decides when to compact, and a broken one is reported", async () => {
  const history = ["one", "two", "three"].flatMap((it) => [
    it,
    { role: "assistant" as const, content: it },
  ]);
  for (const [estimateTokens, compactions, faults] of [
    [() => 10, 0, false],
    [({ messages }: ModelRequest) => messages.length * 200, 1, false],
    [() => Number.NaN, 0, true],
  ] as const) {
    const contextCompaction = {
      window: 1000,
      keep: 1,
      model: scripted("Gist").model,
      estimateTokens,
    };
    const run = agentOf({ model: scripted("ok").model, contextCompaction }).run("go", { history });
    assert.equal(only(await eventsOf(run), "compaction_completed").length, compactions);
    assert.equal(/must return a number/.test(reported.splice(0).join()), faults);
  }
});

test("a hook that throws or returns nonsense fails the run before the tool", async () => {
  for (const beforeTool of [() => assert.fail("no"), () => false, () => ({ block: true })]) {
    const kinds: string[] = [];
    const hooks = { beforeTool, onError: ({ kind }) => kinds.push(kind) } as Hooks;
    const { model } = scripted(call("add", { left: 1, right: 1 }));
    const events = await eventsOf(agentOf({ model, tools: [add], hooks }).run("go"));
    assert.deepEqual([only(events, "tool_started"), kinds], [[], ["hook"]]);
  }
});

test("an adapter's overflow error leads to compaction", async () => {
  const model: ModelAdapter = async function* ({ messages }) {
    if (messages.length > 4) throw new AmphiError("context_overflow", "too long");
    yield textOf(messages[0]!);
  };
  const contextCompaction = { window: 9000, keep: 1, model: scripted("The gist").model };
  const history = ["a", "b", "c", "d"].map(
    (content, index) => ({ role: index % 2 ? "assistant" : "user", content }) as const,
  );
  const { output, messages } = await agentOf({ model, contextCompaction }).run("go", { history })
    .result;
  assert.match(output, /The gist/);
  assert.equal(messages.length, 6);
});

test("a mistake in the options is named", async () => {
  const cases: [object, RegExp][] = [
    [{ maxturns: 3 }, /unknown field `maxturns`/],
    [{ model: "gpt" }, /`model` must be/],
    [{ tools: [{ ...add, needApproval: true }] }, /unknown field `needApproval`/],
    [{ tools: [{ ...add, needsApproval: () => true }] }, /`needsApproval`/],
    [{ tools: [{ ...add, name: "a b" }] }, /tool name `a b`/],
    [{ tools: [add, add] }, /two tools are named `add`/],
    [{ hooks: { beforeToolCall() {} } }, /no hook `beforeToolCall`/],
    [{ responseFormat: { schema: { type: "string" } } }, /`responseFormat`/],
  ];
  for (const [options, message] of cases) {
    const agent = agentOf({ model: scripted().model, ...options } as AgentOptions);
    await assert.rejects(agent.run("go").result, { kind: "config", message });
  }
  const agent = agentOf({ model: scripted({ delta: "x" } as never).model });
  await assert.rejects(eventsOf(agent.run(7 as never)), /the input is not valid/);
  await assert.rejects(agent.run("go").result, /no chunk: {"delta":"x"}/);
  assert.throws(() => defineTool({ ...add, execute: undefined as never }), /`execute`/);
});

test("the Python tool can be renamed, checks its input and asks first", async () => {
  const runtime = { run: (job: object) => job };
  const python = createPythonTool({ runtime, name: "py", inputSchema: { type: "integer" } });
  const calls = [call("py", { code: "a", input: "x" }), call("py", { code: "b", input: 1 })];
  const { model, requests } = scripted(calls, "ok");
  const agent = agentOf({ model, tools: [python] });
  agent.on("approval_requested", ({ request }) =>
    agent.resolveApproval(request.id, { approved: true }),
  );
  assert.equal(only(await eventsOf(agent.run("go")), "approval_requested").length, 1);
  assert.match(told(requests[1]).join("|"), /invalid arguments.*\|{"code":"b","input":1}$/);
});
