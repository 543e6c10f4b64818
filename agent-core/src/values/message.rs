//! Messages: immutable, shared, and the same for every provider.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::error::Result;
use super::file::Citation;
use super::fingerprint::Fingerprint;
use super::part::{Part, ToolCall, ToolResult, join};
use super::platform::unless_bare;
use super::text::clip;
use super::version::Version;
use super::wire::WireCache;

/// Who a message is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Instructions. A request merges these into its one system prompt.
    System,
    /// The person or program that uses the agent.
    User,
    /// The model.
    Assistant,
    /// The results of all the calls in the message before, in call order.
    Tool,
}

/// One message of a conversation. A clone shares the content and its encodings.
///
/// ```
/// # use amphi_core::{Image, Message};
/// let message = Message::user("What is this?").with(Image::url("https://example.com/cat.png"));
/// assert_eq!((&*message.text(), message.parts().len()), ("What is this?", 2));
/// ```
#[derive(Clone)]
pub struct Message(Arc<Content>);

struct Content {
    role: Role,
    parts: Vec<Part>,
    metadata: Value,
    is_internal: bool,
    wire: WireCache,
    digest: OnceLock<u64>,
    /// Stands for the digest in a step's fingerprint, if the text may differ between attempts.
    identity: Option<u64>,
    /// The message whose digest it has, if it only stands in for that in requests.
    original: Option<Message>,
}

/// A message as it is stored.
#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    format: Version<2>,
    role: Role,
    parts: Cow<'a, [Part]>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    metadata: Cow<'a, Value>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    internal: bool,
}

impl Serialize for Message {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (parts, metadata) = (self.parts().into(), Cow::Borrowed(&self.0.metadata));
        // Only what the first version could not read anyway is marked as newer.
        fn is_newer(part: &Part) -> bool {
            match part {
                Part::ToolResult(result) => result.content.iter().any(is_newer),
                other => matches!(other, Part::File(_) | Part::Citation(_)),
            }
        }
        let format = Version(1 + u32::from(self.parts().iter().any(is_newer)));
        Stored { format, role: self.role(), parts, metadata, internal: self.is_internal() }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Message {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { role, parts, metadata, internal, .. } = Stored::deserialize(deserializer)?;
        Ok(Self::build(role, parts.into_owned(), metadata.into_owned(), internal))
    }
}

impl Message {
    /// A message of ordered parts.
    pub fn new(role: Role, parts: impl IntoIterator<Item = Part>) -> Self {
        Self::build(role, parts.into_iter().collect(), Value::Null, false)
    }

    fn build(role: Role, mut parts: Vec<Part>, metadata: Value, is_internal: bool) -> Self {
        parts.shrink_to_fit();
        let (wire, digest, identity, original) = Default::default();
        Self(Arc::new(Content {
            role,
            parts,
            metadata,
            is_internal,
            wire,
            digest,
            identity,
            original,
        }))
    }

    /// Instructions for the model.
    pub fn system(text: impl Into<String>) -> Self {
        Self::new(Role::System, [Part::Text(text.into())])
    }

    /// Text from the user.
    pub fn user(text: impl Into<String>) -> Self {
        Self::new(Role::User, [Part::Text(text.into())])
    }

    /// Text from the model.
    pub fn assistant(text: impl Into<String>) -> Self {
        Self::new(Role::Assistant, [Part::Text(text.into())])
    }

    /// A copy with one more part, such as an [`Image`](crate::Image), at the end.
    pub fn with(&self, part: impl Into<Part>) -> Self {
        self.with_parts(self.parts().iter().cloned().chain([part.into()]))
    }

    /// A copy with other parts, and the same role and metadata.
    pub fn with_parts(&self, parts: impl IntoIterator<Item = Part>) -> Self {
        Self::build(
            self.role(),
            parts.into_iter().collect(),
            self.0.metadata.clone(),
            self.is_internal(),
        )
    }

    /// A copy that carries the application's own data. It is stored, and never sent to a model.
    pub fn with_metadata(&self, metadata: impl Serialize) -> Result<Self> {
        Ok(Self::build(
            self.role(),
            self.parts().to_vec(),
            serde_json::to_value(metadata)?,
            self.is_internal(),
        ))
    }

    /// A copy that [is internal](Self::is_internal).
    pub fn internal(&self) -> Self {
        Self::build(self.role(), self.parts().to_vec(), self.0.metadata.clone(), true)
    }

    /// Whether it is for the model alone, as an instruction, a correction or a withdrawn answer is.
    /// A person who is shown the conversation should not see it.
    pub fn is_internal(&self) -> bool {
        self.0.is_internal
    }

    /// The application's data, if the message has any.
    pub fn metadata<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        Ok(Option::deserialize(&self.0.metadata)?)
    }

    /// Who the message is from.
    pub fn role(&self) -> Role {
        self.0.role
    }

    /// The content, in order.
    pub fn parts(&self) -> &[Part] {
        &self.0.parts
    }

    /// The text parts, joined.
    pub fn text(&self) -> Cow<'_, str> {
        join(self.parts(), Part::as_text)
    }

    /// The readable reasoning, joined.
    pub fn reasoning(&self) -> Cow<'_, str> {
        join(self.parts(), |part| match part {
            Part::Reasoning(text) => Some(text),
            _ => None,
        })
    }

    /// The sources that the model gives, in order.
    pub fn citations(&self) -> impl Iterator<Item = &Citation> + Clone {
        self.parts().iter().filter_map(|part| match part {
            Part::Citation(citation) => Some(citation),
            _ => None,
        })
    }

    /// The calls that the model asks for.
    pub fn tool_calls(&self) -> impl Iterator<Item = &ToolCall> + Clone {
        self.parts().iter().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        })
    }

    /// The results that a tool message holds.
    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> + Clone {
        self.parts().iter().filter_map(|part| match part {
            Part::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// Where a provider keeps this message's encoding.
    pub fn wire(&self) -> &WireCache {
        &self.0.wire
    }

    /// The message as lines for another model to read, with long calls and results cut.
    pub(crate) fn transcript(&self) -> String {
        const MOST_BYTES: usize = 4000;
        let role = self.role();
        let line = |part: &Part| match part {
            Part::Text(said) => format!("{role:?}: {said}\n"),
            Part::Image(_) => format!("{role:?}: [image]\n"),
            Part::ToolCall(call) => {
                format!("Call: {} {}\n", call.name, clip(&call.arguments, MOST_BYTES))
            }
            Part::ToolResult(result) => {
                format!("Result of {}: {}\n", result.name, clip(&result.text(), MOST_BYTES))
            }
            Part::File(file) => format!("{role:?}: {file}\n"),
            Part::Reasoning(_) | Part::Replay(_) | Part::Citation(_) => String::new(),
        };
        self.parts().iter().map(line).collect()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn digest(&self) -> u64 {
        *self.0.digest.get_or_init(|| match unless_bare(self.0.original.as_ref()) {
            Some(original) => original.digest(),
            None => Fingerprint::of(&(self.role(), self.parts())),
        })
    }

    /// Whether [`Self::shown_as`] made it.
    pub(crate) fn stands_in(&self) -> bool {
        self.0.original.is_some()
    }

    /// A copy with other parts for a request, which a journal takes for this message.
    pub(crate) fn shown_as(&self, parts: impl IntoIterator<Item = Part>) -> Self {
        let mut shown = self.with_parts(parts);
        Arc::get_mut(&mut shown.0).into_iter().for_each(|new| new.original = Some(self.clone()));
        shown
    }

    /// An internal message that a journal knows by `identity`, and not by its exact text.
    pub(crate) fn known_by(identity: u64, text: &str) -> Self {
        let mut message = Self::user(text).internal();
        Arc::get_mut(&mut message.0).into_iter().for_each(|new| new.identity = Some(identity));
        message
    }

    /// The message as a store would give it back, known by its content alone.
    pub(crate) fn into_stored(self) -> Self {
        let is_stored = self.0.identity.is_none() && !self.stands_in();
        if is_stored { self } else { self.with_parts(self.parts().to_vec()) }
    }

    /// Adds this message to the hash of those before it, which is 1 for none.
    pub(crate) fn chain_digest(&self, before: u64) -> u64 {
        mix(before, self.digest())
    }

    /// A hash of a conversation's content, cheap enough to take again on every turn.
    pub(crate) fn digest_all(messages: &[Self]) -> u64 {
        messages.iter().map(Self::digest).fold(1, mix)
    }

    /// Like [`Self::digest_all`], but the same in every attempt at a run.
    pub(crate) fn identify_all(messages: &[Self]) -> u64 {
        messages.iter().map(|each| each.0.identity.unwrap_or_else(|| each.digest())).fold(1, mix)
    }

    /// Whether there is nothing in it that every provider would accept as content.
    pub(crate) fn is_blank(&self) -> bool {
        self.parts().iter().all(|part| match part {
            Part::Text(text) => text.trim().is_empty(),
            other => matches!(other, Part::Reasoning(_) | Part::Replay(_) | Part::Citation(_)),
        })
    }
}

fn mix(hash: u64, next: u64) -> u64 {
    (hash.rotate_left(23) ^ next).wrapping_mul(0x0100_0000_01b3)
}

impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.0, &other.0);
        self.is(other)
            || (a.role == b.role && self.parts() == other.parts() && a.metadata == b.metadata)
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.role())?;
        f.debug_list().entries(self.parts()).finish()
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}

impl From<&String> for Message {
    fn from(text: &String) -> Self {
        Self::user(text)
    }
}
