/** The page's panels. Whatever a model or a tool says is set as text, never as HTML. */

import { textOf } from "amphi-web";
import type { AgentEvent, Message } from "amphi-web";
import type { PythonResult } from "amphi-web/pyodide";

const MOST_OUTPUT = 100_000;
const MOST_EVENTS = 500;

export function element<T extends HTMLElement = HTMLElement>(id: string): T {
  return document.getElementById(id) as T;
}

function make(tag: string, text: string, className = ""): HTMLElement {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function append(panel: HTMLElement, child: HTMLElement): HTMLElement {
  panel.append(child);
  panel.scrollTop = panel.scrollHeight;
  return child;
}

export function say(who: "user" | "assistant" | "failure", text: string): HTMLElement {
  return append(element("chat"), make("p", text, who));
}

/** Shows a conversation from its start. */
export function showHistory(history: Message[]): void {
  for (const id of ["chat", "timeline", "output"]) element(id).replaceChildren();
  for (const message of history) {
    const [who, text] = [message.role, textOf(message)];
    if (text && (who === "user" || who === "assistant")) say(who, text);
  }
}

let reply: HTMLElement | undefined;
let began = 0;

export function show(event: AgentEvent): void {
  if (event.type === "run_started") began = event.time_ms;
  // What a failed attempt had said is said again.
  if (event.type === "retry") reply?.remove();
  if (event.type === "model_started" || event.type === "retry") reply = undefined;
  if (event.type === "text_delta") {
    (reply ??= say("assistant", "")).append(event.text);
    element("chat").scrollTop = element("chat").scrollHeight;
  }
  if (event.type === "tool_failed" && event.call.name === "edit_code") {
    if (event.error.kind === "tool")
      say("failure", `The edit was not applied: ${event.error.message}`);
  }
  showPython(event);
  if (/_delta$|^transition|^hook_completed|^python.output/.test(event.type)) return;
  const row = make("li", "", /failed|cancelled/.test(event.type) ? "bad" : "");
  const seconds = ((event.time_ms - began) / 1000).toFixed(2);
  row.append(
    make("time", `${seconds}s`),
    make("b", event.type),
    (row.title = detail(event).slice(0, 300)),
  );
  const timeline = element("timeline");
  if (timeline.childElementCount >= MOST_EVENTS) timeline.firstElementChild!.remove();
  append(timeline, row);
}

function showPython(event: AgentEvent): void {
  const panel = element("output");
  const print = (text: string, isBad = false) => {
    panel.classList.toggle("bad", isBad);
    panel.textContent = text;
    panel.scrollTop = panel.scrollHeight;
  };
  if (event.type === "python.loading" || event.type === "python.started") print("");
  if (event.type === "python.output") print((panel.textContent + event.text).slice(-MOST_OUTPUT));
  if (event.type === "tool_completed" && event.call.name === "run_python") {
    const { output, result }: PythonResult = JSON.parse((event.output as { json: string }).json);
    print(output + (result === null ? "" : JSON.stringify(result)));
  }
  if (event.type === "tool_failed" && event.call.name === "run_python") {
    const { kind, message } = event.error;
    // A program's own failure has its output in it. One that was stopped has not.
    if (kind === "tool") print(message, true);
    else if (kind === "outcome_unknown") print(`${panel.textContent}\n[stopped]`.trimStart(), true);
  }
}

function detail(event: AgentEvent): string {
  if (event.type === "retry") return `in ${event.delay_ms} ms: ${event.error.message}`;
  if ("error" in event) return event.error.message.trim().split("\n").at(-1)!;
  if ("call" in event) return event.call.name;
  if ("model" in event) return event.model;
  if ("response" in event) return event.response.finish;
  if ("request" in event) return event.request.reason;
  if ("decision" in event) return event.decision.decision;
  if ("proposal" in event) return event.proposal.edit.action;
  if ("applied" in event) return event.applied.version;
  return "reason" in event ? event.reason : "";
}
