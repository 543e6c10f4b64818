//! Any history is accepted, by any provider.

use std::collections::HashSet;

use amphi_core::{
    Agent, Effort, ErrorKind, Image, Message, Part, Request, Role, ToolCall, ToolResult,
};
use serde_json::{Value, json};

use crate::fixtures::{ARGUMENTS, TEXT, calling, saying};
use crate::server::Server;
use crate::{PROTOCOLS, find, sent, weather};

pub fn exchange(calls: &[(&str, &str, &str)], content: &[Part]) -> [Message; 2] {
    let call = |&(id, name, arguments): &(&str, &str, &str)| {
        Part::ToolCall(ToolCall { id: id.into(), name: name.into(), arguments: arguments.into() })
    };
    let result = |&(id, name, _): &(&str, &str, &str)| {
        let (call_id, name, content) = (id.into(), name.into(), content.to_vec());
        Part::ToolResult(ToolResult { call_id, name, content, is_error: false })
    };
    [
        Message::new(Role::Assistant, calls.iter().map(call)),
        Message::new(Role::Tool, calls.iter().map(result)),
    ]
}

#[tokio::test]
async fn signatures_and_reasoning_go_back_to_their_issuer_alone() {
    for (issuer, protocol) in PROTOCOLS {
        let server =
            Server::new([calling(protocol, "weather", ARGUMENTS), saying(protocol, TEXT)]).await;
        let outcome =
            Agent::new(server.model(issuer).build().unwrap()).tools(weather()).run("Hi").await;
        // Through JSON, as a stored session is.
        let stored = serde_json::to_string(&outcome.unwrap().messages).unwrap();
        let request = Request::new(serde_json::from_str::<Vec<Message>>(&stored).unwrap());
        let others = ["deepseek:deepseek-v4", "anthropic:another-servers-model", "mistral:m"];
        for spec in PROTOCOLS.map(|(spec, _)| spec).into_iter().chain(others) {
            let body = sent(spec, &request).await.to_string();
            assert!(body.contains("17 °C for") && body.contains(TEXT), "{issuer} to {spec}");
            let is_replayed = body.contains("SIGNED") || body.contains("Look it up.");
            assert_eq!(is_replayed, spec == issuer, "{issuer} to {spec}: {body}");
        }
    }
}

#[tokio::test]
async fn odd_calls_are_mended_and_still_match_their_results() {
    let long = "x".repeat(80);
    let first =
        [("functions.f:0", "multi.use", r#"{"cut": "#), (&*long, "", "[1]"), ("same", "f", "")];
    let half_an_emoji = r#"{"q": "\ud83d"}"#;
    let mut request = Request::new([Message::user(" ")]);
    request.messages.extend(exchange(&first, &[]));
    request
        .messages
        .extend(exchange(&[("same", "f", "null"), ("same", "f", half_an_emoji)], &["".into()]));
    request.messages.extend([
        Message::user("Go on."),
        Message::assistant(""),
        Message::user("Well?"),
    ]);

    let ids = |body: &Value, key| {
        find(body, key).into_iter().map(|id| id.as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let any_id: fn(&str) -> bool = |id| !id.is_empty();
    for (spec, call_key, result_key, is_valid) in [
        ("openai-chat:gpt-4o", "id", "tool_call_id", (|id| id.len() <= 40) as fn(&str) -> bool),
        ("mistral:m", "id", "tool_call_id", |id| {
            id.len() == 9 && id.chars().all(char::is_alphanumeric)
        }),
        ("anthropic:claude-opus-5", "id", "tool_use_id", |id| !id.contains(['.', ':'])),
        ("ollama:m", "id", "tool_call_id", any_id),
    ] {
        let body = sent(spec, &request).await;
        let calls = ids(&body, call_key);
        assert_eq!(calls, ids(&body, result_key), "{spec}");
        assert_eq!(
            calls.iter().filter(|id| is_valid(id)).collect::<HashSet<_>>().len(),
            5,
            "{spec}: {calls:?}"
        );
    }
    for (spec, protocol) in PROTOCOLS {
        let body = sent(spec, &request).await;
        let arguments = ["arguments", "input", "args"].into_iter().flat_map(|key| find(&body, key));
        assert_eq!(arguments.filter(|a| **a == "{}" || **a == json!({})).count(), 5, "{spec}");
        if protocol != "ollama" {
            assert!(!body.to_string().contains("multi.use"), "{spec}");
            assert!(find(&body, "text").iter().all(|text| **text != "" && **text != " "), "{spec}");
        }
    }
    let body = sent("mistral:m", &request).await;
    assert!(!find(&body, "role").windows(2).any(|pair| pair == ["tool", "user"]));
    let body = sent("deepseek:deepseek-v4", &request).await;
    assert_eq!(find(&body, "reasoning_content"), ["", ""]);
}

#[tokio::test]
async fn unsigned_calls_do_not_block_a_provider_that_signs() {
    let mut request = Request::new([Message::user("Hi")]);
    request.messages.extend(exchange(&[("a", "f", "{}"), ("b", "f", "{}")], &["ok".into()]));
    request.effort = Some(Effort::High);
    assert_eq!(
        find(&sent("gemini:gemini-3-pro", &request).await, "thoughtSignature"),
        ["skip_thought_signature_validator"]
    );
    assert!(sent("anthropic:claude-sonnet-4-5", &request).await.get("thinking").is_none());
    request.messages.extend([Message::assistant("Done."), Message::user("More.")]);
    assert_eq!(sent("anthropic:claude-sonnet-4-5", &request).await["thinking"]["type"], "enabled");
}

#[tokio::test]
async fn images_keep_their_order_and_results_may_hold_them() {
    let image = |bytes: &'static str| Part::from(Image::bytes("image/png", bytes));
    let asking = Message::new(Role::User, ["before".into(), image("one"), "after".into()]);
    let mut request = Request::new([asking.with_metadata("private").unwrap()]);
    request.messages.extend(exchange(&[("a", "f", "{}")], &["shot".into(), image("two")]));
    for (spec, protocol) in PROTOCOLS {
        let body = sent(spec, &request).await.to_string();
        let places =
            ["before", "b25l", "after", "shot", "dHdv"].map(|piece| body.find(piece).expect(piece));
        assert!(protocol == "ollama" || places.is_sorted(), "{spec}: {body}");
        assert!(!body.contains("private"));
    }
}

#[tokio::test]
async fn an_asset_is_resolved_or_is_an_error() {
    let mut request = Request::new([Message::user("See").with(Image::asset("a1"))]);
    request.messages.extend(exchange(&[("a", "f", "{}")], &[Image::asset("a2").into()]));
    for (spec, protocol) in PROTOCOLS {
        let server = Server::rejecting().await;
        let error = server.model(spec).build().unwrap().complete(&request).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.message().contains("a1"), "{error}");
        assert!(server.received().is_empty());

        let model = server
            .model(spec)
            .assets(|id| async move { Ok(Image::url(format!("https://images.example/{id}.png"))) });
        let error = model.build().unwrap().complete(&request).await.unwrap_err();
        if protocol == "ollama" {
            assert!(error.message().contains("does not fetch images"));
        } else {
            assert_eq!(
                server.received()[0].body.matches("https://images.example/a").count(),
                2,
                "{spec}"
            );
        }
    }
}
