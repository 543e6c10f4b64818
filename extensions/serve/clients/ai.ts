// What the tests do with Vercel's clients.

import assert from "node:assert/strict";
import * as ai6 from "ai6";
import * as ai7 from "ai7";
import { type Helpdesk, signedIn, until } from "./helpdesk.ts";

type Message = ai7.UIMessage;
export type Chat = ai7.AbstractChat<Message>;
type Options = {
  tenant?: string;
  messages?: Message[];
  fetch?: typeof fetch;
  headers?: Record<string, string>;
};

export const texts = (messages: Message[]): string[] =>
  messages.flatMap((it) => it.parts).flatMap((part) => (part.type === "text" ? [part.text] : []));
export const lastText = (chat: Chat): string => texts(chat.messages).at(-1) ?? "";
export const outline = (messages: Message[]): unknown[] =>
  messages.map(({ id, parts }) => [id, parts.map((it: any) => [it.type, it.text, it.output])]);

const PAGE_TOOLS: Record<string, string> = { time_zone: "UTC", ask_user: "red" };

export const ends = (chat: Chat, text: string): Promise<void> =>
  until(() => assert.ifError(chat.error) ?? (chat.status === "ready" && lastText(chat) === text));

interface Client {
  version: number;
  connect(desk: Helpdesk, options?: Options): Chat;
  reload(desk: Helpdesk, tenant?: string): Promise<Chat>;
}

function client(version: number, ai: typeof ai7): Client {
  /** A chat as `useChat` makes one. */
  function connect(desk: Helpdesk, { tenant, messages = [], fetch, ...more }: Options = {}): Chat {
    const state: ai7.ChatState<Message> = {
      status: "ready",
      error: undefined,
      messages,
      pushMessage: (message) => void state.messages.push(structuredClone(message)),
      popMessage: () => void state.messages.pop(),
      replaceMessage: (index, message) => void (state.messages[index] = structuredClone(message)),
      snapshot: (thing) => structuredClone(thing),
    };
    const [api, headers] = [`${desk.url}/chat`, { ...signedIn(tenant), ...more.headers }];
    const chat: Chat = new (class extends ai.AbstractChat<Message> {})({
      id: "t",
      state,
      transport: new ai.DefaultChatTransport({ api, headers, fetch }),
      sendAutomaticallyWhen: (now) =>
        ai.lastAssistantMessageIsCompleteWithApprovalResponses(now) ||
        ai.lastAssistantMessageIsCompleteWithToolCalls(now),
      onToolCall: ({ toolCall: { toolName, toolCallId } }) => {
        const output = PAGE_TOOLS[toolName] ?? assert.fail(`the page has no ${toolName}`);
        void chat.addToolOutput({ tool: toolName, toolCallId, output });
      },
    });
    return chat;
  }

  async function reload(desk: Helpdesk, tenant?: string): Promise<Chat> {
    const { messages } = await desk.json("/chat/t", tenant);
    if (messages.length > 0) await ai.validateUIMessages({ messages });
    const chat = connect(desk, { tenant, messages });
    await chat.resumeStream();
    assert.equal(chat.error, undefined);
    return chat;
  }

  return { version, connect, reload };
}

// Version 6 has the same classes, whose private fields give them other types.
export const CLIENTS: Client[] = [client(6, ai6 as unknown as typeof ai7), client(7, ai7)];
