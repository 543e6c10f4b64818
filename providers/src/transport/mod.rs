//! The one HTTP transport, with its retries, timeouts and recordings.

mod assets;
mod auth;
#[cfg(target_family = "wasm")]
pub(crate) mod fetch;
mod learning;
mod limiter;
mod link;
mod live;
#[cfg(not(target_family = "wasm"))]
pub(crate) mod native;
mod patience;
mod player;
mod recording;
mod recording_v1;
mod replayed;
mod retry;
mod secrets;
mod whole;

pub(crate) use assets::Assets;
pub(crate) use auth::DynAuth;
pub use auth::{Auth, Outgoing};
#[cfg(target_family = "wasm")]
pub(crate) use fetch as backend;
pub(crate) use learning::Learned;
pub use limiter::Limiter;
pub(crate) use link::Link;
pub(crate) use live::Http;
#[cfg(not(target_family = "wasm"))]
pub(crate) use native as backend;
pub(crate) use patience::Timeouts;
pub(crate) use player::Player;
pub(crate) use recording::Recorder;
pub(crate) use replayed::Replayed;
pub(crate) use retry::Retries;
pub(crate) use secrets::Secrets;
pub(crate) use whole::{Route, Whole};
#[cfg(all(feature = "local", not(target_family = "wasm")))]
pub(crate) use {link::rejected, patience::silent, retry::Failure};
