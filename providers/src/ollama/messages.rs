//! Messages, as Ollama takes them.

use std::borrow::Cow;

use amphi_core::{Part, Result, Role};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::encode::history::{self, Source, Turn};
use crate::error::misconfigured;
use crate::json::write_item;

#[derive(Serialize)]
struct Message<'a> {
    role: Role,
    content: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Call<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<Cow<'a, str>>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename = "tool")]
struct ToolResult<'a> {
    tool_name: &'a str,
    tool_call_id: Cow<'a, str>,
    content: Cow<'a, str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    images: Vec<Cow<'a, str>>,
}

#[derive(Serialize)]
struct Call<'a> {
    id: Cow<'a, str>,
    function: Function<'a>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a RawValue,
}

pub(super) fn write_turn(turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
    let message = turn.message;
    if message.role() == Role::Tool {
        for (nth, result) in message.tool_results().enumerate() {
            let result = ToolResult {
                tool_name: &result.name,
                tool_call_id: turn.id(&result.call_id, nth, true),
                content: history::result_text(result),
                images: images(&result.content)?,
            };
            write_item(out, &result)?;
        }
        let said = history::said(message).to_vec();
        if said.is_empty() {
            return Ok(());
        }
        return write_turn(
            Turn { message: &amphi_core::Message::new(Role::User, said), ..turn },
            out,
        );
    }
    let calls = message.tool_calls().enumerate().map(|(nth, call)| {
        let function = Function { name: &call.name, arguments: history::arguments_object(call)? };
        Ok(Call { id: turn.id(&call.id, nth, true), function })
    });
    let message = Message {
        role: message.role(),
        content: &message.text(),
        thinking: turn.own_data().next().map(|_| message.reasoning()),
        tool_calls: calls.collect::<Result<_>>()?,
        images: images(message.parts())?,
    };
    write_item(out, &message)
}

fn images(parts: &[Part]) -> Result<Vec<Cow<'_, str>>> {
    let encode = |image| match Source::of(image)? {
        Source::Base64 { data, .. } => Ok(data),
        Source::Url(_) => {
            Err(misconfigured("Ollama does not fetch images: use `Image::bytes`, not a URL"))
        }
    };
    history::images(parts).map(encode).collect()
}
