//! Turns as `UIMessage`s, and the parts that are the same in a stream and in a message.

use amphi_core::RunId;
use serde_json::{Value, json};

use crate::http::{Halt, History, SERVER_ID, Shown};
use crate::record::{Ask, Chunk, End, File, Need, Outcome, Place, Voice};

/// A question to the user is a call of this tool, which the page answers with `addToolOutput`.
pub const ASK_USER: &str = "ask_user";

pub fn message_id(run: RunId) -> String {
    format!("{SERVER_ID}{run}")
}

pub fn metadata(halt: Option<&Halt>) -> Value {
    let asks =
        halt.filter(|halt| matches!(halt, Halt::Pause(_))).map(Halt::asks).unwrap_or_default();
    let approvals = asks.iter().filter_map(|Ask { id, need }| match need {
        Need::Approval { reason, data, .. } => {
            Some(json!({"id": id, "reason": reason, "data": data}))
        }
        _ => None,
    });
    let mut metadata = json!({"status": halt.map_or("running", Halt::status), "approvals": Value::from_iter(approvals)});
    if let Some(Halt::End(End::Failed { code, message })) = halt {
        metadata["error"] = json!({"code": code, "message": message});
    }
    metadata
}

fn file(file: &File) -> Value {
    json!({"type": "file", "mediaType": file.media_type, "url": file.url})
}

pub fn plain_part(place: &Place, chunk: &Chunk) -> Option<Value> {
    let id = place.index.to_string();
    Some(match chunk {
        Chunk::Answer { value, is_final } => {
            json!({"type": "data-answer", "id": "answer", "data": {"value": value, "final": is_final}})
        }
        Chunk::File(it) => file(it),
        Chunk::Source(it) => {
            let title = it.title.as_ref().or(it.url.as_ref()).map_or("", String::as_str);
            let mut part = match &it.url {
                Some(url) => {
                    json!({"type": "source-url", "sourceId": id, "url": url, "title": title})
                }
                None => {
                    json!({"type": "source-document", "sourceId": id, "mediaType": "text/plain", "title": title})
                }
            };
            part["providerMetadata"] =
                json!({"amphi": {"citedText": it.cited_text, "supports": it.supports}});
            part
        }
        Chunk::Handoff { from, to, .. } => {
            json!({"type": "data-handoff", "id": id, "data": {"from": from, "to": to}})
        }
        _ => return None,
    })
}

pub fn messages(History { turns, cursor, halt }: &History) -> Vec<Value> {
    let mut all = Vec::new();
    for (index, turn) in turns.iter().enumerate() {
        if let Some((_, Chunk::User { text, files })) = turn.chunks.first() {
            let named = |it: &File| {
                let mut part = file(it);
                it.name.iter().for_each(|name| part["filename"] = name.as_str().into());
                part
            };
            let text = (!text.is_empty()).then(|| json!({"type": "text", "text": text}));
            let parts: Value = files.iter().map(named).chain(text).collect();
            all.push(json!({"id": turn.message, "role": "user", "parts": parts}));
        }
        // A reply that has not begun holds its place, unless it would be added there anyway.
        if turn.chunks.len() > 1 || index + 1 < turns.len() {
            all.push(reply(
                turn,
                halt.as_ref().filter(|_| turn.number == cursor.turn),
                turn.number > cursor.turn,
            ));
        }
    }
    all
}

fn reply(turn: &Shown, halt: Option<&Halt>, is_queued: bool) -> Value {
    let (mut parts, mut end) = (Vec::<Value>::new(), None);
    for (place, chunk) in &turn.chunks {
        match chunk {
            Chunk::Step(_) => parts.push(json!({"type": "step-start"})),
            Chunk::Open(voice) => {
                let kind = if *voice == Voice::Text { "text" } else { "reasoning" };
                parts.push(json!({"type": kind, "text": "", "state": "streaming"}));
            }
            Chunk::Delta(_) | Chunk::Close => {
                let Some(part) = parts.iter_mut().rfind(|part| part["state"] == "streaming") else {
                    continue;
                };
                match (chunk, &mut part["text"]) {
                    (Chunk::Delta(more), Value::String(text)) => text.push_str(more),
                    _ => part["state"] = "done".into(),
                }
            }
            Chunk::Call(call) => {
                put(&mut parts, "toolCallId", tool(&call.id, &call.name, &call.input))
            }
            Chunk::Question { id, prompt, .. } => {
                parts.push(tool(id, ASK_USER, &json!({"question": prompt})))
            }
            Chunk::Output { call, outcome, .. } => change(&mut parts, call, result(call, outcome)),
            Chunk::Reply { question, text } => {
                change(&mut parts, question, json!({"state": "output-available", "output": text}));
            }
            Chunk::End(it) => end = Some(Halt::End(it.clone())),
            other => {
                plain_part(place, other).into_iter().for_each(|part| put(&mut parts, "id", part))
            }
        }
    }
    for Ask { id, need } in halt.map(Halt::asks).unwrap_or_default() {
        match need {
            Need::Approval { call, .. } => {
                change(
                    &mut parts,
                    &call.id,
                    json!({"state": "approval-requested", "approval": {"id": id}}),
                );
            }
            Need::Answer { .. } => change(&mut parts, id, json!({"providerExecuted": false})),
            Need::PageResult(call) => {
                change(&mut parts, &call.id, json!({"providerExecuted": false}))
            }
        }
    }
    let metadata =
        if is_queued { json!({"status": "queued"}) } else { metadata(end.as_ref().or(halt)) };
    json!({"id": message_id(turn.run), "role": "assistant", "parts": parts, "metadata": metadata})
}

fn tool(id: &str, name: &str, input: &Value) -> Value {
    json!({"type": format!("tool-{name}"), "toolCallId": id, "state": "input-available", "input": input, "providerExecuted": true})
}

fn result(call: &str, outcome: &Outcome) -> Value {
    match outcome {
        Outcome::Value(value) => json!({"state": "output-available", "output": value}),
        Outcome::Error(text) => json!({"state": "output-error", "errorText": text}),
        Outcome::Denied => {
            json!({"state": "output-denied", "approval": {"id": call, "approved": false}})
        }
    }
}

/// Adds a part, in place of any that has the same `key`.
fn put(parts: &mut Vec<Value>, key: &str, part: Value) {
    match parts.iter_mut().rfind(|known| part.get(key).is_some() && known[key] == part[key]) {
        Some(known) => *known = part,
        None => parts.push(part),
    }
}

fn change(parts: &mut [Value], call: &str, fields: Value) {
    let part = parts.iter_mut().rfind(|part| part["toolCallId"] == call);
    if let (Some(Value::Object(part)), Value::Object(fields)) = (part, fields) {
        part.extend(fields);
    }
}
