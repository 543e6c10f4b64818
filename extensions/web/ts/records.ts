/** Messages and events. They are the same JSON as in Rust, so their fields are in snake case. */

export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** A JSON Schema. */
export type Schema = { readonly [keyword: string]: unknown };

export type Role = "system" | "user" | "assistant" | "tool";

export interface ToolCall {
  id: string;
  name: string;
  /** JSON text. It comes from a model, so it may be malformed. */
  arguments: string;
}

export interface ToolResult {
  call_id: string;
  name: string;
  content: Part[];
  is_error: boolean;
}

/** `data` is in base64. */
export type Image = { url: string } | { bytes: { media_type: string; data: string } };

/** One block of a message. */
export type Part =
  | { text: string }
  | { reasoning: string }
  | { image: Image }
  | {
      file: {
        media_type: string;
        source: { bytes: string } | { url: string };
        name?: string;
        is_cited?: boolean;
      };
    }
  | {
      citation: {
        supports: string;
        url: string | null;
        title: string | null;
        cited_text: string | null;
      };
    }
  | { tool_call: ToolCall }
  | { tool_result: ToolResult }
  | { replay: { issuer: string; data: Json } };

/** A message as runs give it back. It can be stored as JSON, and passed as history later. */
export interface Message {
  format: 1;
  role: Role;
  parts: Part[];
  metadata?: Json;
}

/** A message, or a shorter way to write one. A string is from the user. */
export type MessageLike = string | Message | { role: Role; content: string | Part[] };

export interface Usage {
  input: number;
  output: number;
  cache_read: number;
  cache_write: number;
  reasoning: number;
  model_calls: number;
  tool_calls: number;
}

export type Finish = "stop" | "tool_calls" | "length" | "refusal";

export interface ModelResponse {
  message: Message;
  finish: Finish;
  usage: Usage;
  refusal: string | null;
}

/** `json` holds JSON text. */
export type ToolOutput = "empty" | { text: string } | { json: string } | { parts: Part[] };

export interface ErrorRecord {
  /** Rust's `ErrorKind` in snake case, such as `rate_limit` or `turn_limit`. */
  kind: string;
  message: string;
  /** The provider's HTTP status. */
  status?: number;
}

/** Rust's `Result`. */
export type Fallible<T> = { Ok: T } | { Err: ErrorRecord };

export interface ApprovalRequest {
  id: string;
  call_id: string;
  tool: string;
  arguments: Json;
  reason: string;
  data: Json;
}

export type Decision = { decision: "approve"; value: Json } | { decision: "deny"; reason: string };

export interface EventMeta {
  run_id: string;
  /** From 1, without gaps. */
  seq: number;
  time_ms: number;
  step: number[];
  replayed?: true;
}

/** Each event's own fields, by type. Add your tools' events by declaration merging. */
export interface Events {
  run_started: { agent: string; mode: string; input: Message };
  run_completed: { output: string; usage: Usage };
  run_failed: { error: ErrorRecord; usage: Usage };
  run_cancelled: { reason: string; partial_text: string; usage: Usage };
  run_interrupted: { usage: Usage };
  run_suspended: { waits: Json[]; usage: Usage };
  agent_started: { agent: string; input: Message };
  agent_finished: { result: Fallible<string> };
  transition: { from: string; to: string };
  model_started: { model: string };
  text_delta: { text: string };
  reasoning_delta: { text: string };
  tool_call_delta: { index: number; name: string | null; arguments: string };
  retry: { attempt: number; delay_ms: number; error: ErrorRecord };
  provider_tool_used: { kind: string; input: string };
  model_completed: { response: ModelResponse };
  answer_withdrawn: { reason: string };
  model_failed: { error: ErrorRecord };
  tool_started: { call: ToolCall };
  tool_progress: { call_id: string; data: Json };
  tool_completed: { call: ToolCall; output: ToolOutput };
  tool_failed: { call: ToolCall; error: ErrorRecord };
  approval_requested: { request: ApprovalRequest };
  approval_resolved: { id: string; decision: Decision };
  human_asked: { channel: string; prompt: string };
  human_answered: { result: Fallible<string> };
  signal_received: { name: string; result: Fallible<Json> };
  message_received: { message: Message };
  message_blocked: { reason: string };
  handed_off: { from: string; to: string };
  hook_completed: { extension: string; hook: string };
  hook_failed: { extension: string; hook: string; error: ErrorRecord };
  compaction_started: { estimated_tokens: number; compacted: number; kept: number };
  compaction_completed: { summary: string };
  recovery_started: { failed: number[]; error: ErrorRecord };
  recovery_finished: {
    failed: number[];
    result: Fallible<Json>;
    evidence: Json[];
    recipe: string | null;
  };
  taken_over: { reason: string };
}

/** Something that happened in a run. */
export type AgentEvent<Type extends keyof Events = keyof Events> = {
  [T in Type]: { type: T } & EventMeta & Events[T];
}[Type];

/** A message's text parts, joined. */
export function textOf(message: Message | ToolResult): string {
  const parts = "parts" in message ? message.parts : message.content;
  return parts.map((part) => ("text" in part ? part.text : "")).join("");
}

export function toMessage(like: MessageLike): Message {
  const message = typeof like === "string" ? { role: "user" as const, content: like } : like;
  // Anything else that is passed here gets its error from the runtime.
  if (!(typeof message === "object" && message && "content" in message)) return message;
  const { role, content } = message;
  return { format: 1, role, parts: typeof content === "string" ? [{ text: content }] : content };
}

export function toOutput(value: unknown): ToolOutput {
  if (value === undefined) return "empty";
  return typeof value === "string" ? { text: value } : { json: encode(value) };
}

/** JSON that Rust can read: half of a surrogate pair, which UTF-8 cannot hold, becomes U+FFFD. */
export function encode(value: unknown): string {
  const json = JSON.stringify(value) ?? "null";
  return json.replace(/\\(?:\\|ud[89a-f]..)/g, (escape) => (escape[1] === "u" ? "\ufffd" : escape));
}
