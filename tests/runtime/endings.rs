//! However a run is ended, and wherever, it ends cleanly.

use std::time::Duration;

use amphi::{Compaction, Finish, MemoryStore};
use proptest::prelude::*;

use crate::common::*;
use crate::compaction::{Summariser, overflow};
use crate::hooks::{HOOKS, Spy};

/// Take a moment.
#[tool(approval = millis == 3)]
async fn nap(millis: u64) {
    tokio::time::sleep(Duration::from_millis(millis)).await;
}

fn any_reply() -> impl Strategy<Value = Reply> {
    let call = prop_oneof![
        4 => (0..4u64).prop_map(|millis| ToolCall::new("nap", json!({"millis": millis}))),
        1 => Just(ToolCall::new("helper", json!({"input": "help"}))),
        1 => Just(ToolCall::new("unknown", json!({}))),
        1 => Just(ToolCall { arguments: "{\"mil".into(), ..ToolCall::new("nap", Value::Null) }),
    ];
    let calls = prop::collection::vec(call, 1..4)
        .prop_map(|calls| calls.into_iter().fold(Reply::text("On it."), Reply::and));
    (calls, 0..12, 0..1200u64).prop_map(|(reply, twist, tokens)| match twist {
        0 => reply.finish(Finish::Length),
        1 => reply.then_fail(outage()),
        2 => Reply::error(overflow()),
        _ => reply.usage(tokens, 1),
    })
}

#[derive(Clone, Copy, Debug)]
enum Stop {
    Cancel,
    Drop,
}

/// Stops a run after `after` events, and gives the history that it left, unless it had ended.
async fn run_once(
    replies: &[Reply],
    fails_in: Option<&'static str>,
    stop: Stop,
    after: usize,
) -> Option<Vec<Message>> {
    let model = ScriptedModel::new(replies.iter().cloned().chain(["Done now.".into()]));
    let (spy, inner_spy, store) =
        (Spy { fails_in, ..Spy::default() }, Spy::default(), MemoryStore::new());
    let helper_replies =
        (0..20).flat_map(|_| [Reply::call("nap", json!({"millis": 3})), "helped".into()]);
    let helper = Agent::new(ScriptedModel::new(helper_replies))
        .tools(tools![nap])
        .extension(inner_spy.clone());
    let agent = Agent::new(&model)
        .tools(tools![nap].with(helper.into_tool("helper", "Help.")))
        .sessions(store.clone())
        .compaction(Compaction::new(1000).keep(2).model(Summariser::new(600)))
        .approver(async |_| {
            tokio::time::sleep(Duration::from_millis(2)).await;
            Decision::approve()
        })
        .extension(spy.clone());
    let heard = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let listener = heard.clone();
    let mut stream = agent
        .run("go")
        .session("s")
        .on_event(move |event| listener.lock().unwrap().push(event.clone()))
        .stream();

    let mut was_running = true;
    for _ in 0..after {
        was_running = stream.next().await.is_some();
    }
    match stop {
        Stop::Drop => drop(stream),
        Stop::Cancel => {
            stream.handle().cancel("stop");
            let messages = stream
                .await
                .map_or_else(|error| error.messages().to_vec(), |outcome| outcome.messages);
            assert_eq!(messages, store.get("s").unwrap_or_default().messages);
        }
    }
    tokio::time::sleep(Duration::from_secs(1)).await;

    assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    let events = heard.lock().unwrap();
    assert_eq!(events.iter().position(Event::is_terminal), Some(events.len() - 1));
    assert!((1..).zip(&*events).all(|(seq, event)| event.meta().seq == seq));
    assert_eq!(kinds(&events, "agent_started").len(), kinds(&events, "agent_finished").len());
    for started in events.iter().filter(|event| kind(event) == "tool_started") {
        let ends = |event: &&Event| {
            event.meta().step == started.meta().step
                && matches!(event, Event::ToolCompleted { .. } | Event::ToolFailed { .. })
        };
        assert_eq!(events.iter().filter(ends).count(), 1);
    }
    for trail in [spy.trail.get(), inner_spy.trail.get()] {
        let count = |hook: &str| trail.iter().filter(|entry| *entry == hook).count();
        assert_eq!(count("load_state"), count("release_state"));
    }
    let stored = store.get("s").unwrap().messages;
    for history in model.requests().iter().map(|request| &request.messages).chain([&stored]) {
        check_history(history).unwrap();
    }
    drop(agent);
    assert_eq!(std::sync::Arc::strong_count(&heard), 1);
    was_running.then_some(stored)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_run_stopped_at_any_event_ends_cleanly(
        replies in prop::collection::vec(any_reply(), 0..4),
        fails_in in prop::option::weighted(0.3, prop::sample::select(HOOKS.to_vec())),
    ) {
        let mut histories = Vec::new();
        for stop in [Stop::Cancel, Stop::Drop] {
            let left: Vec<_> = (1..2000).map_while(|after| block_on(run_once(&replies, fails_in, stop, after))).collect();
            prop_assert!((2..1999).contains(&left.len()));
            histories.extend(left);
        }
        histories.dedup();
        tokio::runtime::Runtime::new().unwrap().block_on(crate::wire::check_on_the_wire(&histories));
    }
}
