//! A tool's retry policy.

use std::time::Duration;

use amphi::MemoryJournal;
use tokio::time::{Instant, sleep};

use crate::common::*;

/// Fail this many times, and then give the key.
#[tool(idempotent, retry = 2, backoff = "1h", timeout = "1s")]
async fn flaky(failures: usize, cx: &ToolContext) -> Result<String> {
    let trail = Trail::of(cx);
    trail.push(cx.idempotency_key());
    match trail.get().len() {
        tries if tries > failures => Ok(cx.idempotency_key()),
        2 => std::future::pending().await,
        _ => Err("not now".into()),
    }
}

fn flake(agent: &Agent, failures: usize, trail: &Trail) -> amphi::Run<amphi::body::Direct> {
    agent
        .call(ToolCall::new("flaky", json!({ "failures": failures })))
        .with_id("r".into())
        .data(trail.clone())
}

#[tokio::test(start_paused = true)]
async fn errors_and_timeouts_are_tried_again_under_one_key_with_a_growing_wait() {
    let (agent, trail, began) =
        (Agent::new(silent()).tools(tools![flaky]), Trail::default(), Instant::now());
    let (events, outcome) = collect(flake(&agent, 2, &trail)).await;
    assert_eq!(trail.get(), vec![outcome.unwrap().to_string(); 3]);
    assert_eq!(
        (kinds(&events, "retry").len(), kinds(&events, "tool_")),
        (2, vec!["tool_started".into(), "tool_completed".into()])
    );
    assert!((HOUR * 2..HOUR * 4).contains(&began.elapsed()), "{:?}", began.elapsed());
    assert_has(flake(&agent, 3, &Trail::default()).await.unwrap_err(), "not now");
}

#[tokio::test(start_paused = true)]
async fn the_count_and_the_wait_outlive_a_suspension_and_a_failed_run_gets_another_round() {
    let (agent, trail) =
        (Agent::new(silent()).tools(tools![flaky]).journal(MemoryJournal::new()), Trail::default());
    for (tries, kind) in [
        (1, ErrorKind::Suspended),
        (2, ErrorKind::Suspended),
        (3, ErrorKind::Tool),
        (4, ErrorKind::Suspended),
    ] {
        assert_eq!(
            (flake(&agent, 4, &trail).await.unwrap_err().kind(), trail.get().len()),
            (kind, tries)
        );
        if kind == ErrorKind::Suspended {
            flake(&agent, 4, &trail).await.unwrap_err();
            assert_eq!(trail.get().len(), tries, "it is not yet time");
        }
        sleep(3 * HOUR).await;
    }
    flake(&agent, 4, &trail).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_denial_is_not_tried_again_and_a_side_effect_cannot_be() {
    /// Ask first.
    #[tool(idempotent, retry = 5)]
    async fn asks(cx: &ToolContext) -> Result<()> {
        Trail::of(cx).push("asked");
        cx.request_approval("May I?").await.map(drop)
    }
    let trail = Trail::default();
    let denied = Agent::new(silent())
        .tools(tools![asks])
        .call(ToolCall::new("asks", json!({})))
        .data(trail.clone())
        .await;
    assert_eq!((denied.unwrap_err().kind(), trail.get().len()), (ErrorKind::Denied, 1));
    let unsafe_to_repeat = tools![mark].map(|tool| tool.retry(1, Duration::ZERO));
    assert_has(
        call(unsafe_to_repeat, json!({"label": "x"})).await.unwrap_err(),
        "only if it is read-only or idempotent",
    );
}
