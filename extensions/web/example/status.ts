/** What the agent is doing, and why that takes long. */

import type { AgentEvent } from "amphi-web";
import { element } from "./panels.js";

/** A shorter silence needs no word. */
const PATIENCE_SECONDS = 3;

type Status = "ready" | "working" | "waiting for you" | "done" | "cancelled" | "failed";

let ticking: ReturnType<typeof setInterval> | undefined;

export function setStatus(status: Status): void {
  const isBusy = status === "working" || status === "waiting for you";
  element("status").textContent = status;
  element<HTMLButtonElement>("send").disabled = isBusy;
  element<HTMLButtonElement>("cancel").disabled = !isBusy;
  notify(status === "working" ? after("Amphi has been loading") : () => "");
}

export function follow(event: AgentEvent): void {
  switch (event.type) {
    case "approval_requested":
      return setStatus("waiting for you");
    case "approval_resolved":
      setStatus("working");
      return notify(() => "");
    case "model_started":
    case "text_delta":
    case "reasoning_delta":
    case "tool_call_delta":
      return notify(after("The model has been silent"));
    case "retry": {
      const { attempt, delay_ms, error } = event;
      const failure = `The request failed (${error.status ?? error.kind}: ${error.message.slice(0, 200)}).`;
      return notify((seconds) => {
        const left = Math.ceil(delay_ms / 1000 - seconds);
        return `${failure} Retry ${attempt} ${left > 0 ? `in ${left} s` : `has had no answer for ${-left} s`}.`;
      });
    }
    case "python.loading":
      return notify((seconds) => `Python is loading (${seconds} s).`);
    case "python.started":
      return notify(after("Python has been running"));
  }
}

function after(what: string): (seconds: number) => string {
  return (seconds) => (seconds < PATIENCE_SECONDS ? "" : `${what} for ${seconds} s.`);
}

/** Keeps the notice up to date, with the seconds since this call. */
function notify(words: (seconds: number) => string): void {
  const [notice, since] = [element("notice"), Date.now()];
  const tick = () => {
    const text = words(Math.round((Date.now() - since) / 1000));
    if (text === notice.textContent) return;
    [notice.textContent, notice.hidden] = [text, !text];
    element("chat").scrollTop = element("chat").scrollHeight;
  };
  clearInterval(ticking);
  ticking = setInterval(tick, 1000);
  tick();
}
