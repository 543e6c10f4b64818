// The example's page, in Chromium.

import assert from "node:assert/strict";
import { after, test, type TestContext } from "node:test";
import { chromium, type Page } from "playwright-core";
import { ADVICE, Helpdesk, REFUNDED, setting } from "./helpdesk.ts";

const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
const args = ["--no-first-run", ...quiet.map((feature) => `--disable-${feature}`)];
const browser = await chromium.launch({ executablePath: setting("CHROMIUM"), args });
after(() => browser.close());

async function open(t: TestContext): Promise<[Helpdesk, Page]> {
  const desk = await Helpdesk.start(t);
  const page = await browser.newPage({ viewport: { width: 360, height: 640 }, timezoneId: "UTC" });
  const errors: Error[] = [];
  page.on("pageerror", (error) => errors.push(error));
  t.after(() => page.close().then(() => assert.deepEqual(errors, [])));
  await page.goto(desk.url);
  return [desk, page];
}

async function say(page: Page, text: string): Promise<void> {
  await page.getByLabel("Message").fill(text);
  await page.keyboard.press("Enter");
}

const shows = (page: Page, text: string | RegExp): Promise<void> => page.getByText(text).waitFor();
const said = (page: Page): Promise<string[]> => page.locator(".user, .assistant").allTextContents();

test("a reload shows the approval and the message behind it, to their tenant alone", async (t) => {
  const [desk, page] = await open(t);
  await say(page, "Refund order A-42");
  await shows(page, "Allow refund?");
  await say(page, "Which order was that?");
  await shows(page, "Which order was that?");
  await page.getByLabel("Shop").selectOption("globex");
  await page.getByText("Refund order A-42").waitFor({ state: "detached" });
  assert.equal(await page.locator("main p").count(), 0);
  await page.getByLabel("Shop").selectOption("acme");

  await page.reload();
  await shows(page, "Passed on to billing");
  await page.getByRole("button", { name: "Approve" }).click();
  await shows(page, "That order is for a router.");
  const rest = [REFUNDED, "Which order was that?", "That order is for a router."];
  assert.deepEqual([(await said(page)).slice(1), desk.refunds], [rest, 1]);
});

test("it reconnects by itself after kill -9, and stops a reply", async (t) => {
  const [desk, page] = await open(t);
  await say(page, "My router is broken");
  await shows(page, "Let us try");
  await desk.kill();
  await shows(page, "Reconnecting");
  await desk.start();
  await shows(page, ADVICE);
  assert.equal((await said(page)).length, 2);

  await say(page, "It is still broken");
  await page.locator(".assistant").nth(1).waitFor();
  await page.getByRole("button", { name: "Stop" }).click();
  await page.getByRole("button", { name: "Stop" }).waitFor({ state: "hidden" });
  assert.equal(
    (await desk.json(`/ag-ui/${new URL(page.url()).hash.slice(1)}`)).status,
    "cancelled",
  );
});

test("text stays text, the guard's reason is shown, and a tool runs in the page", async (t) => {
  const [, page] = await open(t);
  await say(page, "4111 1111 1111 1111");
  await shows(page, "card number");
  const markup = `<img src=x> When can I phone you? ${"w".repeat(200)}`;
  await say(page, markup);
  await shows(page, "UTC time.");
  assert.deepEqual(await said(page), [markup, "You can phone us from 9 to 5, UTC time."]);
  assert.ok(await page.locator("main").evaluate((main) => main.scrollWidth <= main.clientWidth));
});
