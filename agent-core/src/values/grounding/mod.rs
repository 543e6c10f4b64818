//! Tracing each part of a value to a text that a recovery saw, and that says it of the right thing.

mod label;
mod numbers;
mod subject;
mod tokens;
mod trace;

pub(crate) use trace::{Passage, Wanted, trace};
