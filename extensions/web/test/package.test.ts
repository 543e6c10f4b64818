/** The packed tarball in a fresh Vite project, whose code is the manual's. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { gzipSync } from "node:zlib";
import { build, createServer, preview } from "vite";
import { launch, visit } from "./browser.ts";

const home = join(import.meta.dirname, "..");
const root = mkdtempSync(join(tmpdir(), "amphi-web-"));
after(() => rmSync(root, { recursive: true }));

function run(cwd: string, program: string, ...words: string[]): string {
  try {
    return execFileSync(program, words, { cwd, encoding: "utf8", stdio: "pipe" }).trim();
  } catch (error) {
    throw new Error(`${program} failed: ${(error as { stdout: string }).stdout}`, { cause: error });
  }
}

test("the wasm without providers is at most 350 kB gzipped", (t) => {
  const size = (name: string) =>
    gzipSync(readFileSync(`${home}/dist/wasm/${name}/amphi_bg.wasm`)).length;
  t.diagnostic(`gzipped: ${size("core")} bytes, and ${size("providers")} with providers`);
  assert.ok(size("core") <= 350_000);
});

test("every event of the runtime has a TypeScript type", () => {
  const names = (path: string, pattern: RegExp) =>
    readFileSync(join(home, path), "utf8")
      .match(pattern)!
      .map((name) => name.replaceAll("_", "").toLowerCase());
  const typed = names("ts/records.ts", /(?<=^ {2})\w+(?=: {)/gm);
  const emitted = names("../../agent-core/src/values/event.rs", /(?<=^ {4})[A-Z]\w+(?= {)/gm);
  assert.deepEqual(
    emitted.filter((name) => !typed.includes(name)),
    [],
  );
});

test("the tarball installs alone, type-checks, and runs in development and built", async (t) => {
  const { devDependencies } = JSON.parse(readFileSync(`${home}/package.json`, "utf8"));
  const install = (...names: string[]) => run(root, "npm", "install", "--prefer-offline", ...names);
  const write = (name: string, text: string) => writeFileSync(join(root, name), text);
  write("package.json", '{ "type": "module" }');
  install(`./${run(home, "npm", "pack", "--silent", "--pack-destination", root)}`);
  assert.equal(run(root, "npm", "ls", "--all", "--parseable").split("\n").length, 2);

  const needed = ["vite", "typescript", "codemirror", "@codemirror/merge"];
  install(...needed.map((name) => `${name}@${devDependencies[name]}`));
  const manual = readFileSync(`${home}/../../docs/browser.md`, "utf8");
  const blocks = [...manual.matchAll(/^```ts\r?\n(.*?)^```/gms)].map((match) => match[1]!);
  blocks.forEach((block, index) => write(`block${index}.ts`, block));
  write(
    "index.html",
    '<link rel="icon" href="data:,"><script type="module" src="/block0.ts"></script>',
  );
  const compilerOptions = {
    target: "es2022",
    module: "preserve",
    types: ["vite/client"],
    strict: true,
  };
  write("tsconfig.json", JSON.stringify({ compilerOptions }));
  run(root, "npx", "--no", "--", "tsc", "--noEmit");

  const browser = await launch();
  const address = { host: "127.0.0.1", port: 0 };
  await build({ root, logLevel: "error" });
  const built = await preview({ root, preview: address });
  const live = await (await createServer({ root, logLevel: "error", server: address })).listen();
  try {
    for (const server of [built, live]) {
      const page = await visit(t, browser, server.resolvedUrls!.local[0]!);
      await page.getByText("2 + 3 is 5").waitFor();
    }
  } finally {
    await Promise.all([browser.close(), built.close(), live.close()]);
  }
});
