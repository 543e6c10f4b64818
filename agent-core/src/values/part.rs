//! What a message is made of.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::file::{Citation, File, as_base64};
use super::fingerprint::Fingerprint;

/// One block of a [`Message`](crate::Message).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Part {
    /// Plain text.
    Text(String),
    /// A picture.
    Image(Image),
    /// Reasoning that people can read.
    Reasoning(String),
    /// A call that the model asks for.
    ToolCall(ToolCall),
    /// The answer to a call.
    ToolResult(ToolResult),
    /// Data that only its issuer understands, such as signed reasoning.
    Replay(Replay),
    /// A document, or sound.
    File(File),
    /// A source for the text before it.
    Citation(Citation),
}

impl Part {
    /// The text of a [`Part::Text`].
    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

pub(super) fn join(parts: &[Part], pick: fn(&Part) -> Option<&str>) -> Cow<'_, str> {
    parts.iter().filter_map(pick).fold(Cow::Borrowed(""), |joined, text| joined + text)
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Image> for Part {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}

impl From<File> for Part {
    fn from(file: File) -> Self {
        Self::File(file)
    }
}

impl From<ToolCall> for Part {
    fn from(call: ToolCall) -> Self {
        Self::ToolCall(call)
    }
}

/// A call of a tool, as it was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    /// Pairs the call with its result. The runtime fills in a missing or repeated id.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// JSON text. It comes from a model, so it may be malformed.
    pub arguments: String,
}

impl ToolCall {
    /// A call without an id.
    pub fn new(name: impl Into<String>, arguments: Value) -> Self {
        Self { id: String::new(), name: name.into(), arguments: arguments.to_string() }
    }

    pub(crate) fn fresh_id() -> String {
        format!("call_{}", uuid::Uuid::new_v4().simple())
    }

    /// A hash of what is asked, however the arguments are spelled.
    pub(crate) fn digest(&self) -> u64 {
        let arguments = self.parse_arguments().unwrap_or_else(|_| self.arguments.as_str().into());
        Fingerprint::of(&(&self.name, Fingerprint::of_json(arguments)))
    }

    /// The arguments, parsed. No text at all and `null` both mean no arguments.
    pub fn parse_arguments(&self) -> serde_json::Result<Value> {
        match self.arguments.trim() {
            "" | "null" => Ok(Value::Object(Default::default())),
            text => serde_json::from_str(text),
        }
    }
}

/// What the model is told about one of its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// The name of the tool.
    pub name: String,
    /// Text, images and files.
    pub content: Vec<Part>,
    /// Whether the call failed. The text says so too, for protocols that have no such flag.
    pub is_error: bool,
}

impl ToolResult {
    /// The text of the result.
    pub fn text(&self) -> Cow<'_, str> {
        join(&self.content, Part::as_text)
    }
}

/// Opaque data that a provider wants back unchanged and in place. Other providers never get it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replay {
    /// The provider that issued it.
    pub issuer: String,
    /// Its meaning is the issuer's alone.
    pub data: Value,
}

/// A picture in a message or a tool's result.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Image {
    /// One that the provider fetches.
    Url(String),
    /// One that is sent with the request.
    Bytes {
        /// Such as `image/png`.
        media_type: String,
        /// The file's content.
        #[serde(with = "as_base64")]
        data: Bytes,
    },
    /// An id that the application turns into a URL or bytes when the request is made.
    Asset(String),
}

impl Image {
    /// A picture that the provider fetches.
    pub fn url(url: impl Into<String>) -> Self {
        Self::Url(url.into())
    }

    /// A picture from a file's content.
    pub fn bytes(media_type: impl Into<String>, data: impl Into<Bytes>) -> Self {
        Self::Bytes { media_type: media_type.into(), data: data.into() }
    }

    /// A picture that the application resolves.
    pub fn asset(id: impl Into<String>) -> Self {
        Self::Asset(id.into())
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => write!(f, "Url({url:?})"),
            Self::Bytes { media_type, data } => write!(f, "{media_type} ({} bytes)", data.len()),
            Self::Asset(id) => write!(f, "Asset({id:?})"),
        }
    }
}
