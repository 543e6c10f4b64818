//! The protocol's own reference server.

use std::time::Duration;

use amphi_core::{ErrorKind, Event, Image, Part, ToolCall};
use amphi_mcp::{Client, Connection, Contents};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{agent, call, installed};

const EVERYTHING: &str = "@modelcontextprotocol/server-everything/dist/index.js";

async fn use_everything(server: Connection) {
    assert!(server.tools().len() >= 10, "{server:?}");
    assert!(server.instructions().is_some());
    assert_eq!(call(&server, "echo", json!({"message": "hi"})).await.unwrap(), "Echo: hi".into());
    let sum = call(&server, "get-sum", json!({"a": 2, "b": 3})).await.unwrap();
    assert_eq!(sum, "The sum of 2 and 3 is 5.".into());

    let parts = call(&server, "get-tiny-image", json!({})).await.unwrap().into_parts();
    let is_png = |part: &Part| matches!(part, Part::Image(Image::Bytes { data, .. }) if data.starts_with(b"\x89PNG"));
    assert!(parts.iter().any(is_png), "{parts:?}");
    let weather = call(&server, "get-structured-content", json!({"location": "Chicago"})).await;
    assert!(weather.unwrap().parse::<Value>().unwrap()["temperature"].is_number());
    let links = call(&server, "get-resource-links", json!({"count": 1})).await.unwrap();
    assert!(links.to_string().contains("demo://"), "{links}");

    let resources = server.resources().await.unwrap();
    assert!(resources.iter().any(|it| it.is_template), "{resources:?}");
    let document = server.read_resource(&resources[0].uri).await.unwrap();
    assert!(matches!(&document[0].contents, Contents::Text(text) if !text.is_empty()));
    server.subscribe(&resources[0].uri).await.unwrap();
    assert!(server.prompts().await.unwrap().iter().any(|it| it.name == "args-prompt"));
    let prompt = server.prompt("args-prompt", &[("city", "Oslo")]).await.unwrap();
    assert!(prompt[0].text().contains("Oslo"));

    let steps =
        ToolCall::new("trigger-long-running-operation", json!({"duration": 0.3, "steps": 3}));
    let (mut events, mut reports) = (agent(&server).call(steps).stream(), 0);
    while let Some(event) = events.next().await {
        reports += usize::from(matches!(event, Event::ToolProgress { .. }));
    }
    assert_eq!(reports, 3);
    // Only the first field is required.
    let person = agent(&server).human_channel(async |prompt| {
        Ok(if prompt.contains("may be empty") || prompt.contains("empty for") {
            ""
        } else {
            "Someone"
        }
        .into())
    });
    let filled = person.call(ToolCall::new("trigger-elicitation-request", json!({}))).await;
    let filled = filled.unwrap().output.to_string();
    assert!(filled.contains("Someone"), "{filled}");

    let hasty = server.tools().map(|tool| tool.timeout(Duration::from_millis(300)));
    let slow = call(hasty, "trigger-long-running-operation", json!({"duration": 600})).await;
    assert_eq!(slow.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    call(&server, "echo", json!({"message": "still there"})).await.unwrap();
    server.close().await;
}

#[tokio::test]
#[ignore = "needs the MCP reference server: `.ci/run mcp`"]
async fn the_reference_server_works_over_stdio() {
    use_everything(Client::stdio("node").args([installed(EVERYTHING)]).connect().await.unwrap())
        .await;
}

#[tokio::test]
#[ignore = "needs the MCP reference server: `.ci/run mcp`"]
async fn the_reference_server_works_over_http() {
    // The step's network namespace is empty, and this port is below the ephemeral ones.
    let mut node = Command::new("node");
    node.arg(installed(EVERYTHING)).arg("streamableHttp").env("PORT", "3001");
    let _node = node.stdout(std::process::Stdio::null()).kill_on_drop(true).spawn().unwrap();
    crate::until(|| std::net::TcpStream::connect("127.0.0.1:3001").is_ok()).await;
    use_everything(Client::http("http://127.0.0.1:3001/mcp").connect().await.unwrap()).await;
}
