/** The worker's side. */

import { toRecord } from "../error.js";
import { RUNNER } from "./runner.js";
import { MOST_OUTPUT, Tail } from "./tail.js";

type Writer = { write(bytes: Uint8Array): number };

/** The part of Pyodide that `servePython` uses. */
export interface Pyodide {
  runPython(code: string): unknown;
  setStdout(writer: Writer): void;
  setStderr(writer: Writer): void;
}

/** What the worker tells the page. */
export type Said =
  | { started: true }
  | { printed: { text: string; cut: number } }
  | { failed: boolean; result: unknown }
  | { broken: string };

/**
 * Output is sent as it is written, since a cancel ends the worker at any point. Past this much in
 * one job it is gathered for a moment, or the page would fall behind.
 */
const MOST_SENT_AT_ONCE = { writes: 10_000, bytes: 1_000_000 };
const GATHER_MS = 10;

const say = (said: Said) => postMessage(said);

/** Call this in the worker, as in `servePython(loadPyodide())`. */
export function servePython(loading: Promise<Pyodide>): void {
  const unsent = new Tail(MOST_OUTPUT);
  let sent = { writes: 0, bytes: 0, at: 0 };
  let timer: ReturnType<typeof setTimeout> | undefined;

  function flush(): void {
    clearTimeout(timer);
    [timer, sent.at] = [undefined, performance.now()];
    say({ printed: unsent.take() });
  }

  function writer(): Writer {
    const decoder = new TextDecoder();
    return {
      write(bytes) {
        unsent.add({ text: decoder.decode(bytes, { stream: true }), cut: 0 });
        sent.bytes += bytes.length;
        const isFew =
          ++sent.writes < MOST_SENT_AT_ONCE.writes && sent.bytes < MOST_SENT_AT_ONCE.bytes;
        if (isFew || performance.now() - sent.at > GATHER_MS) flush();
        else timer ??= setTimeout(flush, GATHER_MS);
        return bytes.length;
      },
    };
  }

  const runner = Promise.race([loading, wasmFailure(loading)]).then((pyodide) => {
    pyodide.setStdout(writer());
    pyodide.setStderr(writer());
    return pyodide.runPython(RUNNER) as (job: string) => Promise<string>;
  });
  // The first job reports it.
  runner.catch(() => {});
  addEventListener("message", async ({ data }) => {
    try {
      const run = await runner;
      sent = { writes: 0, bytes: 0, at: 0 };
      say({ started: true });
      const ending = JSON.parse(await run(JSON.stringify(data)));
      flush();
      say(ending);
    } catch (error) {
      flush();
      say({ broken: toRecord(error).message });
    }
  });
}

/** If its wasm does not arrive, Pyodide only logs a warning, and then waits for ever. */
function wasmFailure(loading: Promise<unknown>): Promise<never> {
  const { instantiateStreaming } = WebAssembly;
  const restore = () => Object.assign(WebAssembly, { instantiateStreaming });
  // It also leaves its failed downloads uncaught, though the job reports them.
  const loaded = new AbortController();
  addEventListener("unhandledrejection", (event) => event.preventDefault(), loaded);
  loading
    .then(
      () => loaded.abort(),
      () => {},
    )
    .then(restore);
  return new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (...given) => {
      const made = instantiateStreaming(...given);
      made.catch(reject);
      return made;
    };
  });
}
