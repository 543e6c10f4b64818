import { python } from "@codemirror/lang-python";
import { createBrowserAgent } from "amphi-web";
import type { AmphiError, BrowserAgent, Model, Run } from "amphi-web";
import { createEditTool, createReadTool, createWorkspace } from "amphi-web/codemirror";
import { createPythonTool, workerRuntime } from "amphi-web/pyodide";
import { basicSetup, EditorView } from "codemirror";
import { PROGRAM } from "./demo.js";
import { element, say, show, showHistory } from "./panels.js";
import { createReview } from "./review.js";
import { chooseModel } from "./settings.js";
import { follow, setStatus } from "./status.js";
import { load, save } from "./storage.js";

const kept = load((why) => queueMicrotask(() => say("failure", why))) ?? {
  code: PROGRAM,
  history: [],
  model: "",
  url: "",
};
const keep = (changes: Partial<typeof kept>) =>
  save(Object.assign(kept, changes), (why) => say("failure", why));

const extensions = [basicSetup, python(), EditorView.lineWrapping];
const onChange = EditorView.updateListener.of(({ docChanged, state }) => {
  if (!docChanged) return;
  keep({ code: state.doc.toString() });
  review.compare(kept.code);
});
const editor = new EditorView({
  doc: kept.code,
  extensions: [extensions, onChange],
  parent: element("editor"),
});
const workspace = createWorkspace(editor, { documentId: "weather.py" });
const review = createReview(extensions, (id, approved) => agent?.resolveApproval(id, { approved }));
const runtime = workerRuntime(
  () => new Worker(new URL("./python.worker.ts", import.meta.url), { type: "module" }),
);

let agent: BrowserAgent | undefined;
/** The run whose events belong in the conversation on the page. */
let current: Run | undefined;

function useModel(model: Model): void {
  agent?.close();
  agent = createBrowserAgent({
    model,
    system: "You help with the Python program in the user's editor. Be brief.",
    tools: [createReadTool(workspace), createEditTool(workspace), createPythonTool({ runtime })],
    // So that a reload in the middle of a run loses nothing that was said.
    hooks: { onMessage: (message) => current && keep({ history: [...kept.history, message] }) },
  });
}

async function ask(prompt: string): Promise<void> {
  say("user", prompt);
  setStatus("working");
  const run = (current = agent!.run(prompt, { history: kept.history }));
  try {
    for await (const event of run) {
      if (run !== current) return;
      if (event.type === "approval_requested") review.open(event.request);
      if (event.type === "approval_resolved") review.close();
      follow(event);
      show(event);
    }
    end(run, "done", await run.result);
  } catch (thrown) {
    const error = thrown as AmphiError;
    if (run === current && error.kind !== "cancelled") say("failure", explain(error));
    end(run, error.kind === "cancelled" ? "cancelled" : "failed", error);
  }
}

function end(
  run: Run,
  status: "done" | "cancelled" | "failed",
  { messages }: Partial<AmphiError>,
): void {
  if (run !== current) return;
  if (messages?.length) keep({ history: messages });
  review.close();
  setStatus(status);
}

function explain({ kind, status, message }: AmphiError): string {
  if (kind === "auth")
    return `The server refused the key (${status ?? kind}: ${message}). Enter it under Model.`;
  return status ? `${status}: ${message}` : message;
}

element("cancel").onclick = () => agent?.cancel();

element("new").onclick = () => {
  current?.cancel();
  current = undefined;
  keep({ history: [] });
  showHistory([]);
  review.close();
  setStatus("ready");
};

element("restore").onclick = () =>
  editor.dispatch({ changes: { from: 0, to: editor.state.doc.length, insert: PROGRAM } });

element("ask").onsubmit = (event) => {
  event.preventDefault();
  const prompt = element<HTMLInputElement>("prompt");
  if (prompt.value.trim()) void ask(prompt.value);
  prompt.value = "";
};

chooseModel(kept, useModel, keep);
showHistory(kept.history);
if (kept.history.length > 0) element<HTMLInputElement>("prompt").value = "";
setStatus("ready");
