//! What is told of each kind of agent, and what stays on the server.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use amphi::prelude::*;
use amphi::testing::{Reply, ScriptedModel};
use amphi::{Error, ErrorKind, Part, ToolCall};
use serde_json::json;

use crate::client::{Client, refunds, server};

/// Look an order up.
#[tool(read_only)]
async fn look_up(cx: &ToolContext) -> amphi::Result<String> {
    cx.progress("connecting").await;
    Err(Error::other("SECRET database address"))
}

fn failing() -> Agent {
    let thinking = Reply::call("look_up", json!({})).and(Part::Reasoning("thoughts".into()));
    let model =
        ScriptedModel::new([thinking, Reply::error(Error::new(ErrorKind::Auth, "SECRET key"))]);
    Agent::new(model).system("SECRET prompt").tools(tools![look_up])
}

#[tokio::test]
async fn errors_and_the_prompt_stay_on_the_server() {
    let reports = Arc::new(Mutex::new(String::new()));
    let heard = reports.clone();
    let client = Client::new(
        server(failing())
            .on_error(move |error| heard.lock().unwrap().push_str(error.message()))
            .router(),
    );
    let events = client.chat("hi").await.all().await;
    assert_eq!(events.one("tool-output-error")["errorText"], "The call failed.");
    assert_eq!(events.one("error")["errorText"], "The reply failed.");
    assert_eq!(events.one("data-progress")["data"]["data"], "connecting");
    assert_eq!(events.one("reasoning-delta")["delta"], "thoughts");
    let reloads =
        (client.get("/chat/t").await.json().await, client.get("/ag-ui/t").await.json().await);
    assert!(!format!("{}{reloads:?}", events.wire()).contains("SECRET"));
    assert!(reports.lock().unwrap().contains("SECRET key"));
}

#[tokio::test]
async fn the_application_chooses_what_gets_out() {
    let prompt = |event: &Event| match event {
        Event::ModelStarted { system, .. } => Some(system.as_ref()?.text().into()),
        _ => None,
    };
    let open = server(failing())
        .on_error(|_| ())
        .describe_errors(|error| Some(error.to_string()))
        .forward(prompt);
    let wire = Client::new(open.router()).say("hi").await.all().await.wire();
    assert!(
        ["SECRET prompt", "SECRET database", "SECRET key"].iter().all(|it| wire.contains(it)),
        "{wire}"
    );

    let closed = server(failing()).on_error(|_| ()).hide_reasoning().show_calls(|_| false);
    let wire = Client::new(closed.router()).say("hi").await.all().await.wire();
    assert!(["look_up", "thoughts", "connecting"].iter().all(|it| !wire.contains(it)), "{wire}");
}

#[tokio::test]
async fn of_a_nested_agent_only_its_approval_and_its_answer_show() {
    let inner = ScriptedModel::new([
        Reply::text("INNER musing").and_call("refund", json!({"cents": 5})),
        "Inner answer.".into(),
    ]);
    let (inner, count) = refunds(inner);
    let model =
        ScriptedModel::new([Reply::call("billing", json!({"input": "pay"})), "Outer.".into()]);
    let client = Client::new(
        server(Agent::new(model).tools(inner.into_tool("billing", "Handle billing."))).router(),
    );
    let asked = client.chat("hi").await.all().await;
    let request = asked.one("tool-approval-request");
    let calls = asked.of("tool-input-available");
    assert_eq!(
        (&calls[1]["toolCallId"], &calls[1]["input"]),
        (&request["toolCallId"], &json!({"cents": 5}))
    );
    assert_ne!(calls[0]["toolCallId"], calls[1]["toolCallId"]);

    let rest = client.approve(&request["approvalId"], true).await.all().await;
    assert_eq!((&*rest.text(), count.load(SeqCst)), ("Outer.", 1));
    assert_eq!(client.transcript().await, ["hi", "Done.", "Inner answer.", "Outer."]);
    assert!(!(asked.wire() + &rest.wire()).contains("INNER"));
}

#[tokio::test]
async fn a_summary_is_not_a_reply_and_a_repeated_call_id_is_made_unique() {
    let call =
        || Reply::default().and(ToolCall { id: "c".into(), ..ToolCall::new("look_up", json!({})) });
    let model = ScriptedModel::new([call(), "long ".repeat(400).into(), call(), "Second.".into()]);
    let summariser = ScriptedModel::new(["SUMMARY"; 4]);
    let agent = Agent::new(model)
        .tools(tools![look_up])
        .compaction(amphi::Compaction::new(800).keep(1).model(&summariser));
    let client = Client::new(server(agent).router());
    let (first, second) = (client.say("a").await.all().await, client.say("b").await.all().await);
    assert_eq!((&*second.text(), summariser.requests().is_empty()), ("Second.", false));
    assert_eq!(first.one("TOOL_CALL_START")["toolCallId"], "c");
    assert_ne!(second.one("TOOL_CALL_START")["toolCallId"], "c");
}

struct Recoverer;

/// Look in the archive.
#[tool(read_only)]
fn archive() -> &'static str {
    "The order is shipped"
}

#[agent(tools(look_up, archive))]
impl Recoverer {
    /// Find out.
    #[think]
    async fn find(&self, cx: &mut Think<Self>) -> amphi::Result<String>;

    async fn on_agent(&self, cx: &mut Think<Self>) -> amphi::Result<String> {
        self.find(cx).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let status: String = flow.act(look_up {}).await?;
        Ok(format!("{status}. {}", flow.enter_agent("Greet.").await?.len()))
    }
}

#[tokio::test]
async fn a_recovery_stays_on_the_server_and_the_agent_after_it_speaks() {
    let resolve = Reply::call("resolve_step", json!({"value": "shipped"}));
    let model = ScriptedModel::new([
        Reply::text("SECRET failed").and_call("archive", json!({})),
        resolve.clone(),
        resolve,
        "Hello.".into(),
    ]);
    let store = amphi::MemoryJournal::new();
    let client = Client::new(server(Recoverer.into_agent(model)).store(store.clone()).router());
    // The value has no evidence, and a customer is not the one to vouch for it.
    let paused = client.say("hi").await.all().await;
    assert_eq!(paused.one("RUN_FINISHED")["metadata"]["status"], "waiting");
    assert_eq!(paused.one("TOOL_CALL_START")["toolCallName"], "look_up");
    assert!(!paused.wire().contains("shipped") && !paused.wire().contains("SECRET"));

    let wait = amphi::store::Store::open_waits(&store).await.unwrap().remove(0);
    store.resolve(&wait, Decision::approve()).unwrap();
    let rest =
        client.with("last-event-id", &paused.cursor).get("/ag-ui/t/stream").await.all().await;
    assert_eq!((&*rest.text(), rest.of("TOOL_CALL_START").len()), ("Hello.shipped. 6", 0));
}

#[tokio::test]
async fn a_callback_s_panic_fails_one_turn_and_frees_its_conversation() {
    let panicking =
        server(Agent::new(ScriptedModel::new(["Second."]))).on_error(|_| ()).forward(|event| {
            assert!(
                !matches!(event, Event::RunStarted { input, .. } if input.text() == "a"),
                "a callback's bug"
            );
            None
        });
    let client = Client::new(panicking.router());
    assert_eq!(client.say("a").await.all().await.one("RUN_ERROR")["code"], "panic");
    assert_eq!(client.say("b").await.all().await.text(), "Second.");
}
