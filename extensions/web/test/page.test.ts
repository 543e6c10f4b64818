/** The example's page in Chromium: approvals, keys, failures, reloads and phones. */

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { ServerResponse } from "node:http";
import { test } from "node:test";
import type { Page, Route } from "playwright-core";
import { calls, says, serve } from "./browser.ts";
import { address, answer, ask, choose, code, connect, events, open, reach } from "./example.ts";

const MODEL = "openai-chat:test";
const python = (source: string) => calls("run_python", { code: source });
const count = async (page: Page, type: string) =>
  (await events(page)).filter((it) => it === type).length;

/** The page's timers then move only when the test says. */
async function stopTime(page: Page): Promise<void> {
  await page.clock.pauseAt((await page.evaluate(() => Date.now())) + 10_000);
}

test("a second click or Enter does not approve the next request", async (t) => {
  const { url } = await serve(t, python("first = 1"), python("second = 2"), python("third = 3"));
  const page = await connect(t, MODEL, url, (it) => it.clock.install());
  await ask(page, "Go", "waiting for you");
  await page.hover("#approve:enabled");
  const box = (await page.locator("#approve").boundingBox())!;
  const click = (clickCount: number) =>
    page.mouse.down({ clickCount }).then(() => page.mouse.up({ clickCount }));
  await stopTime(page);
  await click(1);
  await page.locator("#diff").getByText("second").waitFor();
  assert.deepEqual(await page.locator("#approve").boundingBox(), box);
  await click(1);
  await page.clock.runFor(1000);
  await page.keyboard.press("Enter");
  await click(2);
  assert.equal(await count(page, "approval_resolved"), 1);

  await page.focus("#approve");
  await page.keyboard.down("Enter");
  await page.locator("#diff").getByText("third").waitFor();
  await page.clock.runFor(1000);
  await page.keyboard.down("Enter");
  await page.keyboard.press("Space");
  assert.deepEqual(
    [await count(page, "approval_resolved"), await page.innerText("#status")],
    [2, "waiting for you"],
  );
});

test("a request opens at its first line", async (t) => {
  const long = (first: string) => python(`${first} = 1\n${"# filler\n".repeat(200)}`);
  const page = await connect(t, MODEL, (await serve(t, long("first"), long("second"))).url);
  await ask(page, "Go", "waiting for you");
  await page.hover("#diff");
  await page.mouse.wheel(0, 9000);
  const scrolled =
    "[...document.querySelectorAll('#diff, #diff *')].some((it) => it.scrollTop > 0)";
  await page.waitForFunction(scrolled);
  await page.click("#reject");
  await page.locator("#diff").getByText("second").waitFor();
  assert.equal(await page.evaluate(scrolled), false);
  assert.equal(await page.innerText("#question"), "Run this code? (201 lines)");
});

test("the demo runs nothing unasked or unapproved", async (t) => {
  const page = await open(t);
  for (const request of ["do not run this", "Don’t run it", "Prune the list"]) {
    await ask(page, request, "done");
  }
  assert.equal(await count(page, "approval_requested"), 0);
  await ask(page, "Run it.", "waiting for you");
  await answer(page, "#reject");
  assert.match(await page.innerText("#chat"), /I did not run it\.$/);
  assert.equal(await count(page, "python.loading"), 0);
});

test("before the script has loaded, a form sends the key nowhere", async (t) => {
  const asked: string[] = [];
  const page = await open(t, (it) => it.route("**/assets/*.js", (route) => route.abort()));
  page.on("request", (request) => asked.push(request.url()));
  await page.click("summary");
  await page.fill("[name=key]", "test-key-123456");
  await page.keyboard.press("Enter");
  await page.evaluate(() => [...document.forms].forEach((form) => form.submit()));
  await page.evaluate(() => fetch("./"));
  assert.deepEqual([page.url(), asked], [address, [address]]);
});

test("a key goes only to the server that it was entered for, and is not stored", async (t) => {
  const [first, second] = [
    await serve(t, says("1"), says("2"), says("4")),
    await serve(t, says("3")),
  ];
  const page = await connect(t, MODEL, first.url);
  await ask(page, "One", "done");
  for (const fields of [
    { model: "openai-chat:other" },
    { url: second.url },
    { model: "groq:other", url: first.url },
  ]) {
    await choose(page, fields as Record<string, string>);
    await ask(page, "Again", "done");
  }
  const keys = [...first.asked, ...second.asked].map(({ headers }) => headers.authorization);
  assert.deepEqual(keys, [
    "Bearer test-key-123456",
    "Bearer test-key-123456",
    undefined,
    undefined,
  ]);
  assert.doesNotMatch(
    await page.evaluate(() => JSON.stringify([localStorage, sessionStorage])),
    /test-key/,
  );
});

test("a silent server, a retry and a refused key each get a word", async (t) => {
  const hang = (response: ServerResponse) => once(response, "close");
  const busy = (response: ServerResponse) => {
    response.setHeader("access-control-expose-headers", "retry-after");
    response.writeHead(503, { "retry-after": "20" });
  };
  const { url, asked } = await serve(t, hang, busy, (response) => response.writeHead(401));
  const page = await connect(t, MODEL, url, (it) => it.clock.install());
  await ask(page, "Hello", "working");
  await page.getByText(/The model has been silent for \d+ s/).waitFor();
  await page.clock.fastForward(90_000);
  await page.getByText(/The request failed \(503.*Retry 2 in \d+ s/).waitFor();
  assert.match(await page.innerText("#timeline"), /retry\s*in 2\d{4} ms/);
  await page.clock.fastForward(30_000);
  await reach(page, "failed");
  assert.match(
    await page.innerText(".failure"),
    /refused the key \(401.*the key is missing or wrong/,
  );
  assert.equal(asked.length, 3);
});

test("a failed load of the providers is tried again, and one that hangs can be cancelled", async (t) => {
  const page = await open(t);
  await ask(page, "Hello", "done");
  await page.route("**/*.wasm", (route) => route.abort());
  await choose(page, { model: MODEL, url: (await serve(t, says("Loaded."))).url });
  await ask(page, "Hello", "failed");
  assert.match(await page.innerText(".failure"), /wasm did not load/);

  const { promise: held, resolve: hold } = Promise.withResolvers<Route>();
  await page.route("**/*.wasm", hold);
  await ask(page, "Hello", "working");
  await answer(page, "#cancel", "cancelled");
  await (await held).continue();
  await ask(page, "Hello", "done");
  assert.match(await page.innerText("#chat"), /Loaded\.$/);
});

test("a reload keeps the code and the conversation, and a new one begins empty", async (t) => {
  const { url, asked } = await serve(
    t,
    says("First."),
    python("1"),
    says("Second."),
    python("2"),
    says("Third."),
  );
  const page = await connect(t, MODEL, url);
  await page.locator("#editor .cm-content").fill("mine = 1");
  await ask(page, "One", "done");
  await ask(page, "Two", "waiting for you");
  await page.reload();
  await reach(page, "ready");
  assert.deepEqual(
    [await code(page), await page.locator("#chat p").allInnerTexts()],
    ["mine = 1", ["One", "First.", "Two"]],
  );
  await ask(page, "Three", "done");
  assert.match(JSON.stringify(asked[2]!.body.messages), /One.*First.*Two.*Three/);

  await ask(page, "Four", "waiting for you");
  await answer(page, "#new", "ready");
  assert.deepEqual([await page.innerText("#chat"), await page.isVisible("#review")], ["", false]);
  await ask(page, "Five", "done");
  assert.deepEqual([asked[4]!.body.messages.length, await code(page)], [2, "mine = 1"]);
  await page.click("#restore");
  assert.match(await code(page), /Daily highs/);
});

test("a stored page opens whole, and one that cannot be read is set aside", async (t) => {
  const page = await open(t);
  const reopen = async (text: string) => {
    await page.evaluate((it) => localStorage.setItem("amphi-example", it), text);
    await page.reload();
    await reach(page, "ready");
  };
  await reopen(readFileSync(`${import.meta.dirname}/fixtures/kept-v1.json`, "utf8"));
  assert.equal(await code(page), 'print("stored")');
  assert.deepEqual(await page.locator("#chat p").allInnerTexts(), [
    "Stored question",
    "Stored answer",
  ]);
  await reopen('{"version": 2}');
  assert.match(await page.innerText(".failure"), /cannot be read/);
  assert.equal(
    await page.evaluate(() => localStorage["amphi-example-unreadable"]),
    '{"version": 2}',
  );
});

for (const [width, height] of [
  [360, 640],
  [390, 844],
  [740, 360],
] as const) {
  test(`on a phone of ${width} by ${height}, Approve and the reply are on the screen`, async (t) => {
    const page = await open(t, (it) => it.setViewportSize({ width, height }));
    const isOnScreen = async (selector: string) => {
      const {
        x,
        y,
        width: across,
        height: down,
      } = (await page.locator(selector).last().boundingBox())!;
      const hits = ([it, ...point]: readonly [string, number, number]) =>
        !!document.elementFromPoint(...point)?.closest(it);
      assert.ok(
        await page.evaluate(hits, [selector, x + across / 2, y + down - 8] as const),
        selector,
      );
    };
    await ask(page, "Fix the bug, then run it.", "waiting for you");
    await page.waitForSelector("#approve:enabled");
    for (const selector of ["#approve", "#reject", ".cm-deletedChunk", ".assistant", "#cancel"])
      await isOnScreen(selector);
    if (process.env.SCREENSHOT)
      await page.screenshot({ path: `${process.env.SCREENSHOT}.${width}.png` });
    await answer(page, "#reject");
    await isOnScreen(".assistant");
    const { scrollWidth, scrollHeight } = await page.evaluate(() => ({
      scrollWidth: document.documentElement.scrollWidth,
      scrollHeight: document.documentElement.scrollHeight,
    }));
    assert.deepEqual([scrollWidth, scrollHeight], [width, height]);
  });
}
