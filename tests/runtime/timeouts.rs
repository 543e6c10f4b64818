//! Which time counts against a tool's timeout and a run's limit.

use std::sync::Arc;
use std::time::Duration;

use amphi::ApprovalRequest;
use tokio::time::sleep;

use crate::common::*;

const MINUTE: Duration = Duration::from_secs(60);

/// Work in small pieces, for 30 ms in all.
#[tool(timeout = "1s")]
async fn piecework() -> String {
    for _ in 0..3 {
        sleep(Duration::from_millis(10)).await;
    }
    "whole".into()
}

/// Ask a person, and then work for this many seconds.
#[tool(timeout = "2s")]
async fn consult(seconds: u64, cx: &ToolContext) -> Result<String> {
    cx.request_approval("May I?").await?;
    sleep(Duration::from_secs(seconds)).await;
    Ok("whole".into())
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_is_away_costs_a_tool_no_time() {
    let calls = sum(1, 1).and_call("piecework", json!({}));
    let agent = Agent::new(ScriptedModel::new([calls, "done".into()]));
    let mut events = agent.tools(tools![add, piecework]).run("go").stream();
    while events.next().await.is_some() {
        sleep(MINUTE).await;
    }
    assert_eq!(results(&events.await.unwrap().messages), ["2", "whole"]);
}

#[tokio::test(start_paused = true)]
async fn a_persons_time_does_not_count_and_the_tools_own_still_does() {
    let slow = async |_: Arc<ApprovalRequest>| (sleep(MINUTE).await, Decision::approve()).1;
    let agent = Agent::new(silent()).tools(tools![consult]).approver(slow);
    let consult = |seconds: u64| agent.call(ToolCall::new("consult", json!({"seconds": seconds})));
    assert_eq!(consult(1).await.unwrap().output.to_string(), "whole");
    assert_has(consult(3).await.unwrap_err(), "2s");
}

struct Spins;

#[agent]
impl Spins {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        loop {
            flow.record("nothing", async || Ok(())).await?;
        }
    }
}

#[tokio::test]
async fn the_time_limit_ends_a_loop_of_steps_that_never_wait() {
    let agent = Spins.into_agent(silent()).time_limit(Duration::from_millis(20));
    assert_eq!(agent.run("go").await.unwrap_err().kind(), ErrorKind::TimeLimit);
}

/// Leave a mark from a thread.
#[tool]
fn stamp(cx: &ToolContext) {
    Trail::of(cx).push("stamped");
}

#[test]
fn a_sync_call_that_waits_for_a_thread_does_not_begin_after_a_cancel() {
    let runtime =
        tokio::runtime::Builder::new_current_thread().max_blocking_threads(1).enable_all().build();
    let (trail, (release, held)) = (Trail::default(), std::sync::mpsc::channel::<()>());
    runtime.unwrap().block_on(async {
        tokio::task::spawn_blocking(move || held.recv());
        let agent = Agent::new(silent()).tools(tools![stamp]);
        let run = agent.call(ToolCall::new("stamp", json!({}))).data(trail.clone());
        let handle = run.handle();
        let cancel = async {
            sleep(Duration::from_millis(50)).await;
            handle.cancel("stop");
            drop(release);
        };
        let (ended, ()) = tokio::join!(run.into_future(), cancel);
        assert_eq!(ended.unwrap_err().kind(), ErrorKind::Cancelled);
        tokio::task::spawn_blocking(|| ()).await.unwrap();
    });
    assert!(trail.get().is_empty());
}
