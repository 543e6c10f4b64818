//! A tool: a checked model of a function, and the code for it.

mod advice;
mod expand;
mod model;
mod param;
mod settings;

pub use model::{Owner, Tool, generic_in};
