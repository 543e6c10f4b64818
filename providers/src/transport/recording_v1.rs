//! Recordings of format 1, which know a request only by its body as the first version spelled it.
//!
//! Two bodies ask the same if they have the same gist. A later change of spelling needs a line
//! here; the tests replay recordings that the first version made, and fail without it.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::decode::without_thought;
use crate::encode::history::{ACKNOWLEDGEMENT, NOTHING};

/// The fields that hold the conversation, in its order.
const CONVERSATION: [&str; 6] =
    ["system", "instructions", "systemInstruction", "messages", "input", "contents"];

/// Settings that Amphi chooses by itself.
const CHOSEN: [&str; 6] = [
    "/cache_control",
    "/include",
    "/stream_options",
    "/reasoning/summary",
    "/thinking/display",
    "/thinking/block_binding",
];

/// For the models whose name starts so: a setting, today's value (`*` is any), and the first version's.
const RESPELLED: &[(&str, &str, &str, &str)] = &[
    ("anthropic:", "/max_tokens", "64000", "32000"),
    ("anthropic:", "/max_tokens", "128000", "32000"),
    ("anthropic:", "/thinking/budget_tokens", "24576", "24000"),
    ("anthropic:", "/temperature", "1.0", "null"),
    ("openai:gpt-6", "/reasoning/effort", r#""none""#, r#""low""#),
    ("openai-chat:gpt-6", "/reasoning_effort", r#""none""#, r#""low""#),
    ("gemini:", "/generationConfig/thinkingConfig/thinkingLevel", r#""XHIGH""#, r#""HIGH""#),
    ("mistral:mistral-large", "/reasoning_effort", "*", "null"),
    ("mistral:magistral", "/reasoning_effort", "*", "null"),
    ("mistral:zai-glm", "/reasoning_effort", "*", "null"),
    ("mistral:glm", "/reasoning_effort", "*", "null"),
    ("mistral:deepseek", "/reasoning_effort", "*", "null"),
];

/// What is said, by whom, with which tools and under which of the user's settings.
pub(super) fn gist(model: &str, mut body: Value) -> Value {
    body.sort_all_objects();
    let mut said = Vec::new();
    for field in CONVERSATION {
        let value = body.get_mut(field).map(Value::take).unwrap_or_default();
        lines("content", &value, "system", &mut said);
    }
    for path in CHOSEN {
        body.pointer_mut(path).map(Value::take);
    }
    for (_, path, now, then) in RESPELLED.iter().filter(|row| model.starts_with(row.0)) {
        let is_respelled =
            |value: &&mut Value| *now == "*" || now.parse().ok().as_ref() == Some(&**value);
        if let Some(value) = body.pointer_mut(path).filter(is_respelled) {
            *value = then.parse().unwrap_or_default();
        }
    }
    without_dialect(&mut body);
    json!({"said": said, "settings": body})
}

/// Each line of text with its speaker, however the lines are shared out among messages and parts.
fn lines(field: &str, value: &Value, role: &str, said: &mut Vec<String>) {
    match (field, value) {
        ("arguments", Value::String(json)) => {
            lines("args", &json.parse().unwrap_or_default(), role, said);
        }
        ("arguments" | "args" | "input", arguments) => {
            said.push(format!("{role}: {}", with_plain_keys(arguments)));
        }
        ("thinking" | "reasoning_details" | "summary" | "extra_content", _) => {}
        (_, Value::Array(items)) => items.iter().for_each(|item| lines(field, item, role, said)),
        (_, Value::Object(fields)) => {
            let role = value["role"].as_str().unwrap_or(if value["call_id"].is_null() {
                role
            } else {
                "tool"
            });
            fields.iter().for_each(|(field, value)| lines(field, value, role, said));
        }
        ("data" | "url" | "image_url" | "images" | "fileUri", Value::String(image)) => {
            said.push(format!("{role}: {}", image.rsplit(";base64,").next().unwrap_or(image)));
        }
        ("content" | "text" | "output" | "error" | "name", Value::String(text)) => {
            let is_models = matches!(role, "assistant" | "model");
            let text = if is_models { without_thought(text) } else { text.clone() };
            for line in text.lines().map(str::trim_end) {
                // A schema that is put in words changes with its dialect.
                let line = line.split_once(" the JSON Schema ").map_or(line, |(before, _)| before);
                if !["", NOTHING, ACKNOWLEDGEMENT].contains(&line) {
                    said.push(format!("{role}: {line}"));
                }
            }
        }
        _ => {}
    }
}

fn plain(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).collect()
}

fn with_plain_keys(value: &Value) -> Value {
    let mut value = match value {
        Value::Array(items) => items.iter().map(with_plain_keys).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (plain(key), with_plain_keys(value))).collect()
        }
        other => other.clone(),
    };
    value.sort_all_objects();
    value
}

/// Puts an outline in the place of each schema, and takes out what is not set.
fn without_dialect(value: &mut Value) {
    if value.get("properties").is_some() || value["type"] == "object" {
        let mut words = BTreeSet::new();
        outline(value, &mut words);
        *value = json!(words);
    } else if let Value::Array(items) = value {
        items.iter_mut().for_each(without_dialect);
    } else if let Value::Object(fields) = value {
        fields.retain(|key, field| {
            without_dialect(field);
            key != "strict" && !field.is_null()
        });
    }
}

/// A schema's names, descriptions and choices, which every dialect keeps.
fn outline(schema: &Value, words: &mut BTreeSet<String>) {
    schema.as_array().into_iter().flatten().for_each(|item| outline(item, words));
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                words.extend(properties.keys().map(|name| plain(name)));
                properties.values().for_each(|property| outline(property, words));
            }
            // Constraints follow in brackets.
            ("description", Value::String(text)) => {
                words.extend(text.split('(').next().map(|text| text.trim().to_owned()));
            }
            ("enum", Value::Array(choices)) => words.extend(choices.iter().map(Value::to_string)),
            ("items" | "anyOf", _) => outline(value, words),
            _ => {}
        }
    }
    words.retain(|word| !["", "null"].contains(&word.as_str()));
}
