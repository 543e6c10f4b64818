//! What a model can do: the table, a user's rules, and what a refusal teaches.

use amphi_core::{Effort, ErrorKind, Image, Message, OutputFormat, Request, ToolChoice};
use amphi_providers::{ModelBuilder, model};
use serde_json::{Value, json};

use crate::fixtures::{TEXT, saying};
use crate::history::exchange;
use crate::server::{Answer, JSON, Server};
use crate::{find, question, sent, weather};

fn refusal(status: u16, message: &str) -> Answer {
    Answer::new(status, JSON, json!({"error": {"message": message}}).to_string())
}

async fn sent_by(spec: &str, change: fn(ModelBuilder) -> ModelBuilder, request: &Request) -> Value {
    let server = Server::rejecting().await;
    change(server.model(spec)).build().unwrap().complete(request).await.unwrap_err();
    server.bodies().remove(0)
}

#[test]
fn a_models_window_is_known_by_its_name_or_is_set() {
    let window = |model: ModelBuilder| model.api_key("").build().unwrap().context_window();
    assert_eq!(window(model("anthropic:claude-haiku-4-5")), Some(200_000));
    assert_eq!(window(model("anthropic:claude-sonnet-5-5")), Some(1_000_000));
    assert_eq!(window(model("openai:gpt-5.4-mini")), Some(272_000));
    assert_eq!(window(model("ollama:qwen3")), None);
    assert_eq!(window(model("ollama:qwen3").context_window(8192)), Some(8192));
    assert_eq!(window(model("openai:gpt-6-sol").profile("window=unknown")), None);
}

#[test]
fn a_profile_is_shown_as_the_rules_that_make_it() {
    for spec in ["anthropic:claude-opus-4-6", "groq:qwen/qwen3.8-27b", "openai:gpt-4o", "mistral:m"]
    {
        let profile = model(spec).resolved_profile().unwrap();
        assert_eq!(
            model("ollama:m").profile(profile.to_string()).resolved_profile().unwrap(),
            profile
        );
    }
}

#[tokio::test]
async fn a_deployment_behaves_as_the_model_that_it_is() {
    let mut request = question();
    request.set_tools(weather());
    request.effort = Some(Effort::XHigh);
    let mut expected = sent("openai:gpt-6.2-sol", &request).await;
    expected["model"] = "prod".into();
    assert_ne!(sent("openai:prod", &request).await, expected);
    assert_eq!(sent_by("openai:prod", |it| it.behaves_as("gpt-6.2-sol"), &request).await, expected);
    assert_eq!(
        sent_by("openai:prod", |it| it.behaves_as("openai:gpt-6.2-sol"), &request).await,
        expected
    );
    // This one caches its prompt only as a message.
    assert_eq!(
        (expected.get("instructions"), &expected["input"][0]["role"]),
        (None, &json!("system"))
    );
}

#[tokio::test]
async fn claude_gets_its_own_limit_and_no_temperature_beside_thinking() {
    for (name, effort, limit, has_temperature) in [
        ("claude-haiku-4-5", None, 64_000, true),
        ("claude-haiku-4-5", Some(Effort::Low), 64_000, false),
        ("claude-sonnet-4-6", Some(Effort::Off), 128_000, true),
        ("claude-sonnet-4-6", Some(Effort::Low), 128_000, false),
        ("claude-sonnet-5-5", None, 128_000, false),
    ] {
        let mut request = question();
        (request.effort, request.temperature) = (effort, Some(0.2));
        let body = sent(&format!("anthropic:{name}"), &request).await;
        assert_eq!(
            (&body["max_tokens"], body.get("temperature").is_some()),
            (&json!(limit), has_temperature)
        );
        request.max_tokens = Some(1_000_000);
        assert_eq!(sent(&format!("anthropic:{name}"), &request).await["max_tokens"], limit);
    }
}

#[tokio::test]
async fn a_model_that_must_reason_is_sent_to_the_protocol_that_lets_it() {
    let (server, mut request) = (Server::rejecting().await, question());
    request.set_tools(weather());
    let model = server.model("openai-chat:gpt-6.1-sol").build().unwrap();
    let error = model.complete(&request).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Config && error.message().contains("`openai:gpt-6.1-sol`"));
    let body = sent_by("openai-chat:gpt-6.1-sol", |it| it.profile("tools=yes"), &request).await;
    assert_eq!(find(&body, "name"), ["weather"]);
}

#[tokio::test]
async fn a_refused_field_is_dropped_once_and_remembered() {
    let mut request = Request::new([Message::system("Be brief."), "Hi".into()]);
    request
        .messages
        .extend(exchange(&[("a", "f", "{}")], &[Image::bytes("image/png", "x").into()]));
    request.set_tools(weather());
    (request.effort, request.temperature, request.max_tokens) =
        (Some(Effort::Low), Some(0.5), Some(9000));
    request.tool_choice = ToolChoice::Required;
    request.output = OutputFormat::of::<u8>().ok();
    for (spec, protocol, status, message, gone) in [
        (
            "openai:gpt-5.5",
            "responses",
            400,
            "Your organization must be verified to generate reasoning summaries.",
            r#""summary""#,
        ),
        (
            "openai:gpt-5.5",
            "responses",
            400,
            "Unsupported parameter: 'temperature' is not supported with this model.",
            "temperature",
        ),
        (
            "openai:gpt-5.5",
            "responses",
            400,
            "Unsupported value: 'low' is not supported for reasoning.effort",
            r#""low""#,
        ),
        (
            "openai:gpt-5.5",
            "responses",
            400,
            "Invalid schema for function 'weather'",
            r#""strict":true"#,
        ),
        (
            "openai-chat:m",
            "chat",
            422,
            "stream_options: Extra inputs are not permitted",
            "stream_options",
        ),
        (
            "openai-chat:m",
            "chat",
            400,
            "Unrecognized request argument supplied: reasoning_effort",
            "reasoning_effort",
        ),
        (
            "openai-chat:m",
            "chat",
            400,
            "'max_tokens' is not supported. Use 'max_completion_tokens'.",
            r#""max_tokens""#,
        ),
        (
            "openai-chat:m",
            "chat",
            400,
            "Thinking mode does not support this tool_choice",
            "tool_choice",
        ),
        (
            "openai-chat:m",
            "chat",
            500,
            "image input is not supported - hint: provide the mmproj",
            "image_url",
        ),
        ("openai-chat:m", "chat", 500, "System role not supported", r#""system""#),
        (
            "openai-chat:m",
            "chat",
            400,
            "Unexpected role 'user' after role 'tool'",
            r#"follows)"},{"role":"user""#,
        ),
        (
            "anthropic:claude-opus-5",
            "anthropic",
            400,
            "The compiled grammar is too large",
            "json_schema",
        ),
        (
            "anthropic:claude-opus-5",
            "anthropic",
            400,
            "max_tokens: 9000 > 8000, which is the maximum",
            "9000",
        ),
        (
            "anthropic:claude-opus-5",
            "anthropic",
            400,
            "cache_control: Extra inputs are not permitted",
            "cache_control",
        ),
        (
            "gemini:gemini-9",
            "gemini",
            400,
            "Thinking level is not supported for this model.",
            "thinkingLevel",
        ),
    ] {
        let server = Server::new([refusal(status, message), saying(protocol, TEXT)]).await;
        let model = server.model(spec).max_retries(0).build().unwrap();
        for _ in 0..2 {
            model.clone().complete(&request).await.expect(message);
        }
        let has: Vec<_> = server.received().iter().map(|sent| sent.body.contains(gone)).collect();
        assert_eq!(has, [true, false, false], "{message}");
    }
}

#[tokio::test]
async fn a_model_that_must_reason_gets_its_least_effort_and_keeps_the_others() {
    let mandatory =
        refusal(400, "Reasoning is mandatory for this endpoint and cannot be disabled.");
    let server = Server::new([mandatory, saying("chat", TEXT)]).await;
    let (model, mut request) = (server.model("openrouter:x/y").build().unwrap(), question());
    for effort in [Effort::Off, Effort::High, Effort::Off] {
        request.effort = Some(effort);
        model.complete(&request).await.unwrap();
    }
    assert_eq!(find(&server.bodies().into(), "effort"), ["none", "minimal", "high", "minimal"]);
}

#[tokio::test]
async fn a_guess_that_does_not_help_is_forgotten_and_a_users_own_field_stays() {
    for (message, extra, requests) in [
        ("the word temperature is not allowed", json!({}), 2),
        ("'temperature' must be at most 2", json!({}), 1),
        ("'temperature' is not supported", json!({"temperature": 3}), 1),
    ] {
        let server = Server::new([refusal(400, message)]).await;
        let model =
            server.model("openai-chat:m").temperature(3.0).extra_body(extra).build().unwrap();
        for _ in 0..2 {
            let error = model.complete(&question()).await.unwrap_err();
            assert_eq!(error.message(), format!("HTTP 400: {message}"));
        }
        let bodies = server.bodies();
        assert_eq!(
            (bodies.len(), bodies[requests]["temperature"].as_f64()),
            (requests * 2, Some(3.0))
        );
    }
}
