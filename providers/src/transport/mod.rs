//! The one HTTP transport, with its retries, timeouts and recordings.

mod assets;
#[cfg(not(target_family = "wasm"))]
mod chunks;
#[cfg(target_family = "wasm")]
pub(crate) mod fetch;
mod live;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod native;
mod recording;
mod replayed;
mod retry;
mod secrets;

pub(crate) use assets::Assets;
#[cfg(target_family = "wasm")]
pub(crate) use fetch as backend;
pub(crate) use live::Http;
#[cfg(not(target_family = "wasm"))]
pub(crate) use native as backend;
pub(crate) use recording::{Player, Recorder};
pub(crate) use replayed::Replayed;
pub(crate) use retry::Retries;
pub(crate) use secrets::Secrets;
