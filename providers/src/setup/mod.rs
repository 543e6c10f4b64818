//! From `provider:model` and some settings to a model.

mod access;
mod build;
mod builder;
mod clouds;
#[cfg(fuzzing)]
mod fuzzing;
mod vendors;

pub use build::model_from_env;
pub use builder::{ModelBuilder, model};
