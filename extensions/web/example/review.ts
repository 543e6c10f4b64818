/** Showing what waits for approval. A click or a key answers only a request that was seen. */

import { EditorState } from "@codemirror/state";
import type { Extension } from "@codemirror/state";
import type { ApprovalRequest } from "amphi-web";
import { createDiffState } from "amphi-web/codemirror";
import type { Proposal } from "amphi-web/codemirror";
import { EditorView } from "codemirror";
import { element } from "./panels.js";

/** The next request may appear under a finger that is still tapping the last. */
const UNSEEN_MS = 600;

export interface Review {
  open(request: ApprovalRequest): void;
  close(): void;
  /** Says so if the editor's text is no longer the one that the open edit is for. */
  compare(code: string): void;
}

export function createReview(
  extensions: Extension,
  answer: (id: string, approved: boolean) => void,
): Review {
  const buttons = ["approve", "reject"].map((id) => element<HTMLButtonElement>(id));
  const enable = (isOn: boolean) => buttons.forEach((button) => (button.disabled = !isOn));
  let view: EditorView | undefined;
  let proposal: Proposal | undefined;
  let timer: ReturnType<typeof setTimeout> | undefined;

  function close(): void {
    clearTimeout(timer);
    // A button that kept the focus would take the next Enter.
    buttons.forEach((button) => button.blur());
    enable(false);
    view?.destroy();
    view = proposal = undefined;
    element("review").hidden = element("stale").hidden = true;
  }

  function open({ id, tool, reason, data, arguments: input }: ApprovalRequest): void {
    close();
    proposal =
      tool === "edit_code" ? (data as unknown as { proposal: Proposal }).proposal : undefined;
    const state = proposal ? createDiffState(proposal, extensions) : codeState(input, extensions);
    const lines = `${state.doc.lines} line${state.doc.lines === 1 ? "" : "s"}`;
    element("question").textContent = proposal ? reason : `Run this code? (${lines})`;
    element("review").hidden = false;
    // A view of its own has no scroll position to carry over.
    view = new EditorView({ state, parent: element("diff") });
    element("diff").scrollTo(0, 0);
    if (proposal)
      view.dispatch({ effects: EditorView.scrollIntoView(firstChange(proposal), { y: "center" }) });
    element("chat").scrollTop = element("chat").scrollHeight;
    if (document.activeElement === document.body)
      element("question").focus({ preventScroll: true });
    for (const button of buttons) {
      button.onclick = ({ detail: clicks }) => clicks < 2 && answer(id, button.id === "approve");
    }
    timer = setTimeout(enable, UNSEEN_MS, true);
  }

  const compare = (code: string) =>
    void (element("stale").hidden = !proposal || proposal.before === code);
  return { open, close, compare };
}

function codeState(input: unknown, extensions: Extension): EditorState {
  const { code, input: given } = input as { code: string; input?: unknown };
  const doc = given === undefined ? code : `# input: ${JSON.stringify(given)}\n${code}`;
  return EditorState.create({
    doc: doc.trimEnd(),
    extensions: [extensions, EditorState.readOnly.of(true)],
  });
}

function firstChange({ before, after }: Proposal): number {
  let at = 0;
  while (at < after.length && before[at] === after[at]) at++;
  return at;
}
