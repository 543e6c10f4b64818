//! Our server over HTTP.

use std::sync::{Arc, Mutex};

use amphi_core::testing::ScriptedModel;
use amphi_core::{
    Action, Agent, ApprovalRequest, Decision, ErrorKind, Extension, Guard, Result, RunContext,
    Tool, ToolCall, ToolOutput, Verdict, tool, tools,
};
use amphi_mcp::{Client, Connection, Http, Listening, Server};
use amphi_toolbox::Toolbox;
use rmcp::model::{CallToolRequestParams, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, RunningService, serve_client_with_lifecycle};
use rmcp::transport::StreamableHttpClientTransport;
use serde_json::{Value, json};

use crate::{add, agent, call, says, until};

#[derive(serde::Serialize, schemars::JsonSchema)]
struct Page {
    rows: Vec<String>,
}

/// Search.
///
/// Guidelines:
///     - Search before you answer.
#[tool]
fn search(language: Option<String>, limit: Option<i32>) -> Page {
    Page { rows: vec![format!("{language:?} {limit:?}")] }
}

/// Refund an amount.
#[tool(approval)]
fn refund(amount: u32) -> String {
    format!("refunded {amount}")
}

async fn connect(listening: &Listening) -> Connection {
    Client::http(listening.url()).token(listening.token().unwrap()).connect().await.unwrap()
}

/// A client that is not ours, in each generation of the protocol.
async fn strangers(listening: &Listening) -> [RunningService<rmcp::RoleClient, ()>; 2] {
    let open = async |mode| {
        let transport = StreamableHttpClientTransport::from_uri(listening.url());
        serve_client_with_lifecycle((), transport, mode).await.unwrap()
    };
    let preferred_versions = vec![ProtocolVersion::LATEST];
    [
        open(ClientLifecycleMode::Initialize).await,
        open(ClientLifecycleMode::Discover { preferred_versions }).await,
    ]
}

fn request(name: &'static str, arguments: Value) -> CallToolRequestParams {
    CallToolRequestParams::new(name).with_arguments(serde_json::from_value(arguments).unwrap())
}

#[tokio::test]
async fn tools_are_listed_with_plain_schemas_and_hints() {
    let server =
        Server::new(tools![add, search]).http(Http::default().without_token()).await.unwrap();
    for client in strangers(&server).await {
        let listed = serde_json::to_value(client.list_all_tools().await.unwrap()).unwrap();
        assert_eq!(listed[0]["annotations"]["readOnlyHint"], true);
        assert_eq!(listed[1]["annotations"]["readOnlyHint"], false);
        assert_eq!(listed[1]["outputSchema"]["required"], json!(["rows"]));
        // Some clients refuse a list of types, and some validators refuse `nullable`.
        assert_eq!(listed[1]["inputSchema"]["properties"]["language"], json!({"type": "string"}));
        assert_eq!(listed[1]["inputSchema"]["properties"]["limit"]["type"], "integer");
        assert!(!listed.to_string().contains("nullable"));
        assert!(
            client.peer_info().unwrap().instructions.as_ref().unwrap().contains("Search before")
        );

        let found =
            client.call_tool(request("search", json!({"language": null, "limit": 2}))).await;
        assert_eq!(found.unwrap().structured_content, Some(json!({"rows": ["None Some(2)"]})));
        let invalid = client.call_tool(request("add", json!({"left": 1}))).await.unwrap();
        assert_eq!(invalid.is_error, Some(true));
        let unknown = client.call_tool(request("nothing", json!({}))).await.unwrap_err();
        assert!(unknown.to_string().contains("-32602"), "{unknown}");
    }
}

#[tokio::test]
async fn hooks_guards_and_approvals_apply() {
    struct Rules;
    impl Guard for Rules {
        async fn check(&self, _: &RunContext, action: &Action) -> Result<Verdict> {
            let is_large = action.arguments["amount"].as_u64() > Some(100);
            Ok(if is_large { Verdict::Refuse("too large".into()) } else { Verdict::Allow })
        }
    }
    impl Extension for Rules {
        async fn after_tool(
            &self,
            _: &RunContext,
            _: &ToolCall,
            result: &mut Result<ToolOutput>,
        ) -> Result<()> {
            result.iter_mut().for_each(|output| *output = format!("{output}!").into());
            Ok(())
        }
    }
    let approver = |request: Arc<ApprovalRequest>| async move {
        if request.arguments["amount"] == 13 {
            Decision::deny("unlucky")
        } else {
            Decision::approve()
        }
    };
    let agent = agent(tools![refund]).guard(Rules).extension(Rules).approver(approver);
    let listening = Server::for_agent(agent).http(Http::default()).await.unwrap();
    let server = connect(&listening).await;

    let refund = |amount: u32| call(&server, "refund", json!({"amount": amount}));
    assert_eq!(refund(5).await.unwrap(), "refunded 5!".into());
    says(&refund(500).await.unwrap_err(), "too large");
    says(&refund(13).await.unwrap_err(), "unlucky");

    // These clients cannot ask their user.
    let unattended =
        Server::new(tools![refund]).http(Http::default().without_token()).await.unwrap();
    for client in strangers(&unattended).await {
        let result = client.call_tool(request("refund", json!({"amount": 5}))).await.unwrap();
        assert_eq!(result.is_error, Some(true));
        assert!(result.content[0].as_text().unwrap().text.contains("denied"));
    }
}

#[tokio::test]
async fn a_whole_agent_is_served_as_a_tool() {
    let ask = Agent::new(ScriptedModel::new(["Paris."])).into_tool("ask", "Ask a geographer.");
    let listening = Server::new(ask).http(Http::default()).await.unwrap();
    let answer = call(connect(&listening).await, "ask", json!({"input": "The capital of France?"}));
    assert_eq!(answer.await.unwrap(), "Paris.".into());
}

#[tokio::test]
async fn a_served_agent_is_not_listed_as_safe_to_repeat() {
    let ask = agent(tools![refund]).into_tool("ask", "Ask for a refund.");
    let listening = Server::new(ask).http(Http::default().without_token()).await.unwrap();
    for client in strangers(&listening).await {
        let listed = serde_json::to_value(client.list_all_tools().await.unwrap()).unwrap();
        assert_eq!(listed[0]["annotations"]["idempotentHint"], false);
        assert_eq!(listed[0]["annotations"]["readOnlyHint"], false);
    }
}

#[tokio::test]
async fn a_client_can_edit_the_files_that_it_has_read() {
    let project = tempfile::tempdir().unwrap();
    let files = Toolbox::new(project.path()).unwrap().files();
    let listening = Server::new(files).http(Http::default().without_token()).await.unwrap();
    let [first, sessionless] = strangers(&listening).await;
    let [second, another] = strangers(&listening).await;
    let listed = serde_json::to_string(&another.list_all_tools().await.unwrap()).unwrap();
    assert_eq!(listed.matches("files_read").count(), 3);

    let clients = [first, sessionless, second, another];
    for (number, client) in clients.iter().enumerate() {
        let (old, new) = (number.to_string(), format!("after {number}"));
        std::fs::write(project.path().join("file"), &old).unwrap();
        let mut edit = json!({"file_path": "file", "old_string": old, "new_string": new});
        let read =
            client.call_tool(request("read_file", json!({"file_path": "file"}))).await.unwrap();
        for other in clients.iter().filter(|other| !std::ptr::eq(*other, client)) {
            let refused = other.call_tool(request("edit_file", edit.clone())).await.unwrap();
            assert_eq!(refused.is_error, Some(true));
        }
        // Without a session, a client is told a handle.
        assert_eq!(read.content.len(), 1 + number % 2);
        if let Some(notice) = read.content.get(1) {
            edit["files_read"] = notice.as_text().unwrap().text.rsplit([' ', ']']).nth(1).into();
        }
        client.call_tool(request("edit_file", edit)).await.unwrap();
    }
    assert_eq!(std::fs::read_to_string(project.path().join("file")).unwrap(), "after 3");
}

#[tokio::test]
async fn http_is_for_loopback_a_token_and_its_own_origin() {
    let settings =
        Http::default().allow_origin("https://app.example:443").allow_host("tools.example");
    let listening = Server::new(tools![add]).http(settings).await.unwrap();
    let (url, token) = (listening.url(), listening.token().unwrap());
    assert!(url.starts_with("http://127.0.0.1:"));
    assert!(!format!("{listening:?}").contains(token));

    let hello = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}});
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    for (token, header, value, status) in [
        (token, "x-nothing", "", 200),
        ("", "x-nothing", "", 401),
        (&token[1..], "x-nothing", "", 401),
        (token, "origin", url.trim_end_matches("/mcp"), 200),
        (token, "origin", "https://app.example", 200),
        (token, "origin", "https://other.example", 403),
        (token, "origin", "http://localhost:1", 403),
        (token, "host", "tools.example", 200),
        (token, "host", "other.example", 403),
    ] {
        let request =
            http.post(url).bearer_auth(token).header(header, value).body(hello.to_string());
        let request = request.header("content-type", "application/json");
        let response = request.header("accept", "application/json, text/event-stream").send().await;
        assert_eq!(response.unwrap().status(), status, "{header}: {value}");
    }
    assert_eq!(Client::http(url).connect().await.unwrap_err().kind(), ErrorKind::Auth);
}

#[tokio::test]
async fn a_message_past_the_limit_is_refused_and_the_server_goes_on() {
    let listening = Server::new(tools![add]).http(Http::default()).await.unwrap();
    let client = connect(&listening).await;

    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = http.post(listening.url()).bearer_auth(listening.token().unwrap());
    let request = request.header("content-type", "application/json");
    let request = request.header("accept", "application/json, text/event-stream");
    let refused = request.body(vec![b' '; (16 << 20) + 1]).send().await.unwrap();
    assert_eq!(refused.status(), 413);
    crate::call(&client, "add", json!({"left": 1, "right": 2})).await.unwrap();
}

#[tokio::test]
async fn bad_settings_are_refused_at_the_start() {
    says(
        &Server::new(tools![add]).http(Http::default().token("\n")).await.unwrap_err(),
        "not empty",
    );
    let twice = tools![add].with(tools![add]);
    says(&Server::new(twice).http(Http::default()).await.unwrap_err(), "two tools are named `add`");
}

#[tokio::test]
async fn a_call_ends_when_its_client_cancels_or_the_server_stops() {
    let held = Arc::new(Mutex::new(Vec::new()));
    let contexts = held.clone();
    let wait = Tool::new("wait", "Wait.", json!({"type": "object"}), move |_, cx| {
        contexts.lock().unwrap().push(cx);
        std::future::pending::<Result<()>>()
    });
    let listening = Server::new(wait.unwrap()).http(Http::default()).await.unwrap();
    let server = connect(&listening).await;
    let begun = async |count| until(|| held.lock().unwrap().len() == count).await;
    let ended = async |index: usize| until(|| held.lock().unwrap()[index].is_cancelled()).await;

    tokio::select! {
        result = call(&server, "wait", json!({})) => panic!("{result:?}"),
        () = begun(1) => {}
    }
    ended(0).await;

    let stop = async {
        begun(2).await;
        drop(listening);
    };
    let (result, ()) = tokio::join!(call(&server, "wait", json!({})), stop);
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    says(&error, "the MCP server `127.0.0.1:");
    ended(1).await;
}
