//! `read_result`, with which a model pages and searches in results that its requests lack.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use serde_json::{Value, json};

use super::tool::{Tool, invalid_arguments};
use crate::values::{Message, Part, Result, ToolOutput, ToolSpec};

pub(crate) const READER: &str = "read_result";
/// How the notices begin that stand for what it can read.
pub(crate) const CUT: &str = "[cut: ";
pub(crate) const CLEARED: &str = "[cleared; ";

const USUAL_PAGE_BYTES: usize = 16 << 10;
/// How much is shown on each side of a match.
const CONTEXT_BYTES: usize = 160;

const ABOUT: &str = "Read more of an earlier tool result that was cut or cleared, or search in it.";

/// The results that may be read, by their numbers: each as its message, and its place among those there.
pub(crate) type Readable = HashMap<usize, (Message, usize)>;

/// The tool that reads `results`, at most `most_bytes` at a time.
pub(crate) fn reader_tool(name: &str, results: Readable, most_bytes: usize) -> Tool {
    let (own_name, results) = (name.to_owned(), Arc::new(results));
    let describe = move || {
        let count = |about| json!({"type": "integer", "minimum": 0, "description": about});
        let properties = json!({
            "result": count("The number that the notice gives."),
            "offset": count("The byte to begin at. The default is 0."),
            "length": count("The most bytes to give."),
            "find": {"type": "string", "description": "Gives only the places with this exact text, in any letter case."},
        });
        let schema = json!({"type": "object", "properties": properties, "required": ["result"]});
        ToolSpec::new(own_name.clone(), ABOUT.into(), schema)
    };
    Tool::internal(name.to_owned().into(), describe, move |arguments, _| {
        let results = results.clone();
        Box::pin(async move { read(&results, &arguments, most_bytes) })
    })
}

fn read(results: &Readable, arguments: &Value, most_bytes: usize) -> Result<ToolOutput> {
    let count = |name| arguments[name].as_f64().map_or(0, |count| count as usize);
    let (number, offset) = (count("result"), count("offset"));
    let result = results.get(&number).and_then(|(message, nth)| message.tool_results().nth(*nth));
    let result = result
        .ok_or_else(|| invalid_arguments(format_args!("no notice names a result {number}")))?;
    let text = result.text();
    if offset > text.len() {
        return Err(invalid_arguments(format_args!("it has only {} bytes", text.len())));
    }
    let room = Some(count("length")).filter(|length| *length > 0).unwrap_or(USUAL_PAGE_BYTES);
    let (from, room) = (text.floor_char_boundary(offset), room.min(most_bytes).max(1));
    if let Some(wanted) = arguments["find"].as_str().filter(|wanted| !wanted.is_empty()) {
        return Ok(matches(&text, wanted, from, room).into());
    }
    let to = end_of(&text, from, room);
    let rest = if to < text.len() { format!("go on at offset {to}") } else { "the end".into() };
    let page = format!("{}\n[bytes {from} to {to} of {}; {rest}]", &text[from..to], text.len());
    let is_media = |part: &&Part| from == 0 && matches!(part, Part::Image(_) | Part::File(_));
    Ok(match result.content.iter().filter(is_media).cloned().collect::<Vec<_>>() {
        media if media.is_empty() => page.into(),
        media => [vec![page.into()], media].concat().into(),
    })
}

/// Where `room` bytes from `from` end. It is at least a character further, so that paging goes on.
fn end_of(text: &str, from: usize, room: usize) -> usize {
    text.floor_char_boundary(from.saturating_add(room)).max(text.ceil_char_boundary(from + 1))
}

/// The places from `from` on that have `wanted`, each with what surrounds it, until `room` is full.
fn matches(text: &str, wanted: &str, from: usize, room: usize) -> String {
    let (rest, wanted) = (lowered(&text[from..]), lowered(wanted));
    let context = CONTEXT_BYTES.min(room / 4);
    let (mut shown, mut shown_to, mut count, mut next) = (String::new(), 0, 0, None);
    for at in rest.match_indices(&wanted).map(|(at, _)| from + at) {
        count += 1;
        if next.is_some() || at + wanted.len() <= shown_to {
            continue;
        }
        let start = text.ceil_char_boundary(at.saturating_sub(context));
        let end = end_of(text, start, room.min(at - start + wanted.len() + context));
        if !shown.is_empty() && shown.len() + end - start > room {
            next = Some(at);
        } else {
            let _ = writeln!(shown, "[at {start}] {}", &text[start..end]);
            shown_to = end;
        }
    }
    match (count, next) {
        (0, _) => "[no match; try a shorter text]".into(),
        (_, None) => format!("{shown}[matches: {count}]"),
        (_, Some(next)) => format!("{shown}[matches: {count}; go on at offset {next}]"),
    }
}

/// In small letters, with each character at the offset that it had.
fn lowered(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let lower = |c: char| c.to_lowercase().next().filter(|small| small.len_utf8() == c.len_utf8());
    text.chars().map(|c| lower(c).unwrap_or(c)).collect()
}
