//! Messages, tools and settings as text. Pictures and files are only named.

use amphi_core::{Citation, Message, Part, Request, ToolSpec};
use serde::Serialize;
use serde_json::{Value, json};

type Content = Vec<(String, String)>;

/// The text and the calls among `parts`.
pub(crate) fn text_of(parts: &[Part]) -> String {
    let line = |part: &Part| match part {
        Part::Text(text) => Some(text.clone()),
        Part::Image(_) => Some("[image]".to_owned()),
        Part::File(file) => Some(file.to_string()),
        Part::ToolCall(call) => Some(format!("{}({})", call.name, call.arguments)),
        _ => None,
    };
    parts.iter().filter_map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn citation(Citation { supports, url, title, cited_text }: &Citation) -> String {
    let source: Vec<_> = [title, url].into_iter().flatten().map(String::as_str).collect();
    let quote = cited_text.as_ref().map(|text| format!(": {text:?}")).unwrap_or_default();
    format!("{} for {supports:?}{quote}", source.join(" "))
}

/// A value's name in JSON, such as `user` for a role.
pub(crate) fn word(value: impl Serialize) -> String {
    match json!(value) {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

pub(crate) fn of_message(message: &Message) -> Content {
    let piece = |part: &Part| match part {
        Part::Reasoning(text) => ("reasoning".into(), text.clone()),
        Part::ToolCall(call) => {
            (format!("call of {} ({})", call.name, call.id), call.arguments.clone())
        }
        Part::ToolResult(result) => {
            let sort = if result.is_error { "error" } else { "result" };
            (format!("{sort} of {} ({})", result.name, result.call_id), text_of(&result.content))
        }
        Part::Replay(replay) => (String::new(), format!("[opaque data of {}]", replay.issuer)),
        Part::Citation(cited) => ("citation".into(), citation(cited)),
        other => (String::new(), text_of(std::slice::from_ref(other))),
    };
    message.parts().iter().map(piece).collect()
}

pub(crate) fn of_tool(spec: &ToolSpec) -> Content {
    let usage = match &spec.provider_tool {
        Some(tool) => ("run by the provider".into(), word(tool)),
        None => ("arguments".into(), spec.input_schema.to_string()),
    };
    vec![(String::new(), spec.description.clone()), usage]
}

/// What a request does not set is the model's own setting, and is left out.
pub(crate) fn of_settings(model: &str, request: &Request) -> Content {
    let settings = [
        ("model", Some(model.to_owned())),
        ("purpose", Some(word(request.purpose))),
        ("tool choice", Some(word(&request.tool_choice))),
        ("effort", request.effort.map(word)),
        ("temperature", request.temperature.map(|it| it.to_string())),
        ("max tokens", request.max_tokens.map(word)),
    ];
    let lines =
        settings.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value?)));
    vec![(String::new(), lines.collect::<Vec<_>>().join("\n"))]
}
