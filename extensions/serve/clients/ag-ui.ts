// What the tests do with AG-UI's client.

import assert from "node:assert/strict";
import { HttpAgent, type Message } from "@ag-ui/client";
import { type Helpdesk, signedIn } from "./helpdesk.ts";

export function connect(desk: Helpdesk, tenant = "acme", threadId = "t"): HttpAgent {
  return new HttpAgent({ url: `${desk.url}/ag-ui`, threadId, headers: signedIn(tenant) });
}

export function say(agent: HttpAgent, content: string): Promise<unknown> {
  agent.addMessage({ id: crypto.randomUUID(), role: "user", content });
  return agent.runAgent();
}

export function decide(agent: HttpAgent, approved: boolean, id?: string): Promise<unknown> {
  const interruptId = id ?? agent.pendingInterrupts[0]!.id;
  return agent.runAgent({ resume: [{ interruptId, status: "resolved", payload: { approved } }] });
}

export function said(messages: Message[]): string[] {
  const spoken = messages.filter(({ role }) => role === "user" || role === "assistant");
  return spoken.flatMap(({ content }) => (content ? [String(content)] : []));
}

export const lastSaid = (agent: HttpAgent): string => said(agent.messages).at(-1) ?? "";

export const outline = (messages: Message[]): unknown[] =>
  messages.map((it) => [it.id, it.role, it.content, "toolCalls" in it && it.toolCalls]);

// The client warns of each field that it does not know, and logs each failure that it also throws.
console.warn = (warning: string): never => assert.fail(warning);
console.error = (): void => {};
