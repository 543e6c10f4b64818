//! Effort, tool choice and structured output, for each family of models.

use amphi_core::{Agent, Effort, ErrorKind, Message, OutputFormat, Request, ToolChoice};
use amphi_providers::StructuredOutput;
use serde_json::{Value, json};

use crate::fixtures::{ARGUMENTS, TEXT, calling, saying};
use crate::server::{Answer, JSON, Server};
use crate::{PROTOCOLS, find, question, sent, streamed, weather};

#[tokio::test]
async fn effort_is_mapped_to_what_each_family_takes() {
    use Effort::*;
    const GEMINI: &str = "/generationConfig/thinkingConfig";
    let level = &format!("{GEMINI}/thinkingLevel");
    let budget = &format!("{GEMINI}/thinkingBudget");
    for (spec, effort, path, expected) in [
        ("openai:gpt-4o", High, "/reasoning", Value::Null),
        ("openai:o3", Off, "/reasoning/effort", json!("low")),
        ("openai:gpt-5-2025-08-07", Off, "/reasoning/effort", json!("minimal")),
        ("openai:gpt-5.1", XHigh, "/reasoning/effort", json!("high")),
        ("openai:gpt-5.5", Off, "/reasoning/effort", json!("none")),
        ("openai:gpt-9", Off, "/reasoning/effort", json!("low")),
        ("openai-chat:gpt-9", XHigh, "/reasoning_effort", json!("xhigh")),
        ("openai-chat:qwen3", XHigh, "/reasoning_effort", json!("high")),
        ("deepseek:deepseek-v4", Off, "/thinking/type", json!("disabled")),
        ("deepseek:deepseek-v4", XHigh, "/reasoning_effort", json!("max")),
        ("openrouter:x/y", Minimal, "/reasoning/effort", json!("minimal")),
        ("groq:llama-3.3-70b", High, "/reasoning_effort", Value::Null),
        ("anthropic:claude-3-5-haiku-20241022", High, "/thinking", Value::Null),
        ("anthropic:claude-sonnet-4-20250514", Minimal, "/thinking/budget_tokens", json!(1024)),
        ("anthropic:claude-opus-4-6", XHigh, "/output_config/effort", json!("max")),
        (
            "anthropic:claude-opus-4-7",
            Low,
            "/thinking",
            json!({"type": "adaptive", "display": "summarized"}),
        ),
        ("anthropic:claude-opus-5", Off, "/thinking", json!({"type": "disabled"})),
        ("anthropic:claude-sonnet-5-5", Off, "/thinking/type", json!("between_tools")),
        ("anthropic:claude-opus-5-5", Off, "/output_config/effort", json!("low")),
        (
            "anthropic:claude-next",
            High,
            "/thinking/block_binding/prefix_mismatch_behavior",
            json!("drop_block"),
        ),
        ("gemini:gemini-2.0-flash", High, GEMINI, Value::Null),
        ("gemini:gemini-2.5-flash", Off, budget, json!(128)),
        ("gemini:gemini-2.5-flash-lite", Off, budget, json!(0)),
        ("gemini:gemini-4-neon", XHigh, level, json!("XHIGH")),
        ("gemini:gemma-4-31b-it", Off, level, json!("MINIMAL")),
        ("gemini:gemma-4-31b-it", Medium, level, json!("HIGH")),
        ("gemini:gemma-3-27b-it", Low, GEMINI, Value::Null),
        ("openai:gpt-6-sol", Off, "/reasoning", json!({"effort": "none"})),
        ("openai:gpt-6.1-sol", Off, "/reasoning", json!({"effort": "low"})),
        ("anthropic:claude-sonnet-5-5", Off, "/thinking", json!({"type": "between_tools"})),
        ("openrouter:openai/gpt-oss-120b", Off, "/reasoning/effort", json!("minimal")),
        ("openrouter:anthropic/claude-opus-5.6", Off, "/reasoning/effort", json!("low")),
        ("groq:minimaxai/minimax-m2.7", Off, "/reasoning_effort", json!("low")),
        ("groq:qwen/qwen3.8-27b", High, "/reasoning_effort", json!("default")),
        ("mistral:mistral-large-latest", Off, "/reasoning_effort", json!("low")),
        ("mistral:magistral-medium-latest", Low, "/reasoning_effort", json!("high")),
        ("mistral:zai-glm-5-3", Medium, "/reasoning_effort", json!("high")),
        ("mistral:mistral-small-2506", High, "/reasoning_effort", Value::Null),
        ("gemini:gemini-2.5-pro", Off, budget, json!(128)),
        ("gemini:gemini-3-flash-preview", Off, level, json!("MINIMAL")),
        ("gemini:gemini-flash-latest", Minimal, level, json!("LOW")),
        ("ollama:qwen3", Off, "/think", json!(false)),
        ("ollama:gpt-oss:20b", XHigh, "/think", json!("high")),
    ] {
        let mut request = question();
        request.effort = Some(effort);
        let body = sent(spec, &request).await;
        assert_eq!(*body.pointer(path).unwrap_or(&Value::Null), expected, "{spec} at {effort:?}");
    }
}

#[tokio::test]
async fn by_default_only_what_is_needed_is_sent() {
    let expected = [
        "messages model stream stream_options",
        "include input instructions model store stream",
        "cache_control max_tokens messages model stream system",
        "contents systemInstruction",
        "messages model shift stream truncate",
    ];
    for ((spec, _), expected) in PROTOCOLS.into_iter().zip(expected) {
        let body = sent(spec, &question()).await;
        let mut fields: Vec<_> = body.as_object().unwrap().keys().cloned().collect();
        fields.sort();
        assert_eq!(fields.join(" "), expected);
        assert!(["shift", "truncate", "store"].iter().all(|off| body[off] != true));
    }
}

#[tokio::test]
async fn a_local_model_that_cannot_think_is_asked_without() {
    let refusal = Answer::new(400, JSON, r#"{"error":"\"m\" does not support thinking"}"#);
    let server = Server::new([refusal, saying("ollama", TEXT)]).await;
    let agent = Agent::new(server.model("ollama:m").build().unwrap()).effort(Effort::High);
    for _ in 0..2 {
        assert_eq!(agent.run("Hi").await.unwrap().output, TEXT);
    }
    let thinks: Vec<_> = server.bodies().iter().map(|body| body["think"].as_bool()).collect();
    assert_eq!(thinks, [Some(true), None, None]);
}

#[tokio::test]
async fn a_call_is_forced_or_else_asked_for() {
    let mut request = question();
    request.set_tools(weather());
    request.tool_choice = ToolChoice::Named("weather".into());
    for (spec, path) in [
        ("openai-chat:gpt-4o", "/tool_choice/function/name"),
        ("openai:gpt-5", "/tool_choice/name"),
        ("anthropic:claude-opus-5", "/tool_choice/name"),
        ("gemini:gemini-3-pro", "/toolConfig/functionCallingConfig/allowedFunctionNames/0"),
    ] {
        assert_eq!(sent(spec, &request).await.pointer(path).unwrap(), "weather");
    }
    request.effort = Some(Effort::Low);
    for spec in
        ["deepseek:m", "anthropic:claude-haiku-4-5", "anthropic:claude-opus-5-5", "ollama:m"]
    {
        let body = sent(spec, &request).await;
        assert!(body.get("tool_choice").is_none(), "{spec}");
        assert!(body.to_string().contains("Reply by calling `weather`."), "{spec}");
    }
    request.tool_choice = ToolChoice::None;
    assert!(sent("ollama:m", &request).await.get("tools").is_none());
    assert_eq!(sent("openai:gpt-5", &request).await["tool_choice"], "none");
}

fn typed(has_tools: bool) -> Request {
    let schema = weather().specs().remove(0).input_schema;
    let mut request = question();
    request.output = Some(OutputFormat::new("Forecast", schema).unwrap());
    if has_tools {
        request.set_tools(weather());
    }
    request
}

#[tokio::test]
async fn structured_output_never_blocks_the_tools() {
    use StructuredOutput::{Instruction, Native, Tool};
    for (spec, alone, beside_tools) in [
        ("openai:gpt-5", Native, Native),
        ("openai-chat:gpt-4o", Native, Native),
        ("openai:local", Native, Tool),
        ("openai-chat:local", Native, Tool),
        ("deepseek:m", Native, Instruction),
        ("groq:m", Tool, Tool),
        ("anthropic:claude-opus-5-5", Native, Native),
        ("anthropic:claude-3-7-sonnet", Tool, Tool),
        ("gemini:gemini-3-pro", Native, Native),
        ("gemini:gemini-2.5-pro", Native, Tool),
        ("ollama:m", Native, Instruction),
    ] {
        for (has_tools, expected) in [(false, alone), (true, beside_tools)] {
            let body = sent(spec, &typed(has_tools)).await;
            let has = |key| !find(&body, key).is_empty();
            let way = if ["response_format", "format", "responseJsonSchema"].into_iter().any(has) {
                Native
            } else if find(&body, "name").contains(&&json!("final_answer")) {
                assert!(has("tool_choice") || has("toolConfig"), "{spec} forces a call");
                Tool
            } else {
                assert!(body.to_string().contains("JSON Schema Forecast"), "{spec}");
                Instruction
            };
            assert_eq!(way, expected, "{spec}, tools: {has_tools}");
        }
    }
}

#[tokio::test]
async fn the_response_tools_call_comes_back_as_text() {
    for (spec, protocol) in PROTOCOLS {
        let server = Server::new([calling(protocol, "final_answer", ARGUMENTS)]).await;
        let model = server.model(spec).structured_output(StructuredOutput::Tool).build().unwrap();
        let mut request = typed(true);
        let (response, [text, _, arguments]) = streamed(&model, &request).await;
        let message = response.unwrap().message;
        assert_eq!((&*message.text(), &*text, &*arguments), (ARGUMENTS, ARGUMENTS, ""), "{spec}");
        assert_eq!(message.tool_calls().count(), 0);

        request.messages.extend([message, "Again.".into()]);
        model.complete(&request).await.unwrap();
        let body = &server.received()[1].body;
        assert!(!body.contains("call_1") && !body.contains("fc_1"), "{body}");
    }
}

#[tokio::test]
async fn extra_fields_merge_with_ours() {
    let server = Server::rejecting().await;
    let extra = json!({"generationConfig": {"seed": 7, "temperature": null}, "tools": [{"googleSearch": {}}]});
    let model =
        server.model("gemini:m").temperature(0.5).max_tokens(9).extra_body(extra).build().unwrap();
    model.complete(&question()).await.unwrap_err();
    let mut request = question();
    request.set_tools(weather());
    model.complete(&request).await.unwrap_err();
    let [bare, with_tools] = &server.bodies()[..] else { panic!("two requests") };
    assert_eq!(bare["generationConfig"], json!({"seed": 7, "maxOutputTokens": 9}));
    assert_eq!(bare["tools"], json!([{"googleSearch": {}}]));
    assert_eq!(with_tools["tools"][0]["functionDeclarations"][0]["name"], "weather");
    assert_eq!(with_tools["tools"][1], bare["tools"][0]);
}

#[tokio::test]
async fn a_local_model_that_answers_in_prose_is_then_held_to_the_format() {
    for (spec, protocol) in
        [("ollama:m", "ollama"), ("openai-chat:m", "chat"), ("openai:m", "responses")]
    {
        let server =
            Server::new([saying(protocol, TEXT), saying(protocol, r#"{"value":17}"#)]).await;
        let agent = Agent::new(server.model(spec).build().unwrap()).tools(weather());
        let earlier = [Message::user("Hi"), Message::assistant("Hello.")];
        let outcome = agent.run("How warm?").history(earlier).output::<u8>().await.unwrap();
        assert_eq!(outcome.output, 17);
        let ways = server.bodies().into_iter().map(|body| {
            (
                body.get("tools").is_some(),
                ["format", "response_format", "text"].iter().any(|key| body.get(key).is_some()),
            )
        });
        assert_eq!(ways.collect::<Vec<_>>(), [(true, false), (false, true)], "{spec}");
    }
}

#[tokio::test]
async fn a_long_conversation_arrives_whole() {
    let texts: Vec<_> = (0..60).map(|n| "é".repeat(n * n * 20 + 1)).collect();
    let messages =
        texts.chunks(2).flat_map(|pair| [Message::user(&pair[0]), Message::assistant(&pair[1])]);
    let body = sent("openai-chat:m", &Request::new(messages)).await;
    assert!(find(&body, "content").into_iter().eq(&texts));
}

#[tokio::test]
async fn gemini_gets_no_format_beside_a_forced_call() {
    for choice in [ToolChoice::Required, ToolChoice::Named("weather".into())] {
        let mut request = typed(true);
        request.tool_choice = choice;
        let body = sent("gemini:gemini-3-flash", &request).await;
        assert_eq!(find(&body, "mode"), ["ANY"]);
        assert_eq!(body.get("generationConfig"), None);
    }
}

#[tokio::test]
async fn chat_asks_for_no_reasoning_where_tools_forbid_it() {
    for (model, effort, has_tools, expected) in [
        ("gpt-5.2", Some(Effort::High), true, Some("high")),
        ("gpt-5.4", Some(Effort::High), false, Some("high")),
        ("gpt-5.4", Some(Effort::High), true, Some("none")),
        ("gpt-5.4", None, true, None),
        ("gpt-5.6", None, true, Some("none")),
        ("gpt-5.6-chat-latest", None, true, None),
        ("gpt-6-sol", Some(Effort::High), true, Some("none")),
        ("gpt-6.1-terra", None, true, Some("none")),
        ("gpt-6.1-sol", Some(Effort::High), false, Some("high")),
    ] {
        let mut request = typed(has_tools);
        request.effort = effort;
        let body = sent(&format!("openai-chat:{model}"), &request).await;
        assert_eq!(body["reasoning_effort"].as_str(), expected, "{model} at {effort:?}");
    }
}

#[tokio::test]
async fn a_request_overrides_the_models_settings_for_itself_alone() {
    let limits = [
        "max_completion_tokens",
        "max_output_tokens",
        "max_tokens",
        "maxOutputTokens",
        "num_predict",
    ];
    for ((spec, _), limit) in PROTOCOLS.into_iter().zip(limits) {
        let server = Server::rejecting().await;
        let model = server.model(spec).temperature(0.5).max_tokens(100).build().unwrap();
        let mut request = question();
        for settings in
            [(None, None), (Some(0.0), None), (None, Some(7)), (Some(1.0), Some(8)), (None, None)]
        {
            (request.temperature, request.max_tokens) = settings;
            model.complete(&request).await.unwrap_err();
            let body = server.bodies().pop().unwrap();
            assert_eq!(find(&body, "temperature"), [&json!(settings.0.unwrap_or(0.5))], "{spec}");
            assert_eq!(find(&body, limit), [&json!(settings.1.unwrap_or(100))], "{spec}");
        }
        request.temperature = Some(f64::NAN);
        assert_eq!(model.complete(&request).await.unwrap_err().kind(), ErrorKind::Config);
    }
}

#[tokio::test]
async fn a_thinking_budget_stays_under_the_requests_limit() {
    let mut request = question();
    (request.effort, request.max_tokens) = (Some(Effort::High), Some(4000));
    let body = sent("anthropic:claude-sonnet-4-5", &request).await;
    assert_eq!(body["thinking"]["budget_tokens"], 3000);
}

#[tokio::test]
async fn a_nested_null_in_extra_body_is_never_sent() {
    for (spec, _) in PROTOCOLS {
        let server = Server::rejecting().await;
        let extra = json!({"new": {"gone": null, "deeper": {"gone": null, "kept": 1}}, "model": {"gone": null}, "tools": null, "list": [{"gone": null}]});
        let model = server.model(spec).extra_body(extra).build().unwrap();
        model.complete(&question()).await.unwrap_err();
        assert_eq!(server.bodies()[0]["new"], json!({"deeper": {"kept": 1}}), "{spec}");
        assert!(!server.received()[0].body.contains("null"), "{spec}");
    }
}

#[tokio::test]
async fn a_body_without_any_setting_is_still_json() {
    let server = Server::rejecting().await;
    let extra = json!({"model": null, "stream": null, "stream_options": null});
    let model = server.model("openai-chat:gpt-4o").extra_body(extra).build().unwrap();
    model.complete(&question()).await.unwrap_err();
    assert_eq!(server.bodies()[0].as_object().unwrap().len(), 1);
}
