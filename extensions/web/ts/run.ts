import { AmphiError, fromRecord, rethrow } from "./error.js";
import { encode, toMessage } from "./records.js";
import type { AgentEvent, ErrorRecord, Json, Message, MessageLike, Usage } from "./records.js";
import type { Engine, Running } from "./runtime.js";

export interface RunOptions {
  /** Earlier messages, such as the last outcome's. */
  history?: readonly MessageLike[];
  /** Cancels the run. */
  signal?: AbortSignal;
}

/** What a run that ended well gives back. */
export interface Outcome {
  output: string;
  /** The validated answer, if the agent has a `responseFormat`. */
  value?: Json;
  /** The whole history, without the system prompt. */
  messages: Message[];
  usage: Usage;
}

/**
 * A run that has begun. Iterating gives its events from the first, and ends after `run_completed`,
 * `run_failed` or `run_cancelled`. Leaving the loop early cancels the run.
 */
export interface Run extends AsyncIterable<AgentEvent> {
  /** Rejects with an `AmphiError` if the run fails or is cancelled. It need not be awaited. */
  readonly result: Promise<Outcome>;
  cancel(reason?: string): void;
  /** Adds a message before the model's next turn. Resolves to false if the run has ended. */
  send(message: MessageLike): Promise<boolean>;
}

export interface Loaded {
  engine: Engine;
  panic: AbortSignal;
}

interface Ending {
  messages: Message[];
  usage: Usage;
  json: string | null;
  error: ErrorRecord | null;
}

/** How long a cancelled run still waits for the wasm, so as to end with its events. */
const GRACE_MS = 1000;

export class LiveRun implements Run {
  readonly result: Promise<Outcome>;
  readonly #stop = new AbortController();
  readonly #announce: (event: AgentEvent) => void;
  readonly #events: AgentEvent[] = [];
  readonly #started: Promise<unknown>;
  #sleepers: (() => void)[] = [];
  #running: Running | undefined;
  #isOver = false;

  constructor(
    loading: Promise<Loaded>,
    input: MessageLike,
    { history = [], signal }: RunOptions,
    announce: (event: AgentEvent) => void,
  ) {
    this.#announce = announce;
    // Encoded at once, since the caller may go on to change its list.
    const given = [encode(toMessage(input)), encode(history.map(toMessage))] as const;
    const stop = signal ? AbortSignal.any([signal, this.#stop.signal]) : this.#stop.signal;
    const abandoned = abandonment(loading, stop);
    const drive = (loaded: Loaded) =>
      this.#isOver ? abandoned : this.#drive(loaded, ...given, stop);
    this.result = Promise.race([loading.then(drive), abandoned]);
    this.#started = Promise.race([loading, abandoned]).catch(() => {});
    const end = () => {
      this.#isOver = true;
      this.#wake();
    };
    this.result.then(end, end);
  }

  cancel(reason = "cancelled by the page"): void {
    this.#stop.abort(reason);
  }

  async send(message: MessageLike): Promise<boolean> {
    await this.#started;
    try {
      return this.#running?.send(encode(toMessage(message))) ?? false;
    } catch (thrown) {
      rethrow(thrown);
    }
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<AgentEvent, void> {
    try {
      for (let next = 0; next < this.#events.length || !this.#isOver;) {
        if (next < this.#events.length) yield this.#events[next++]!;
        else await new Promise<void>((wake) => this.#sleepers.push(wake));
      }
      // A run that could not even begin has no event to say why.
      if (this.#events.length === 0) await this.result;
    } finally {
      this.cancel("its events are no longer read");
    }
  }

  async #drive({ engine, panic }: Loaded, input: string, history: string, stop: AbortSignal) {
    if (panic.aborted) throw panicError(panic);
    let running: Running;
    try {
      running = engine.run(input, history, { hear: (json) => this.#hear(JSON.parse(json)) });
    } catch (thrown) {
      rethrow(thrown);
    }
    const cancel = () => running.cancel(stop.reason?.message ?? String(stop.reason));
    const listening = new AbortController();
    stop.addEventListener("abort", cancel, listening);
    if (stop.aborted) cancel();
    const panicked = new Promise<never>((_, reject) => {
      panic.addEventListener("abort", () => reject(this.#fail(panicError(panic))), listening);
    });
    this.#running = running;
    try {
      const ending: Ending = JSON.parse(await Promise.race([running.finish(), panicked]));
      running.free();
      return this.#conclude(ending);
    } finally {
      this.#running = undefined;
      listening.abort();
    }
  }

  #conclude({ messages, usage, json, error }: Ending): Outcome {
    if (error) throw Object.assign(fromRecord(error), { messages, usage });
    const { output } = this.#events.at(-1) as AgentEvent<"run_completed">;
    if (json === null) return { output, messages, usage };
    return { output: json, value: JSON.parse(json), messages, usage };
  }

  /** Ends the events as the runtime would have. */
  #fail(error: AmphiError): AmphiError {
    const last = this.#events.at(-1);
    if (!last) return error;
    const usage = { input: 0, output: 0, cache_read: 0, cache_write: 0, reasoning: 0 };
    const sum: Usage = { ...usage, model_calls: 0, tool_calls: 0 };
    for (const event of this.#events.filter((it) => it.type === "model_completed")) {
      for (const key of Object.keys(sum) as (keyof Usage)[]) sum[key] += event.response.usage[key];
    }
    const meta = { run_id: last.run_id, seq: last.seq + 1, time_ms: Date.now(), step: [] };
    const record = { kind: error.kind, message: error.message };
    this.#hear({ type: "run_failed", ...meta, error: record, usage: sum });
    return error;
  }

  #hear(heard: AgentEvent): void {
    const event = heard.type === "tool_progress" ? promoted(heard) : heard;
    this.#events.push(event);
    this.#announce(event);
    this.#wake();
  }

  #wake(): void {
    for (const wake of this.#sleepers.splice(0)) wake();
  }
}

/** Rejects if a run is cancelled while a download hangs. */
function abandonment(loading: Promise<Loaded>, stop: AbortSignal): Promise<never> {
  return new Promise((_, reject) => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const giveUp = () => {
      const why = "the run was cancelled before the wasm had loaded";
      timer = setTimeout(() => reject(new AmphiError("cancelled", why)), GRACE_MS);
    };
    if (stop.aborted) giveUp();
    else stop.addEventListener("abort", giveUp);
    const forget = () => {
      clearTimeout(timer);
      stop.removeEventListener("abort", giveUp);
    };
    loading.then(forget, forget);
  });
}

/** No type of the runtime has a dot, so a tool cannot pass its events off as the runtime's. */
function promoted(event: AgentEvent<"tool_progress">): AgentEvent {
  const { data, ...meta } = event;
  const type = (data as { type?: unknown } | null)?.type;
  const isOwn = typeof type === "string" && type.includes(".");
  return isOwn ? ({ ...(data as object), ...meta, type } as AgentEvent) : event;
}

function panicError(panic: AbortSignal): AmphiError {
  return new AmphiError("panic", `Rust code ${panic.reason}\nThe page must be reloaded.`);
}
