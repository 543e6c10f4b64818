//! What a request's body means, whichever client wrote it and in whichever protocol.

use amphi_core::{
    Effort, File, Message, Part, ProviderTool, Request, Role, Tool, ToolResult, ToolSet,
};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use crate::find;

/// Fields that say how a reply is delivered, cached or kept, and not what is asked.
const DELIVERY: [&str; 7] = [
    "cache_control",
    "cachePoint",
    "stream",
    "stream_options",
    "store",
    "anthropic_version",
    "includeThoughts",
];
/// Settings that Amphi leaves to `extra_body`, or chooses itself.
const CHOSEN: [&str; 3] = ["topP", "context", "strict"];

/// Whether a field only spells out what its absence means.
fn is_default(key: &str, value: &Value) -> bool {
    let defaults = json!({
        "n": 1, "is_error": false, "thought": false, "status": "success", "type": "message",
        "tool_choice": "auto", "toolChoice": {"auto": {}}, "responseModalities": ["TEXT"],
        "search_context_size": "medium",
    });
    let is_tool = ["googleSearch", "urlContext", "codeExecution"].contains(&key);
    defaults.get(key) == Some(value)
        || (key == "tool_choice" && value["type"] == "auto")
        || (!is_tool && [json!(null), json!(""), json!([]), json!({})].contains(value))
}

/// The body in one spelling: texts as blocks, Google's names in camel case, and no defaults.
pub fn normal(value: &Value) -> Value {
    let fields = match value {
        Value::Array(items) => {
            let is_blank = |item: &Value| {
                *item == json!({}) || item["text"].as_str().is_some_and(|it| it.trim().is_empty())
            };
            return items.iter().map(normal).filter(|item| !is_blank(item)).collect();
        }
        Value::Object(fields) => fields,
        other => return other.clone(),
    };
    let mut kept = Map::new();
    for (key, field) in fields {
        let key = match &**key {
            "inline_data" => "inlineData",
            "mime_type" => "mimeType",
            "file_uri" => "fileUri",
            "parameters_json_schema" => "parametersJsonSchema",
            key => key,
        };
        let is_text = key == "type" && field.as_str().is_some_and(|it| it.ends_with("text"));
        let is_plain = is_text && fields.contains_key("text");
        let mut field = match (key, field) {
            ("content" | "system" | "output", Value::String(text)) => json!([{"text": text}]),
            // Gemini takes either alphabet of base64.
            ("thoughtSignature", Value::String(it)) => {
                it.replace('-', "+").replace('_', "/").into()
            }
            _ => normal(field),
        };
        if key == "systemInstruction" {
            field = json!({"parts": field["parts"]});
        }
        let is_said = !(DELIVERY.contains(&key) || CHOSEN.contains(&key) || is_plain);
        if is_said
            && !is_default(key, &field)
            && !is_default(key, fields.get(key).unwrap_or(&field))
        {
            kept.insert(key.into(), field);
        }
    }
    kept.into()
}

/// Notes each place where two [`normal`] bodies ask for different things.
pub fn compare(place: &str, ours: &Value, theirs: &Value, differences: &mut Vec<String>) {
    match (ours, theirs) {
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => {
            for (at, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
                compare(&format!("{place}/{at}"), ours, theirs, differences);
            }
        }
        (Value::Object(a), Value::Object(b)) => {
            for key in a.keys().chain(b.keys().filter(|key| !a.contains_key(*key))) {
                compare(&format!("{place}/{key}"), &ours[key], &theirs[key], differences);
            }
        }
        _ if ours == theirs || is_equivalent(place, ours, theirs) => {}
        _ => differences.push(format!(
            "{place}: {:.200} for {:.200}",
            ours.to_string(),
            theirs.to_string()
        )),
    }
}

/// The differences that leave the meaning as it is.
fn is_equivalent(place: &str, ours: &Value, theirs: &Value) -> bool {
    let (a, b) = (ours.as_str().unwrap_or_default(), theirs.as_str().unwrap_or_default());
    let letters = |text: &str| text.replace(|c: char| !c.is_ascii_alphanumeric(), "");
    match place.rsplit('/').next().unwrap_or_default() {
        // Their client leaves out some of what it was given, and Amphi sends it back.
        "caller" | "outputs" => theirs.is_null(),
        "citations" => theirs.is_null() && ours.is_array(),
        // It adds to ids, makes them up, and turns dashes and quotes into ASCII.
        "call_id" => !a.is_empty() && b.ends_with(&format!(":{a}")),
        "id" => ours.is_null() && b.starts_with("pyd_ai_"),
        "title" => !a.is_ascii() && letters(a) == letters(b),
        // Amphi has levels of effort, and one kind of summary.
        "budget_tokens" => ours.is_u64() && theirs.is_u64(),
        "summary" => (a, b) == ("auto", "detailed"),
        // On Bedrock it gives Claude its whole output, each tool a description, and each document
        // a name that no other has.
        "inferenceConfig" => theirs.is_null() && *ours == json!({"maxTokens": ours["maxTokens"]}),
        "description" => theirs.is_null() && place.contains("/toolSpec/"),
        "name" => place.contains("/document/") && a.starts_with(&format!("{b} (")),
        "response" => theirs.is_null() && ours["output"][0]["text"] == "(a file follows)",
        _ => false,
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The first value under any of these keys, at any depth.
fn first<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a Value> {
    keys.iter().find_map(|key| find(value, key).into_iter().next())
}

fn text<'a>(value: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().flat_map(|key| find(value, key)).find_map(Value::as_str)
}

/// The request that a user would write for a [`normal`] body, after these `replies`.
pub fn request_of(body: &Value, replies: &[Message]) -> Request {
    let system = body.get("system").or(body.get("systemInstruction"));
    let system = system.and_then(|it| text(it, &["text"])).or(body["instructions"].as_str());
    let mut messages: Vec<_> = system.map(Message::system).into_iter().collect();
    let turns = ["messages", "input", "contents"].iter().find_map(|key| body.get(key)).unwrap();
    let (mut replies, mut is_replying) = (replies.iter(), false);
    for turn in list(turns) {
        let is_result = turn["type"] == "function_call_output";
        let was_replying =
            std::mem::replace(&mut is_replying, turn["role"] != "user" && !is_result);
        let blocks =
            turn.get("content").or(turn.get("parts")).map_or(std::slice::from_ref(turn), list);
        let calls: Vec<_> = messages.last().into_iter().flat_map(Message::tool_calls).collect();
        if is_replying {
            messages.extend(if was_replying { None } else { replies.next().cloned() });
        } else if calls.is_empty() {
            messages.push(Message::new(Role::User, blocks.iter().map(part)));
        } else {
            let results = calls.iter().zip(blocks).map(|(call, block)| {
                let error = text(block, &["error"]);
                let held = first(block, &["content", "output", "parts"]).map_or(&[][..], list);
                let content = held.iter().map(part).chain(error.map(Part::from)).collect();
                let (call_id, name) = (call.id.clone(), call.name.clone());
                Part::ToolResult(ToolResult { call_id, name, content, is_error: error.is_some() })
            });
            messages.push(Message::new(Role::Tool, results));
        }
    }
    let mut request = Request::new(messages);
    request.set_tools(tools(body));
    let number = |keys: &[&str]| first(body, keys).and_then(Value::as_f64);
    request.temperature = number(&["temperature"]);
    request.max_tokens = number(&["max_tokens", "maxTokens"]).map(|it| it as u32);
    request.effort = match number(&["budget_tokens"]) {
        Some(..=1024.0) => Some(Effort::Minimal),
        Some(_) => Some(Effort::Low),
        None => first(body, &["effort"]).map(|it| serde_json::from_value(it.clone()).unwrap()),
    };
    request
}

fn tools(body: &Value) -> ToolSet {
    let entries = first(body, &["functionDeclarations", "tools"]).map_or(&[][..], list);
    entries.iter().fold(ToolSet::new(), |tools, entry| {
        let schema = first(entry, &["input_schema", "json", "parametersJsonSchema", "parameters"]);
        if let Some(schema) = schema {
            let entry = entry.get("toolSpec").unwrap_or(entry);
            let [name, about] =
                ["name", "description"].map(|key| entry[key].as_str().unwrap_or(""));
            let answer = |_: Value, _| async { Ok("") };
            return tools.with(Tool::new(name, about, schema.clone(), answer).unwrap());
        }
        tools.with(match entry.to_string().to_lowercase() {
            it if it.contains("search") => ProviderTool::web_search(),
            it if it.contains("code") => ProviderTool::code_execution(),
            _ => ProviderTool::web_fetch(),
        })
    })
}

fn part(block: &Value) -> Part {
    if let Some(text) = block["text"].as_str() {
        return text.into();
    }
    let keys = ["file_data", "document_url", "data", "bytes", "url", "fileUri"];
    let content = text(block, &keys).unwrap_or_else(|| panic!("no file: {block}"));
    let inline = content.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (label, content) = inline.map_or((None, content), |(label, data)| (Some(label), data));
    let media_type = match label.or(text(block, &["media_type", "mimeType", "format"])) {
        None | Some("pdf") => "application/pdf",
        Some("txt") => "text/plain",
        Some("mp3") => "audio/mpeg",
        Some(media_type) => media_type,
    };
    let mut file = match content {
        url if url.starts_with("https:") => File::url(media_type, url),
        text if block["source"]["type"] == "text" => File::text(text),
        data => File::bytes(media_type, BASE64_STANDARD.decode(data).unwrap()),
    };
    file.name = text(block, &["title", "filename", "document_name", "name"]).map(Into::into);
    file.is_cited = block["citations"]["enabled"] == true;
    file.into()
}
