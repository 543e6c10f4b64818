/** The built example in Chromium, and its main path in Firefox, with real CodeMirror and Pyodide. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { test } from "node:test";
import { launch as launchFirefox } from "puppeteer-core";
import { calls, chunk, says, serve } from "./browser.ts";
import { address, answer, ask, code, connect, events, open, reach } from "./example.ts";

test("a tool throws, then an approved edit is applied and runs", async (t) => {
  const page = await open(t);
  const before = await code(page);
  await ask(page, "Run it.", "waiting for you");
  await answer(page, "#approve");
  assert.match(await page.innerText("#output"), /^Traceback.*\n.*line 9.*TypeError/s);
  assert.match(await page.innerText("#chat"), /It fails with TypeError/);
  assert.ok((await events(page)).includes("tool_failed"));

  await ask(page, "Fix the bug, then run it.", "waiting for you");
  assert.match(await page.innerText("#diff .cm-deletedChunk"), /sum\(values\)/);
  assert.equal(await code(page), before);
  await page.waitForSelector("#approve:enabled");
  if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT });
  await page.click("#approve");
  await page.getByText("Run this code?").waitFor();
  await answer(page, "#approve");
  assert.match(await code(page), /🌞.*\(values\):\n {4}known = .*len\(known\)\n/s);
  assert.equal(await page.innerText("#output"), "Average high: 20.5 °C\n");
  assert.match(
    (await events(page)).join(),
    /edit.proposed,approval_requested,approval_resolved,edit.applied/,
  );
});

// Playwright drives only a Firefox of its own.
test("in Firefox, the demo fixes and runs the program, a provider answers, and a reload keeps it", async (t) => {
  const find = () =>
    execFileSync("sh", ["-c", "command -v firefox-esr || command -v firefox"], {
      encoding: "utf8",
    });
  const firefox = await launchFirefox({
    browser: "firefox",
    executablePath: (process.env.FIREFOX ?? find()).trim(),
  });
  t.after(() => firefox.close());
  const page = await firefox.newPage();
  const faults: unknown[] = [];
  page.on("pageerror", (error) => void faults.push(error));
  page.setDefaultTimeout(120_000);
  const sees = (selector: string, text: string) =>
    page.waitForFunction(
      (at, it) => document.querySelector(at)?.textContent?.includes(it),
      {},
      selector,
      text,
    );
  const click = (selector: string) => page.locator(selector).click();
  await page.setViewport({ width: 1200, height: 830 });
  await page.goto(address);
  await click("#send");
  await sees("#question", "Skip days");
  await click("#approve");
  await sees("#question", "Run this code?");
  await click("#approve");
  await sees("#status", "done");
  assert.equal(await page.$eval("#output", (it) => it.textContent), "Average high: 20.5 °C\n");

  const { url } = await serve(t, calls("read_document", {}), says("From the provider."));
  await click("summary");
  await page.type("[name=model]", "openai-chat:test");
  await page.type("[name=url]", url);
  await click("#use");
  await page.type("#prompt", "Hello");
  await click("#send");
  await sees("#chat", "From the provider.");
  await sees("#status", "done");
  await page.reload();
  await sees("#status", "ready");
  assert.match(
    await page.$eval("main", (it) => it.textContent),
    /len\(known\).*It prints.*From the provider/s,
  );
  assert.deepEqual(faults, []);
});

test("a rejected edit changes nothing", async (t) => {
  const page = await open(t);
  const before = await code(page);
  await ask(page, "Fix it.", "waiting for you");
  await answer(page, "#reject");
  assert.equal(await code(page), before);
  assert.match(await page.innerText("#chat"), /I changed nothing.*denied/);
});

test("an edit that typing has made stale is not applied", async (t) => {
  const page = await open(t);
  await ask(page, "Fix it.", "waiting for you");
  await page.locator("#editor .cm-content").press("Control+End");
  await page.keyboard.type("# mine");
  const typed = await code(page);
  assert.ok(await page.isVisible("#stale"));
  await answer(page, "#approve");
  assert.match(typed, /# mine$/);
  assert.equal(await code(page), typed);
  assert.match(await page.innerText(".failure"), /edit was not applied: the document has changed/);
});

test("cancelling during an approval ends the run, and the next one works", async (t) => {
  const page = await open(t);
  const before = await code(page);
  await ask(page, "Fix it.", "waiting for you");
  await answer(page, "#cancel", "cancelled");
  assert.equal((await events(page)).at(-1), "run_cancelled");
  assert.deepEqual([await code(page), await page.isVisible("#review")], [before, false]);
  await ask(page, "Fix it.", "waiting for you");
});

test("a provider's reply streams through the Rust adapter, and stays text", async (t) => {
  const { promise: seen, resolve: see } = Promise.withResolvers<void>();
  const markup = "<img src=x onerror=alert(1)> 🌞";
  const busy = (response: ServerResponse) => response.writeHead(503);
  const { url, asked } = await serve(t, busy, calls("read_document", {}), async (response) => {
    response.write(chunk({ content: "First half, " }));
    await seen;
    response.write(chunk({ content: markup }, "stop"));
  });
  const page = await connect(t, "openai-chat:test", url);
  await ask(page, "Hello", "working");
  await page.getByText("First half,").waitFor();
  see();
  await reach(page, "done");
  assert.equal(await page.innerText(".assistant"), `First half, ${markup}`);
  assert.equal(await page.locator("#chat img").count(), 0);
  assert.ok((await events(page)).includes("retry"));
  assert.equal(asked[2]?.headers.authorization, "Bearer test-key-123456");
  assert.match(asked[2]!.body.messages.at(-1)!.content, /Daily highs 🌞/);
});

test("cancelling closes the provider's connection", async (t) => {
  const { promise: closed, resolve: close } = Promise.withResolvers<unknown>();
  const { url } = await serve(t, async (response) => {
    response.write(chunk({ content: "Stalling" }));
    close(await once(response, "close"));
  });
  const page = await connect(t, "openai-chat:test", url);
  await ask(page, "Hello", "working");
  await page.getByText("Stalling").waitFor();
  await answer(page, "#cancel", "cancelled");
  await closed;
});

test("a redirect does not take the key elsewhere", async (t) => {
  const other = await serve(t);
  const { url, asked } = await serve(t, (response) =>
    response.writeHead(307, { location: other.url }),
  );
  const page = await connect(t, "anthropic:claude-test", url);
  await ask(page, "Hello", "failed");
  assert.match(await page.innerText(".failure"), /redirects.*not followed/);
  assert.equal(asked[0]?.headers["anthropic-dangerous-direct-browser-access"], "true");
  assert.deepEqual([asked.length, other.asked.length], [1, 0]);
});

test("a real model's Python waits for approval, and an endless loop can be cancelled", async (t) => {
  const python = (source: string, input?: unknown) => calls("run_python", { code: source, input });
  const { url, asked } = await serve(
    t,
    python("print('x' * 10**6 + 'end')\n2 ** input['power']", { power: 64 }),
    says("Big."),
    python("while True: pass"),
    python("[1, None]"),
    says("Back."),
    python("print('kept')\n10 ** 5000"),
    says("Too long."),
  );
  const page = await connect(t, "openai-chat:test", url);
  await ask(page, "Compute", "waiting for you");
  assert.match(await page.innerText("#diff"), /"power":64/);
  await answer(page, "#approve");
  const { output, result } = JSON.parse(asked[1]!.body.messages.at(-1)!.content);
  assert.match(output, /^\[900004 earlier characters were cut\]\nx+end\n$/);
  assert.equal(result, "18446744073709551616");

  await ask(page, "Spin", "waiting for you");
  await answer(page, "#approve", "working");
  await answer(page, "#cancel", "cancelled");
  await ask(page, "Again", "waiting for you");
  await answer(page, "#approve");
  assert.equal(await page.innerText("#output"), "[1,null]");

  await ask(page, "More", "waiting for you");
  await answer(page, "#approve");
  assert.match(asked.at(-1)!.body.messages.at(-1)!.content, /kept.*int that cannot be shown/);
});
