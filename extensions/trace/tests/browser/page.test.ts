/** The viewer, on the pages and facts that `../trace/browser.rs` has put in `AMPHI_PAGES`. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import type { TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import type { Locator, Page } from "playwright-core";

interface Part {
  text?: string;
  tool_call?: { id: string; name: string; arguments: string };
  tool_result?: { call_id: string; name: string; is_error: boolean; content: Part[] };
}

interface Request {
  system: string | null;
  tools: { name: string; description: string; input_schema: object }[];
  messages: { role: string; parts: Part[] }[];
}

/** What the run's caller, its store and its model saw. */
interface Facts {
  usage: { input: number; output: number; model_calls: number; tool_calls: number };
  cost: number | null;
  status: string;
  requests: Request[];
}

const pages = process.env.AMPHI_PAGES;
const path = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" });
const quiet = ["gpu", "quic", "background-networking", "component-update", "sync"];
const browser = await chromium.launch({
  executablePath: path.trim(),
  args: quiet.map((feature) => `--disable-${feature}`),
});
after(() => browser.close());

/** A page that fails its test if it throws, or loads anything. */
async function visit(t: TestContext, name: string, width: number): Promise<Page> {
  const page = await browser.newPage({ viewport: { width, height: 844 } });
  const [url, faults] = [pathToFileURL(`${pages}/${name}.html`).href, [] as string[]];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("request", (request) => request.url() !== url && faults.push(request.url()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/** Each item's title, then its labels and texts. */
function itemsOf({ system, tools, messages }: Request): string[][] {
  const texts = ({ text, tool_call: call, tool_result: result }: Part): string[] => {
    if (call) return [`call of ${call.name} (${call.id})`, indented(call.arguments)];
    if (!result) return [text!];
    const label = `${result.is_error ? "error" : "result"} of ${result.name} (${result.call_id})`;
    return [label, ...result.content.flatMap(texts)];
  };
  return [
    ...(system ? [["system prompt", system]] : []),
    ...tools.map(({ name, description, input_schema: schema }) => [
      `tool ${name}`,
      description,
      "arguments",
      JSON.stringify(schema, null, 2),
    ]),
    ...messages.map(({ role, parts }) => [`${role} message`, ...parts.flatMap(texts)]),
  ];
}

const indented = (json: string): string => JSON.stringify(JSON.parse(json), null, 2);

/** Opens all of a model call's request, and reads it. The settings come first. */
async function readRequest(row: Locator): Promise<{ texts: string[]; isNew: boolean }[]> {
  await row.locator(".request").waitFor();
  const closed = row.locator("details.item:not([open]) > summary");
  while ((await closed.count()) > 0 || (await row.locator("details:not(:has(div))").count()) > 0) {
    await closed.evaluateAll((all: HTMLElement[]) => all.forEach((summary) => summary.click()));
  }
  return row.locator(".item:not(.group)").evaluateAll((items) =>
    items.map((item) => ({
      texts: [...item.querySelectorAll("b, h3, pre")].map((node) => node.textContent),
      isNew: item.querySelector(".badge.new") !== null,
    })),
  );
}

const totals = async (page: Page): Promise<Record<string, string>> =>
  Object.fromEntries(
    await page
      .locator("#totals div")
      .evaluateAll((all) => all.map((div) => [...div.children].map((it) => it.textContent))),
  );

const rowAt = (page: Page, position: string): Locator =>
  page.locator(".step").filter({ has: page.locator(`.position:text-is("${position}")`) });

const focused = (page: Page): Promise<string | null> =>
  page.locator("summary:focus .position").textContent();

/** Whether a person can see it: it is on the screen, and nothing covers or clips it. */
const isInSight = (locator: Locator): Promise<boolean> =>
  locator.evaluate((node) => {
    const { left, top } = node.getClientRects()[0]!;
    return node.contains(document.elementFromPoint(left + 3, top + 3));
  });

for (const width of [1280, 390]) {
  for (const name of ["plain", "resumed", "raced", "delegated", "cancelled", "killed"]) {
    test(`a ${name} run at ${width} px agrees with its outcome, store and model`, async (t) => {
      const facts: Facts = JSON.parse(readFileSync(`${pages}/${name}.json`, "utf8"));
      const page = await visit(t, name, width);
      await page.screenshot({ path: `${pages}/${name}-${width}.png`, fullPage: true });

      const status = facts.status === "interrupted" ? "unfinished" : facts.status;
      assert.equal(await page.locator("#status").textContent(), status);
      const [shown, { input, output, model_calls, tool_calls }] = [await totals(page), facts.usage];
      assert.deepEqual(
        [shown["Tokens in"], shown["Tokens out"], shown["Model calls"], shown["Tool calls"]],
        [input, output, model_calls, tool_calls].map((count) => count.toLocaleString("en")),
      );
      assert.equal(shown.Cost, facts.cost === null ? "unknown" : `$${facts.cost.toFixed(4)}`);

      const cramped = await page
        .locator(".name")
        .evaluateAll((all) =>
          all.filter((it) => !it.clientWidth || it.scrollWidth > it.clientWidth),
        );
      assert.equal(cramped.length, 0, "every row shows its whole name");

      const calls = await page.locator(".step.model:not(.replayed)").all();
      assert.equal(calls.length, facts.requests.length);
      for (const [index, row] of calls.entries()) {
        await row.locator("summary.row").click();
        if (index === calls.length - 1) {
          await row.screenshot({ path: `${pages}/${name}-${width}-request.png` });
        }
        const [settings, ...items] = await readRequest(row);
        assert.match(settings!.texts[1]!, /^model: scripted$/m);
        const expected = itemsOf(facts.requests[index]!);
        assert.deepEqual(
          items.map((item) => item.texts),
          expected,
        );
        // An attempt's first request has none before it, and the model's last words stand for one.
        const isFirst = !index || (name === "resumed" && index === calls.length - 1);
        const lastWords = expected.findLastIndex(([title]) => title === "assistant message");
        const before = isFirst
          ? expected.slice(0, lastWords + 1)
          : itemsOf(facts.requests[index - 1]!);
        // Messages are added at the end, but a tool that reads a long result comes before them.
        const isNew = (item: string[]): boolean =>
          JSON.stringify(item) !== JSON.stringify(before[0]) || !before.shift();
        assert.deepEqual(
          items.map((item) => item.isNew),
          expected.map(isNew),
        );
      }
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
    });
  }

  test(`times, deciders, cuts and broken replies at ${width} px`, async (t) => {
    const open = async (row: Locator): Promise<string> => {
      await row.locator("summary.row").click();
      return row.locator(".body").innerText();
    };
    const killed = await visit(t, "killed", width);
    await killed.getByRole("button", { name: /^Slowest: ≥ [1-9]\.\d s, step 6 grind/ }).click();
    assert.match(await rowAt(killed, "6").innerText(), /went on for at least [1-9]\.\d s/);

    const resumed = await visit(t, "resumed", width);
    assert.match(await open(rowAt(resumed, "7").first()), /did not run/);
    assert.match(await open(rowAt(resumed, "7").last()), /decided by the person `ann`/);
    await resumed.getByRole("button", { name: /^Most tokens: 13,060/ }).click();
    assert.equal(await focused(resumed), "3");
    await resumed.getByRole("button", { name: /^Largest result: 1,200/ }).click();
    assert.match(
      await rowAt(resumed, "2").first().innerText(),
      /cut for the model[^]*The model got/,
    );

    const cancelled = await visit(t, "cancelled", width);
    assert.match(await open(rowAt(cancelled, "5")), /Text before it broke off\s+It is on its/);
  });

  for (const name of ["shop", "released"]) {
    test(`the state path of the ${name} trace opens its steps at ${width} px`, async (t) => {
      const [page, reached] = [await visit(t, name, width), [] as (string | null)[]];
      await page.screenshot({ path: `${pages}/${name}-${width}.png`, fullPage: true });
      for (const state of await page.locator("#path button").all()) {
        await state.click();
        assert.ok(await isInSight(page.locator("summary:focus")));
        reached.push(await focused(page));
      }
      assert.deepEqual(reached, ["0", "1", "2", "2", "3", "3.0", "3", ""]);
      assert.equal((await totals(page))["Tokens in"], "100");
      if (name === "shop")
        assert.match(await rowAt(page, "1").innerText(), /Evidence\s+the value is/);
    });
  }

  test(`a search goes to its match, and clearing it stays there, at ${width} px`, async (t) => {
    const page = await visit(t, "long", width);
    const [search, mark] = [page.locator("#search"), page.locator(".step[open] pre mark").first()];
    await search.fill("turn-700.");
    assert.equal(await page.locator("#count").textContent(), "3 of 2,002 rows");
    assert.ok(await isInSight(mark));
    await search.press("Enter");
    assert.equal(await page.locator(".step[open] .position").textContent(), "1401");
    assert.ok(await isInSight(mark));
    await page.screenshot({ path: `${pages}/search-${width}.png` });
    const copied = await rowAt(page, "1401").locator("pre").first().innerText();
    assert.match(copied, /^{\n {2}"text": /);

    await search.fill("");
    await page.waitForTimeout(200);
    assert.ok(await isInSight(rowAt(page, "1401").locator("summary.row")));
    assert.equal(await page.locator(".step[open]").count(), 1);

    await search.focus();
    await page.keyboard.insertText(copied);
    assert.equal(await page.locator("#count").textContent(), "3 of 2,002 rows");
    await search.fill("no such words");
    assert.equal(await page.locator(".step").count(), 0);
  });

  test(`the focused row is never under the search bar at ${width} px`, async (t) => {
    const page = await visit(t, "long", width);
    await page.getByRole("button", { name: /^Most tokens/ }).click();
    for (let position = 1997; position > 1960; position--) {
      await page.keyboard.press("Shift+Tab");
      assert.equal(await focused(page), String(position));
      assert.ok(await isInSight(page.locator("summary:focus")), `step ${position}`);
    }
  });
}

test("markup in a run is shown as text", async (t) => {
  const page = await visit(t, "markup", 1280);
  await page.locator("#search").fill("onerror");
  for (let row = 0; row < 4; row++) {
    assert.match(await page.locator(".step[open] .body").innerText(), /<\/script><!--<script><img/);
    assert.equal(await page.locator("img").count(), 0);
    await page.locator("#next").click();
  }
});
