//! Calling the page. Data crosses as JSON text, and the package's callbacks never throw: they
//! answer with a serialised `Result`.

use amphi_core::{Error, ErrorKind, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// The page's models, tools and hooks, each known by its position. See `ts/host.ts`.
    #[derive(Clone)]
    pub type Host;

    #[wasm_bindgen(method)]
    pub fn model(this: &Host, index: usize, request: &str, signal: JsValue) -> Reply;

    #[wasm_bindgen(method)]
    pub async fn tool(
        this: &Host,
        index: usize,
        call: &str,
        link: JsValue,
        signal: JsValue,
    ) -> JsValue;

    #[wasm_bindgen(method)]
    pub async fn hook(this: &Host, index: usize, data: &str, signal: JsValue) -> JsValue;

    #[wasm_bindgen(method)]
    pub fn estimate(this: &Host, request: &str) -> f64;

    /// A model's reply, a piece at a time.
    pub type Reply;

    #[wasm_bindgen(method)]
    pub async fn read(this: &Reply) -> JsValue;

    /// Hears a run's events, or a panic.
    pub type Listener;

    #[wasm_bindgen(method)]
    pub fn hear(this: &Listener, text: &str);

    type AbortController;

    #[wasm_bindgen(constructor)]
    fn new() -> AbortController;

    #[wasm_bindgen(method, getter)]
    fn signal(this: &AbortController) -> JsValue;

    #[wasm_bindgen(method)]
    fn abort(this: &AbortController);
}

/// Runs `work` with an `AbortSignal` that fires if it is dropped unfinished. Dropping is how the
/// runtime cancels, and a promise cannot be dropped.
pub async fn abortable<T>(work: impl AsyncFnOnce(JsValue) -> T) -> T {
    struct Unfinished(Option<AbortController>);
    impl Drop for Unfinished {
        fn drop(&mut self) {
            self.0.iter().for_each(AbortController::abort);
        }
    }

    let controller = AbortController::new();
    let signal = controller.signal();
    let mut unfinished = Unfinished(Some(controller));
    let output = work(signal).await;
    unfinished.0 = None;
    output
}

pub fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the runtime's own records have string keys")
}

pub fn decode<T: DeserializeOwned>(what: &str, json: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|why| {
        // The position is in a text that the page's author never sees.
        let why = why.to_string();
        let why = why.rsplit_once(" at line ").map_or(&*why, |(cause, _)| cause);
        Error::new(ErrorKind::Config, format!("{what} is not valid: {why}"))
    })
}

/// Reads what a callback answered.
pub fn answer<T: DeserializeOwned>(what: &str, answer: JsValue) -> Result<T> {
    decode::<Result<T>>(what, &answer.as_string().unwrap_or_default())?
}

/// An error as the package expects an export to throw it.
pub fn thrown(error: Error) -> JsValue {
    encode(&error).into()
}
