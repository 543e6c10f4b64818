//! Amphi's model providers: one HTTP transport, and an encoder and a decoder for each wire format.

// The shared parts serve every format, so a build with fewer of them leaves some unused.
#![cfg_attr(
    not(all(
        feature = "anthropic",
        feature = "bedrock",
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
#[cfg(all(
    any(feature = "azure", feature = "bedrock", feature = "vertex"),
    not(target_family = "wasm")
))]
pub mod cloud;
#[cfg(feature = "bedrock")]
mod converse;
mod decode;
mod embed;
mod encode;
mod error;
#[cfg(feature = "gemini")]
mod gemini;
mod json;
#[cfg(all(feature = "local", not(target_family = "wasm")))]
mod local;
#[cfg(feature = "ollama")]
mod ollama;
#[cfg(feature = "prices")]
mod prices;
mod profile;
mod property_names;
#[cfg(feature = "openai")]
mod responses;
mod setup;
mod sync;
mod transport;

pub use encode::StructuredOutput;
#[cfg(feature = "prices")]
pub use prices::PriceTable;
pub use profile::Profile;
#[cfg(not(target_family = "wasm"))]
pub use reqwest;
pub use transport::Limiter;

/// Bringing a wire format or a way to authorise requests, with Amphi's retries, limits and recordings.
pub mod wire {
    pub use crate::decode::ReplyWriter;
    pub use crate::encode::WireFormat;
    pub use crate::transport::{Auth, Outgoing};
}
pub use setup::{
    EmbedderBuilder, ModelBuilder, embedder, embedder_from_env, model, model_from_env,
};
