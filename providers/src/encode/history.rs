//! Making any history acceptable, whoever wrote it: ids, names, arguments, images and signatures.

use std::borrow::Cow;

use amphi_core::text::{is_name_char, is_tool_name, stable_hash};
use amphi_core::{Image, Message, Part, Result, ToolCall, ToolResult};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::files::Attachment;
use super::media;
use crate::error::misconfigured;
use crate::json::is_object;

/// Stands for content that is empty where a provider insists on some.
pub(crate) const NOTHING: &str = "(empty)";
/// The model's line between results and a user's message, where roles must alternate.
pub(crate) const ACKNOWLEDGEMENT: &str = "I have the results.";

/// What Gemini takes in place of a signature, on a call that it did not write.
pub(crate) const UNSIGNED: &str = "skip_thought_signature_validator";

/// One message, and what its encoding depends on.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub message: &'a Message,
    pub issuer: &'a str,
    /// The position of the calls' message, if it repeats an id of the conversation.
    pub repeats_at: Option<usize>,
    /// The entries of the tools that load late, for each of its results or calls.
    pub late: &'a [Vec<Value>],
}

impl<'a> Turn<'a> {
    pub fn new(message: &'a Message, issuer: &'a str) -> Self {
        Self { message, issuer, repeats_at: None, late: &[] }
    }

    /// The tools that its `nth` result loads, or the tool of its `nth` call if that loads late.
    pub fn late_tools(&self, nth: usize) -> &'a [Value] {
        self.late.get(nth).filter(|_| !cfg!(amphi_bare)).map_or(&[], Vec::as_slice)
    }

    /// The data of a part that this provider issued.
    pub fn own(&self, part: &'a Part) -> Option<&'a Value> {
        match part {
            Part::Replay(replay) if replay.issuer == self.issuer => Some(&replay.data),
            _ => None,
        }
    }

    pub fn own_data(self) -> impl Iterator<Item = &'a Value> {
        self.message.parts().iter().filter_map(move |part| self.own(part))
    }

    /// The id for the `nth` call of a message, and for its result. One that the provider would not
    /// take becomes nine letters and digits, which all of them take.
    pub fn id(&self, id: &'a str, nth: usize, is_accepted: bool) -> Cow<'a, str> {
        if is_accepted && !id.is_empty() && self.repeats_at.is_none() {
            return id.into();
        }
        // Recordings need the same id from every build.
        let hash = stable_hash(format!("{id} {nth} {}", self.repeats_at.unwrap_or(0)).as_bytes());
        (0..9)
            .filter_map(|place| char::from_digit((hash / 36_u64.pow(place) % 36) as u32, 36))
            .collect()
    }
}

/// Whether the runtime made this id up, for a call that came without one.
pub(crate) fn is_made_up(id: &str) -> bool {
    let is_uuid = |hex: &str| hex.len() == 32 && hex.bytes().all(|byte| byte.is_ascii_hexdigit());
    id.strip_prefix("call_").is_some_and(is_uuid)
}

/// The name of a called tool. A model may have invented one that its provider would reject.
pub(crate) fn tool_name(name: &str) -> Cow<'_, str> {
    if is_tool_name(name) {
        return name.into();
    }
    "_".chars().chain(name.chars().filter(|&c| is_name_char(c))).take(64).collect()
}

/// A call's arguments as a JSON object. Its result tells the model if they were malformed.
pub(crate) fn arguments(call: &ToolCall) -> &str {
    // Only parsing finds a broken `\u` escape, for which a server would reject the whole request.
    let is_sound = || !call.arguments.contains("\\u") || call.parse_arguments().is_ok();
    if is_object(&call.arguments) && is_sound() { &call.arguments } else { "{}" }
}

/// The [`arguments`], for formats that take them as an object and not as a string.
pub(crate) fn arguments_object(call: &ToolCall) -> Result<&RawValue> {
    Ok(serde_json::from_str(arguments(call))?)
}

pub(crate) fn or_nothing(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.trim().is_empty() { NOTHING.into() } else { text }
}

/// Whether a part is an image or a file.
pub(crate) fn is_media(part: &Part) -> bool {
    matches!(part, Part::Image(_) | Part::File(_))
}

pub(crate) fn images(parts: &[Part]) -> impl Iterator<Item = &Image> {
    parts.iter().filter_map(|part| match part {
        Part::Image(image) => Some(image),
        _ => None,
    })
}

/// The text of a result whose images travel apart from it.
pub(crate) fn result_text(result: &ToolResult) -> Cow<'_, str> {
    match result.text() {
        text if !text.is_empty() => text,
        _ if images(&result.content).next().is_some() => "(an image follows)".into(),
        _ if result.content.iter().any(is_media) => "(a file follows)".into(),
        _ => NOTHING.into(),
    }
}

/// What a user said after the results of this message.
pub(crate) fn said(message: &Message) -> &[Part] {
    let parts = message.parts();
    let last_result = parts.iter().rposition(|part| matches!(part, Part::ToolResult(_)));
    &parts[last_result.map_or(0, |last| last + 1)..]
}

/// A user's content to follow results: what they hold that must travel apart, and what was [`said`].
pub(crate) fn after_results(message: &Message, is_apart: impl Fn(&Part) -> bool) -> Vec<Part> {
    let mut parts = Vec::new();
    for result in message.tool_results().filter(|result| result.content.iter().any(&is_apart)) {
        parts.push(format!("From the result of {}:", result.name).into());
        parts.extend(result.content.iter().filter(|part| is_apart(part)).cloned());
    }
    parts.extend_from_slice(said(message));
    parts
}

/// An image in one of the two forms that providers take.
pub(crate) enum Source<'a> {
    Url(&'a str),
    Base64 { media_type: &'a str, data: Cow<'a, str> },
}

impl<'a> Source<'a> {
    pub fn of(image: &'a Image) -> Result<Self> {
        let media_type = media::type_of(image).unwrap_or_default();
        match image {
            Image::Url(url) => Ok(match media::inline(url) {
                Some((_, data)) => Self::Base64 { media_type, data: data.into() },
                None => Self::Url(url),
            }),
            Image::Bytes { data, .. } => {
                Ok(Self::Base64 { media_type, data: BASE64_STANDARD.encode(data).into() })
            }
            other => Err(misconfigured(format!(
                "the image {other:?} is not resolved: give the model an `.assets(...)` function \
                 that returns its URL or bytes"
            ))),
        }
    }

    pub fn into_url(self) -> Cow<'a, str> {
        match self {
            Self::Url(url) => url.into(),
            Self::Base64 { media_type, data } => format!("data:{media_type};base64,{data}").into(),
        }
    }
}

/// A piece of a user's message, or of a result.
pub(crate) enum Piece<'a> {
    Text(&'a str),
    Image(Source<'a>),
    File(Attachment<'a>),
}

/// The images, files and texts that are not blank, each in a format's `form`. It is never empty.
pub(crate) fn content<'a, T>(
    parts: impl IntoIterator<Item = &'a Part>,
    form: impl Fn(Piece<'a>) -> T,
) -> Result<Vec<T>> {
    let mut content = Vec::new();
    for part in parts {
        match part {
            Part::Text(text) if !text.trim().is_empty() => content.push(form(Piece::Text(text))),
            Part::Image(image) => content.push(form(Piece::Image(Source::of(image)?))),
            Part::File(file) => content.push(form(Piece::File(Attachment::of(file)))),
            _ => {}
        }
    }
    if content.is_empty() {
        content.push(form(Piece::Text(NOTHING)));
    }
    Ok(content)
}

/// Content that a format takes as one string, or else as a list.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum TextOr<'a, T> {
    Text(Cow<'a, str>),
    List(Vec<T>),
}
