//! From `provider:model` and some settings to a model.

mod access;
mod build;
mod builder;
mod clouds;
mod embedder;
#[cfg(fuzzing)]
mod fuzzing;
#[cfg(all(feature = "local", not(target_family = "wasm")))]
mod local;
mod vendors;

pub use build::model_from_env;
pub use builder::{ModelBuilder, model};
pub use embedder::{EmbedderBuilder, embedder, embedder_from_env};
