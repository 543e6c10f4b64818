/** Amphi's own providers. They are in a larger wasm, which only an agent that uses them loads. */

import { loader } from "./runtime.js";
import type { Runtime } from "./runtime.js";
import * as providers from "./wasm/providers/amphi.js";

export interface ProviderOptions {
  /** Where the API is, as in the vendor's own SDK, or a path on this site. With one, a key is optional. */
  baseUrl?: string;
  apiKey?: string;
  headers?: Record<string, string>;
  /** More fields for every request. */
  extraBody?: Record<string, unknown>;
  /** The default is 3. */
  maxRetries?: number;
  /** How long the provider may stay silent. The default is 5 minutes. */
  idleTimeoutMs?: number;
}

/** A model for `createBrowserAgent`. Logging or serialising it does not show its key. */
export interface ProviderModel {
  describe(): object;
  loadRuntime(): Promise<Runtime>;
}

const loadRuntime = loader(providers);

/** The model that `spec` names, such as `anthropic:claude-sonnet-5-5` or `ollama:qwen3`. */
export function provider(spec: string, options: ProviderOptions = {}): ProviderModel {
  const { baseUrl: given } = options;
  const baseUrl = given?.startsWith("/") ? new URL(given, location.href).href : given;
  return { describe: () => ({ ...options, baseUrl, spec }), loadRuntime };
}
