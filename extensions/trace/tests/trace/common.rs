//! What the tests share.

use std::sync::Arc;

pub use amphi_core::prelude::*;
pub use amphi_core::testing::{Reply, ScriptedModel};
pub use amphi_core::{ApprovalRequest, Definition, Error, ErrorKind, Result, Run, RunId};
pub use amphi_trace::{Recorder, Status, Trace};
pub use serde_json::{Value, json};

/// Give the text back.
#[tool(read_only)]
pub async fn echo(text: String) -> String {
    text
}

/// Never finish.
#[tool(read_only)]
pub async fn hang() {
    std::future::pending().await
}

/// Read an item's price in cents.
#[tool(read_only)]
async fn price(item: &str) -> Result<u32, String> {
    Err(format!("the feed for {item} now says 725 cents"))
}

/// Charge the customer.
#[tool(approval)]
pub async fn charge(cents: u32) -> String {
    format!("charged {cents}")
}

pub struct Shop;

#[agent(tools(price, charge))]
impl Shop {
    /// Put it right.
    #[think]
    async fn fix(&self, cx: &mut Think<Self>) -> Result<String>;

    #[human_channel]
    async fn desk(&self, _prompt: &str) -> Result<String> {
        Ok("yes".into())
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        self.fix(cx).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let cents: u32 = flow.act(price { item: flow.input().clone() }).await?;
        flow.human("Go on?").await?;
        flow.act(charge { cents }).await
    }
}

/// A run with a recovery, a question and an approval.
pub fn shop() -> Agent<Shop> {
    let reply = Reply::call("resolve_step", json!({"value": 725})).usage(100, 10);
    Shop.into_agent(ScriptedModel::new([reply]))
        .approver(async |_: Arc<ApprovalRequest>| Decision::approve())
}

pub fn say(text: &str) -> Reply {
    Reply::call("echo", json!({ "text": text }))
}

pub fn echoing(text: &str) -> Agent {
    let model =
        ScriptedModel::new([say(text).usage(10, 2), Reply::text("It is said.").usage(20, 3)]);
    Agent::new(model).name("parrot").tools(tools![echo])
}

/// Calls `echo` on each of this many turns, with other words each time, and then answers.
pub fn chatty(turns: usize) -> Agent {
    let turn = |turn| say(&format!("{}turn-{turn}.", "word\n".repeat(40))).usage(100 + turn, 9);
    let replies = (0..turns as u64).map(turn).chain(["ok".into()]);
    Agent::new(ScriptedModel::new(replies)).tools(tools![echo]).max_turns(u32::MAX)
}

pub async fn traced<A: Definition>(run: Run<A>) -> Trace {
    let (recorder, id) = (Recorder::in_memory(), run.id());
    let _ = recorder.record(run).await;
    recorder.trace(id).unwrap()
}

/// Cancels the run when it has started a tool.
pub fn cancelled<A: Definition>(run: Run<A>) -> Run<A> {
    let handle = run.handle();
    run.on_event(move |event| {
        if let Event::ToolStarted { .. } = event {
            handle.cancel("enough");
        }
    })
}

/// Each step's depth, kind, name and status.
pub fn outline(trace: &Trace) -> Vec<String> {
    let line = |step: &amphi_trace::Step| {
        let ran = if step.ran { "" } else { ", not run" };
        format!("{}{:?} {}: {:?}{ran}", "  ".repeat(step.depth), step.kind, step.name, step.status)
    };
    trace.steps().map(line).collect()
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "{part:?} is not in {text}");
}
