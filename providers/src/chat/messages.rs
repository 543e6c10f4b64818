//! Messages, as Chat Completions takes them.

use std::borrow::Cow;

use amphi_core::{Part, Result, Role};
use serde::Serialize;
use serde_json::Value;

use super::dialect::Dialect;
use crate::encode::history::{self, Piece, TextOr, Turn};
use crate::json::write_item;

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
}

impl<'a> Message<'a> {
    fn new(role: Role, content: TextOr<'a, Content<'a>>) -> Self {
        Self { role, tool_call_id: None, content, reasoning: None, tool_calls: Vec::new() }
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
    },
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
}

#[derive(Serialize)]
struct Function<'a> {
    name: Cow<'a, str>,
    arguments: &'a str,
}

pub(super) fn write_turn(dialect: Dialect, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
    match turn.message.role() {
        Role::Assistant => assistant(dialect, turn, out),
        Role::Tool => results(dialect, turn, out),
        role => said(role, turn.message.parts(), out),
    }
}

/// Mistral takes no user's message directly after a result.
pub(super) fn acknowledge(out: &mut Vec<u8>) -> Result<()> {
    write_item(out, &Message::new(Role::Assistant, TextOr::Text("I have the results.".into())))
}

fn call_id<'a>(dialect: Dialect, turn: Turn<'a>, id: &'a str, nth: usize) -> Cow<'a, str> {
    let is_accepted = match dialect {
        Dialect::Mistral => id.len() == 9 && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
        Dialect::OpenAi => id.len() <= 40,
        _ => true,
    };
    turn.id(id, nth, is_accepted)
}

fn assistant(dialect: Dialect, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
    let (text, thought) = (turn.message.text(), turn.message.reasoning());
    let calls = turn.message.tool_calls().enumerate().map(|(nth, call)| Call {
        id: call_id(dialect, turn, &call.id, nth),
        function: Function {
            name: history::tool_name(&call.name),
            arguments: history::arguments(call),
        },
    });
    let tool_calls: Vec<_> = calls.collect();
    if text.is_empty() && tool_calls.is_empty() {
        return Ok(());
    }
    let kept = turn.own_data().next().unwrap_or(&Value::Null);
    let field = kept["field"].as_str();
    let content = if field == Some("content") {
        let thinking = serde_json::to_value([Content::Text { text: &thought }])?;
        let answer = (!text.is_empty()).then_some(Content::Text { text: &text });
        TextOr::List([Content::Thinking { thinking }].into_iter().chain(answer).collect())
    } else {
        TextOr::Text(Cow::Borrowed(&text))
    };
    let reasoning = match (kept.get("details"), field) {
        (_, Some("reasoning_content")) => Some(Reasoning::Content(&thought)),
        _ if dialect == Dialect::DeepSeek => Some(Reasoning::Content("")),
        (Some(details), _) => Some(Reasoning::Details(details)),
        (_, Some("reasoning")) => Some(Reasoning::Plain(&thought)),
        _ => None,
    };
    write_item(out, &Message { reasoning, tool_calls, ..Message::new(Role::Assistant, content) })
}

fn results(dialect: Dialect, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
    for (nth, result) in turn.message.tool_results().enumerate() {
        let tool_call_id = Some(call_id(dialect, turn, &result.call_id, nth));
        let content = TextOr::Text(history::result_text(result));
        write_item(out, &Message { tool_call_id, ..Message::new(Role::Tool, content) })?;
    }
    let images = history::result_images(turn.message);
    if images.is_empty() {
        return Ok(());
    }
    if dialect == Dialect::Mistral {
        acknowledge(out)?;
    }
    said(Role::User, &images, out)
}

/// Writes the system prompt or a user's message.
fn said(role: Role, parts: &[Part], out: &mut Vec<u8>) -> Result<()> {
    let content = match parts {
        [Part::Text(text)] => TextOr::Text(history::or_nothing(text.into())),
        _ => TextOr::List(history::content(parts, |piece| match piece {
            Piece::Text(text) => Content::Text { text },
            Piece::Image(image) => Content::ImageUrl { image_url: Url { url: image.into_url() } },
        })?),
    };
    write_item(out, &Message::new(role, content))
}
