//! The tools of real servers, from `../shared`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use amphi_core::{Agent, ErrorKind};
use amphi_mcp::Client;
use serde_json::{Value, json};

use crate::{plain, serve};

const MODELS: [&str; 6] = [
    "anthropic:claude-sonnet-4-5",
    "deepseek:deepseek-chat",
    "gemini:gemini-2.5-pro",
    "ollama:qwen3",
    "openai:gpt-5",
    "openai-chat:gpt-4o",
];

#[tokio::test]
#[ignore = "needs ../shared: `.ci/run mcp`"]
async fn every_tool_connects_and_can_be_sent_to_every_provider() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/datasets/mcp-tools.jsonl");
    let mut servers = BTreeMap::<String, Vec<Value>>::new();
    for line in std::fs::read_to_string(path).unwrap().lines() {
        let mut tool: Value = serde_json::from_str(line).unwrap();
        tool["inputSchema"] = tool["input_schema"].take();
        servers.entry(tool["server"].to_string()).or_default().push(tool);
    }
    let sent = Arc::new(Mutex::new(Value::Null));
    let kept = sent.clone();
    let provider = async move |body: String| {
        *kept.lock().unwrap() = serde_json::from_str(&body).unwrap();
        axum::http::StatusCode::UNAUTHORIZED
    };
    let provider = serve(axum::Router::new().fallback(provider)).await;

    let mut count = 0;
    for (name, listed) in &servers {
        let page = json!({"tools": listed});
        let server = Client::http(plain(move |_, _| page.clone()).await).connect().await.unwrap();
        let tools = server.tools();
        assert_eq!((tools.len(), server.skipped()), (listed.len(), vec![]), "{name}");
        for (tool, listed) in tools.iter().zip(listed) {
            let names = |schema: &Value| {
                Vec::from_iter(
                    schema["properties"].as_object().into_iter().flatten().map(|it| it.0.clone()),
                )
            };
            assert_eq!(names(&tool.spec().input_schema), names(&listed["inputSchema"]));
        }
        for spec in MODELS {
            let model =
                amphi_providers::model(spec).base_url(&provider).api_key("key").build().unwrap();
            let refusal = Agent::new(model).tools(&server).run("Hello.").await.unwrap_err();
            assert_eq!(refusal.kind(), ErrorKind::Auth, "{name} to {spec}: {refusal}");
            let offered = sent.lock().unwrap().take()["tools"].to_string();
            let is_offered = |name: &&str| offered.contains(&format!(r#""name":"{name}""#));
            assert!(tools.names().iter().all(is_offered), "{name} to {spec}");
        }
        count += tools.len();
    }
    println!("{count} tools of {} servers went to {} providers", servers.len(), MODELS.len());
    assert!(count >= 527);
}
