/** The built example, and the steps of using it. */

import { after } from "node:test";
import type { TestContext } from "node:test";
import type { Page } from "playwright-core";
import { build, preview } from "vite";
import { launch, visit } from "./browser.ts";

const root = `${import.meta.dirname}/../example`;
await build({ root, logLevel: "error" });
const server = await preview({ root, preview: { port: 0 } });
const browser = await launch();
after(() => Promise.all([browser.close(), server.close()]));

export const address = server.resolvedUrls!.local[0]!;

/** `prepare` gets the page before it loads. */
export const open = (t: TestContext, prepare?: (page: Page) => Promise<unknown>) =>
  visit(t, browser, address, prepare);
export const reach = (page: Page, status: string) =>
  page.waitForSelector(`#status:text-is("${status}")`);
export const code = (page: Page) => page.innerText("#editor .cm-content");
export const events = (page: Page) => page.locator("#timeline b").allInnerTexts();

export async function ask(page: Page, prompt: string, until: string): Promise<void> {
  await page.fill("#prompt", prompt);
  await page.click("#send");
  await reach(page, until);
}

export async function answer(page: Page, button: string, until = "done"): Promise<void> {
  await page.click(button);
  await reach(page, until);
}

export async function choose(page: Page, fields: Record<string, string>): Promise<void> {
  await page.click("summary");
  for (const [name, value] of Object.entries(fields)) await page.fill(`[name=${name}]`, value);
  await page.click("#provider button");
}

export async function connect(
  t: TestContext,
  model: string,
  url: string,
  prepare?: (page: Page) => Promise<unknown>,
): Promise<Page> {
  const page = await open(t, prepare);
  await choose(page, { model, url, key: "test-key-123456" });
  return page;
}
