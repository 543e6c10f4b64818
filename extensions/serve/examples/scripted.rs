//! Scripted agents that say what the helpdesk never does, for the tests in `clients`.

use std::net::SocketAddr;

use amphi::prelude::*;
use amphi::testing::{Reply, ScriptedModel};
use amphi::{Citation, Part};
use amphi_serve::Server;
use amphi_serve::axum::{self, Router};
use serde_json::json;

struct Survey;

#[agent]
impl Survey {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        Ok(format!("You like {}.", flow.human("Which colour?").await?))
    }
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    let cite = |url: Option<&str>| {
        Part::Citation(Citation {
            url: url.map(Into::into),
            title: Some("Terms".into()),
            ..Citation::default()
        })
    };
    let reply = Reply::default().and(Part::Reasoning("Hm.".into())).and("See this.");
    let reply = reply.and(cite(Some("https://example.com"))).and(cite(None));
    let rich = Agent::new(ScriptedModel::new([reply.and(Image::bytes("image/png", vec![1]))]));

    let rivers =
        Agent::new(ScriptedModel::new([Reply::json(json!({"value": ["The Nile", "The Po"]}))]));
    let typed = Server::local(rivers).prepare(async |run, _| Ok(run.output::<Vec<String>>()));

    let checked = Agent::new(ScriptedModel::new(["Wrong.", "Right."])).validator(
        async |_, answer: &String| {
            let is_right = answer == "Right.";
            // A client that comes after a withdrawal never gets the reply.
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            Ok(if is_right { Decision::approve() } else { Decision::deny("it is wrong") })
        },
    );

    let tool = Tool::new("pay", "Pay.", json!({"type": "object"}), async |_, _| Ok("paid"))?;
    let both = Reply::call("pay", json!({"to": "a"})).and_call("pay", json!({"to": "b"}));
    let inner =
        Agent::new(ScriptedModel::new([both, "One is paid.".into()])).tools(tool.approval(true));
    let script = [Reply::call("billing", json!({"input": "Pay."})), "Settled.".into()];
    let nested = Agent::new(ScriptedModel::new(script)).tools(inner.into_tool("billing", "Bill."));

    let ask_staff = async |_, cx: ToolContext| cx.request_approval("staff").await.map(drop);
    let tool =
        Tool::new("pay", "Pay.", json!({"type": "object"}), ask_staff)?.idempotent().approval(true);
    let twice = Agent::new(ScriptedModel::new([Reply::call("pay", json!({}))])).tools(tool);
    let staff = Server::local(twice).may_approve(|_, request| request.question.reason != "staff");

    let routes = Router::new()
        .nest("/staff", staff.router())
        .nest("/rich", Server::local(rich).router())
        .nest("/typed", typed.router())
        .nest("/checked", Server::local(checked).router())
        .nest("/nested", Server::local(nested).router())
        .nest("/survey", Server::local(Survey.into_workflow()).router());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("Listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>()).await?)
}
