/** What outlasts a reload. The key does not. */

import { textOf } from "amphi-web";
import type { Message } from "amphi-web";

const NAME = "amphi-example";
const VERSION = 1;

export interface Kept {
  code: string;
  history: Message[];
  model: string;
  url: string;
}

/** A tab reloads its own state, and a new tab begins with the latest. */
const STORES = [() => sessionStorage, () => localStorage];

export function load(complain: (why: string) => void): Kept | undefined {
  for (const store of STORES) {
    try {
      const text = store().getItem(NAME);
      if (text === null) continue;
      const kept = read(text);
      if (kept) return kept;
      store().setItem(`${NAME}-unreadable`, text);
      store().removeItem(NAME);
      complain(
        `What was saved cannot be read. It is now in the browser's storage as ${NAME}-unreadable.`,
      );
    } catch {
      // The browser allows no storage, which the first save will say.
    }
  }
  return undefined;
}

function read(text: string): Kept | undefined {
  try {
    const { version, code, history, model, url } = JSON.parse(text);
    history.forEach(textOf);
    const isWhole = version === VERSION && [code, model, url].every((it) => typeof it === "string");
    return isWhole ? { code, history, model, url } : undefined;
  } catch {
    return undefined;
  }
}

let hasComplained = false;

export function save(kept: Kept, complain: (why: string) => void): void {
  try {
    const text = JSON.stringify({ version: VERSION, ...kept });
    for (const store of STORES) store().setItem(NAME, text);
    hasComplained = false;
  } catch (error) {
    if (!hasComplained) complain(`This will not outlast a reload: ${(error as Error).message}`);
    hasComplained = true;
  }
}
