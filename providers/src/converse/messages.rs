//! Messages, as Converse takes them.

use std::borrow::Cow;

use amphi_core::text::{is_name_char, stable_hash};
use amphi_core::{Part, Result, Role};
use serde_json::{Value, json};

use crate::encode::files::{Attachment, Kind};
use crate::encode::history::{self, Piece, Source, Turn};
use crate::error::misconfigured;
use crate::json::{parse, write, write_item};

pub(super) fn write_turn(turn: Turn<'_>, caches: bool, out: &mut Vec<u8>) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Message {
        role: Role,
        content: Vec<Value>,
    }
    let (role, content) = match turn.message.role() {
        Role::System => {
            let point = caches.then(|| json!({"cachePoint": {"type": "default"}}));
            let blocks = [json!({"text": turn.message.text()})].into_iter().chain(point);
            return write(out, &blocks.collect::<Value>());
        }
        Role::User => (Role::User, said(turn.message.parts(), turn)?),
        Role::Tool => (Role::User, results(turn)?),
        Role::Assistant => (Role::Assistant, assistant(turn)?),
    };
    write_item(out, &Message { role, content })
}

/// A user's content, in which a document needs some text beside it.
fn said(parts: &[Part], turn: Turn<'_>) -> Result<Vec<Value>> {
    let mut blocks = content(parts, turn)?;
    let has = |kind| blocks.iter().any(|block| block.get(kind).is_some());
    if has("document") && !has("text") {
        blocks.insert(0, json!({"text": history::NOTHING}));
    }
    Ok(blocks)
}

fn is_claude(turn: Turn<'_>) -> bool {
    turn.issuer.ends_with("/anthropic")
}

fn content(parts: &[Part], turn: Turn<'_>) -> Result<Vec<Value>> {
    let blocks = history::content(parts, |piece| match piece {
        Piece::Text(text) => Ok(json!({"text": text})),
        Piece::Image(Source::Base64 { media_type, data }) => {
            let format = media_type.trim_start_matches("image/");
            Ok(json!({"image": {"format": format, "source": {"bytes": data}}}))
        }
        Piece::Image(Source::Url(_)) => {
            Err(misconfigured("Bedrock does not fetch images: use `Image::bytes`, not a URL"))
        }
        Piece::File(it) if it.kind == Kind::Audio => {
            Ok(json!({"audio": {"format": it.extension(), "source": {"bytes": it.base64()}}}))
        }
        Piece::File(it) => Ok(document(it, it.file.is_cited && is_claude(turn))),
    });
    blocks?.into_iter().collect()
}

fn document(it: Attachment<'_>, is_cited: bool) -> Value {
    // Text is taken as text only with citations, and as bytes only without.
    let source = match it.kind {
        Kind::Text if is_cited => json!({"text": it.text()}),
        _ => json!({"bytes": it.base64()}),
    };
    let hash = stable_hash(format!("{:?} {source}", it.file.name).as_bytes());
    let mut document =
        json!({"name": document_name(it, hash), "format": it.extension(), "source": source});
    if is_cited {
        document["citations"] = json!({"enabled": true});
    }
    json!({"document": document})
}

/// A name has few characters to choose from, and no two documents may share one.
fn document_name(file: Attachment<'_>, hash: u64) -> String {
    let name = file.file.name.as_deref().unwrap_or("Document");
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.flat_map(|word| word.chars().chain([' '])).take(100).collect();
    format!("{} ({:06x})", name.trim_end(), hash & 0xff_ffff).trim_start().to_owned()
}

fn call_id<'a>(turn: Turn<'a>, id: &'a str, nth: usize) -> Cow<'a, str> {
    turn.id(id, nth, id.len() <= 64 && id.chars().all(is_name_char))
}

fn results(turn: Turn<'_>) -> Result<Vec<Value>> {
    let is_audio =
        |part: &Part| matches!(part, Part::File(file) if Attachment::of(file).kind == Kind::Audio);
    let mut blocks = Vec::new();
    for (nth, result) in turn.message.tool_results().enumerate() {
        let (id, mut held) = (call_id(turn, &result.call_id, nth), result.content.clone());
        held.retain(|part| !is_audio(part));
        let mut block = json!({"content": content(&held, turn)?, "toolUseId": id});
        // Only some models take a status, and the text says it too.
        if result.is_error && is_claude(turn) {
            block["status"] = "error".into();
        }
        blocks.push(json!({"toolResult": block}));
    }
    let following = history::after_results(turn.message, is_audio);
    if !following.is_empty() {
        blocks.extend(said(&following, turn)?);
    }
    Ok(blocks)
}

fn assistant(turn: Turn<'_>) -> Result<Vec<Value>> {
    let (mut blocks, mut calls) = (Vec::new(), 0);
    for part in turn.message.parts() {
        match part {
            Part::Text(text) if !text.trim().is_empty() => blocks.push(json!({"text": text})),
            Part::ToolCall(call) => {
                let (id, name) = (call_id(turn, &call.id, calls), history::tool_name(&call.name));
                let input: Value = parse(history::arguments(call))?;
                blocks.push(json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}));
                calls += 1;
            }
            _ => blocks.extend(turn.own(part).cloned()),
        }
    }
    while blocks.pop_if(|last| last.get("reasoningContent").is_some()).is_some() {}
    Ok(blocks)
}
