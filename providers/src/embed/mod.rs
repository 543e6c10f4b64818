//! Embedding models: what they all share, and those that are asked over HTTP.

mod batches;
mod decode;
mod format;
mod hosted;
mod options;

#[cfg(all(feature = "local", not(target_family = "wasm")))]
pub(crate) use batches::{batches, in_order};
pub(crate) use format::Format;
pub(crate) use hosted::Hosted;
pub(crate) use options::{EmbedOptions, Prefixes};
