//! What a wire format supplies.

use amphi_core::{Effort, Message, OutputFormat, Request, Result};
use serde_json::Value;

use super::files::{Attachment, Kind, Takes};
use super::history::Turn;
use super::loading::LateTools;
use super::options::Options;
use super::plan::Plan;
use crate::decode::Decoder;
use crate::error::misconfigured;

/// The fixed text of a format's requests.
pub(crate) struct Layout {
    /// What opens the list of tools, what follows the functions in it, and what closes it.
    pub tools: [&'static str; 3],
    /// The field of the system prompt, if that is not the first message.
    pub system: Option<&'static str>,
    pub messages: &'static str,
}

impl Layout {
    pub const USUAL: Self =
        Self { tools: [r#""tools":["#, "", "],"], system: None, messages: r#""messages":["# };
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

    /// The body of a format that does not write it in pieces.
    fn whole_body(&self, _: &Request) -> Result<Option<Value>> {
        Ok(None)
    }

    /// The request to send instead, where its messages together would break a rule.
    fn mended(&self, _: &Request) -> Option<Request> {
        None
    }

    /// Whether a healthy server begins a stream within seconds, however long the model then takes.
    fn begins_promptly(&self, plan: &Plan<'_>) -> bool {
        !plan.may_reason && plan.provider_tools.is_empty()
    }

    /// What follows the list of tools, where that stands in an object with the tool choice.
    fn after_tools(&self, _: &Plan<'_>) -> Option<String> {
        None
    }

    /// Whether the request is refused without any tool.
    fn needs_a_tool(&self, _: &Request) -> bool {
        false
    }

    /// A block to add to the content of the last message, with a comma before it.
    fn last_block(&self, _last: &Message) -> Option<&'static str> {
        None
    }

    fn layout(&self) -> Layout {
        Layout::USUAL
    }

    /// The effort to ask for, where the conversation can rule the request's own out.
    fn effort(&self, request: &Request, _issuer: &str) -> Option<Effort> {
        request.effort
    }

    /// Whether the protocol's own output format can hold this one, in this request.
    fn can_express(&self, _: &OutputFormat, _: &Request) -> Result<bool> {
        Ok(true)
    }

    /// The types of image that are taken.
    fn image_types(&self) -> &'static [&'static str] {
        &["image/png", "image/jpeg", "image/gif", "image/webp"]
    }

    /// How this file is taken. Text can always go as part of a message.
    fn takes(&self, file: Attachment<'_>) -> Takes {
        if file.kind == Kind::Text { Takes::AsText } else { Takes::No }
    }

    /// The entries of the list of tools for those that the provider runs.
    fn provider_tools(&self, _: &Plan<'_>) -> Result<Vec<Value>> {
        Err(misconfigured("a provider's own tools need `openai:`, `anthropic:` or `gemini:`"))
    }

    /// How a tool is loaded in the middle of a conversation, if the format can.
    fn late_tools(&self) -> Option<LateTools> {
        None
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

/// A model's name as one segment of a path. Vertex's names have an `@`.
pub(crate) fn path_segment(name: &str) -> String {
    let escaped = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-_.~@".contains(&byte) => {
            char::from(byte).to_string()
        }
        _ => format!("%{byte:02X}"),
    };
    name.bytes().map(escaped).collect()
}
