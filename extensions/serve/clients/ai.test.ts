import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { type Chat, CLIENTS, ends, lastText, outline, texts } from "./ai.ts";
import { ADVICE, cutAfter, Helpdesk, REFUNDED, scratch, until } from "./helpdesk.ts";

const refund = (chat: Chat): any =>
  chat.messages.flatMap((it) => it.parts).find((part) => part.type === "tool-refund");

for (const { version, connect, reload } of CLIENTS) {
  describe(`ai ${version}`, { concurrency: 2 }, () => {
    test("a specialist takes over and keeps the conversation", async (t) => {
      const desk = await Helpdesk.start(t);
      const chat = connect(desk);
      await chat.sendMessage({ text: "Where is my order?" });
      await chat.sendMessage({ text: "And order G-7?" });
      const rest = ["That order is for a router.", "And order G-7?", "I cannot find that order."];
      assert.deepEqual(texts(chat.messages).slice(1), rest);
      const handoffs = chat.messages
        .flatMap((it) => it.parts)
        .filter((it) => it.type === "data-handoff");
      assert.deepEqual(
        handoffs.map((it: any) => it.data),
        [{ from: "triage", to: "billing" }],
      );
      assert.deepEqual(outline((await reload(desk)).messages), outline(chat.messages));
    });

    test("an approval survives kill -9", async (t) => {
      const desk = await Helpdesk.start(t);
      await connect(desk).sendMessage({ text: "Refund order A-42" });
      await desk.kill();
      await desk.start();
      const chat = await reload(desk);
      assert.deepEqual([refund(chat).state, desk.refunds], ["approval-requested", 0]);
      await chat.addToolApprovalResponse({ id: refund(chat).approval.id, approved: true });
      await ends(chat, REFUNDED);
      assert.deepEqual([chat.messages.length, refund(chat).output, desk.refunds], [2, REFUNDED, 1]);
    });

    test("a message keeps its place behind an approval", async (t) => {
      const chat = connect(await Helpdesk.start(t));
      await chat.sendMessage({ text: "Refund order A-42" });
      await chat.sendMessage({ text: "Which order was that?" });
      await chat.addToolApprovalResponse({ id: refund(chat).approval.id, approved: true });
      await chat.sendMessage();
      await chat.resumeStream();
      const rest = [REFUNDED, "Which order was that?", "That order is for a router."];
      assert.deepEqual([chat.error, texts(chat.messages).slice(1)], [undefined, rest]);
    });

    test("a denial, a forged approval and another tenant's approval pay nothing", async (t) => {
      const desk = await Helpdesk.start(t);
      const chat = connect(desk);
      await chat.sendMessage({ text: "Refund order A-42" });
      const { id } = refund(chat).approval;
      assert.deepEqual((await reload(desk, "globex")).messages, []);
      for (const [tenant, guess] of [
        ["globex", id],
        ["acme", "0123456789ab"],
      ]) {
        const forger = connect(desk, { tenant, messages: structuredClone(chat.messages) });
        refund(forger).approval.id = guess;
        await forger.addToolApprovalResponse({ id: guess, approved: true });
        await until(() => forger.status === "error");
        assert.match(forger.error!.message, /nothing waits/);
      }
      await chat.addToolApprovalResponse({ id, approved: false, reason: "No." });
      await ends(chat, "I have not refunded anything.");
      const states = [refund(chat).state, refund(await reload(desk)).state];
      assert.deepEqual([states, desk.refunds], [["output-denied", "output-denied"], 0]);
    });

    for (const isKilled of [false, true]) {
      test(`a reconnect in mid-reply${isKilled ? ", after kill -9," : ""} shows it once`, async (t) => {
        const desk = await Helpdesk.start(t);
        const chat = connect(desk, { fetch: cutAfter("Let ") });
        await chat.sendMessage({ text: "My router is broken" });
        assert.deepEqual([chat.status, ADVICE.test(lastText(chat))], ["error", false]);
        if (isKilled) await desk.kill().then(() => desk.start());
        await chat.resumeStream();
        assert.deepEqual([chat.error, texts(chat.messages).length], [undefined, 2]);
        assert.match(lastText(chat), ADVICE);
      });
    }

    test("stop cancels the run", async (t) => {
      const desk = await Helpdesk.start(t);
      const chat = connect(desk);
      const replying = chat.sendMessage({ text: "My router is broken" });
      await until(() => lastText(chat).startsWith("Let "));
      await Promise.all([chat.stop(), desk.stop("/chat/t"), replying]);
      const reloaded = await reload(desk);
      assert.equal((reloaded.lastMessage!.metadata as any).status, "cancelled");
      assert.ok(lastText(reloaded).startsWith(lastText(chat)) && !ADVICE.test(lastText(reloaded)));
    });

    test("a tool runs in the page", async (t) => {
      const chat = connect(await Helpdesk.start(t));
      await chat.sendMessage({ text: "When can I phone you?" });
      await ends(chat, "You can phone us from 9 to 5, UTC time.");
    });

    test("what the guard blocks is not stored, and the chat goes on", async (t) => {
      const folder = scratch();
      const chat = connect(await Helpdesk.start(t, { AMPHI_STORE: `${folder}/chat.db` }));
      await chat.sendMessage({ text: "My card is 4111 1111 1111 1111" });
      assert.match(chat.error!.message, /card number/);
      await chat.sendMessage({ text: "Where is my order?" });
      assert.equal(lastText(chat), "That order is for a router.");
      const files = readdirSync(folder, { withFileTypes: true }).filter((it) => it.isFile());
      const stored = files.map((it) => readFileSync(`${folder}/${it.name}`, "latin1")).join();
      assert.deepEqual(
        [stored.includes("Where is my"), stored.includes("4111 1111")],
        [true, false],
      );
    });
  });
}
