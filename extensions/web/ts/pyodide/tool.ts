import type { Schema } from "../records.js";
import { defineTool } from "../tool.js";
import type { Tool } from "../tool.js";

declare module "../records.js" {
  interface Events {
    "python.loading": { call_id: string };
    "python.started": { call_id: string };
    "python.output": { call_id: string; text: string };
  }
}

/** How far a job has come. */
export type PythonProgress =
  { type: "python.loading" | "python.started" } | { type: "python.output"; text: string };

export interface PythonRunOptions {
  signal: AbortSignal;
  onProgress?(progress: PythonProgress): void;
}

export interface PythonJob {
  code: string;
  input?: unknown;
}

export interface PythonRuntime {
  /** What it returns or throws goes to the model. */
  run(job: PythonJob, options: PythonRunOptions): unknown;
}

export interface PythonToolOptions {
  runtime: PythonRuntime;
  name?: string;
  description?: string;
  /** The schema of the `input` argument. By default it may be anything. */
  inputSchema?: Schema;
  /** The default is true, because Pyodide is no sandbox: its code can use the page's origin. */
  needsApproval?: boolean;
  timeoutMs?: number;
}

/** `run_python(code, input?)`. */
export function createPythonTool({ runtime, inputSchema, ...rest }: PythonToolOptions): Tool {
  // References start from the root, which is now the tool's schema.
  const { $defs, ...input } = inputSchema ?? { description: "Data for the code, as `input`." };
  return defineTool({
    ...rest,
    name: rest.name ?? "run_python",
    description: rest.description ?? "Run Python. Gives what it prints, and its last expression.",
    needsApproval: rest.needsApproval ?? true,
    inputSchema: {
      type: "object",
      properties: { code: { type: "string", description: "The program." }, input },
      required: ["code"],
      additionalProperties: false,
      $defs,
    },
    alone: true,
    execute: (job, { signal, emit }) => runtime.run(job, { signal, onProgress: emit }),
  });
}
