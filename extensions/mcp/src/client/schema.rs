//! Mending the schemas that servers really send.
//!
//! What has a plain meaning is rewritten, and what has none is dropped. That only ever lets more
//! arguments through, and the server checks them itself.

use amphi_core::OutputFormat;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

type Keywords = Map<String, Value>;

const ONE_SCHEMA: [&str; 9] = [
    "items",
    "additionalItems",
    "additionalProperties",
    "unevaluatedProperties",
    "propertyNames",
    "contains",
    "not",
    "then",
    "else",
];
const LISTS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const MAPS: [&str; 5] =
    ["properties", "patternProperties", "dependentSchemas", "$defs", "definitions"];
/// These mean something only beside another keyword.
const COMPANIONS: [&str; 2] = ["minContains", "maxContains"];
const TEXTS: [&str; 3] = ["description", "title", "format"];

/// A tool's input schema, as one that can be enforced and sent to a provider.
pub fn mend(given: &Value) -> Value {
    // Some servers send it as a text of JSON.
    let parsed = given.as_str().and_then(|text| serde_json::from_str(text).ok());
    let given = parsed.as_ref().unwrap_or(given);
    let mut root = Value::Object(given.as_object().cloned().unwrap_or_default());
    mend_schema(&mut root, given);
    root["type"] = "object".into();
    root
}

/// Gives whether anything that constrains a value was dropped.
fn mend_schema(schema: &mut Value, root: &Value) -> bool {
    match schema {
        Value::Bool(_) => return false,
        Value::Object(_) => {}
        Value::String(kind) => *schema = json!({"type": kind}),
        _ => *schema = json!({}),
    }
    let Some(keywords) = schema.as_object_mut() else { return false };
    keywords.retain(|key, value| !value.is_null() || ["const", "default"].contains(&&**key));
    gather_required(keywords);
    let mut is_looser = mend_type(keywords) | leave_pattern_to_server(keywords);

    let mut dropped = Vec::new();
    for (key, value) in keywords.iter_mut() {
        let is_kept = match (&**key, value) {
            (key, Value::Array(list)) if LISTS.contains(&key) || key == "items" => {
                let loosened = list.iter_mut().fold(false, |any, it| mend_schema(it, root) | any);
                is_looser |= loosened;
                // A branch that now takes more could match beside the right one.
                !(list.is_empty() || (loosened && key == "oneOf"))
            }
            (key, Value::Object(map)) if MAPS.contains(&key) => {
                map.values_mut().for_each(|inner| is_looser |= mend_schema(inner, root));
                key != "patternProperties" || map.keys().all(|it| is_usable("pattern", &json!(it)))
            }
            ("not" | "if", inner) => !mend_schema(inner, root),
            (key, inner) if ONE_SCHEMA.contains(&key) => {
                is_looser |= mend_schema(inner, root);
                true
            }
            (key, _) if LISTS.contains(&key) || MAPS.contains(&key) => false,
            (key, text) if TEXTS.contains(&key) => text.is_string(),
            (key, count) if COMPANIONS.contains(&key) => count.is_u64(),
            ("$ref", target) => leads_to_a_schema(target, root),
            ("enum", values) => values.as_array().is_some_and(|values| !values.is_empty()),
            ("type" | "required" | "default" | "$schema", _) => true,
            (key, value) => is_usable(key, value),
        };
        if !is_kept {
            dropped.push(key.clone());
        }
    }
    for key in &dropped {
        match (&**key, keywords.remove(key)) {
            ("oneOf", Some(Value::Array(list))) if !list.is_empty() => {
                keywords.entry("anyOf").or_insert(list.into());
            }
            // It would now refuse the properties that are no longer described.
            ("patternProperties" | "properties", _) => _ = keywords.remove("additionalProperties"),
            _ => {}
        }
    }
    is_looser || !dropped.is_empty()
}

/// Draft 3 and OpenAPI put a flag on the property, in place of a list on the object.
fn gather_required(keywords: &mut Keywords) {
    let mut names: Vec<_> = match keywords.remove("required") {
        Some(Value::Array(names)) => names.into_iter().filter(Value::is_string).collect(),
        Some(name @ Value::String(_)) => vec![name],
        _ => Vec::new(),
    };
    let properties = keywords.get("properties").and_then(Value::as_object).into_iter().flatten();
    let flagged = properties.filter(|(_, property)| property["required"] == true);
    names.extend(flagged.map(|(name, _)| json!(name)));
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.to_string()));
    if !names.is_empty() {
        keywords.insert("required".into(), names.into());
    }
}

/// Gives whether the type was dropped.
fn mend_type(keywords: &mut Keywords) -> bool {
    let Some(given) = keywords.remove("type") else { return false };
    let standard = |name: &Value| {
        Some(
            match &*name.as_str().unwrap_or(if name.is_null() { "null" } else { "" }).to_lowercase()
            {
                "string" | "str" | "text" => "string",
                "integer" | "int" | "long" => "integer",
                "number" | "float" | "double" => "number",
                "boolean" | "bool" => "boolean",
                "array" | "list" | "tuple" => "array",
                "object" | "dict" | "map" => "object",
                "null" | "none" => "null",
                _ => return None,
            },
        )
    };
    let mended = match &given {
        Value::Array(names) if names.is_empty() => None,
        Value::Array(names) => names.iter().map(standard).collect::<Option<Value>>(),
        name => standard(name).map(Value::from),
    };
    mended.map(|mended| keywords.insert("type".into(), mended)).is_none()
}

/// JavaScript's patterns may look ahead, as common ones for e-mail addresses do, and ours cannot.
/// The model is still told of such a pattern.
fn leave_pattern_to_server(keywords: &mut Keywords) -> bool {
    let Some(pattern @ Value::String(text)) = keywords.get("pattern") else { return false };
    if is_usable("pattern", pattern) {
        return false;
    }
    let about = keywords.get("description").and_then(Value::as_str).unwrap_or_default();
    let about = format!("{about} Must match /{text}/.");
    keywords.insert("description".into(), about.trim_start().into());
    keywords.remove("pattern").is_some()
}

fn leads_to_a_schema(target: &Value, root: &Value) -> bool {
    let pointer = target.as_str().and_then(|target| target.strip_prefix('#'));
    let found = pointer.and_then(|it| root.pointer(&percent_decode_str(it).decode_utf8_lossy()));
    found.is_some_and(|schema| schema.is_object() || schema.is_boolean())
}

/// The validator itself says which keywords it can read.
fn is_usable(key: &str, value: &Value) -> bool {
    OutputFormat::new("probe", json!({"type": "object", "properties": {"it": {key: value}}}))
        .is_ok()
}
