//! Messages, as the items that Responses takes.

use std::borrow::Cow;

use amphi_core::{Part, Result, Role, ToolResult};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::encode::files::Kind;
use crate::encode::history::{self, Piece, TextOr, Turn};
use crate::encode::schema::InOrder;
use crate::json::{write, write_item};

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item<'a> {
    Message {
        role: Role,
        content: TextOr<'a, Content<'a>>,
        #[serde(flatten)]
        kept: Map<String, Value>,
    },
    FunctionCall {
        call_id: Cow<'a, str>,
        name: Cow<'a, str>,
        arguments: &'a str,
        #[serde(flatten)]
        kept: Map<String, Value>,
    },
    FunctionCallOutput {
        call_id: Cow<'a, str>,
        output: TextOr<'a, Content<'a>>,
    },
    #[serde(untagged)]
    Search(SearchItem),
    /// An item that goes back as it came, such as encrypted reasoning.
    #[serde(untagged)]
    Kept(&'a Value),
}

struct SearchItem(Value);

impl Serialize for SearchItem {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        InOrder(&self.0).serialize(serializer)
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    InputText {
        text: &'a str,
    },
    InputImage {
        detail: &'static str,
        image_url: Cow<'a, str>,
    },
    OutputText {
        annotations: [(); 0],
        text: &'a str,
    },
    #[serde(untagged)]
    File(Value),
}

pub(super) fn write_turn(turn: Turn<'_>, has_instructions: bool, out: &mut Vec<u8>) -> Result<()> {
    let items = match turn.message.role() {
        Role::System if has_instructions => return write(out, &turn.message.text()),
        role @ (Role::System | Role::User) => vec![said(role, turn.message.parts())?],
        Role::Assistant => assistant(turn),
        Role::Tool => results(turn)?,
    };
    items.iter().try_for_each(|item| write_item(out, item))
}

fn call_id<'a>(turn: Turn<'a>, id: &'a str, nth: usize) -> Cow<'a, str> {
    turn.id(id, nth, id.len() <= 64)
}

fn content(parts: &[Part]) -> Result<Vec<Content<'_>>> {
    history::content(parts, |piece| match piece {
        Piece::Text(text) => Content::InputText { text },
        Piece::Image(image) => Content::InputImage { detail: "auto", image_url: image.into_url() },
        Piece::File(it) => Content::File(match (it.url(), it.kind) {
            (Some(url), _) => json!({"type": "input_file", "file_url": url}),
            (_, Kind::Audio) => json!({"type": "input_audio", "audio_url": it.any_url()}),
            _ => json!({"type": "input_file", "filename": it.name(), "file_data": it.any_url()}),
        }),
    })
}

fn said(role: Role, parts: &[Part]) -> Result<Item<'_>> {
    Ok(Item::Message { role, content: TextOr::List(content(parts)?), kept: Map::new() })
}

fn results(turn: Turn<'_>) -> Result<Vec<Item<'_>>> {
    let items = turn.message.tool_results().enumerate().map(|(nth, result)| {
        let output = match result.content.iter().find(|part| history::is_media(part)) {
            Some(_) => TextOr::List(content(&result.content)?),
            None => TextOr::Text(history::result_text(result)),
        };
        Ok(Item::FunctionCallOutput { call_id: call_id(turn, &result.call_id, nth), output })
    });
    let following = Some(history::said(turn.message)).filter(|parts| !parts.is_empty());
    let loads = turn.message.tool_results().enumerate().flat_map(|(nth, it)| load(turn, it, nth));
    items.chain(loads.map(Ok)).chain(following.map(|parts| said(Role::User, parts))).collect()
}

/// A finished search of the protocol's own, which loads what this result found. The model's search
/// stays a function, since only a function's result can hold words, such as an error.
fn load<'a>(turn: Turn<'a>, result: &'a ToolResult, nth: usize) -> Vec<Item<'a>> {
    let tools @ [_, ..] = turn.late_tools(nth) else { return Vec::new() };
    let call_id = format!("load_{}", turn.id(&result.call_id, nth, false));
    let names: Vec<_> = tools.iter().filter_map(|tool| tool["name"].as_str()).collect();
    let item = |kind: &str, field: &str, value: Value| {
        let item = json!({"type": kind, "call_id": call_id, "execution": "client", "status": "completed", field: value});
        Item::Search(SearchItem(item))
    };
    vec![
        item("tool_search_call", "arguments", json!({"query": names.join(" ")})),
        item("tool_search_output", "tools", tools.into()),
    ]
}

/// The model's text: as the item that it was, which needs an id and a status, or else plainly.
fn answer(text: &str, mut kept: Map<String, Value>) -> Item<'_> {
    let content = if kept.contains_key("id") {
        kept.entry("status").or_insert("completed".into());
        TextOr::List(vec![Content::OutputText { annotations: [], text }])
    } else {
        kept.remove("status");
        TextOr::Text(text.into())
    };
    Item::Message { role: Role::Assistant, content, kept }
}

/// Kept data is either a whole `item`, or more fields for the `message` or `call` that follows it.
fn assistant(turn: Turn<'_>) -> Vec<Item<'_>> {
    let fields = |kept: &Value| {
        let mut fields = kept.as_object().cloned().unwrap_or_default();
        // No two items may have the same id.
        fields.retain(|name, _| name != "id" || turn.repeats_at.is_none());
        fields
    };
    let (mut items, mut before, mut calls) = (Vec::new(), &Value::Null, 0);
    for part in turn.message.parts() {
        match part {
            Part::Text(text) if !text.is_empty() => {
                items.push(answer(text, fields(&before["message"])))
            }
            Part::ToolCall(call) => {
                let mut kept = fields(&before["call"]);
                // A tool that a search loads is in a namespace of its own name, whoever called it.
                if !turn.late_tools(calls).is_empty() {
                    kept.insert("namespace".into(), call.name.clone().into());
                }
                items.push(Item::FunctionCall {
                    call_id: call_id(turn, &call.id, calls),
                    name: history::tool_name(&call.name),
                    arguments: history::arguments(call),
                    kept,
                });
                calls += 1;
            }
            _ => {}
        }
        before = turn.own(part).unwrap_or(&Value::Null);
        items.extend(before.get("item").map(Item::Kept));
    }
    // Reasoning that led to nothing is rejected.
    while let Some(Item::Kept(_)) = items.last() {
        items.pop();
    }
    items
}
