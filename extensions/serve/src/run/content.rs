//! What of a message, a result or an error a client may see.

use amphi_core::message::FileSource;
use amphi_core::text::clip;
use amphi_core::{Error, ErrorKind, Image, Message, Part, ToolOutput};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::record::{Chunk, End, File, Outcome, Source};
use crate::shared::Settings;

pub const INTERRUPTED: &str = "The call was interrupted.";
const RESULT_BYTES: usize = 256 << 10;

pub fn user_chunk(input: &Message) -> Chunk {
    Chunk::User {
        text: input.text().into(),
        files: input.parts().iter().filter_map(file).collect(),
    }
}

/// The files and citations among `parts`.
pub fn attachments(parts: &[Part]) -> impl Iterator<Item = Chunk> {
    parts.iter().filter_map(|part| match part {
        Part::Citation(cited) => Some(Chunk::Source(Source {
            url: cited.url.as_deref().and_then(web_url),
            title: cited.title.clone(),
            cited_text: cited.cited_text.clone(),
            supports: cited.supports.clone(),
        })),
        other => file(other).map(Chunk::File),
    })
}

/// An asset's id is the application's own, so it is left out.
fn file(part: &Part) -> Option<File> {
    let inline = |kind: &str, data| format!("data:{kind};base64,{}", BASE64_STANDARD.encode(data));
    let (media_type, url, name) = match part {
        Part::Image(Image::Url(url)) => ("image/*", web_url(url)?, None),
        Part::Image(Image::Bytes { media_type, data }) => {
            (&**media_type, inline(media_type, data), None)
        }
        Part::File(file) => {
            let url = match &file.source {
                FileSource::Url(url) => web_url(url)?,
                FileSource::Bytes(data) => inline(&file.media_type, data),
                _ => return None,
            };
            (&*file.media_type, url, file.name.clone())
        }
        _ => return None,
    };
    Some(File { media_type: media_type.into(), url, name })
}

/// Pages make links of these, and a `javascript:` link would run.
fn web_url(url: &str) -> Option<String> {
    let (scheme, _) = url.split_once("://")?;
    ["http", "https"].iter().any(|web| scheme.eq_ignore_ascii_case(web)).then(|| url.into())
}

pub fn output_value(output: &ToolOutput) -> Value {
    match output {
        ToolOutput::Json(json) if json.len() <= RESULT_BYTES => json_or_text(json),
        other => clip(&other.to_string(), RESULT_BYTES).into(),
    }
}

pub fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).ok().filter(is_storable).unwrap_or(text.into())
}

/// Whether a store could read it back, inside the few levels that the server adds.
pub fn is_storable(value: &Value) -> bool {
    is_within(value, 100)
}

fn is_within(value: &Value, depth: usize) -> bool {
    let fits = |inner| depth > 0 && is_within(inner, depth - 1);
    match value {
        Value::Array(items) => items.iter().all(fits),
        Value::Object(fields) => fields.values().all(fits),
        _ => true,
    }
}

pub fn call_failure(settings: &Settings, error: &Error) -> Outcome {
    let usual = match error.kind() {
        ErrorKind::Denied => return Outcome::Denied,
        ErrorKind::OutcomeUnknown => INTERRUPTED,
        _ => "The call failed.",
    };
    Outcome::Error((settings.describe)(error).unwrap_or_else(|| usual.into()))
}

/// How a run's error ends its turn. Its own message may hold addresses, queries or a provider's words.
pub fn failure(settings: &Settings, error: &Error) -> End {
    use ErrorKind::*;
    let usual = match error.kind() {
        Blocked => error.message(),
        RateLimit | Server | Transport => "The model is not available. Try again shortly.",
        ContextOverflow => "The conversation is too long for the model.",
        Refusal => "The model declined to answer.",
        Denied => "A step was denied.",
        Truncated | TurnLimit | TokenLimit | TimeLimit => "The reply reached a limit.",
        _ => "The reply failed.",
    };
    let message = (settings.describe)(error).unwrap_or_else(|| usual.into());
    End::Failed { code: json!(error.kind()).as_str().unwrap_or_default().into(), message }
}
