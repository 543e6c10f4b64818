import { AmphiError, refuseUnknown, rethrow, toRecord } from "./error.js";
import { ANSWERS, checkReturned } from "./hooks.js";
import type { HookName, Hooks } from "./hooks.js";
import { pieces } from "./model.js";
import type { Effort, ModelAdapter, ModelRequest, Settings } from "./model.js";
import { encode, toOutput } from "./records.js";
import type { CallLink } from "./runtime.js";
import type { Tool, ToolContext } from "./tool.js";

type RequestView = Omit<ModelRequest, "settings"> & {
  effort: Effort | null;
  temperature: number | null;
  max_tokens: number | null;
};

/** On the low side, as in Rust. */
const CHARACTERS_PER_TOKEN = 3;

/** The page's code, as src/host.rs calls it. */
export class Host {
  readonly models: ModelAdapter[] = [];
  readonly tools: Tool[] = [];
  readonly hooks: [Hooks, HookName][] = [];
  estimator: ((request: ModelRequest) => number) | undefined;
  /** A provider takes no settings of the page's own. */
  hasProvider = false;
  readonly #settings: Settings;
  /** The page's own settings that hooks have changed in the request under way. Rust has no place for them. */
  #changed: { purpose?: string; own?: Settings } = {};

  constructor(settings: Settings) {
    this.#settings = settings;
  }

  /** It is called from inside the wasm, which an exception would break. */
  estimate(request: string): number {
    try {
      this.#changed = {};
      const tokens = this.estimator!(this.#request(JSON.parse(request)));
      if (typeof tokens === "number" && tokens >= 0) return Math.ceil(tokens);
      throw new AmphiError("config", "`estimateTokens` must return a number from 0, at once");
    } catch (error) {
      reportError(error);
      return request.length / CHARACTERS_PER_TOKEN;
    }
  }

  model(index: number, request: string, signal: AbortSignal): { read(): Promise<string> } {
    let reply: AsyncGenerator<unknown, void> | undefined;
    const open = () => {
      const chunks = this.models[index]!(this.#request(JSON.parse(request)), { signal });
      const opened = pieces(chunks);
      // This lets the adapter's `finally` blocks run.
      signal.addEventListener("abort", () => void opened.return().catch(() => {}));
      return opened;
    };
    return { read: () => answer(signal, async () => (await (reply ??= open()).next()).value) };
  }

  tool(index: number, call: string, link: CallLink, signal: AbortSignal): Promise<string> {
    const { input, ...ids } = JSON.parse(call);
    // A chain, so that events keep their order and all come before the call's result.
    let emitted: Promise<unknown> = Promise.resolve();
    const context: ToolContext = {
      ...ids,
      signal,
      emit(data) {
        const json = encode(data);
        emitted = emitted.then(() => link.emit(json).catch(rethrow));
        emitted.catch(() => {});
      },
      async requestApproval(question) {
        const { reason, data = null } =
          typeof question === "string" ? { reason: question } : question;
        await emitted;
        const value = await link.ask(encode({ reason, data })).catch(rethrow);
        signal.throwIfAborted();
        return { approved: true, value: JSON.parse(value) };
      },
    };
    return answer(signal, async () => {
      try {
        return toOutput(await this.tools[index]!.execute(input as never, context));
      } finally {
        await emitted;
      }
    });
  }

  hook(index: number, data: string, signal: AbortSignal): Promise<string> {
    return answer(signal, async () => {
      const [hooks, name] = this.hooks[index]!;
      const [runId, given] = JSON.parse(data);
      const first = structuredClone(name === "beforeTool" ? given[0] : undefined);
      const purpose = given[0]?.purpose;
      if (name === "beforeModel") {
        if (index === this.hooks.findIndex((hook) => hook[1] === name)) this.#changed = {};
        given[0] = this.#request(given[0]);
      }
      const called = await Reflect.apply(hooks[name]!, hooks, [...given, { runId, signal }]);
      const returned = checkReturned(name, called);
      if (name === "beforeModel" && returned.settings && !signal.aborted) {
        const own = ownSettings(returned.settings, this.hasProvider);
        this.#changed = { purpose, own: { ...this.#changed.own, ...own } };
      }
      return ANSWERS[name](returned, first as never);
    });
  }

  #request({ effort, temperature, max_tokens, ...request }: RequestView): ModelRequest {
    const changed = this.#changed.purpose === request.purpose ? this.#changed.own : {};
    const settings: Settings = { ...this.#settings, ...changed, effort: effort ?? undefined };
    if (temperature !== null) settings.temperature = temperature;
    if (max_tokens !== null) settings.maxTokens = max_tokens;
    return { ...request, settings };
  }
}

/** The settings that only an adapter knows. */
export function ownSettings(settings: Settings, isForProvider: boolean): Settings {
  const { effort: _, temperature: __, maxTokens: ___, ...own } = settings;
  if (isForProvider) refuseUnknown(own, "with a provider, `settings`");
  return own;
}

async function answer(signal: AbortSignal, work: () => Promise<unknown>): Promise<string> {
  // The page's code runs once the wasm has left the stack, so it may call back in at will.
  await undefined;
  try {
    if (signal.aborted) throw new AmphiError("cancelled", "the call has ended");
    return encode({ Ok: await work() });
  } catch (thrown) {
    return encode({ Err: toRecord(thrown) });
  }
}
