//! Our client, against a server that is not ours and does what real ones do.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, ErrorKind, Image, Part, ToolCall, ToolOutput};
use amphi_mcp::{Client, OverHttp};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::transport::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{RoleServer, ServerHandler};
use serde_json::{Value, json};

use crate::{agent, all_end, call, says, serve, until};

/// Lists one tool a page. A call answers with its `reply` argument, stalls if that is `stall`, and
/// otherwise shows what it was sent.
#[derive(Clone, Default)]
struct Stranger {
    tools: Vec<Value>,
    only_newest: bool,
    log: Arc<Mutex<Vec<&'static str>>>,
}

impl Stranger {
    fn with(names: &[&str]) -> Self {
        let tools =
            names.iter().map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
        Self { tools: tools.collect(), ..Self::default() }
    }

    async fn client(&self) -> Client<OverHttp> {
        let (this, sessions) = (self.clone(), Arc::new(LocalSessionManager::default()));
        let service =
            StreamableHttpService::new(move || Ok(this.clone()), sessions, Default::default());
        Client::http(serve(axum::Router::new().fallback_service(service)).await)
    }

    async fn logs(&self, entry: &str) {
        until(|| self.log.lock().unwrap().contains(&entry)).await;
    }
}

impl ServerHandler for Stranger {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        if self.only_newest {
            vec![ProtocolVersion::LATEST].into()
        } else {
            ProtocolVersion::KNOWN_VERSIONS.into()
        }
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let index: usize = page.and_then(|page| page.cursor?.parse().ok()).unwrap_or(0);
        let tool = serde_json::from_value(self.tools[index].clone()).unwrap();
        let next_cursor = (index + 1 < self.tools.len()).then(|| (index + 1).to_string());
        Ok(ListToolsResult { next_cursor, ..ListToolsResult::with_all_items(vec![tool]) })
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::from(request.arguments.unwrap_or_default());
        let result = match &arguments["reply"] {
            Value::Null => {
                CallToolResult::structured(json!({"name": request.name, "got": arguments}))
            }
            reply if reply == "stall" => {
                self.log.lock().unwrap().push("stalling");
                context.ct.cancelled().await;
                self.log.lock().unwrap().push("cancelled");
                return Err(ErrorData::internal_error("cancelled", None));
            }
            reply => serde_json::from_value(reply.clone())
                .map_err(|_| ErrorData::invalid_params("no", None))?,
        };
        Ok(result.into())
    }
}

#[tokio::test]
async fn every_page_joins_an_agent_under_names_that_providers_accept() {
    let long = "x".repeat(80);
    let client = Stranger::with(&["files.read", "a/b", "a_b", &long, "drop"]).client().await;
    let server = client.prefix("my_").except(["drop"]).connect().await.unwrap();
    let tools = server.tools();
    let [dotted, clashing, plain, cut] = tools.names()[..] else { panic!("{tools:?}") };
    assert_eq!((dotted, plain, cut.len()), ("my_files_read", "my_a_b", 64));

    let model = ScriptedModel::new([Reply::call(clashing, json!({})), Reply::text("Done.")]);
    let outcome = Agent::new(model).tools(server).run("Go.").await.unwrap();
    let result = outcome.messages[2].tool_results().next().unwrap().text();
    assert_eq!(serde_json::from_str::<Value>(&result).unwrap(), json!({"name": "a/b", "got": {}}));
}

#[tokio::test]
async fn a_filter_that_names_no_tool_is_an_error() {
    let client = Stranger::with(&["read", "delete"]).client().await;
    assert_eq!(client.clone().only(["read"]).connect().await.unwrap().tools().names(), ["read"]);
    says(&client.clone().only(["reed"]).connect().await.unwrap_err(), "no tool `reed`");
    says(&client.except(["delet"]).connect().await.unwrap_err(), "no tool `delet`");
}

#[tokio::test]
async fn a_foreign_pattern_is_left_to_the_server() {
    let email = json!({"type": "string", "pattern": r"^(?!\.).+@.+$"});
    let mail = json!({"name": "mail", "inputSchema": {"properties": {"to": email, "date": {"type": "string"}}}});
    let server = Stranger { tools: vec![mail], ..Stranger::default() }
        .client()
        .await
        .connect()
        .await
        .unwrap();
    let to = &server.tools().specs()[0].input_schema["properties"]["to"];
    assert_eq!(to["description"], r"Must match /^(?!\.).+@.+$/.");
    // A model in strict mode writes `null` for what it would leave out.
    let sent = call(&server, "mail", json!({"to": "a@b", "date": null})).await.unwrap();
    assert_eq!(sent.parse::<Value>().unwrap()["got"], json!({"to": "a@b"}));
    let invalid = call(&server, "mail", json!({"to": []})).await.unwrap_err();
    assert_eq!(invalid.kind(), ErrorKind::InvalidArguments);
}

#[tokio::test]
async fn hints_count_only_from_a_trusted_server() {
    let mut stranger = Stranger::with(&["look"]);
    stranger.tools[0]["annotations"] = json!({"readOnlyHint": true, "idempotentHint": true});
    let client = stranger.client().await;
    for (client, believed) in [(client.clone(), false), (client.trusted(), true)] {
        let policy = client.connect().await.unwrap().tools().get("look").unwrap().policy();
        assert_eq!((policy.read_only, policy.idempotent), (believed, believed));
        assert_eq!(policy.timeout, Some(Duration::from_secs(60)));
    }
}

#[tokio::test]
async fn each_kind_of_result_is_carried_over() {
    let server = Stranger::with(&["tool"]).client().await.connect().await.unwrap();
    let reply = |reply: Value| call(&server, "tool", json!({"reply": reply}));
    let text = |text: &str| json!({"type": "text", "text": text});
    let image = |kind: &str, data: &str| json!({"type": "image", "mimeType": kind, "data": data});

    assert_eq!(reply(json!({"content": []})).await.unwrap(), ToolOutput::Empty);
    assert_eq!(reply(json!({"content": [text("hi")]})).await.unwrap(), "hi".into());
    for copy in ["{ \"n\": 1 }", "1"] {
        let output = reply(json!({"content": [text(copy)], "structuredContent": {"n": 1}})).await;
        assert_eq!(output.unwrap(), json!({"n": 1}).into());
    }
    let both = reply(
        json!({"content": [text("One."), image("image/png", "AQI=")], "structuredContent": {"n": 1}}),
    );
    let expected: Vec<Part> =
        vec!["One.".into(), Image::bytes("image/png", vec![1, 2]).into(), r#"{"n":1}"#.into()];
    assert_eq!(both.await.unwrap(), expected.into());
    for unusable in [image("image/svg+xml", "AQI="), image("image/png", "%")] {
        assert!(
            reply(json!({"content": [unusable]})).await.unwrap().to_string().contains("left out")
        );
    }

    let failed =
        reply(json!({"content": [text("no such row")], "isError": true})).await.unwrap_err();
    assert_eq!((failed.kind(), failed.message()), (ErrorKind::Tool, "no such row"));
    assert_eq!(reply(json!(7)).await.unwrap_err().kind(), ErrorKind::Tool);
}

#[tokio::test]
async fn a_lost_answer_ends_at_the_deadline() {
    let client = Stranger::with(&["tool"]).client().await.timeout(Duration::from_millis(200));
    let server = client.connect().await.unwrap();
    let error = call(&server, "tool", json!({"reply": "stall"})).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutcomeUnknown);
    says(&error, "timed out after 200ms");
}

#[tokio::test]
async fn cancelling_a_run_cancels_its_call_in_both_protocol_generations() {
    for only_newest in [false, true] {
        let stranger = Stranger { only_newest, ..Stranger::with(&["tool"]) };
        let server = stranger.client().await.connect().await.unwrap();
        let run = agent(&server).call(ToolCall::new("tool", json!({"reply": "stall"})));
        tokio::select! {
            ended = run => panic!("{ended:?}"),
            () = stranger.logs("stalling") => {}
        }
        stranger.logs("cancelled").await;
        call(&server, "tool", json!({})).await.unwrap();
    }
}

#[tokio::test]
async fn errors_name_the_cause_and_no_key() {
    let echo = async |request: axum::extract::Request| {
        let said = format!("no {} for {:?}", request.uri(), request.headers()["authorization"]);
        (axum::http::StatusCode::NOT_FOUND, said)
    };
    let address = serve(axum::Router::new().fallback(echo)).await;
    let client =
        Client::http(format!("{address}/key-in-path?key=key-in-query")).token("key-in-header");
    let error = client.clone().connect().await.unwrap_err();
    says(&error, "404");
    says(&error, "for \"Bearer $");
    assert!(!format!("{error:?} {client:?}").contains("key-in"), "{error:?}");

    let server = Stranger::with(&["tool"]).client().await.token("key-in-header");
    let said = json!([{"type": "text", "text": "wrong key: key-in-header"}]);
    let reply = json!({"reply": {"content": said, "isError": true}});
    let failed = call(&server.connect().await.unwrap(), "tool", reply).await.unwrap_err();
    says(&failed, "wrong key: $");

    says(&Client::http("localhost:80").connect().await.unwrap_err(), "not an http or https URL");
    says(&client.header("x", "a\nb").connect().await.unwrap_err(), "header `x`");
    says(
        &Client::stdio("no-such-server").connect().await.unwrap_err(),
        "`no-such-server`: it cannot start",
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_that_fails_to_start_is_quoted_and_leaves_nothing_behind() {
    let script = "sleep 600 >/dev/null 2>&1 & echo \"left $!\" >&2; exit 1";
    let error = Client::stdio("sh").args(["-c", script]).connect().await.unwrap_err();
    says(&error, "Its last output:\nleft ");
    all_end(error.message().rsplit(' ').next().unwrap()).await;

    // The key is cut in two by the limit on what is kept.
    let script = "printf '%s %3985s' \"$KEY\" end >&2; exit 1";
    let talker = Client::stdio("sh").args(["-c", script]).env("KEY", "first-half-second-half");
    let error = talker.connect().await.unwrap_err();
    assert!(error.message().ends_with("end") && !error.message().contains("half"), "{error}");

    let mute = Client::stdio("sleep").args(["600"]).connect_timeout(Duration::from_millis(100));
    says(&mute.connect().await.unwrap_err(), "no answer in 100ms");
}
