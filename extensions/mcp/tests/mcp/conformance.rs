//! The protocol's own conformance suite, on both sides.

use std::time::Duration;

use amphi_core::{Image, Message, Result, Tool, ToolCall, ToolContext, ToolOutput, tool, tools};
use amphi_mcp::{Client, Http, OAuth, Prompt, Resource, Server, audio, form, resource};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{agent, installed};

/// Give text.
#[tool]
fn test_simple_text() -> &'static str {
    "Some text."
}

/// Give an image.
#[tool]
fn test_image_content() -> Image {
    Image::bytes("image/png", &b"\x89PNG\r\n\x1a\n"[..])
}

/// Give a sound.
#[tool]
fn test_audio_content() -> ToolOutput {
    vec![audio("audio/wav", b"RIFF")].into()
}

/// Give a document.
#[tool]
fn test_embedded_resource() -> ToolOutput {
    vec![resource("test://document", "text/plain", "A document.")].into()
}

/// Give several things.
#[tool]
fn test_multiple_content_types() -> ToolOutput {
    let document = resource("test://data", "application/json", "{}");
    vec![test_simple_text().into(), test_image_content().into(), document].into()
}

/// Fail.
#[tool]
fn test_error_handling() -> std::result::Result<(), &'static str> {
    Err("It failed.")
}

/// Report progress.
#[tool]
async fn test_tool_with_progress(cx: &ToolContext) {
    for percent in [0, 50, 100] {
        cx.progress(percent).await;
        // The scenario prescribes these pauses.
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// Answer after a moment.
#[tool]
async fn test_reconnection() -> &'static str {
    tokio::time::sleep(Duration::from_millis(100)).await;
    "Reconnection test completed successfully"
}

/// A tool that shows a form with these fields.
fn asking(name: &str, fields: Value) -> Tool {
    let fill_in = move |arguments: Value, cx: ToolContext| {
        let schema = json!({"type": "object", "properties": fields});
        let question = form(arguments["message"].as_str().unwrap_or("Fill this in."), schema);
        async move { Ok(format!("Elicitation completed: {:?}", cx.request_approval(question).await?)) }
    };
    Tool::new(name, "Ask.", json!({"type": "object"}), fill_in).unwrap()
}

fn forms() -> Vec<Tool> {
    let with = |kind: &str, default: Value| json!({"type": kind, "default": default});
    let plain = json!({"type": "string", "enum": ["option1", "option2", "option3"]});
    let titled = json!([{"const": "value1", "title": "One"}, {"const": "value2", "title": "Two"}]);
    let defaults = json!({
        "name": with("string", json!("John Doe")),
        "age": with("integer", json!(30)),
        "score": with("number", json!(95.5)),
        "status": {"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        "verified": with("boolean", json!(true)),
    });
    let choices = json!({
        "untitledSingle": plain,
        "titledSingle": {"type": "string", "oneOf": titled},
        "legacyEnum": {"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        "untitledMulti": {"type": "array", "items": plain},
        "titledMulti": {"type": "array", "items": {"anyOf": titled}},
    });
    vec![
        asking(
            "test_elicitation",
            json!({"username": {"type": "string"}, "email": {"type": "string"}}),
        ),
        asking("test_elicitation_sep1034_defaults", defaults),
        asking("test_elicitation_sep1330_enums", choices),
    ]
}

fn with_library(server: Server) -> Server {
    let fixed = |uri: &str| Resource::fixed(uri, "text", "Some text.").description("A text.");
    let data =
        Resource::new("test://template/{id}/data", "data", async |it| Ok(it["id"].to_owned()));
    let prompt = |name, write: fn(amphi_mcp::Arguments) -> Message| {
        Prompt::new(name, "A prompt.", move |given| std::future::ready(Ok(vec![write(given)])))
    };
    let both = prompt("test_prompt_with_arguments", |it| Message::user(format!("{it:?}")));
    let embedding = prompt("test_prompt_with_embedded_resource", |it| {
        Message::user("Read it.").with(resource(&it["resourceUri"], "text/plain", "Some text."))
    });
    server
        .resource(fixed("test://static-text"))
        .resource(fixed("test://watched-resource"))
        .resource(
            Resource::fixed("test://static-binary", "bytes", vec![1, 2]).description("Bytes."),
        )
        .resource(data)
        .prompt(prompt("test_simple_prompt", |_| Message::user("Hello.")))
        .prompt(both.argument("arg1", "One.").argument("arg2", "Two."))
        .prompt(embedding.argument("resourceUri", "A URI."))
        .prompt(prompt("test_prompt_with_image", |_| {
            Message::user("Look.").with(test_image_content())
        }))
}

async fn passes(side: &[&str], scenario: &str) {
    let (mut suite, folder) =
        (Command::new(installed(".bin/conformance")), tempfile::tempdir().unwrap());
    let output = suite
        .args(side)
        .args(["--scenario", scenario])
        .current_dir(&folder)
        .output()
        .await
        .unwrap();
    let report =
        [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned()).concat();
    let summary = report.lines().find(|line| line.starts_with("Passed: ")).unwrap_or_default();
    println!("{} {scenario}: {summary}", side[0]);
    let passed = summary.contains(" 0 failed, 0 warnings") && !summary.starts_with("Passed: 0");
    assert!(output.status.success() && passed, "{scenario}:\n{report}");
}

#[tokio::test]
#[ignore = "needs the MCP conformance suite: `.ci/run mcp`"]
async fn our_server_passes_the_conformance_scenarios() {
    let schema = json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"type": "object", "properties": {"city": {"type": "string"}}}},
        "properties": {"address": {"$ref": "#/$defs/address"}},
        "additionalProperties": false,
    });
    let modern =
        Tool::new("json_schema_2020_12_tool", "Take an address.", schema, async |_, _| Ok(()));
    let tools = tools![
        test_simple_text,
        test_image_content,
        test_audio_content,
        test_embedded_resource,
        test_multiple_content_types,
        test_error_handling,
        test_tool_with_progress,
        test_reconnection,
    ];
    // The suite has no way to send a token.
    let server = with_library(Server::new(tools.with(modern.unwrap()).with(forms())));
    let server = server.http(Http::default().without_token()).await.unwrap();

    for scenario in [
        "server-initialize",
        "ping",
        "tools-list",
        "tools-call-simple-text",
        "tools-call-image",
        "tools-call-audio",
        "tools-call-embedded-resource",
        "tools-call-mixed-content",
        "tools-call-error",
        "tools-call-with-progress",
        "json-schema-2020-12",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
        "tools-call-elicitation",
        "elicitation-sep1034-defaults",
        "elicitation-sep1330-enums",
        "resources-list",
        "resources-read-text",
        "resources-read-binary",
        "resources-templates-read",
        "resources-subscribe",
        "resources-unsubscribe",
        "prompts-list",
        "prompts-get-simple",
        "prompts-get-with-args",
        "prompts-get-embedded-resource",
        "prompts-get-with-image",
        "server-sse-polling",
    ] {
        passes(&["server", "--url", server.url()], scenario).await;
    }
}

/// Connects, signs in as a browser would, and calls each tool. The suite judges what it sees.
async fn be_the_client(scenario: &str, url: &str) -> Result<()> {
    let context = std::env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into());
    let context: Value = serde_json::from_str(&context)?;
    let person = OAuth::new(crate::oauth::browse);
    let oauth = match context["client_id"].as_str().zip(context["client_secret"].as_str()) {
        Some((id, secret)) if scenario.contains("credentials") => {
            OAuth::client_credentials(id, secret)
        }
        Some((id, secret)) => person.client_id(id).client_secret(secret),
        None => person.metadata_url("https://conformance-test.local/client-metadata.json"),
    };
    let server = Client::http(url).oauth(oauth).connect().await?;
    let agent = agent(&server).human_channel(async |_| Ok(String::new()));
    for name in server.tools().names() {
        let arguments = if name == "add_numbers" { json!({"a": 2, "b": 3}) } else { json!({}) };
        agent.call(ToolCall::new(name, arguments)).await?;
    }
    server.close().await;
    Ok(())
}

/// The suite runs this same test as the client.
#[tokio::test]
#[ignore = "needs the MCP conformance suite: `.ci/run mcp`"]
async fn our_client_passes_the_conformance_scenarios() {
    if let Ok(scenario) = std::env::var("MCP_CONFORMANCE_SCENARIO") {
        let ended = be_the_client(&scenario, &std::env::args().next_back().unwrap()).await;
        let must_fail = ["auth/scope-retry-limit", "auth/resource-mismatch"].contains(&&*scenario);
        return assert_eq!(ended.is_err(), must_fail, "{ended:?}");
    }
    let us = std::env::current_exe().unwrap();
    let command = format!("{} --ignored our_client_passes_the_conformance", us.display());
    for scenario in [
        "initialize",
        "tools_call",
        "elicitation-sep1034-client-defaults",
        "sse-retry",
        "auth/metadata-default",
        "auth/metadata-var1",
        "auth/metadata-var2",
        "auth/metadata-var3",
        "auth/basic-cimd",
        "auth/scope-from-www-authenticate",
        "auth/scope-from-scopes-supported",
        "auth/scope-omitted-when-undefined",
        "auth/scope-step-up",
        "auth/scope-retry-limit",
        "auth/token-endpoint-auth-basic",
        "auth/token-endpoint-auth-post",
        "auth/token-endpoint-auth-none",
        "auth/pre-registration",
        "auth/2025-03-26-oauth-metadata-backcompat",
        "auth/2025-03-26-oauth-endpoint-fallback",
        "auth/resource-mismatch",
        "auth/offline-access-scope",
        "auth/offline-access-not-supported",
        "auth/client-credentials-basic",
    ] {
        passes(&["client", "--command", &command], scenario).await;
    }
}
