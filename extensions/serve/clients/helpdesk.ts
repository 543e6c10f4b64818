// The example as a process of one test's own, on a store of its own.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

export const ADVICE: RegExp = /^Let us try this\. First(?!.*First).*Tell me how it went\.$/;
export const REFUNDED: string = "Refunded $49.00 for order A-42.";

export function setting(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set: run \`.ci/run serve\``);
}

const folders: string[] = [];
process.on("exit", () => folders.forEach((it) => rmSync(it, { recursive: true, force: true })));

export function scratch(): string {
  const folder = mkdtempSync(`${tmpdir()}/helpdesk-`);
  folders.push(folder);
  return folder;
}

export async function until(holds: () => boolean | Promise<boolean>): Promise<void> {
  for (const began = Date.now(); !(await holds()); await sleep(Math.min(300, Date.now() - began))) {
    assert.ok(Date.now() - began < 60_000, `it never came true: ${holds}`);
  }
}

export const signedIn = (tenant = "acme"): Record<string, string> => ({
  authorization: `Bearer ${tenant}`,
});

export class Helpdesk {
  url: string = "";
  /** How often the tool has paid, in all of the processes. */
  refunds: number = 0;
  #program: string;
  #env: Record<string, string>;
  #child: ChildProcess | undefined;

  private constructor(program: string, env: Record<string, string>) {
    this.#program = program;
    this.#env = env;
  }

  static async start(
    t: TestContext,
    env: Record<string, string> = {},
    program = "helpdesk",
  ): Promise<Helpdesk> {
    const desk = new Helpdesk(program, { AMPHI_STORE: `${scratch()}/chat.db`, ...env });
    t.after(() => desk.kill());
    await desk.start();
    return desk;
  }

  /** After a kill, it takes the same port and store. */
  async start(): Promise<void> {
    const env = { PORT: this.url ? new URL(this.url).port : "0", ...this.#env };
    const child = spawn(`${setting("EXAMPLES")}/${this.#program}`, {
      env,
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.#child = child;
    this.url = await new Promise((resolve, reject) => {
      child.on("error", reject).on("exit", () => reject(new Error("the helpdesk has ended")));
      createInterface(child.stdout).on("line", (line) => {
        if (line.startsWith("Listening on ")) resolve(line.slice("Listening on ".length));
        if (line.startsWith("Refunded ")) this.refunds++;
      });
    });
  }

  async kill(): Promise<void> {
    if (this.#child?.kill("SIGKILL")) await once(this.#child, "close");
  }

  async json(path: string, tenant = "acme"): Promise<any> {
    return (await fetch(this.url + path, { headers: signedIn(tenant) })).json();
  }

  async stop(path: string): Promise<void> {
    const response = await fetch(`${this.url}${path}/stop`, {
      method: "POST",
      headers: signedIn(),
    });
    assert.equal(response.status, 204);
  }
}

/** A `fetch` whose stream breaks after the event that has `text`. It notes the last event's id. */
export function cutAfter(text: string, cursor: { id: string } = { id: "" }): typeof fetch {
  let isCut = false;
  return async (url, init) => {
    const response = await fetch(url, init);
    if (isCut) return response;
    async function* frames(): AsyncGenerator<Uint8Array> {
      let unread = "";
      for await (const more of response.body!.pipeThrough(new TextDecoderStream())) {
        const whole = (unread + more).split("\n\n");
        unread = whole.pop()!;
        for (const frame of whole) {
          cursor.id = /^id: (.*)$/m.exec(frame)?.[1] ?? cursor.id;
          yield new TextEncoder().encode(`${frame}\n\n`);
          if (!frame.includes(text)) continue;
          isCut = true;
          // An error discards what a stream has queued, and the cursor counts that as read.
          await sleep(500);
          throw new TypeError("network error");
        }
      }
    }
    const source = frames();
    const pull = async (into: ReadableStreamDefaultController): Promise<void> => {
      const { done, value } = await source.next();
      return done ? into.close() : into.enqueue(value);
    };
    return new Response(new ReadableStream({ pull }), response);
  };
}
