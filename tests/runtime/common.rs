//! What the tests share.

use std::sync::{Arc, Mutex};

pub use amphi::prelude::*;
pub use amphi::testing::{Reply, ScriptedModel, check_history};
use amphi::{Deltas, Provider, Request, Response};
pub use amphi::{Error, ErrorKind, Result, ToolCall, ToolOutput};
use futures_util::StreamExt;
use proptest::test_runner::{Config, RngSeed};
pub use schemars::JsonSchema;
pub use serde::{Deserialize, Serialize};
pub use serde_json::{Value, json};

/// Add two integers.
#[tool(read_only)]
pub async fn add(left: i64, right: i64) -> i64 {
    left + right
}

/// Never finish.
#[tool]
pub async fn hang() {
    std::future::pending().await
}

/// Note that something was done.
#[tool]
pub async fn mark(label: &str, cx: &ToolContext) -> String {
    Trail::of(cx).push(label);
    format!("marked {label}")
}

/// Things that happened, in order.
#[derive(Clone, Default, Debug)]
pub struct Trail(Arc<Mutex<Vec<String>>>);

impl Trail {
    pub fn of(cx: &amphi::RunContext) -> Arc<Self> {
        cx.data().unwrap_or_default()
    }

    pub fn push(&self, entry: impl ToString) {
        self.0.lock().unwrap().push(entry.to_string());
    }

    pub fn get(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

pub fn sum(left: i64, right: i64) -> Reply {
    Reply::call("add", json!({ "left": left, "right": right }))
}

pub fn marking(label: &str) -> Reply {
    Reply::call("mark", json!({ "label": label }))
}

pub fn silent() -> ScriptedModel {
    ScriptedModel::default()
}

/// A model that works each reply out from its request.
pub fn answering(answer: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Model {
    struct Answering<F>(F);
    impl<F: Fn(&Request) -> Reply + Send + Sync + 'static> Provider for Answering<F> {
        fn name(&self) -> &str {
            "answering"
        }

        async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
            let script = ScriptedModel::new([self.0(request)]);
            script.respond(request, deltas).await
        }
    }
    Model::new(Answering(answer))
}

pub fn outage() -> Error {
    Error::new(ErrorKind::Server, "outage")
}

/// The text of every tool result, in order.
pub fn results(messages: &[Message]) -> Vec<String> {
    messages.iter().flat_map(Message::tool_results).map(|result| result.text().into()).collect()
}

pub fn texts(messages: &[Message]) -> Vec<String> {
    messages.iter().map(|message| message.text().into()).collect()
}

/// Calls the set's first tool, and gives its result or its error as text.
pub async fn call(tools: impl amphi::IntoTools, arguments: Value) -> Result<String, String> {
    let agent = Agent::new(silent()).tools(tools);
    let call = ToolCall::new(agent.tool_set().names()[0], arguments);
    agent
        .call(call)
        .await
        .map(|outcome| outcome.output.to_string())
        .map_err(|error| error.to_string())
}

pub fn input_schema(tools: ToolSet) -> Value {
    tools.specs().remove(0).input_schema
}

pub async fn collect<A: amphi::Definition>(
    run: amphi::Run<A>,
) -> (Vec<Event>, Result<Outcome<A::Output>>) {
    let mut stream = run.stream();
    let events = stream.by_ref().collect().await;
    (events, stream.await)
}

pub fn kind(event: &Event) -> String {
    serde_json::to_value(event).unwrap()["type"].as_str().unwrap().to_owned()
}

/// The kinds of the events that start with `prefix`.
pub fn kinds(events: &[Event], prefix: &str) -> Vec<String> {
    events.iter().map(kind).filter(|kind| kind.starts_with(prefix)).collect()
}

/// The states that the outermost agent moved to.
pub fn states(events: &[Event]) -> Vec<amphi::State> {
    let moved = |event: &Event| match event {
        Event::Transition { meta, to, .. } if meta.step.segments().is_empty() => Some(*to),
        _ => None,
    };
    events.iter().filter_map(moved).collect()
}

/// Cancels the run at its first event of this kind.
pub fn cancel_at<A: amphi::Definition>(run: amphi::Run<A>, at: &'static str) -> amphi::Run<A> {
    let handle = run.handle();
    run.on_event(move |event| {
        if kind(event) == at {
            handle.cancel("stop");
        }
    })
}

/// Drops the run at its first event of this kind, and gives its last event.
pub async fn drop_at<A: amphi::Definition>(run: amphi::Run<A>, at: &str) -> Event {
    let (sender, mut last) = tokio::sync::mpsc::unbounded_channel();
    let keep_last =
        move |event: &Event| _ = event.is_terminal().then(|| sender.send(event.clone()).is_ok());
    let mut events = run.on_event(keep_last).stream();
    while kind(&events.next().await.unwrap()) != at {}
    drop(events);
    last.recv().await.unwrap()
}

/// Declares a workflow without a model, of these tools and this body.
macro_rules! workflow {
    ($name:ident($($tool:ident),*) -> $output:ty, |$flow:ident| $body:block) => {
        struct $name;
        #[agent(tools($($tool),*))]
        impl $name {
            async fn on_workflow(&self, $flow: &mut Flow<Self>) -> Result<$output> $body
        }
    };
}
pub(crate) use workflow;

pub const HOUR: std::time::Duration = std::time::Duration::from_secs(3600);

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
