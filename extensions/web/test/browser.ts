/** Chromium, and a provider on loopback for it to talk to. */

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import type { IncomingHttpHeaders, ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { chromium } from "playwright-core";
import type { Browser, Page } from "playwright-core";

export function launch(): Promise<Browser> {
  const path = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" });
  const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
  const args = ["--no-first-run", ...quiet.map((feature) => `--disable-${feature}`)];
  return chromium.launch({ executablePath: path.trim(), args });
}

/** A page that fails its test if it throws, or asks anything of another host. */
export async function visit(
  t: TestContext,
  browser: Browser,
  url: string,
  prepare?: (page: Page) => Promise<unknown>,
): Promise<Page> {
  const page = await browser.newPage({ viewport: { width: 1200, height: 830 } });
  const faults: string[] = [];
  page.setDefaultTimeout(120_000);
  page.on("pageerror", (error) => faults.push(error.message));
  await page.route(
    ({ hostname }) => hostname !== "127.0.0.1",
    (route) => (faults.push(route.request().url()), route.abort()),
  );
  t.after(async () => {
    await page.close();
    if (faults.length > 0) throw new Error(faults.join("\n"));
  });
  await prepare?.(page);
  await page.goto(url);
  return page;
}

export interface Asked {
  headers: IncomingHttpHeaders;
  body: { messages: { content: string }[] };
}

type Step = (response: ServerResponse) => unknown;

/** Answers each request with the next step. */
export async function serve(t: TestContext, ...steps: Step[]) {
  const asked: Asked[] = [];
  const server = createServer(async (request, response) => {
    response.setHeader("access-control-allow-origin", "*");
    response.setHeader(
      "access-control-allow-headers",
      request.headers["access-control-request-headers"] ?? "",
    );
    if (request.method === "OPTIONS") return void response.end();
    response.setHeader("content-type", "text/event-stream");
    asked.push({ headers: request.headers, body: (await json(request)) as Asked["body"] });
    await steps.shift()?.(response);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, asked };
}

/** One event of a Chat Completions stream. */
export function chunk(delta: object, finish: string | null = null): string {
  const choices = [{ index: 0, delta, finish_reason: finish }];
  return `data: ${JSON.stringify({ choices })}\n\n${finish ? "data: [DONE]\n\n" : ""}`;
}

export function says(content: string): Step {
  return (response) => response.write(chunk({ content }, "stop"));
}

export function calls(name: string, input: object): Step {
  const call = { index: 0, type: "function", function: { name, arguments: JSON.stringify(input) } };
  return (response) => response.write(chunk({ tool_calls: [call] }, "tool_calls"));
}
