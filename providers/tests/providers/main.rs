//! The providers, through their public API, against a server on this machine.

mod accepted;
#[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod clouds;
// Only there does `SSL_CERT_FILE` name the trust store.
#[cfg(all(target_os = "linux", feature = "http2", feature = "rustls"))]
mod connections;
mod datasets;
#[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod embeddings;
mod faults;
#[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod features;
mod files;
mod fixtures;
mod history;
mod http2;
mod loading;
#[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod meaning;
mod own_wire;
mod profiles;
mod provider_tools;
mod recordings;
mod released;
mod replay;
mod round_trip;
mod savings;
mod schemas;
mod sdk_types;
mod server;
mod settings;
mod setup;
mod sharing;
mod slips;
mod spread;
mod streams;
mod together;
#[cfg(all(feature = "azure", feature = "bedrock", feature = "vertex"))]
mod tokens;
mod usage;

use amphi_core::{Delta, Message, Model, Request, Response, Result, Tool, ToolSet};
use serde_json::{Value, json};

use server::Server;

/// One model of each protocol, and the name of its fixtures.
const PROTOCOLS: [(&str, &str); 5] = [
    ("openai-chat:gpt-4o", "chat"),
    ("openai:gpt-5", "responses"),
    ("anthropic:claude-sonnet-4-5", "anthropic"),
    ("gemini:gemini-3-flash", "gemini"),
    ("ollama:qwen3", "ollama"),
];

fn question() -> Request {
    Request::new([Message::system("Be brief."), Message::user("How warm is Århus?")])
}

fn tool(name: &str, schema: Value) -> ToolSet {
    let answer = |arguments: Value, _| async move { Ok(format!("17 °C for {arguments}")) };
    ToolSet::from_iter([Tool::new(name, "Tell the weather.", schema, answer).unwrap()])
}

fn weather() -> ToolSet {
    let properties = json!({"city": {"type": "string"}, "days": {"type": "integer"}});
    tool(
        "weather",
        json!({"type": "object", "properties": properties, "required": ["city"], "additionalProperties": false}),
    )
}

/// The body that `spec` sends for `request`.
async fn sent(spec: &str, request: &Request) -> Value {
    let server = Server::rejecting().await;
    let error = server.model(spec).build().unwrap().complete(request).await.unwrap_err();
    assert_eq!(error.status(), Some(400), "{spec}: {error}");
    server.bodies().remove(0)
}

/// A reply, and the text, reasoning and arguments that its deltas showed.
async fn streamed(model: &Model, request: &Request) -> (Result<Response>, [String; 3]) {
    let mut shown: [String; 3] = Default::default();
    let outcome = model.stream(request, |delta| match delta {
        Delta::Text(text) => shown[0] += text,
        Delta::Reasoning(text) => shown[1] += text,
        Delta::Arguments { text, .. } => shown[2] += text,
        _ => {}
    });
    (outcome.await, shown)
}

/// Every value under `key`, at any depth.
fn find<'a>(value: &'a Value, key: &str) -> Vec<&'a Value> {
    match value {
        Value::Array(items) => items.iter().flat_map(|item| find(item, key)).collect(),
        Value::Object(fields) => fields
            .get(key)
            .into_iter()
            .chain(fields.values().flat_map(|field| find(field, key)))
            .collect(),
        _ => Vec::new(),
    }
}
