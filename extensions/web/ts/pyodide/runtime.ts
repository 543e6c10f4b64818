/** The page's side of a worker that runs Python. */

import type { Said } from "./serve.js";
import { MOST_OUTPUT, Tail } from "./tail.js";
import type { PythonJob, PythonRunOptions } from "./tool.js";

/** What `workerRuntime` gives for a program that ended well. */
export interface PythonResult {
  /** Standard output and standard error. */
  output: string;
  /** The last expression: as JSON if it can be, or else its `repr`. */
  result: unknown;
}

/** With the last expression it stays under the limit of a result, which would cut the JSON. */
const MOST_OUTPUT_BYTES = 160_000;
/** A run keeps its events, so a program that prints for ever must not make many, or large ones. */
const REPORT_MS = 50;
const MOST_REPORTED = 5000;

/**
 * Runs Python in a worker that calls `servePython`, so that the page stays responsive. Cancelling
 * ends the worker, even in an endless loop, and the next job starts another.
 */
export function workerRuntime(
  start: () => Worker,
  { loadTimeoutMs = 120_000 } = {},
): { run(job: PythonJob, options: PythonRunOptions): Promise<PythonResult>; close(): void } {
  let worker: Worker | undefined;
  let queue: Promise<unknown> = Promise.resolve();
  let stopJob: ((why: unknown) => void) | undefined;

  function close(why: unknown = new Error("Python was closed")): void {
    worker?.terminate();
    worker = undefined;
    stopJob?.(why);
  }

  async function send(
    job: PythonJob,
    { signal, onProgress }: PythonRunOptions,
  ): Promise<PythonResult> {
    signal.throwIfAborted();
    const listening = new AbortController();
    const [output, unreported] = [new Tail(MOST_OUTPUT), new Tail(MOST_REPORTED)];
    let hasStarted = false;
    const broke = (why: string) => {
      const what = hasStarted
        ? `${output.takeText(MOST_OUTPUT_BYTES)}\nPython crashed`
        : "Python did not load";
      close(new Error(`${what.trimStart()}: ${why}`));
    };
    const report = () => {
      const text = unreported.takeText();
      if (text) onProgress?.({ type: "python.output", text });
    };
    const reporting = setInterval(report, REPORT_MS);
    const deadline = setTimeout(broke, loadTimeoutMs, `no answer in ${loadTimeoutMs / 1000} s`);
    try {
      return await new Promise<PythonResult>((resolve, reject) => {
        stopJob = reject;
        const hear = ({ data: said }: MessageEvent<Said>) => {
          if ("broken" in said) return broke(said.broken);
          if ("printed" in said) return [output, unreported].forEach((it) => it.add(said.printed));
          if ("started" in said) {
            hasStarted = true;
            clearTimeout(deadline);
            return onProgress?.({ type: "python.started" });
          }
          const text = output.takeText(MOST_OUTPUT_BYTES);
          if (said.failed) reject(new Error(text));
          else resolve({ output: text, result: said.result });
        };
        if (!worker) onProgress?.({ type: "python.loading" });
        worker ??= start();
        worker.addEventListener("message", hear, listening);
        worker.addEventListener(
          "error",
          (it) => broke(it.message ?? "its worker is missing"),
          listening,
        );
        signal.addEventListener("abort", () => close(signal.reason), listening);
        worker.postMessage(job);
      });
    } finally {
      listening.abort();
      clearTimeout(deadline);
      clearInterval(reporting);
      report();
    }
  }

  return {
    run(job, options) {
      const sent = queue.then(() => send(job, options));
      queue = sent.catch(() => {});
      return sent;
    },
    close: () => close(),
  };
}
