/** The wasm half, as src/engine.rs and src/bundle.rs export it. */

import { AmphiError, toRecord } from "./error.js";

/** A wasm module built with the `amphi-web` crate, as wasm-bindgen emits it, and initialised. */
export interface Runtime {
  Setup: new (options: string, host: never) => { build(): unknown };
  watchPanics(listener: never): void;
}

/** Tools written in Rust, from a function of your own runtime. */
export interface RustTools {
  addTo(setup: never): void;
}

/** An `#[agent]`, from a function of your own runtime. */
export interface RustAgent {
  build(setup: never): unknown;
}

export interface Engine {
  run(input: string, history: string, listener: { hear(event: string): void }): Running;
  approve(id: string, value: string): boolean;
  deny(id: string, reason: string): boolean;
  free(): void;
}

export interface Running {
  finish(): Promise<string>;
  cancel(reason: string): void;
  send(message: string): boolean;
  free(): void;
}

export interface CallLink {
  emit(data: string): Promise<void>;
  ask(question: string): Promise<string>;
}

const MOST_LOAD_SECONDS = 60;

/** A download that failed. */
export class LoadError extends AmphiError {}

/**
 * Loads a runtime's wasm once, or until it works. Its JavaScript must be imported statically,
 * because a browser remembers a failed `import()` until the page is reloaded.
 */
export function loader(runtime: Runtime & { default(): Promise<unknown> }): () => Promise<Runtime> {
  let loading: Promise<Runtime> | undefined;
  const load = async () => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const late = new Promise((_, reject) => {
      timer = setTimeout(reject, MOST_LOAD_SECONDS * 1000, `no answer in ${MOST_LOAD_SECONDS} s`);
    });
    try {
      await Promise.race([runtime.default(), late]);
      return runtime;
    } catch (error) {
      loading = undefined;
      throw new LoadError("transport", `Amphi's wasm did not load: ${toRecord(error).message}`);
    } finally {
      clearTimeout(timer);
    }
  };
  return () => (loading ??= load());
}

const panics = new WeakMap<Runtime, AbortSignal>();

/** Fires, with the message as its reason, when Rust code panics. The runtime is then unusable. */
export function panicOf(runtime: Runtime): AbortSignal {
  let signal = panics.get(runtime);
  if (!signal) {
    const controller = new AbortController();
    // Later, because the wasm is still on the stack.
    const hear = (message: string) => queueMicrotask(() => controller.abort(message));
    runtime.watchPanics({ hear } as never);
    panics.set(runtime, (signal = controller.signal));
  }
  return signal;
}
