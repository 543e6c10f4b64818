//! What a wire format supplies.

use amphi_core::{Effort, OutputFormat, Request, Result};
use serde_json::Value;

use super::history::Turn;
use super::options::Options;
use super::plan::Plan;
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

pub(crate) type MakeAdapter = fn(Options) -> Box<dyn Adapter>;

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

    /// The effort to ask for, where the conversation can rule the request's own out.
    fn effort(&self, request: &Request, _issuer: &str) -> Option<Effort> {
        request.effort
    }

    /// Whether the protocol's own output format can hold this one.
    fn can_express(&self, _: &OutputFormat) -> Result<bool> {
        Ok(true)
    }

    /// The types of image that are taken.
    fn image_types(&self) -> &'static [&'static str] {
        &["image/png", "image/jpeg", "image/gif", "image/webp"]
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value;

    /// Writes a message as any number of list items, each with a comma before it. Where the system
    /// prompt has a field of its own, it is written as that field's value. A message of results
    /// may end in what a user [said](super::history::said) next.
    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()>;

    /// Every other field. Those that are `null` are left out.
    fn settings(&self, plan: &Plan<'_>) -> Value;

    fn decoder(&self) -> Box<dyn Decoder>;
}
