//! Tools that a provider runs, and the citations that come of them.

use std::sync::{Arc, Mutex};

use amphi_core::{
    Agent, Citation, ErrorKind, Event, Message, ProviderTool, Request, ToolChoice, ToolSet,
};
use serde_json::{Value, json};

use crate::server::{Answer, JSON, Server};
use crate::{question, sent, weather};

const CLAUDE: &str = "anthropic:claude-opus-5";

fn offering(tools: ToolSet) -> Request {
    let mut request = question();
    request.set_tools(&tools);
    request
}

fn all() -> ToolSet {
    let tools =
        [ProviderTool::web_search(), ProviderTool::web_fetch(), ProviderTool::code_execution()];
    tools.into_iter().fold(ToolSet::new(), ToolSet::with)
}

#[tokio::test]
async fn they_are_declared_once_for_every_provider() {
    for (spec, expected) in [
        (
            CLAUDE,
            json!([
                {"type": "web_search_20250305", "name": "web_search"},
                {"type": "web_fetch_20250910", "name": "web_fetch"},
                {"type": "code_execution_20260120", "name": "code_execution"},
            ]),
        ),
        (
            "openai:gpt-5.5",
            json!([{"type": "web_search"}, {"type": "code_interpreter", "container": {"type": "auto"}}]),
        ),
        (
            "gemini:gemini-3-flash",
            json!([{"googleSearch": {}}, {"urlContext": {}}, {"codeExecution": {}}]),
        ),
    ] {
        assert_eq!(sent(spec, &offering(all())).await["tools"], expected);
        let mut request = offering(all().with(weather()));
        let body = sent(spec, &request).await;
        assert_eq!(body["tools"].as_array().unwrap()[1..], expected.as_array().unwrap()[..]);
        assert_eq!(
            body["toolConfig"]["includeServerSideToolInvocations"] == true,
            spec.starts_with("gemini")
        );
        request.tool_choice = ToolChoice::None;
        assert_eq!(sent(spec, &request).await["tools"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_limit_is_kept_or_nothing_is_sent() {
    let one = |tool| offering(ToolSet::new().with(tool));
    let fenced = || one(ProviderTool::web_search().allowed_domains(["docs.rs"]));
    assert_eq!(sent(CLAUDE, &fenced()).await["tools"][0]["allowed_domains"], json!(["docs.rs"]));
    assert_eq!(
        sent("openai:gpt-5.5", &fenced()).await["tools"][0]["filters"]["allowed_domains"],
        json!(["docs.rs"])
    );
    let server = Server::rejecting().await;
    for (spec, request, why) in [
        ("gemini:gemini-3-flash", fenced(), "allowed_domains"),
        ("openai:gpt-5.5", one(ProviderTool::web_search().max_uses(2)), "max_uses"),
        ("openai:gpt-5.5", one(ProviderTool::web_fetch()), "web_search"),
        ("gemini:gemini-2.5-pro", offering(all().with(weather())), "without others"),
        ("ollama:m", offering(all()), "`anthropic:`"),
    ] {
        let error = server.model(spec).build().unwrap().complete(&request).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Config && error.message().contains(why), "{error}");
    }
    assert!(server.received().is_empty());
}

pub fn claude(content: Value, stop_reason: &str) -> Answer {
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    Answer::new(
        200,
        JSON,
        json!({"content": content, "stop_reason": stop_reason, "usage": usage}).to_string(),
    )
}

pub fn search() -> Value {
    json!({"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "tides"}})
}

#[tokio::test]
async fn a_paused_turn_goes_on_and_is_one_message_with_its_citations() {
    let found = json!({"type": "web_search_tool_result", "tool_use_id": "s1", "content": []});
    let source = json!({"url": "https://sea.example", "title": "Sea", "cited_text": "At six.", "encrypted_index": "E"});
    let cited = json!({"type": "text", "text": "High tide is at six.", "citations": [source]});
    let rest = claude(json!([found, {"type": "text", "text": "Found. "}, cited]), "end_turn");
    let server = Server::new([claude(json!([search()]), "pause_turn"), rest]).await;
    let agent = Agent::new(server.model(CLAUDE).build().unwrap()).tools(ProviderTool::web_search());
    let uses = Arc::new(Mutex::new(Vec::new()));
    let heard = uses.clone();
    let run = agent.run("Tides?").on_event(move |event| {
        if let Event::ProviderToolUsed { kind, input, .. } = event {
            heard.lock().unwrap().push(format!("{} {input}", kind.name()));
        }
    });
    let outcome = run.await.unwrap();
    assert_eq!((&*outcome.output, outcome.messages.len()), ("Found. High tide is at six.", 2));
    assert_eq!(
        (outcome.usage.input, outcome.usage.model_calls, outcome.usage.web_searches),
        (20, 2, 1)
    );
    assert_eq!(*uses.lock().unwrap(), ["web_search tides"]);
    assert_eq!(
        server.bodies()[1]["messages"][1],
        json!({"role": "assistant", "content": [search()]})
    );

    let stored: Vec<Message> = serde_json::from_str(&json!(outcome.messages).to_string()).unwrap();
    let [url, title, cited_text] =
        ["https://sea.example", "Sea", "At six."].map(|it| Some(it.into()));
    let citation = Citation { supports: "High tide is at six.".into(), url, title, cited_text };
    assert!(stored[1].citations().eq([&citation]));
    agent.run("And low?").history(stored.clone()).await.unwrap();
    let sent_back = &server.bodies()[2]["messages"][1]["content"];
    assert_eq!((&sent_back[0], &sent_back[1], &sent_back[3]), (&search(), &found, &cited));
    assert!(
        !sent("openai:gpt-5.5", &Request::new(stored)).await.to_string().contains("sea.example")
    );
}

#[tokio::test]
async fn a_turn_that_never_stops_pausing_fails_and_leaves_no_open_call() {
    let server = Server::new([claude(json!([search()]), "pause_turn")]).await;
    let agent = Agent::new(server.model(CLAUDE).build().unwrap()).tools(ProviderTool::web_search());
    let error = agent.run("Tides?").await.unwrap_err();
    assert_eq!((error.kind(), server.received().len()), (ErrorKind::Truncated, 11));
    let body = sent(CLAUDE, &Request::new(error.messages().to_vec())).await;
    assert!(!body.to_string().contains("server_tool_use"));
}

#[tokio::test]
async fn gemini_goes_on_by_its_token() {
    let reply = |text, reason, token: Option<&str>| {
        let content = json!({"parts": [{"text": text}]});
        let candidate =
            json!({"content": content, "finishReason": reason, "continuationToken": token});
        Answer::events([json!({"candidates": [candidate]})])
    };
    let server = Server::new([
        reply("High ", "CONTINUATION", Some("T1")),
        reply("at ", "CONTINUATION", Some("T2")),
        reply("six.", "STOP", None),
    ])
    .await;
    let agent = Agent::new(server.model("gemini:gemini-4-neon").build().unwrap());
    let outcome = agent.run("Tides?").await.unwrap();
    assert_eq!((&*outcome.output, outcome.messages.len()), ("High at six.", 2));
    agent.run("And low?").history(outcome.messages).await.unwrap();
    let bodies = server.bodies();
    let tokens: Vec<_> = bodies.iter().map(|body| body["continuationToken"].as_str()).collect();
    assert_eq!(tokens, [None, Some("T1"), Some("T2"), None]);
    assert_eq!(bodies[2]["contents"], bodies[0]["contents"]);
}
