//! MCP and delegation, through the public API and real sockets and processes.

mod client;
mod config;
mod conformance;
mod dataset;
#[cfg(unix)]
mod delegation;
mod elicitation;
mod library;
mod news;
mod oauth;
mod oddities;
mod real_agents;
mod reference;
mod server;

use std::path::PathBuf;
use std::time::Duration;

use amphi_core::testing::ScriptedModel;
use amphi_core::{Agent, IntoTools, Result, ToolCall, ToolOutput, tool};
use amphi_mcp::{Client, Connection, Listening};
use axum::response::IntoResponse;
use serde_json::{Value, json};

/// Add two integers.
#[tool(read_only)]
fn add(left: i64, right: i64) -> i64 {
    left + right
}

fn agent(tools: impl IntoTools) -> Agent {
    Agent::new(ScriptedModel::default()).tools(tools)
}

async fn call(tools: impl IntoTools, name: &str, arguments: Value) -> Result<ToolOutput> {
    Ok(agent(tools).call(ToolCall::new(name, arguments)).await?.output)
}

#[track_caller]
fn says(error: &amphi_core::Error, words: &str) {
    assert!(error.message().contains(words), "{error:?} does not say {words:?}");
}

async fn until(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), wait).await.expect("it never happened");
}

/// Waits until none of the processes runs. Only Linux has `/proc` to tell by.
async fn all_end(pids: &str) {
    assert!(!pids.trim().is_empty());
    let is_alive = |pid| {
        std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z"))
    };
    until(|| !pids.split_whitespace().any(is_alive)).await;
}

/// Serves on a free loopback port until the test ends, and gives the address.
async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}

/// Answers an MCP message as a plain server does. `result` has the results of all but the handshake.
fn answer(body: &str, result: impl Fn(&str, &Value) -> Value) -> axum::response::Response {
    let message: Value = serde_json::from_str(body).unwrap();
    let mut reply = json!({"jsonrpc": "2.0", "id": message["id"]});
    match message["method"].as_str().unwrap() {
        _ if message["id"].is_null() => return axum::http::StatusCode::ACCEPTED.into_response(),
        "initialize" => {
            let us = json!({"name": "plain", "version": "1"});
            reply["result"] =
                json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": us});
        }
        method => match result(method, &message["params"]) {
            Value::Null => reply["error"] = json!({"code": -32601, "message": "no such method"}),
            result => reply["result"] = result,
        },
    }
    ([("content-type", "application/json")], reply.to_string()).into_response()
}

/// A server that sends exactly what `result` gives, and knows no method for which that is null.
async fn plain(result: impl Fn(&str, &Value) -> Value + Clone + Send + Sync + 'static) -> String {
    let post = axum::routing::post(async move |body: String| answer(&body, &result));
    serve(axum::Router::new().fallback_service(post)).await
}

/// Our client on our server: in a session, and then without one.
async fn both_generations(server: &Listening) -> [Connection; 2] {
    let (url, http) =
        (server.url().to_owned(), reqwest::Client::builder().no_proxy().build().unwrap());
    // It refuses the older handshake, and passes on the rest.
    let relay = async move |mut headers: axum::http::HeaderMap, body: String| {
        let message: Value = serde_json::from_str(&body).unwrap();
        if message["method"] == "initialize" {
            return answer(&json!({"id": message["id"], "method": "none"}).to_string(), |_, _| {
                Value::Null
            });
        }
        headers.remove("host");
        let reply = http.post(&url).headers(headers).body(body).send().await.unwrap();
        axum::http::Response::from(reply).map(axum::body::Body::new)
    };
    let relay = serve(axum::Router::new().fallback_service(axum::routing::post(relay))).await;
    let connect = |url| Client::http(url).token(server.token().unwrap()).connect();
    [connect(server.url().to_owned()).await.unwrap(), connect(relay).await.unwrap()]
}

/// A file of the npm packages that the CI step installs. That step also cuts off the network, so
/// the tests that need these run nowhere else.
fn installed(path: &str) -> PathBuf {
    let modules = std::env::var_os("AMPHI_ISOLATED_NODE_MODULES").expect("run `.ci/run mcp`");
    PathBuf::from(modules).join(path)
}
