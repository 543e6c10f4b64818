//! What a wire format supplies.

use amphi_core::{Error, Message, Request, Result};
use serde_json::Value;

use super::history::Turn;
use super::plan::{Abilities, Plan};
use crate::decode::Decoder;

/// The fixed text of a format's requests.
pub(crate) struct Layout {
    /// What opens the list of tools, and what closes it.
    pub tools: [&'static str; 2],
    /// The field of the system prompt, if that is not the first message.
    pub system: Option<&'static str>,
    pub messages: &'static str,
}

impl Layout {
    pub const USUAL: Self =
        Self { tools: [r#""tools":["#, "],"], system: None, messages: r#""messages":["# };
}

/// A wire format.
pub(crate) trait Adapter: Send + Sync {
    /// The endpoint's path, given the base URL's without its last slash.
    fn path(&self, base: &str) -> String;

    /// Headers that every request needs.
    fn headers(&self) -> Vec<(&'static str, &'static str)> {
        Vec::new()
    }

    fn layout(&self) -> Layout {
        Layout::USUAL
    }

    fn abilities(&self, request: &Request, issuer: &str) -> Result<Abilities>;

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value;

    /// Writes a message as any number of list items, each with a comma before it. Where the system
    /// prompt has a field of its own, it is written as that field's value.
    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// Writes the list items that must stand between results and a user's message.
    fn after_results(&self, _results: &Message, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    /// Every other field. Those that are `null` are left out.
    fn settings(&self, plan: &Plan<'_>) -> Value;

    fn decoder(&self) -> Box<dyn Decoder>;

    /// Whether this rejection showed a limit of the model, which requests respect from now on.
    fn learns_from(&self, _: &Error) -> bool {
        false
    }
}
