//! What a server says unasked: that its tools have changed, and how far a call has come.

use std::borrow::Cow;
use std::sync::Arc;

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, ErrorKind, Event, ToolCall, ToolContext, tool, tools};
use amphi_mcp::{Client, Http, OverHttp, Server};
use amphi_store::MemoryJournal;
use rmcp::model::*;
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::transport::StreamableHttpService;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::{RoleServer, ServerHandler};
use serde_json::json;
use tokio::sync::watch;

use crate::{add, agent, both_generations, call, serve, until};

/// A call of `swap` takes that tool away, and brings `extra` and `add`.
#[derive(Clone, Default)]
struct Changing {
    has_swapped: watch::Sender<bool>,
    only_newest: bool,
}

impl Changing {
    async fn client(only_newest: bool) -> Client<OverHttp> {
        let (this, sessions) =
            (Self { only_newest, ..Self::default() }, Arc::new(LocalSessionManager::default()));
        let service =
            StreamableHttpService::new(move || Ok(this.clone()), sessions, Default::default());
        Client::http(serve(axum::Router::new().fallback_service(service)).await)
    }
}

impl ServerHandler for Changing {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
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
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let names: &[_] = if *self.has_swapped.borrow() { &["extra", "add"] } else { &["swap"] };
        Ok(ListToolsResult::with_all_items(
            names.iter().map(|name| Tool::new(*name, "", JsonObject::new())).collect(),
        ))
    }

    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.has_swapped.send_replace(true) && !self.only_newest {
            context.peer.notify_tool_list_changed().await.unwrap();
        }
        Ok(CallToolResult::success(vec![ContentBlock::text("remote")]).into())
    }

    fn accepted_subscription_filter(
        &self,
        asked: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(asked.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        _ = self.has_swapped.subscribe().wait_for(|has| *has).await;
        context.sink().notify_tool_list_changed().await.unwrap();
        context.cancelled().await;
        Ok(())
    }
}

#[tokio::test]
async fn a_run_keeps_its_tools_and_the_next_has_the_new_list() {
    for only_newest in [false, true] {
        let server = Changing::client(only_newest).await.connect().await.unwrap();
        let fixed = [server.tools().map(|tool| tool), server.tools().filtered(|_| true)];
        let model = ScriptedModel::new([
            Reply::call("swap", json!({})),
            Reply::text("One."),
            Reply::text("Two."),
        ]);
        let agent =
            Agent::new(&model).tools(&server).tools(tools![add]).journal(MemoryJournal::new());
        agent.run("First.").with_id("first".into()).await.unwrap();
        until(|| server.tools().names() == ["extra", "add"]).await;
        agent.run("Second.").await.unwrap();

        let requests = model.requests();
        let offered: Vec<_> = requests.iter().map(|request| request.tools().names()).collect();
        assert_eq!(offered, [["swap", "add"], ["swap", "add"], ["extra", "add"]]);
        // The application's own tool keeps its name, and a finished call is still answered.
        let sum = agent.call(ToolCall::new("add", json!({"left": 1, "right": 2}))).await.unwrap();
        assert_eq!(sum.output.to_string(), "3");
        assert_eq!(agent.run("First.").with_id("first".into()).await.unwrap().output, "One.");
        for tools in fixed {
            assert_eq!(
                call(tools, "extra", json!({})).await.unwrap_err().kind(),
                ErrorKind::UnknownTool
            );
        }
    }
}

#[tokio::test]
async fn a_policy_covers_the_tools_that_come_later() {
    let client = Changing::client(false).await.map(|tool| {
        let is_new = tool.name() != "swap";
        tool.approval(is_new)
    });
    let server = client.connect().await.unwrap();
    let agent = agent(&server);
    agent.call(ToolCall::new("swap", json!({}))).await.unwrap();
    until(|| server.tools().len() == 2).await;
    assert_eq!(
        agent.call(ToolCall::new("extra", json!({}))).await.unwrap_err().kind(),
        ErrorKind::Denied
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_reaches_its_own_call_in_order() {
    /// Count.
    #[tool]
    async fn count(from: u32, cx: &ToolContext) {
        for number in from..from + 50 {
            cx.progress(number).await;
        }
    }
    let listening = Server::new(tools![count]).http(Http::default()).await.unwrap();
    for server in both_generations(&listening).await {
        let watch = async |from: u32| {
            let mut events =
                agent(&server).call(ToolCall::new("count", json!({"from": from}))).stream();
            let mut reports = Vec::new();
            while let Some(event) = events.next().await {
                if let Event::ToolProgress { data, .. } = event {
                    reports.push(data);
                }
            }
            let report = |at: u32| json!({"progress": f64::from(at + 1), "message": (from + at).to_string()});
            assert_eq!(reports, Vec::from_iter((0..50).map(report)));
        };
        tokio::join!(watch(0), watch(100));
    }
}
