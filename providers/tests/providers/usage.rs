//! Tokens count even if their reply is never finished.

use amphi_core::{Agent, Delta, Event};
use serde_json::{Value, json};

use crate::fixtures::{framed, saying_events};
use crate::question;
use crate::server::{End, Server};

const ANTHROPIC: &str = "anthropic:claude-sonnet-4-5";

/// Five pieces of text, and no last event.
fn unfinished(protocol: &str) -> Vec<Value> {
    let mut events = saying_events(protocol, &["a", "b", "c", "d", "e"]);
    events.pop();
    if protocol == "anthropic" {
        let usage = json!({"input_tokens": 10, "cache_read_input_tokens": 20, "output_tokens": 1});
        events.insert(0, json!({"type": "message_start", "message": {"usage": usage}}));
    }
    events
}

#[tokio::test]
async fn each_new_count_is_passed_on_once() {
    let then = |protocol, last| [unfinished(protocol), vec![last]].concat();
    let counted = json!({"choices": [], "usage": {"prompt_tokens": 30, "completion_tokens": 5}});
    let failed = json!({"type": "response.failed", "response": {
        "error": {"message": "no"}, "usage": {"input_tokens": 30, "output_tokens": 5},
    }});
    let running = vec![(0, 2), (0, 9), (0, 16), (0, 23), (0, 30)];
    for (spec, events, expected) in [
        (ANTHROPIC, unfinished("anthropic"), vec![(30, 1)]),
        ("gemini:gemini-3-flash", unfinished("gemini"), running),
        ("openai-chat:gpt-4o", unfinished("chat"), vec![]),
        ("openai-chat:gpt-4o", then("chat", counted), vec![(30, 5)]),
        ("openai:gpt-5", then("responses", failed), vec![(30, 5)]),
    ] {
        let server = Server::new([framed("chat", &events).then(End::Reset)]).await;
        let (model, mut counts) = (server.model(spec).max_retries(0).build().unwrap(), Vec::new());
        let note = |delta: Delta<'_>| {
            if let Delta::Usage(usage) = delta {
                counts.push((usage.input, usage.output));
            }
        };
        model.stream(&question(), note).await.unwrap_err();
        assert_eq!(counts, expected, "{spec}");
    }
}

#[tokio::test]
async fn a_run_counts_a_reply_once_however_it_ends() {
    let stop = json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}});
    let whole = [unfinished("anthropic"), vec![stop]].concat();
    for (events, end) in [
        (whole, End::Properly),
        (unfinished("anthropic"), End::Reset),
        (unfinished("anthropic"), End::Stall),
    ] {
        let server = Server::new([framed("anthropic", &events).then(end.clone())]).await;
        let agent = Agent::new(server.model(ANTHROPIC).build().unwrap());
        let mut run = agent.run("Hi").stream();
        let usage = loop {
            match run.next().await.unwrap() {
                Event::TextDelta { .. } if end == End::Stall => run.handle().cancel("enough"),
                Event::RunCompleted { usage, .. }
                | Event::RunFailed { usage, .. }
                | Event::RunCancelled { usage, .. } => break usage,
                _ => {}
            }
        };
        assert_eq!((usage.input, usage.output, usage.model_calls), (30, 1, 1));
    }
}
