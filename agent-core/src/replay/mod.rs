//! Answers the engine's log of steps from a journal.

mod attempt;
mod entry;
mod journal;
mod tracker;
mod unreached;

pub use entry::{Entries, Entry, Stage};
pub use journal::{Claim, Journal};
