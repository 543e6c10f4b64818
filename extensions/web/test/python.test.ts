/** Real Pyodide, behind the example's `run_python`. */

import assert from "node:assert/strict";
import { test } from "node:test";
import type { Route } from "playwright-core";
import { calls, says, serve } from "./browser.ts";
import { answer, ask, connect, open } from "./example.ts";

const UNITTEST = `import unittest
class Sums(unittest.TestCase):
    def test_sum(self): self.assertEqual(1 + 1, SUM)
unittest.main()`;

/** Each runs after those before it, in one interpreter. */
const JOBS: [code: string, told: RegExp][] = [
  [UNITTEST.replace("SUM", "2"), /^{"output":".*Ran 1 test.*OK/s],
  [UNITTEST.replace("SUM", "3"), /assertEqual\(1 \+ 1, 3\).*Ran 1 test.*FAILED.*SystemExit: 1\n$/s],
  [
    "def f():\n '''\n >>> f()\n 1\n '''\n return 1\nimport doctest\nlist(doctest.testmod())",
    /"result":\[0,1\]/,
  ],
  [
    "import pickle, inspect\nclass Point: x = 1\n[pickle.loads(pickle.dumps(Point())).x, 'Sums' in dir()]",
    /\[1,false\]/,
  ],
  [
    "import argparse\nprint(argparse.ArgumentParser().parse_args(), __file__)",
    /Namespace\(\) main.py/,
  ],
  [
    "import logging\nlogging.basicConfig(level=20, format='1 %(message)s')\nlogging.info('a')\nlogging.disable()",
    /"output":"1 a\\n"/,
  ],
  [
    "import logging\nlogging.basicConfig(format='2 %(message)s')\nlogging.info('a')\nlogging.error('b')",
    /"output":"2 b\\n"/,
  ],
  [
    "import os, sys\nprint(1, end='')\nfor it in 'é'.encode(): sys.stdout.buffer.write(bytes([it]))\nos.write(2, b'!')\nsys.stdout.close()",
    /"output":"1é!"/,
  ],
  [
    "import builtins, decimal\ndecimal.getcontext().prec = 2\nopen('mine.py', 'w').write('x = 1')\nimport mine\nprint(mine.x)\nbuiltins.print = None",
    /"output":"1\\n"/,
  ],
  [
    "import decimal\nopen('mine.py', 'w').write('x = 2')\nimport mine\nprint(mine.x, decimal.getcontext().prec)",
    /"output":"2 28\\n"/,
  ],
  ["print('before')\ninput()", /^(Error: )?before\n.*EOFError/s],
  ["def broken(:", /line 1.*SyntaxError/s],
  [
    "print('\\x01🌞' * 10**6)\n['\\x01' * 10**6]",
    /^{"output":"\[\d+ earlier.*more characters were cut\]"}$/s,
  ],
];

test("a job runs as a program of its own", async (t) => {
  const { url, asked } = await serve(
    t,
    ...JOBS.map(([code]) => calls("run_python", { code })),
    says("Done."),
  );
  const page = await connect(t, "openai-chat:test", url);
  await ask(page, "Go", "waiting for you");
  for (const _ of JOBS.slice(1)) await page.click("#approve");
  await answer(page, "#approve");
  JOBS.forEach(([code, told], at) =>
    assert.match(asked[at + 1]!.body.messages.at(-1)!.content, told, code),
  );
});

test("output shows as it comes and outlasts a cancel, and the demo copes with much of it", async (t) => {
  const page = await open(t);
  const run = async (code: string, until: string) => {
    await page.locator("#editor .cm-content").fill(code);
    await ask(page, "Run it.", "waiting for you");
    await answer(page, "#approve", until);
  };
  await run("print('so', end=' far')\nwhile True: pass", "working");
  await page.locator("#output").getByText("so far").waitFor();
  await answer(page, "#cancel", "cancelled");
  assert.equal(await page.innerText("#output"), "so far\n[stopped]");

  await run("while True: print('again')", "working");
  await page.locator("#output").getByText("earlier characters were cut").waitFor();
  await answer(page, "#cancel", "cancelled");
  assert.match(await page.innerText("#output"), /again\s+\[stopped\]$/);

  await run("for it in range(200_000): print('温度', it)", "done");
  assert.match(await page.innerText("#output"), /温度 199999\n$/);
  assert.match(await page.locator("#chat p").last().innerText(), /^It prints: ….{0,200}199999$/s);
});

test("a download of Pyodide that fails or hangs gets a word, and is tried again", async (t) => {
  const page = await open(t, (it) => it.clock.install());
  await page.locator("#editor .cm-content").fill("print('loaded')");
  const run = async (until: string) => {
    await ask(page, "Run it.", "waiting for you");
    await answer(page, "#approve", until);
  };
  for (const [file, fail] of [
    ["pyodide.asm.wasm", (route: Route) => route.abort()],
    ["pyodide.asm.wasm", (route: Route) => route.fulfill({ status: 404 })],
    ["python_stdlib.zip", (route: Route) => route.abort()],
    ["pyodide-lock.json", (route: Route) => route.abort()],
    ["pyodide.asm.mjs", (route: Route) => route.abort()],
  ] as const) {
    await page.route(`**/${file}`, fail);
    await run("done");
    assert.match(await page.innerText("#output"), /^Python did not load: (?!no answer)/, file);
    await page.unroute(`**/${file}`);
  }

  await page.route("**/pyodide.asm.wasm", () => {}, { times: 1 });
  const asked = page.waitForRequest("**/pyodide.asm.wasm");
  await run("working");
  await Promise.all([asked, page.getByText("Python is loading").waitFor()]);
  await page.clock.fastForward(120_000);
  await page.getByText("It fails with Python did not load: no answer in 120 s").waitFor();
  await run("done");
  assert.equal(await page.innerText("#output"), "loaded\n");
});
