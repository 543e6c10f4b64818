//! Calls that a model wrote as its text, because its server did not recognise them.
//!
//! One in the model's own markup is what the server would have run, and becomes a call. One in
//! plain JSON or as code may be an example that was asked for, so it never runs.

use serde_json::Value;

/// What models begin a call with.
pub(super) const MARKERS: &[&str] = &[
    "<tool_call",
    "<tool_use>",
    "<TOOLCALL>",
    "<function_call",
    "<function=",
    "<invoke ",
    "<minimax:tool_call>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|python_tag|>",
    "<|tool_call",
    "<|channel|>commentary",
    "<｜tool▁call",
    "<｜DSML｜",
    "```tool_c",
];

/// The markup that has nothing but JSON between it.
const WRAPPERS: &[&str] = &[
    "<tool_call>",
    "</tool_call>",
    "<tool_calls>",
    "</tool_calls>",
    "<TOOLCALL>",
    "</TOOLCALL>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "[END_TOOL_REQUEST]",
    "<|python_tag|>",
    "<|tool_call|>",
];

/// A tool's name, and its arguments.
pub(super) type Call = (String, String);

/// The calls of a text that is nothing but calls in JSON, with or without markup around them.
pub(super) fn parse(mut text: &str) -> Option<Vec<Call>> {
    let mut calls = Vec::new();
    loop {
        text = text.trim_start();
        if text.is_empty() {
            return Some(calls).filter(|calls| !calls.is_empty());
        } else if let Some(rest) = WRAPPERS.iter().find_map(|wrapper| text.strip_prefix(wrapper)) {
            text = rest;
        } else if text.starts_with(['{', '[']) {
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
            collect(&values.next()?.ok()?, &mut calls)?;
            text = text.get(values.byte_offset()..)?;
        } else {
            return None;
        }
    }
}

fn collect(value: &Value, calls: &mut Vec<Call>) -> Option<()> {
    if let Some(list) = value.get("tool_calls").unwrap_or(value).as_array() {
        return list.iter().try_for_each(|call| collect(call, calls));
    }
    let call = value.get("function").filter(|it| it.is_object()).unwrap_or(value);
    let field = |names: &[&str]| names.iter().find_map(|name| call.get(name));
    let name = field(&["name", "tool", "function"])?.as_str()?;
    let arguments = match field(&["arguments", "parameters", "args", "input"])? {
        Value::String(quoted) => quoted.clone(),
        // A tool's declaration has a schema in that place.
        object if call.get("description").is_some() && object["type"] == "object" => return None,
        object => object.to_string(),
    };
    calls.push((name.to_owned(), arguments));
    Some(())
}

/// Whether text that begins with a marker is an attempt at a call, and not a sentence about one.
pub(super) fn is_attempt<'a>(markup: &str, mut tools: impl Iterator<Item = &'a str>) -> bool {
    let is_prose =
        markup.split_whitespace().nth(1).is_some_and(|word| word.chars().all(char::is_alphabetic));
    !is_prose || markup.contains("\"name\"") || tools.any(|name| markup.contains(name))
}

/// Whether `text` is nothing but calls of these tools, in JSON or as code.
pub(super) fn is_only_calls<'a>(text: &str, tools: impl Iterator<Item = &'a str> + Clone) -> bool {
    let is_offered = |name: &str| tools.clone().any(|tool| tool == name);
    let text = text.trim();
    let fenced = text.strip_prefix("```").map(|inner| inner.trim_end_matches("```"));
    let json = fenced.map_or(text, |inner| inner.trim_start_matches(char::is_alphabetic));
    if let Some(calls) = parse(json) {
        return calls.iter().all(|(name, _)| is_offered(name));
    }
    let code = text.strip_prefix('[').and_then(|list| list.strip_suffix(']')).unwrap_or(text);
    let call = code.strip_suffix(')').and_then(|code| code.split_once('('));
    call.is_some_and(|(name, arguments)| {
        let is_named = |(first, _): (&str, _)| first.chars().all(amphi_core::text::is_name_char);
        is_offered(name)
            && (arguments.is_empty()
                || arguments.starts_with('{')
                || arguments.split_once('=').is_some_and(is_named))
    })
}
