//! A spread of models and settings. It uses only what the first version had, which made
//! `released-v1.jsonl` from it.

use amphi_core::{
    Effort, Image, Message, OutputFormat, Part, Request, Role, Tool, ToolCall, ToolChoice,
    ToolResult, ToolSet,
};
use serde_json::{Value, json};

/// Each with the name of its protocol's fixtures.
pub const MODELS: [(&str, &str); 16] = [
    ("openai:gpt-5.5", "responses"),
    ("openai:gpt-6-sol", "responses"),
    ("openai:gpt-6.2-sol", "responses"),
    ("openai-chat:gpt-5.2", "chat"),
    ("openai-chat:gemma-3", "chat"),
    ("anthropic:claude-haiku-4-5", "anthropic"),
    ("anthropic:claude-sonnet-4-6", "anthropic"),
    ("anthropic:claude-sonnet-5-5", "anthropic"),
    ("gemini:gemini-2.5-flash-lite", "gemini"),
    ("gemini:gemini-4-neon", "gemini"),
    ("deepseek:deepseek-flash", "chat"),
    ("ollama:qwen3", "ollama"),
    ("openrouter:anthropic/claude-opus-5", "chat"),
    ("groq:qwen/qwen3.8-27b", "chat"),
    ("mistral:mistral-large-latest", "chat"),
    ("mistral:mistral-small-latest", "chat"),
];

pub fn tools(description: &str, property: &str) -> ToolSet {
    let properties =
        json!({property: {"type": "string", "minLength": 1}, "days": {"type": "integer"}});
    let schema = json!({"type": "object", "properties": properties, "required": [property], "additionalProperties": false});
    let answer = |_: Value, _| async { Ok("17") };
    ToolSet::from_iter([Tool::new("weather", description, schema, answer).unwrap()])
}

pub fn requests() -> [Request; 3] {
    let mut plain = Request::new([Message::system("Be brief."), "Summary.".into(), "Hi".into()]);
    plain.effort = Some(Effort::Off);

    let image = Image::bytes("image/png", &b"\xff\xd8\xff\xe0"[..]);
    let call = ToolCall { id: "a".into(), ..ToolCall::new("weather", json!({"city": "Oslo"})) };
    let (call_id, name, content) = ("a".into(), "weather".into(), vec!["17".into()]);
    let mut calling = Request::new([
        Message::user("Here?").with(image),
        Message::assistant("Let me see."),
        Message::new(Role::Assistant, [call.into()]),
        Message::new(
            Role::Tool,
            [Part::ToolResult(ToolResult { call_id, name, content, is_error: false })],
        ),
        "Well?".into(),
    ]);
    calling.set_tools(tools("Tell the weather.", "city"));
    calling.tool_choice = ToolChoice::Named("weather".into());

    let mut typed = Request::new([Message::system("Be brief."), "How warm?".into()]);
    typed.set_tools(tools("Tell the weather.", "city"));
    let schema = tools("", "place").specs().remove(0).input_schema;
    (typed.output, typed.effort) =
        (OutputFormat::new("Forecast", schema).ok(), Some(Effort::XHigh));
    [plain, calling, typed]
}
