/** The form that picks the model. A key goes only to the server that it was entered for. */

import type { Model } from "amphi-web";
import { provider } from "amphi-web/providers";
import { demo } from "./demo.js";
import { element } from "./panels.js";

const IDLE_TIMEOUT_MS = 90_000;

interface Choice {
  model: string;
  url: string;
}

const serverOf = ({ model, url }: Choice) => `${model.split(":")[0]} ${url}`;

/** Calls `use` with the model of `first`, and with each that is chosen later. */
export function chooseModel(
  first: Choice,
  use: (model: Model) => void,
  keep: (choice: Choice) => void,
): void {
  const form = element<HTMLFormElement>("provider");
  const field = (name: string) => form.elements.namedItem(name) as HTMLInputElement;
  const entered = (): Choice => ({
    model: field("model").value.trim(),
    url: field("url").value.trim(),
  });
  let known: { server: string; key: string } | undefined;
  const keyFor = (choice: Choice) => (known?.server === serverOf(choice) ? known.key : undefined);

  function apply(choice: Choice): void {
    const options = {
      baseUrl: choice.url || undefined,
      apiKey: keyFor(choice),
      idleTimeoutMs: IDLE_TIMEOUT_MS,
    };
    use(choice.model ? provider(choice.model, options) : demo);
    element("model-name").textContent = choice.model || "scripted demo";
    hint();
  }

  function hint(): void {
    field("key").placeholder = keyFor(entered()) ? "The one that you entered" : "";
  }

  form.oninput = hint;
  form.onsubmit = (event) => {
    event.preventDefault();
    const [choice, key] = [entered(), field("key").value.trim()];
    if (key) known = { server: serverOf(choice), key };
    // Left in the field, it would look as if it were entered for the next server too.
    field("key").value = "";
    apply(choice);
    keep(choice);
    element<HTMLDetailsElement>("settings").open = false;
  };

  // What was typed while the script was loading stays.
  field("model").value ||= first.model;
  field("url").value ||= first.url;
  apply(first);
  element<HTMLButtonElement>("use").disabled = false;
}
