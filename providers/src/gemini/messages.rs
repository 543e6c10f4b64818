//! Messages, as Gemini takes them.

use std::borrow::Cow;

use amphi_core::{Part, Result, Role};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::encode::files::{Attachment, Kind};
use crate::encode::history::{self, Piece, Source, Turn};
use crate::json::{write, write_item};
use crate::profile::Profile;

#[derive(Serialize)]
struct Content<T> {
    role: &'static str,
    parts: Vec<T>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum Payload<'a> {
    Text(&'a str),
    FileData {
        mime_type: &'a str,
        file_uri: &'a str,
    },
    InlineData {
        mime_type: &'a str,
        data: Cow<'a, str>,
    },
    FunctionCall {
        name: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<Cow<'a, str>>,
        args: &'a RawValue,
    },
    FunctionResponse {
        name: Cow<'a, str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<Cow<'a, str>>,
        response: Outcome<'a>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        parts: Vec<Payload<'a>>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Outcome<'a> {
    Output(Cow<'a, str>),
    Error(Cow<'a, str>),
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum ModelPart<'a> {
    Signed {
        #[serde(flatten)]
        data: Payload<'a>,
        #[serde(skip_serializing_if = "Option::is_none")]
        thought_signature: Option<&'a str>,
    },
    /// A part that goes back as it came.
    Kept(&'a Value),
}

pub(super) fn write_turn(turn: Turn<'_>, profile: &Profile, out: &mut Vec<u8>) -> Result<()> {
    match turn.message.role() {
        Role::System => write(out, &json!({"parts": [{"text": turn.message.text()}]})),
        Role::User => user(turn.message.parts(), out),
        Role::Assistant => assistant(turn, profile.signed_calls, out),
        Role::Tool => results(turn, profile.files_in_results, out),
    }
}

/// Kept data is either a whole `part`, or the `signature` of the text or call that follows it.
fn assistant(turn: Turn<'_>, must_sign: bool, out: &mut Vec<u8>) -> Result<()> {
    let (mut parts, mut signature, mut calls) = (Vec::new(), None, 0);
    for part in turn.message.parts() {
        let data = match part {
            Part::Text(text) if !text.is_empty() => Payload::Text(text),
            Part::ToolCall(call) => {
                let (name, id) = (history::tool_name(&call.name), call_id(turn, &call.id, calls));
                signature = signature.or((calls == 0 && must_sign).then_some(history::UNSIGNED));
                calls += 1;
                Payload::FunctionCall { name, id, args: history::arguments_object(call)? }
            }
            Part::Citation(_) => continue,
            _ => {
                let kept = turn.own(part).unwrap_or(&Value::Null);
                parts.extend(kept.get("part").map(ModelPart::Kept));
                signature = kept["signature"].as_str();
                continue;
            }
        };
        parts.push(ModelPart::Signed { data, thought_signature: signature.take() });
    }
    if parts.iter().all(|part| matches!(part, ModelPart::Kept(_))) {
        return Ok(());
    }
    write_item(out, &Content { role: "model", parts })
}

/// The id to send, unless the call came without one.
fn call_id<'a>(turn: Turn<'a>, id: &'a str, nth: usize) -> Option<Cow<'a, str>> {
    (!id.is_empty() && !history::is_made_up(id)).then(|| turn.id(id, nth, true))
}

fn results(turn: Turn<'_>, holds_files: bool, out: &mut Vec<u8>) -> Result<()> {
    fn document(part: &Part) -> Option<Attachment<'_>> {
        let Part::File(file) = part else { return None };
        Some(Attachment::of(file)).filter(|it| it.kind != Kind::Audio && it.url().is_none())
    }
    let is_held = |part: &Part| holds_files && document(part).is_some();
    let parts = turn.message.tool_results().enumerate().map(|(nth, result)| {
        let text = history::result_text(result);
        Payload::FunctionResponse {
            name: history::tool_name(&result.name),
            id: call_id(turn, &result.call_id, nth),
            response: if result.is_error { Outcome::Error(text) } else { Outcome::Output(text) },
            parts: result
                .content
                .iter()
                .filter(|part| is_held(part))
                .filter_map(document)
                .map(file)
                .collect(),
        }
    });
    write_item(out, &Content { role: "user", parts: parts.collect() })?;
    // Results take no other part beside them.
    let following =
        history::after_results(turn.message, |part| history::is_media(part) && !is_held(part));
    if following.is_empty() { Ok(()) } else { user(&following, out) }
}

fn user(parts: &[Part], out: &mut Vec<u8>) -> Result<()> {
    let parts = history::content(parts, |piece| match piece {
        Piece::Text(text) => Payload::Text(text),
        Piece::File(it) => file(it),
        Piece::Image(Source::Url(url)) => {
            Payload::FileData { mime_type: media_type_of(url), file_uri: url }
        }
        Piece::Image(Source::Base64 { media_type, data }) => {
            Payload::InlineData { mime_type: media_type, data }
        }
    })?;
    write_item(out, &Content { role: "user", parts })
}

fn file(it: Attachment<'_>) -> Payload<'_> {
    match it.url() {
        Some(file_uri) => Payload::FileData { mime_type: it.sent_type(), file_uri },
        None => Payload::InlineData { mime_type: it.sent_type(), data: it.base64().into() },
    }
}

/// Gemini wants a type even for an image that it fetches itself.
fn media_type_of(url: &str) -> &'static str {
    let path = url.split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
    match path.rsplit('.').next() {
        Some("png") => "image/png",
        Some("webp") => "image/webp",
        Some("gif") => "image/gif",
        Some("heic") => "image/heic",
        _ => "image/jpeg",
    }
}
