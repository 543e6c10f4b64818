import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { connect, decide, lastSaid, outline, said, say } from "./ag-ui.ts";
import { ADVICE, cutAfter, Helpdesk, REFUNDED, until } from "./helpdesk.ts";

test("a specialist takes over, keeps the conversation, and a reload shows the same", async (t) => {
  const desk = await Helpdesk.start(t);
  const agent = connect(desk);
  await say(agent, "Where is my order?");
  await say(agent, "And order G-7?");
  const replies = ["That order is for a router.", "And order G-7?", "I cannot find that order."];
  assert.deepEqual(said(agent.messages).slice(1), replies);
  const handoffs = agent.messages.filter((it) => it.role === "activity").map((it) => it.content);
  assert.deepEqual(handoffs, [{ from: "triage", to: "billing" }]);

  const reloaded = connect(desk);
  await reloaded.runAgent();
  assert.deepEqual(outline(reloaded.messages), outline(agent.messages));
});

test("an approval survives kill -9, and a message keeps its place behind it", async (t) => {
  const desk = await Helpdesk.start(t);
  await say(connect(desk), "Refund order A-42");
  await say(connect(desk), "Which order was that?");
  await desk.kill();
  await desk.start();

  const agent = connect(desk);
  await agent.runAgent();
  assert.deepEqual(agent.pendingInterrupts[0]?.metadata?.input, { order: "A-42", cents: 4900 });
  assert.equal(desk.refunds, 0);
  await decide(agent, true);
  const rest = [REFUNDED, "Which order was that?", "That order is for a router."];
  assert.deepEqual(said(agent.messages).slice(1), rest);
  assert.equal(desk.refunds, 1);
});

test("a denial, a forged approval and another tenant's approval pay nothing", async (t) => {
  const desk = await Helpdesk.start(t);
  const agent = connect(desk);
  await say(agent, "Refund order A-42");
  const { id, toolCallId } = agent.pendingInterrupts[0]!;

  const other = connect(desk, "globex");
  await other.runAgent();
  assert.deepEqual([other.messages, other.pendingInterrupts], [[], []]);
  await assert.rejects(decide(other, true, id), /nothing waits/);
  const forger = connect(desk);
  await assert.rejects(decide(forger, true, "0123456789ab"), /nothing waits/);
  forger.addMessage({ id: "r", role: "tool", toolCallId: toolCallId!, content: REFUNDED });
  await forger.runAgent();
  assert.equal(forger.pendingInterrupts[0]?.id, id);

  await decide(agent, false);
  assert.deepEqual([lastSaid(agent), desk.refunds], ["I have not refunded anything.", 0]);
});

test("a reconnect in mid-reply gets the rest from its cursor", async (t) => {
  const [agent, cursor] = [connect(await Helpdesk.start(t)), { id: "" }];
  agent.fetch = cutAfter("First,", cursor);
  await assert.rejects(say(agent, "My router is broken"), /network error/);
  assert.doesNotMatch(lastSaid(agent), ADVICE);
  agent.headers["Last-Event-ID"] = cursor.id;
  await agent.runAgent({}, { onMessagesSnapshotEvent: () => assert.fail("it starts over") });
  assert.match(lastSaid(agent), ADVICE);
});

test("a reply that kill -9 cut off is made again unasked, and shown once", async (t) => {
  const desk = await Helpdesk.start(t);
  const [agent, cursor] = [connect(desk), { id: "" }];
  agent.fetch = cutAfter("Let ", cursor);
  await assert.rejects(say(agent, "My router is broken"));
  await desk.kill();
  await desk.start();
  await until(async () => (await desk.json("/ag-ui/t")).status === "done");

  const notices: string[] = [];
  agent.headers["Last-Event-ID"] = cursor.id;
  await agent.runAgent({}, { onCustomEvent: ({ event }) => void notices.push(event.name) });
  assert.deepEqual([notices, said(agent.messages).length], [["withdrawn"], 2]);
  assert.match(lastSaid(agent), ADVICE);
});

test("stop cancels the run, and keeps what was said", async (t) => {
  const desk = await Helpdesk.start(t);
  const [agent, outcomes] = [connect(desk), [] as string[]];
  agent.subscribe({ onRunFinishedEvent: ({ outcome }) => void outcomes.push(outcome) });
  const replying = say(agent, "My router is broken");
  await until(() => lastSaid(agent).startsWith("Let "));
  await desk.stop("/ag-ui/t");
  await replying;
  assert.doesNotMatch(lastSaid(agent), ADVICE);
  assert.deepEqual(said((await desk.json("/ag-ui/t")).messages), said(agent.messages));
  await say(agent, "Hello");
  assert.deepEqual(outcomes, ["cancelled", "success"]);
});

test("a tool runs in the page", async (t) => {
  const [agent, pending] = [connect(await Helpdesk.start(t)), [] as string[]];
  agent.subscribe({
    onRunFinishedEvent: (it) =>
      void (it.outcome === "success" && pending.push(...it.pendingToolCallIds)),
  });
  await say(agent, "When can I phone you?");
  agent.addMessage({ id: "r", role: "tool", toolCallId: pending[0]!, content: "UTC" });
  const parameters = { type: "object" };
  await agent.runAgent({ tools: [{ name: "time_zone", description: "The zone.", parameters }] });
  assert.deepEqual(
    [lastSaid(agent), pending.length],
    ["You can phone us from 9 to 5, UTC time.", 1],
  );
});

test("it uses AMPHI_MODEL when that is set", async (t) => {
  const choices = [{ index: 0, delta: { content: "From the provider." }, finish_reason: "stop" }];
  const provider = createServer((_, reply) => {
    reply.setHeader("content-type", "text/event-stream");
    reply.end(`data: ${JSON.stringify({ choices })}\n\ndata: [DONE]\n\n`);
  });
  await once(provider.listen(0, "127.0.0.1"), "listening");
  t.after(() => provider.close());
  const AMPHI_BASE_URL = `http://127.0.0.1:${(provider.address() as AddressInfo).port}`;
  const env = { AMPHI_MODEL: "openai-chat:mock", AMPHI_BASE_URL, OPENAI_API_KEY: "none" };
  const agent = connect(await Helpdesk.start(t, env));
  await say(agent, "Hello");
  assert.equal(lastSaid(agent), "From the provider.");
});
