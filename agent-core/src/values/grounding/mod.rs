//! Tracing each part of a value to a text that a recovery saw, and that says it of the right thing.
//!
//! A value counts only if every word of the statement around it is explained. The word lists hold
//! English grammar and generic terms; all other words come from the step's name and description.

mod headings;
mod numbers;
mod spelling;
mod statement;
mod subject;
mod text;
mod tokens;
mod trace;
mod units;
mod verdict;
mod vocabulary;

pub(crate) use text::Passage;
pub(crate) use trace::{Wanted, trace};
