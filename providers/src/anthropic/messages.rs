//! Messages, as Anthropic takes them.

use std::borrow::Cow;

use amphi_core::text::is_name_char;
use amphi_core::{Part, Response, Result, Role};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::encode::files::Kind;
use crate::encode::history::{self, Piece, Source, TextOr, Turn};
use crate::json::{write, write_item};

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: Vec<Block<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Block<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Value>,
        #[serde(skip_serializing_if = "Option::is_none")]
        citations: Option<&'a Value>,
    },
    Document {
        source: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        title: Option<&'a str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        citations: Option<Value>,
    },
    Image {
        source: Image<'a>,
    },
    ToolUse {
        id: Cow<'a, str>,
        name: Cow<'a, str>,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: Cow<'a, str>,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
        content: TextOr<'a, Block<'a>>,
    },
    ToolReference {
        tool_name: &'a Value,
    },
    /// A block that goes back as it came, such as signed thinking.
    #[serde(untagged)]
    Kept(&'a Value),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Image<'a> {
    Url { url: &'a str },
    Base64 { media_type: &'a str, data: Cow<'a, str> },
}

pub(super) fn write_turn(
    turn: Turn<'_>,
    cache_control: Option<Value>,
    out: &mut Vec<u8>,
) -> Result<()> {
    let (role, content) = match turn.message.role() {
        Role::System => {
            // A breakpoint of its own lets other conversations share the tools and the prompt.
            return write(
                out,
                &[Block::Text { text: &turn.message.text(), cache_control, citations: None }],
            );
        }
        Role::User => (Role::User, history::content(turn.message.parts(), block)?),
        Role::Tool => (Role::User, results(turn)?),
        Role::Assistant => (Role::Assistant, assistant(turn)?),
    };
    if content.is_empty() { Ok(()) } else { write_item(out, &Message { role, content }) }
}

fn block(piece: Piece<'_>) -> Block<'_> {
    match piece {
        Piece::Text(text) => Block::Text { text, cache_control: None, citations: None },
        Piece::File(it) => Block::Document {
            source: match (it.url(), it.kind) {
                (Some(url), _) => json!({"type": "url", "url": url}),
                (_, Kind::Text) => {
                    json!({"type": "text", "media_type": it.sent_type(), "data": it.text()})
                }
                _ => json!({"type": "base64", "media_type": it.media_type, "data": it.base64()}),
            },
            title: it.file.name.as_deref(),
            citations: it.file.is_cited.then(|| json!({"enabled": true})),
        },
        Piece::Image(Source::Url(url)) => Block::Image { source: Image::Url { url } },
        Piece::Image(Source::Base64 { media_type, data }) => {
            Block::Image { source: Image::Base64 { media_type, data } }
        }
    }
}

fn call_id<'a>(turn: Turn<'a>, id: &'a str, nth: usize) -> Cow<'a, str> {
    turn.id(id, nth, id.chars().all(is_name_char))
}

fn results(turn: Turn<'_>) -> Result<Vec<Block<'_>>> {
    let mut beside = Vec::new();
    let blocks = turn.message.tool_results().enumerate().map(|(nth, result)| {
        let content = match result.content.iter().find(|part| history::is_media(part)) {
            // References may not stand beside text, which follows the results if it names more tools.
            _ if let late @ [_, ..] = turn.late_tools(nth) => {
                if result.found_tools().count() > late.len() {
                    beside.extend(history::content(&result.content, block)?);
                }
                let refer =
                    late.iter().map(|tool| Block::ToolReference { tool_name: &tool["name"] });
                TextOr::List(refer.collect())
            }
            Some(_) => TextOr::List(history::content(&result.content, block)?),
            None => TextOr::Text(history::or_nothing(result.text())),
        };
        let tool_use_id = call_id(turn, &result.call_id, nth);
        Ok(Block::ToolResult { tool_use_id, is_error: result.is_error, content })
    });
    let mut blocks = blocks.collect::<Result<Vec<_>>>()?;
    blocks.extend(beside);
    if let said @ [_, ..] = history::said(turn.message) {
        blocks.extend(history::content(said, block)?);
    }
    Ok(blocks)
}

fn assistant(turn: Turn<'_>) -> Result<Vec<Block<'_>>> {
    let (mut blocks, mut calls) = (Vec::new(), 0);
    for part in turn.message.parts() {
        match part {
            Part::Text(text) if !text.trim().is_empty() => blocks.push(block(Piece::Text(text))),
            Part::ToolCall(call) => {
                blocks.push(Block::ToolUse {
                    id: call_id(turn, &call.id, calls),
                    name: history::tool_name(&call.name),
                    input: history::arguments_object(call)?,
                });
                calls += 1;
            }
            Part::Replay(mark) if mark.issuer == Response::PAUSED => return Ok(blocks),
            // Kept data is a whole block, the citations of the text before it, or the container.
            _ => match (turn.own(part), blocks.last_mut()) {
                (Some(kept), _) if kept.get("type").is_some() => blocks.push(Block::Kept(kept)),
                (Some(kept), Some(Block::Text { citations: none @ None, .. })) => {
                    *none = kept.get("citations")
                }
                _ => {}
            },
        }
    }
    // Unless it is paused, a message may not end in thinking or in an open call of the provider's.
    while let Some(Block::Kept(_)) = blocks.last() {
        blocks.pop();
    }
    Ok(blocks)
}
