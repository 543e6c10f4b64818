//! Amphi's model providers: one HTTP transport, and an encoder and a decoder for each wire format.

// The shared parts serve every format, so a build with fewer of them leaves some unused.
#![cfg_attr(
    not(all(
        feature = "anthropic",
        feature = "deepseek",
        feature = "gemini",
        feature = "ollama",
        feature = "openai",
        feature = "openai-chat"
    )),
    allow(dead_code, unused_imports)
)]
// In a browser nothing is `Send`, and one `Arc` serves both targets.
#![cfg_attr(target_family = "wasm", allow(clippy::arc_with_non_send_sync))]

#[cfg(feature = "anthropic")]
mod anthropic;
#[cfg(any(feature = "openai-chat", feature = "deepseek"))]
mod chat;
mod decode;
mod encode;
mod error;
#[cfg(feature = "gemini")]
mod gemini;
mod json;
#[cfg(feature = "ollama")]
mod ollama;
mod profile;
mod property_names;
#[cfg(feature = "openai")]
mod responses;
mod setup;
mod transport;

pub use encode::StructuredOutput;
pub use profile::Profile;
#[cfg(not(target_family = "wasm"))]
pub use reqwest;
pub use setup::{ModelBuilder, model, model_from_env};
