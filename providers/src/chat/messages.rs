//! Messages, as Chat Completions takes them.

use std::borrow::Cow;

use amphi_core::{Part, Result, Role};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::dialect::Dialect;
use crate::encode::files::Kind;
use crate::encode::history::{self, Piece, TextOr, Turn};
use crate::json::write_item;
use crate::profile::Profile;

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_call_id: Option<Cow<'a, str>>,
    content: TextOr<'a, Content<'a>>,
    #[serde(flatten)]
    reasoning: Option<Reasoning<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a Value>,
}

impl<'a> Message<'a> {
    fn new(role: Role, content: TextOr<'a, Content<'a>>) -> Self {
        let (tool_call_id, reasoning, tool_calls, extra_content) = Default::default();
        Self { role, tool_call_id, content, reasoning, tool_calls, extra_content }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
    },
    ImageUrl {
        image_url: Url<'a>,
    },
    /// Mistral's form of reasoning.
    Thinking {
        thinking: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        signature: Option<&'a str>,
    },
    #[serde(untagged)]
    File(Value),
}

#[derive(Serialize)]
struct Url<'a> {
    url: Cow<'a, str>,
}

/// Reasoning goes back in the field that it came in.
#[derive(Serialize)]
enum Reasoning<'a> {
    #[serde(rename = "reasoning_content")]
    Content(&'a str),
    #[serde(rename = "reasoning_details")]
    Details(&'a Value),
    #[serde(rename = "reasoning")]
    Plain(&'a str),
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
    #[serde(flatten)]
    kept: Map<String, Value>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

pub(super) fn write_turn(
    dialect: Dialect,
    profile: &Profile,
    turn: Turn<'_>,
    out: &mut Vec<u8>,
) -> Result<()> {
    match turn.message.role() {
        Role::Assistant => assistant(dialect, profile, turn, out),
        Role::Tool => results(dialect, profile, turn, out),
        role => said(dialect, role, turn.message.parts(), out),
    }
}

fn call_id<'a>(dialect: Dialect, turn: Turn<'a>, id: &'a str, nth: usize) -> Cow<'a, str> {
    let is_accepted = match dialect {
        Dialect::Mistral => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        Dialect::OpenAi => id.len() <= 40,
        _ => true,
    };
    turn.id(id, nth, is_accepted)
}

/// Kept data is more fields for the `call` that follows it, or else is about the whole message.
fn calls<'a>(dialect: Dialect, profile: &Profile, turn: Turn<'a>) -> Vec<Call<'a>> {
    let (mut calls, mut before) = (Vec::new(), None::<&Map<_, _>>);
    for part in turn.message.parts() {
        if let Part::ToolCall(call) = part {
            let mut kept = before.cloned().unwrap_or_default();
            if profile.signed_calls && calls.is_empty() && kept.is_empty() {
                let unsigned = json!({"google": {"thought_signature": history::UNSIGNED}});
                kept.insert("extra_content".into(), unsigned);
            }
            let (name, arguments) = (history::tool_name(&call.name), history::arguments(call));
            let id = call_id(dialect, turn, &call.id, calls.len());
            calls.push(Call { id, function: Function { name, arguments }, kept });
        }
        before = turn.own(part).and_then(|kept| kept["call"].as_object());
    }
    calls
}

fn assistant(dialect: Dialect, profile: &Profile, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
    let (text, thought) = (turn.message.text(), turn.message.reasoning());
    let tool_calls = calls(dialect, profile, turn);
    let is_reasoning =
        |kept: &&Value| ["field", "details"].iter().any(|key| kept.get(key).is_some());
    let kept = turn.own_data().find(is_reasoning).filter(|_| profile.reasoning_back);
    let kept = kept.unwrap_or(&Value::Null);
    let field = kept["field"].as_str();
    let content = if field == Some("content") {
        let block = |text, signature| Content::Thinking {
            thinking: json!([{"type": "text", "text": text}]),
            signature,
        };
        let mut blocks: Vec<_> = match kept["blocks"].as_array() {
            Some(signed) => signed
                .iter()
                .map(|it| block(it["text"].as_str(), it["signature"].as_str()))
                .collect(),
            None => vec![block(Some(&*thought), None)],
        };
        blocks.extend((!text.is_empty()).then_some(Content::Text { text: &text }));
        TextOr::List(blocks)
    } else {
        TextOr::Text(Cow::Borrowed(&text))
    };
    let reasoning = match (kept.get("details"), field) {
        (_, Some("reasoning_content")) => Some(Reasoning::Content(&thought)),
        _ if dialect == Dialect::DeepSeek && profile.reasoning_back => Some(Reasoning::Content("")),
        (Some(details), _) => Some(Reasoning::Details(details)),
        (_, Some("reasoning")) => Some(Reasoning::Plain(&thought)),
        _ => None,
    };
    let extra_content = turn.own_data().find_map(|kept| kept.get("extra_content"));
    let plain = Message::new(Role::Assistant, content);
    write_item(out, &Message { reasoning, tool_calls, extra_content, ..plain })
}

fn results(dialect: Dialect, profile: &Profile, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
    for (nth, result) in turn.message.tool_results().enumerate() {
        let tool_call_id = Some(call_id(dialect, turn, &result.call_id, nth));
        let content = TextOr::Text(history::result_text(result));
        write_item(out, &Message { tool_call_id, ..Message::new(Role::Tool, content) })?;
    }
    let following = history::after_results(turn.message, history::is_media);
    if following.is_empty() {
        return Ok(());
    }
    if profile.alternate {
        let content = TextOr::Text(history::ACKNOWLEDGEMENT.into());
        write_item(out, &Message::new(Role::Assistant, content))?;
    }
    said(dialect, Role::User, &following, out)
}

/// Writes the system prompt or a user's message.
fn said(dialect: Dialect, role: Role, parts: &[Part], out: &mut Vec<u8>) -> Result<()> {
    let content = match parts {
        [Part::Text(text)] => TextOr::Text(history::or_nothing(text.into())),
        // Some servers take a list only for the sake of images.
        _ if !parts.iter().any(history::is_media) => {
            let texts: Vec<_> = parts.iter().filter_map(Part::as_text).collect();
            TextOr::Text(history::or_nothing(texts.join("\n").into()))
        }
        _ => TextOr::List(history::content(parts, |piece| match piece {
            Piece::Text(text) => Content::Text { text },
            Piece::Image(image) => Content::ImageUrl { image_url: Url { url: image.into_url() } },
            Piece::File(it) => Content::File(match (it.kind, dialect) {
                (Kind::Audio, Dialect::Mistral) => {
                    json!({"type": "input_audio", "input_audio": it.base64()})
                }
                (Kind::Audio, _) => {
                    json!({"type": "input_audio", "input_audio": {"data": it.base64(), "format": it.extension()}})
                }
                (_, Dialect::Mistral) => {
                    json!({"type": "document_url", "document_url": it.any_url(), "document_name": it.name()})
                }
                _ => {
                    json!({"type": "file", "file": {"filename": it.name(), "file_data": it.any_url()}})
                }
            }),
        })?),
    };
    write_item(out, &Message::new(role, content))
}
