//! What a model can do, as data: a table by name, a user's own rules, and what refusals teach.

mod lessons;
mod rules;
mod table;

pub(crate) use lessons::lessons;
pub use rules::Profile;
pub(crate) use rules::{NativeFormat, SystemPrompt, Thinking, thinking_budget};
pub(crate) use table::{is_openai, look_up};
