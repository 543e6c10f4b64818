import { AmphiError, rethrow } from "./error.js";
import { namesIn } from "./hooks.js";
import type { Hooks } from "./hooks.js";
import { Host, ownSettings } from "./host.js";
import type { ModelAdapter, ModelRequest, Settings } from "./model.js";
import type { ProviderModel } from "./providers.js";
import { encode } from "./records.js";
import type { AgentEvent, Events, MessageLike, Schema } from "./records.js";
import { LiveRun } from "./run.js";
import type { Loaded, Run, RunOptions } from "./run.js";
import { loader, LoadError, panicOf } from "./runtime.js";
import type { Engine, Runtime, RustAgent, RustTools } from "./runtime.js";
import type { Tool } from "./tool.js";
import * as core from "./wasm/core/amphi.js";

/** An adapter of your own, or one of Amphi's providers from `amphi-web/providers`. */
export type Model = ModelAdapter | ProviderModel;

export interface AgentOptions {
  model: Model;
  system?: string;
  tools?: readonly (Tool | RustTools)[];
  /** The most model calls in one run. The default is 25. */
  maxTurns?: number;
  /** No further model call is made once a run has used this many tokens. */
  tokenLimit?: number;
  timeLimitMs?: number;
  /** An object schema for the answer. One that does not fit goes back to the model, twice at most. */
  responseFormat?: { name?: string; schema: Schema };
  settings?: Settings;
  /** Several run in order, and each sees what the one before left. */
  hooks?: Hooks | readonly Hooks[];
  contextCompaction?: Compaction;
  /** Your own wasm, if you have Rust tools or a Rust agent. */
  runtime?: Runtime | Promise<Runtime>;
  /** An `#[agent]` of that runtime, in place of the plain loop. */
  agent?: RustAgent;
}

/** When older messages are summarised. Only requests shrink; the history stays whole. */
export interface Compaction {
  /** The model's window, in tokens. */
  window: number;
  /** The share of the window at which to compact. The default is 0.8. */
  threshold?: number;
  /** How many of the latest messages stay. The default is 6. */
  keep?: number;
  prompt?: string;
  /** The default is the agent's. */
  model?: Model;
  /** Counts a request's tokens. The default is the model's last count, plus a third of the bytes added since. */
  estimateTokens?(request: ModelRequest): number;
}

export type Verdict = { approved: true; value?: unknown } | { approved: false; reason?: string };

export interface BrowserAgent {
  /** Resolves once the wasm has loaded and accepted the options. Runs wait for it themselves, and try a failed download again. */
  readonly ready: Promise<void>;
  /** Begins a run, and cancels the one before if it is still going. */
  run(input: MessageLike, options?: RunOptions): Run;
  /** Listens to every run. Returns a function that stops listening. */
  on(listener: (event: AgentEvent) => void): () => void;
  on<T extends keyof Events>(type: T, listener: (event: AgentEvent<T>) => void): () => void;
  cancel(reason?: string): void;
  /** Answers an `approval_requested`. False if it is unknown, answered, or its run has ended. */
  resolveApproval(id: string, verdict: Verdict): boolean;
  /** Cancels, and frees the agent. Until then the wasm holds its tools, and all that they refer to. */
  close(): void;
}

type Listener = (event: never) => void;

const loadCore = loader(core);

/** Makes an agent. It keeps no history: pass one run's `messages` to the next. */
export function createBrowserAgent(options: AgentOptions): BrowserAgent {
  const listeners = new Set<{ type: string | undefined; listener: Listener }>();
  let engine: Engine | undefined;
  let active: Run | undefined;
  let isClosed = false;
  let mustRetry = false;
  let ready: Promise<void>;
  let loading = begin();

  function begin(): Promise<Loaded> {
    const begun = load(options);
    ready = begun.then((loaded) => void (engine = loaded.engine));
    // The run reports it. Only a download may go better the next time.
    ready.catch((error: unknown) => (mustRetry = error instanceof LoadError));
    mustRetry = false;
    return begun;
  }

  function announce(event: AgentEvent): void {
    for (const { type = event.type, listener } of listeners) {
      try {
        if (type === event.type) listener(event as never);
      } catch (error) {
        reportError(error);
      }
    }
  }

  return {
    get ready() {
      return ready;
    },
    run(input, runOptions = {}) {
      if (mustRetry && !isClosed) loading = begin();
      const run = new LiveRun(loading, input, runOptions, announce);
      active?.cancel("a new run began");
      return (active = run);
    },
    on(first: string | Listener, second?: Listener) {
      const entry =
        typeof first === "string"
          ? { type: first, listener: second! }
          : { type: undefined, listener: first };
      listeners.add(entry);
      return () => void listeners.delete(entry);
    },
    cancel: (reason) => active?.cancel(reason),
    close() {
      isClosed = true;
      active?.cancel("the agent was closed");
      const free = (loaded: Loaded) => {
        engine = undefined;
        loaded.engine.free();
        throw new AmphiError("config", "the agent is closed");
      };
      (loading = loading.then(free)).catch(() => {});
    },
    resolveApproval(id, verdict) {
      if (typeof verdict?.approved !== "boolean") {
        throw new AmphiError("config", "a verdict needs `approved: true` or `approved: false`");
      }
      try {
        if (verdict.approved) return engine?.approve(String(id), encode(verdict.value)) ?? false;
        return engine?.deny(String(id), String(verdict.reason ?? "the user said no")) ?? false;
      } catch (thrown) {
        rethrow(thrown);
      }
    },
  };
}

async function load(options: AgentOptions): Promise<Loaded> {
  const { model, tools = [], hooks = [], settings = {}, runtime: own, agent, ...rest } = options;
  const host = new Host(settings);
  const rustTools = tools.filter((tool) => "addTo" in tool);
  host.tools.push(...tools.filter((tool): tool is Tool => !("addTo" in tool)));
  for (const set of [hooks].flat()) for (const name of namesIn(set)) host.hooks.push([set, name]);
  if (!own && (agent || rustTools.length > 0)) {
    throw new AmphiError("config", "Rust tools and agents need their wasm as `runtime`");
  }

  let loadDefault = loadCore;
  function describe(one: Model): unknown {
    if (typeof one === "function") {
      return { adapter: host.models.push(one) - 1 };
    }
    if (!one?.loadRuntime) {
      throw new AmphiError("config", "`model` must be an async generator function or a provider");
    }
    const { temperature, maxTokens } = settings;
    ownSettings(settings, true);
    loadDefault = one.loadRuntime;
    return { provider: { temperature, maxTokens, ...one.describe() } };
  }

  const compaction = rest.contextCompaction;
  if (!["function", "undefined"].includes(typeof compaction?.estimateTokens)) {
    throw new AmphiError("config", "`estimateTokens` must be a function");
  }
  host.estimator = compaction?.estimateTokens?.bind(compaction);
  host.hasProvider = typeof model !== "function";
  const json = encode({
    ...rest,
    model: describe(model),
    tools: host.tools.map(describeTool),
    hooks: host.hooks.map(([set, name]) => [set.name ?? "hooks", name]),
    effort: settings.effort,
    contextCompaction: compaction && {
      ...compaction,
      estimateTokens: host.estimator !== undefined,
      model: compaction.model && describe(compaction.model),
    },
  });
  const runtime = await (own ?? loadDefault());
  const panic = panicOf(runtime);
  try {
    const setup = new runtime.Setup(json, host as never);
    for (const set of rustTools) set.addTo(setup as never);
    return { engine: (agent ? agent.build(setup as never) : setup.build()) as Engine, panic };
  } catch (thrown) {
    rethrow(thrown);
  }
}

/** JSON would leave out a function in place of a setting, and the setting would be off. */
function describeTool(given: Tool): object {
  const tool = { ...given, execute: undefined };
  const [key] = Object.entries(tool).find(([, value]) => typeof value === "function") ?? [];
  if (key) throw new AmphiError("config", `\`${key}\` of \`${tool.name}\` cannot be a function`);
  return tool;
}
