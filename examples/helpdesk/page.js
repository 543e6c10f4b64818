// A chat over AG-UI, with no library. The server has the conversation, and the page only shows it.

/**
 * @typedef {{ id: string, function: { name: string, arguments: string } }} Call
 * @typedef {{ id: string, role: string, content?: any, toolCalls?: Call[], activityType?: string }} Entry
 * @typedef {{ id: string, metadata: { tool: string, input: object } }} Interrupt
 * @typedef {Record<string, any>} ServerEvent
 */

/** @type {(selector: string) => any} */
const find = (selector) => document.querySelector(selector);

/** @type {Entry[]} */
let messages = [];
let watching = new AbortController();

/** @type {(path: string, options?: RequestInit) => Promise<Response>} */
async function request(path, options) {
  const authorization = `Bearer ${find("#shop").value}`;
  const headers = { authorization, "content-type": "application/json" };
  const response = await fetch(`/ag-ui${path}`, { headers, ...options });
  if (!response.ok) throw new Error((await response.json()).error);
  return response;
}

/** @type {(response: Response) => AsyncGenerator<ServerEvent>} */
async function* events(response) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let unread = "";
  try {
    for (let read; (read = await reader?.read()) && !read.done;) {
      const frames = (unread + read.value).split("\n\n");
      unread = frames.pop() ?? "";
      for (const [data = "", id] of frames.map((frame) => frame.split("\n"))) {
        if (data.startsWith("data: ")) yield { ...JSON.parse(data.slice(6)), hasCursor: !!id };
      }
    }
  } finally {
    reader?.cancel().catch(() => {});
  }
}

/** @type {(id: string, role: string) => Entry} */
function message(id, role) {
  const known = messages.findLast((it) => it.id === id) ?? { id, role, content: "" };
  if (!messages.includes(known)) messages.push(known);
  return known;
}

/** @type {(event: ServerEvent) => void} */
function apply(event) {
  if (event.type === "MESSAGES_SNAPSHOT") {
    messages = event.messages;
  } else if (event.type === "TEXT_MESSAGE_CONTENT") {
    message(event.messageId, "assistant").content += event.delta;
  } else if (event.type === "TOOL_CALL_START") {
    const call = { id: event.toolCallId, function: { name: event.toolCallName, arguments: "" } };
    (message(event.parentMessageId, "assistant").toolCalls ??= []).push(call);
  } else if (event.type === "ACTIVITY_SNAPSHOT") {
    const { activityType, content } = event;
    Object.assign(message(event.messageId, "activity"), { activityType, content });
  } else if (event.type === "RUN_FINISHED") {
    find("#approvals").replaceChildren(...(event.outcome.interrupts ?? []).map(approval));
    // The one tool that runs in the page.
    const content = Intl.DateTimeFormat().resolvedOptions().timeZone;
    for (const toolCallId of event.outcome.pendingToolCallIds ?? []) {
      void post({ messages: [{ id: crypto.randomUUID(), role: "tool", toolCallId, content }] });
    }
  }
  render();
}

/** Text from a user or a model only ever becomes `textContent`. */
/** @type {(tag: string, className: string, textContent?: string) => HTMLElement} */
function element(tag, className, textContent = "") {
  return Object.assign(document.createElement(tag), { className, textContent });
}

/** @type {(entry: Entry) => [className: string, text: string][]} */
function lines({ role, content, toolCalls = [], activityType }) {
  if (activityType === "handoff") return [["note", `Passed on to ${content.to}`]];
  if (activityType === "error") return [["note", content.message]];
  if (role !== "user" && role !== "assistant") return [];
  const names = toolCalls.map((call) => call.function.name);
  const used = names.filter((name) => !name.startsWith("transfer_to_"));
  /** @type {[string, string][]} */
  const said = content && typeof content === "string" ? [[role, content]] : [];
  return said.concat(used.map((name) => ["note", `Tool: ${name}`]));
}

/** Changes only the lines that differ, which keeps a selection and spares screen readers. */
function render() {
  const [log, main, wanted] = [find("#log"), find("main"), messages.flatMap(lines)];
  while (log.children.length > wanted.length) log.lastChild.remove();
  wanted.forEach(([className, textContent], index) => {
    const line = log.children[index] ?? log.appendChild(element("p", className));
    if (line.textContent !== textContent || line.className !== className) {
      Object.assign(line, { className, textContent });
    }
  });
  main.scrollTop = main.scrollHeight;
}

/** @type {(interrupt: Interrupt) => HTMLElement} */
function approval({ id, metadata: { tool, input } }) {
  const card = element("div", "approval");
  const details = Object.entries(input).map(([name, value]) => `${name}: ${value}`);
  card.append(element("p", "", [`Allow ${tool}?`, ...details].join("\n")));
  for (const approved of [true, false]) {
    const button = element("button", approved ? "primary" : "", approved ? "Approve" : "Deny");
    const resume = [{ interruptId: id, status: "resolved", payload: { approved } }];
    card.appendChild(button).addEventListener("click", () => void post({ resume }));
  }
  return card;
}

const thread = () => encodeURIComponent(location.hash.slice(1));

/** Shows the conversation and follows it, and does so again whenever the connection breaks. */
async function watch() {
  watching.abort();
  const { signal } = (watching = new AbortController());
  find("#approvals").replaceChildren();
  while (!signal.aborted) {
    try {
      const response = await request(`/${thread()}/stream`, { signal });
      [messages, find("#notice").textContent, find("#stop").hidden] = [[], "", false];
      for await (const event of events(response)) {
        if (signal.aborted) return;
        if (event.type !== "RUN_STARTED") apply(event);
      }
      find("#stop").hidden = !find("#approvals").hasChildNodes();
      return;
    } catch {
      if (signal.aborted) return;
      find("#notice").textContent = "Reconnecting…";
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}

/** @type {(input: object) => Promise<boolean>} */
async function post(input) {
  try {
    const body = JSON.stringify({ threadId: location.hash.slice(1), ...input });
    for await (const event of events(await request("", { method: "POST", body }))) {
      // What the server has taken has a place in the conversation, and `watch` shows the rest.
      if (event.hasCursor) break;
      if (event.type === "RUN_ERROR") throw new Error(event.message);
    }
    void watch();
    return true;
  } catch (error) {
    find("#notice").textContent = error instanceof Error ? error.message : "It was not sent.";
    return false;
  }
}

find("form").addEventListener("submit", async (/** @type {Event} */ event) => {
  event.preventDefault();
  const [input, content] = [find("input"), find("input").value];
  input.value = "";
  const isSent = await post({ messages: [{ id: crypto.randomUUID(), role: "user", content }] });
  if (!isSent) input.value ||= content;
});
find("#stop").addEventListener("click", () => {
  request(`/${thread()}/stop`, { method: "POST" }).then(watch, watch);
});
find("#new").addEventListener("click", () => (location.hash = crypto.randomUUID()));
find("#shop").value = sessionStorage.shop ?? "acme";
find("#shop").addEventListener("change", () => {
  sessionStorage.shop = find("#shop").value;
  void watch();
});
addEventListener("hashchange", watch);
if (!thread()) history.replaceState(null, "", `#${crypto.randomUUID()}`);
void watch();
