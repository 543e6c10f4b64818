// What the helpdesk never says, from the example `scripted`. A reload must show the same.

import assert from "node:assert/strict";
import { test, type TestContext } from "node:test";
import * as agUi from "./ag-ui.ts";
import { type Chat, CLIENTS, ends, outline, texts } from "./ai.ts";
import { Helpdesk, until } from "./helpdesk.ts";

const RIVERS: object = { value: ["The Nile", "The Po"], final: true };

async function start(t: TestContext, agent: string): Promise<Helpdesk> {
  const desk = await Helpdesk.start(t, {}, "scripted");
  desk.url += `/${agent}`;
  return desk;
}

test("AG-UI: reasoning, sources, files, a typed answer, a withdrawal and a question", async (t) => {
  const expected = {
    rich: ["Hm.", "See this.", "source", "source", "file"],
    typed: [RIVERS],
    checked: ["Right."],
    survey: ["Which colour?", "red", "You like red."],
  };
  for (const [name, rest] of Object.entries(expected)) {
    const desk = await start(t, name);
    const [agent, reloaded] = [agUi.connect(desk), agUi.connect(desk)];
    const source = { type: "data", value: "AQI=", mimeType: "application/pdf" } as const;
    const file = { type: "document", source, metadata: { filename: "a.pdf" } } as const;
    const content = name === "rich" ? [{ type: "text", text: "Hi" } as const, file] : "Hi";
    agent.addMessage({ id: "m", role: "user", content });
    await agent.runAgent();
    for (const { id } of agent.pendingInterrupts) {
      await agent.runAgent({ resume: [{ interruptId: id, status: "resolved", payload: "red" }] });
    }
    const shown = agent.messages.map((it) =>
      it.role === "activity" && it.activityType !== "answer" ? it.activityType : it.content,
    );
    assert.deepEqual(shown.slice(1), rest);
    await reloaded.runAgent();
    assert.deepEqual(agUi.outline(reloaded.messages), agUi.outline(agent.messages));
  }
});

const parts = (chat: Chat): any[] =>
  chat.lastMessage!.parts.filter((it) => it.type !== "step-start");

for (const { version, connect, reload } of CLIENTS) {
  test(`ai ${version}: reasoning, sources, files, a typed answer and a question`, async (t) => {
    const expected = {
      rich: ["Hm.", "See this.", "source-url", "source-document", "file"],
      typed: [RIVERS],
      survey: ["red", "You like red."],
    };
    for (const [name, rest] of Object.entries(expected)) {
      const desk = await start(t, name);
      const chat = connect(desk);
      const file = {
        type: "file",
        mediaType: "text/plain",
        url: "data:text/plain;base64,AQI=",
      } as const;
      await chat.sendMessage({ text: "Hi", files: name === "rich" ? [file] : [] });
      if (name === "survey") await ends(chat, "You like red.");
      assert.deepEqual(
        parts(chat).map((it) => it.text ?? it.data ?? it.output ?? it.type),
        rest,
      );
      assert.deepEqual(outline((await desk.json("/chat/t")).messages), outline(chat.messages));
      assert.deepEqual(outline((await reload(desk)).messages), outline(chat.messages));
    }
  });

  test(`ai ${version}: a nested agent's two approvals`, async (t) => {
    const chat = connect(await start(t, "nested"));
    await chat.sendMessage({ text: "Hi" });
    for (const { approval, input } of parts(chat).filter((it) => it.approval)) {
      await chat.addToolApprovalResponse({ id: approval.id, approved: input.to === "a" });
    }
    await ends(chat, "Settled.");
    const states = ["output-available", "output-available", "output-denied", "done"];
    assert.deepEqual(
      parts(chat).map((it) => it.state),
      states,
    );
  });

  test(`ai ${version}: an approved call that goes on to wait for staff is not posted again`, async (t) => {
    const chat = connect(await start(t, "staff"));
    await chat.sendMessage({ text: "Hi" });
    await chat.addToolApprovalResponse({ id: parts(chat)[0].approval.id, approved: true });
    await until(
      () =>
        assert.ifError(chat.error) ??
        (chat.status === "ready" && parts(chat)[0].state === "input-available"),
    );
    assert.deepEqual(
      [parts(chat).length, chat.lastMessage!.metadata],
      [1, { status: "waiting", approvals: [] }],
    );
  });

  test(`ai ${version}: a withdrawn reply`, async (t) => {
    const desk = await start(t, "checked");
    const chat = connect(desk, { headers: { "x-amphi-reset-step": String(version === 7) } });
    await chat.sendMessage({ text: "Hi" });

    const kinds = parts(chat).map((it) => it.text ?? it.type);

    assert.deepEqual(kinds, version === 6 ? ["Wrong.", "data-withdrawn", "Right."] : ["Right."]);
    assert.deepEqual(texts((await reload(desk)).messages), ["Hi", "Right."]);
  });
}
