//! Turns as AG-UI's messages. They have the ids that their events have.

use std::fmt::Display;

use amphi_core::RunId;
use serde_json::{Value, json};

use crate::http::{SERVER_ID, Shown};
use crate::record::{Ask, Chunk, End, File, Need, Outcome, Place, Voice};

pub const ACTIVITIES: [&str; 5] = ["answer", "file", "source", "handoff", "error"];

pub fn message_id(run: RunId, name: impl Display) -> String {
    format!("{SERVER_ID}{run}-{name}")
}

/// The id of the message that holds what is said at `place`.
pub fn voice_id(run: RunId, place: &Place) -> String {
    match place.voice {
        Some(Voice::Reasoning) => message_id(run, format_args!("{}-reasoning", place.step)),
        _ => message_id(run, place.step),
    }
}

/// The id, type and content of a chunk that AG-UI shows as an activity.
pub fn activity(run: RunId, place: &Place, chunk: &Chunk) -> Option<(String, &'static str, Value)> {
    let (kind, content) = match chunk {
        Chunk::Answer { value, is_final } => {
            return Some((
                message_id(run, "answer"),
                "answer",
                json!({"value": value, "final": is_final}),
            ));
        }
        Chunk::File(file) => {
            ("file", json!({"mediaType": file.media_type, "url": file.url, "name": file.name}))
        }
        Chunk::Source(it) => (
            "source",
            json!({"url": it.url, "title": it.title, "citedText": it.cited_text, "supports": it.supports}),
        ),
        Chunk::Handoff { from, to, .. } => ("handoff", json!({"from": from, "to": to})),
        Chunk::End(End::Failed { code, message }) => {
            ("error", json!({"code": code, "message": message}))
        }
        _ => return None,
    };
    Some((message_id(run, place.index), kind, content))
}

pub fn result_text(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Value(Value::String(text)) | Outcome::Error(text) => text.clone(),
        Outcome::Value(json) => json.to_string(),
        Outcome::Denied => "The call was denied.".into(),
    }
}

pub fn interrupts(asks: &[Ask]) -> Vec<Value> {
    let interrupt = |Ask { id, need }: &Ask| match need {
        Need::Approval { call, reason, data } => Some(json!({
            "id": id,
            "reason": "tool_call",
            "message": reason,
            "toolCallId": call.id,
            "responseSchema": {
                "type": "object",
                "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}, "value": {}},
                "required": ["approved"],
            },
            "metadata": {"tool": call.name, "input": call.input, "data": data},
        })),
        Need::Answer { prompt } => Some(json!({
            "id": id,
            "reason": "input_required",
            "message": prompt,
            "responseSchema": {"type": "string"},
        })),
        Need::PageResult(_) => None,
    };
    asks.iter().filter_map(interrupt).collect()
}

pub fn pending_calls(asks: &[Ask]) -> Vec<&str> {
    let calls = asks
        .iter()
        .map(|ask| if let Need::PageResult(call) = &ask.need { Some(&*call.id) } else { None });
    calls.flatten().collect()
}

pub fn messages(turns: &[Shown]) -> Vec<Value> {
    turns.iter().flat_map(turn_messages).collect()
}

fn turn_messages(turn: &Shown) -> Vec<Value> {
    let (run, mut all) = (turn.run, Vec::new());
    for (place, chunk) in &turn.chunks {
        let id = message_id(run, place.index);
        match chunk {
            Chunk::User { text, files } => {
                all.push(json!({"id": turn.message, "role": "user", "content": user_content(text, files)}));
            }
            Chunk::Delta(text) => {
                let role =
                    if place.voice == Some(Voice::Reasoning) { "reasoning" } else { "assistant" };
                match &mut find_or_add(&mut all, voice_id(run, place), role)["content"] {
                    Value::String(said) => said.push_str(text),
                    none => *none = text.as_str().into(),
                }
            }
            Chunk::Call(call) => {
                let function = json!({"name": call.name, "arguments": call.input.to_string()});
                let mut known = all
                    .iter_mut()
                    .filter_map(|it| it.get_mut("toolCalls")?.as_array_mut())
                    .flatten();
                if let Some(known) = known.find(|known| known["id"] == call.id) {
                    known["function"] = function;
                    continue;
                }
                let call = json!({"id": call.id, "type": "function", "function": function});
                match &mut find_or_add(&mut all, voice_id(run, place), "assistant")["toolCalls"] {
                    Value::Array(calls) => calls.push(call),
                    none => *none = json!([call]),
                }
            }
            Chunk::Output { call, outcome, .. } => {
                let mut result = json!({"id": id, "role": "tool", "toolCallId": call, "content": result_text(outcome)});
                if !matches!(outcome, Outcome::Value(_)) {
                    result["error"] = result["content"].clone();
                }
                all.push(result);
            }
            Chunk::Question { prompt, .. } => {
                all.push(json!({"id": id, "role": "assistant", "content": prompt}))
            }
            Chunk::Reply { text, .. } if !text.is_empty() => {
                all.push(json!({"id": reply_id(run, place), "role": "user", "content": text}));
            }
            other => {
                if let Some((id, kind, content)) = activity(run, place, other) {
                    let message = find_or_add(&mut all, id, "activity");
                    (message["activityType"], message["content"]) = (kind.into(), content);
                }
            }
        }
    }
    all
}

/// Calls that follow an answer take the plain id of its place.
pub fn reply_id(run: RunId, place: &Place) -> String {
    message_id(run, format_args!("{}-reply", place.index))
}

fn find_or_add<'a>(all: &'a mut Vec<Value>, id: String, role: &str) -> &'a mut Value {
    let index = all.iter().rposition(|message| message["id"] == id).unwrap_or(all.len());
    if index == all.len() {
        all.push(json!({"id": id, "role": role}));
    }
    &mut all[index]
}

fn user_content(text: &str, files: &[File]) -> Value {
    if files.is_empty() {
        return text.into();
    }
    let part = |File { media_type, url, name }: &File| {
        let kind =
            ["image", "audio", "video"].into_iter().find(|kind| media_type.starts_with(kind));
        let source = match url.strip_prefix("data:").and_then(|url| url.split_once(',')) {
            Some((_, data)) => json!({"type": "data", "value": data, "mimeType": media_type}),
            None => json!({"type": "url", "value": url, "mimeType": media_type}),
        };
        json!({"type": kind.unwrap_or("document"), "source": source, "metadata": {"filename": name}})
    };
    [json!({"type": "text", "text": text})].into_iter().chain(files.iter().map(part)).collect()
}
