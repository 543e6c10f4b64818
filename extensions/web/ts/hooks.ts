import { AmphiError, refuseUnknown } from "./error.js";
import type { Effort, ModelRequest, Settings, ToolChoice } from "./model.js";
import { encode, toMessage, toOutput } from "./records.js";
import type { ErrorRecord, Fallible, Message, MessageLike, ModelResponse } from "./records.js";
import type { Part, Schema, ToolCall, ToolOutput } from "./records.js";

export interface HookContext {
  runId: string;
  signal: AbortSignal;
}

type Maybe<T> = T | void | Promise<T | void>;

/** Changes to one request. The stored history stays as it is. */
export interface RequestPatch {
  system?: string;
  messages?: MessageLike[];
  /** The names of the tools to keep on offer. No other can run. */
  tools?: string[];
  toolChoice?: ToolChoice;
  effort?: Effort;
  /** Those that it names replace the agent's. */
  settings?: Settings;
  /** The shape to ask for, or null for none. The agent's own still judges the run's answer. */
  responseFormat?: { name?: string; schema: Schema } | null;
  /** A reply, so that the model is not called. */
  reply?: string | Part[];
}

/** Each gets a copy, and changes things by what it returns. One that throws fails the run. */
export interface Hooks {
  /** The name in events and errors. */
  name?: string;
  beforeModel?(request: ModelRequest, context: HookContext): Maybe<RequestPatch>;
  afterModel?(response: ModelResponse, context: HookContext): Maybe<{ reply?: string | Part[] }>;
  /** A new name redirects the call. It is validated and approved as changed. With a result, no tool runs. */
  beforeTool?(
    call: ToolCall,
    context: HookContext,
  ): Maybe<{ name?: string; arguments?: unknown; result?: unknown }>;
  afterTool?(
    call: ToolCall,
    result: Fallible<ToolOutput>,
    context: HookContext,
  ): Maybe<{ result?: unknown }>;
  onMessage?(message: Message, context: HookContext): unknown;
  onError?(error: ErrorRecord, context: HookContext): unknown;
  onRunEnd?(ending: "done" | "failed" | "cancelled", context: HookContext): unknown;
}

export type HookName = Exclude<keyof Hooks, "name">;

type Returned = RequestPatch & { name?: string; arguments?: unknown; result?: unknown };

const said = (content: string | Part[]) => toMessage({ role: "assistant", content });

/** What each hook returned, as src/hooks.rs reads it. */
export const ANSWERS: Record<HookName, (returned: Returned, given: never) => unknown> = {
  beforeModel: ({ messages, reply, settings, ...rest }) => ({
    ...rest,
    effort: settings?.effort ?? rest.effort,
    temperature: settings?.temperature,
    maxTokens: settings?.maxTokens,
    dropsFormat: rest.responseFormat === null,
    messages: messages?.map(toMessage),
    response: reply === undefined ? null : { message: said(reply), finish: "stop", usage: {} },
  }),
  afterModel({ reply, ...rest }) {
    refuseUnknown(rest, "what `afterModel` returns");
    return reply === undefined ? null : said(reply);
  },
  beforeTool({ name, arguments: input, result, ...rest }, call: ToolCall) {
    refuseUnknown(rest, "what `beforeTool` returns");
    const text = input === undefined || typeof input === "string" ? input : encode(input);
    const changed = { ...call, name: name ?? call.name, arguments: text ?? call.arguments };
    return [changed, result === undefined ? null : toOutput(result)];
  },
  afterTool({ result, ...rest }) {
    refuseUnknown(rest, "what `afterTool` returns");
    return result === undefined ? null : toOutput(result);
  },
  onMessage: () => null,
  onError: () => null,
  onRunEnd: () => null,
};

/** The hooks that an object has, whether it is a literal or of a class. */
export function namesIn(hooks: Hooks): HookName[] {
  const isHook = (key: string) => Object.hasOwn(ANSWERS, key);
  const stray = Object.entries(hooks).find(([key, it]) => typeof it === "function" && !isHook(key));
  if (stray) {
    const known = Object.keys(ANSWERS).join(", ");
    throw new AmphiError("config", `there is no hook \`${stray[0]}\`; the hooks are ${known}`);
  }
  return (Object.keys(ANSWERS) as HookName[]).filter((name) => hooks[name]);
}

/** Makes sure that `return false`, say, is not taken for consent. */
export function checkReturned(name: HookName, returned: unknown): Returned {
  if (name.startsWith("on") || returned == null) return {};
  if (typeof returned === "object") return returned;
  throw new AmphiError("config", `it must return an object or nothing, not ${encode(returned)}`);
}
