//! The loop: turns, calls, and a model's mistakes.

use std::sync::Arc;
use std::time::Duration;

use amphi::{Finish, ToolChoice};
use tokio::time::sleep;

use crate::common::*;

/// Take a while.
#[tool]
async fn slow(label: String, millis: u64, cx: &ToolContext) -> String {
    Trail::of(cx).push(format!("+{label}"));
    sleep(Duration::from_millis(millis)).await;
    Trail::of(cx).push(format!("-{label}"));
    label
}

fn slow_calls(calls: &[(&str, &str, u64)]) -> ScriptedModel {
    let add = |reply: Reply, &(tool, label, millis): &(&str, &str, u64)| {
        reply.and_call(tool, json!({"label": label, "millis": millis}))
    };
    ScriptedModel::new([calls.iter().fold(Reply::default(), add), "ok".into()])
}

#[tokio::test]
async fn usage_adds_up_and_requests_only_grow() {
    let model = ScriptedModel::new([
        sum(2, 3).usage(10, 1),
        sum(5, 1).usage(20, 2),
        Reply::text("6").usage(30, 3),
    ]);
    let outcome =
        Agent::new(&model).tools(tools![add]).run("go").effort(amphi::Effort::Low).await.unwrap();
    assert_eq!(
        (&*outcome.output, results(&outcome.messages)),
        ("6", vec!["5".to_owned(), "6".to_owned()])
    );
    let usage = outcome.usage;
    assert_eq!((usage.input, usage.output, usage.model_calls, usage.tool_calls), (60, 6, 3, 2));
    for request in model.requests() {
        assert!(outcome.messages.starts_with(&request.messages));
        assert_eq!(request.effort, Some(amphi::Effort::Low));
    }
}

#[tokio::test(start_paused = true)]
async fn calls_overlap_up_to_the_bound_and_results_keep_their_order() {
    for streamed in [false, true] {
        let model = slow_calls(&[("slow", "a", 50), ("slow", "b", 10), ("slow", "c", 10)]);
        let trail = Trail::default();
        let run = Agent::new(model)
            .tools(tools![slow])
            .max_parallel_tools(2)
            .run("go")
            .data(trail.clone());
        let outcome = if streamed { collect(run).await.1 } else { run.await };
        assert_eq!(results(&outcome.unwrap().messages), ["a", "b", "c"]);
        assert_eq!(trail.get(), ["+a", "+b", "-b", "+c", "-c", "-a"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tool_marked_alone_overlaps_nothing() {
    let solo = tools![slow].map(|tool| tool.with_spec(|spec| spec.name = "solo".into()).alone());
    let model = slow_calls(&[
        ("slow", "a", 20),
        ("slow", "b", 10),
        ("solo", "c", 10),
        ("slow", "d", 20),
        ("slow", "e", 10),
    ]);
    let trail = Trail::default();
    Agent::new(model).tools(tools![slow].with(solo)).run("go").data(trail.clone()).await.unwrap();
    assert_eq!(trail.get(), ["+a", "+b", "-b", "-a", "+c", "-c", "+d", "+e", "-e", "-d"]);
}

#[tokio::test]
async fn a_models_mistakes_and_a_tools_failures_go_back_to_the_model() {
    /// Panic.
    #[tool]
    fn sync_panic() {
        panic!("sync boom")
    }
    /// Panic.
    #[tool(read_only)]
    async fn async_panic() {
        panic!("async {}", "boom")
    }
    let malformed = ToolCall {
        name: "add".into(),
        arguments: r#"{"left": nope}"#.into(),
        ..ToolCall::default()
    };
    let reply = Reply::call("sub", json!({})).and(malformed).and_call("add", json!({"left": 1}));
    let reply = reply
        .and_call("sync_panic", Value::Null)
        .and_call("async_panic", json!({}))
        .and_call("add", json!({"left": 1, "right": 1}));
    let model = ScriptedModel::new([reply, "sorry".into()]);
    let outcome =
        Agent::new(model).tools(tools![add, sync_panic, async_panic]).run("go").await.unwrap();
    assert_eq!(
        results(&outcome.messages),
        [
            r#"Error: no tool named `sub` is on offer; the tools are ["add", "sync_panic", "async_panic"]"#,
            "Error: invalid arguments: not JSON: expected ident at line 1 column 11",
            "Error: invalid arguments: `right`: is required",
            "Error: the tool panicked: sync boom; it may or may not have taken effect",
            "Error: the tool panicked: async boom",
            "2",
        ]
    );
    let flags: Vec<_> = outcome.messages[2].tool_results().map(|result| result.is_error).collect();
    assert_eq!(flags, [true, true, true, true, true, false]);
}

#[tokio::test]
async fn a_call_that_was_cut_off_never_runs() {
    let model = ScriptedModel::new([marking("x").finish(Finish::Length), "ok".into()]);
    let trail = Trail::default();
    let outcome =
        Agent::new(model).tools(tools![mark]).run("go").data(trail.clone()).await.unwrap();
    assert_eq!(
        results(&outcome.messages),
        ["Error: this call did not run: the reply was cut off by the output token limit"]
    );
    assert!(trail.get().is_empty());
}

#[tokio::test]
async fn half_an_answer_and_a_refusal_are_errors() {
    let cut = Agent::new(ScriptedModel::new([Reply::text("The answer i").finish(Finish::Length)]))
        .run("go")
        .await
        .unwrap_err();
    assert_eq!(
        (cut.kind(), texts(cut.messages())),
        (ErrorKind::Truncated, vec!["go".to_owned(), "The answer i".to_owned()])
    );

    let trail = Trail::default();
    let model = ScriptedModel::new([marking("x").and("No.").finish(Finish::Refusal)]);
    let refused =
        Agent::new(model).tools(tools![mark]).run("go").data(trail.clone()).await.unwrap_err();
    assert_eq!((refused.kind(), refused.message()), (ErrorKind::Refusal, "the model refused: No."));
    check_history(refused.messages()).unwrap();
    assert!(trail.get().is_empty());
}

#[tokio::test]
async fn calls_that_share_an_id_get_their_own() {
    let twin =
        ToolCall { id: "same".into(), ..ToolCall::new("add", json!({"left": 1, "right": 1})) };
    let model = ScriptedModel::new([Reply::default().and(twin.clone()).and(twin), "ok".into()]);
    let outcome = Agent::new(model).tools(tools![add]).run("go").await.unwrap();
    let ids: Vec<_> = outcome.messages[2].tool_results().map(|result| &result.call_id).collect();
    assert!(ids[0] == "same" && ids[1] != "same");
}

#[tokio::test]
async fn the_turn_limit_keeps_the_work_and_a_tool_free_answer_can_follow() {
    let model = ScriptedModel::new((0..25).map(|n| sum(n, 1).usage(1, 1)));
    let agent = Agent::new(&model).tools(tools![add]);
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(
        (error.kind(), error.usage().input, results(error.messages()).len()),
        (ErrorKind::TurnLimit, 25, 25)
    );

    model.push(sum(0, 0));
    model.push("25");
    let outcome = agent
        .run("Answer now.")
        .history(error.messages().to_vec())
        .tool_choice(ToolChoice::None)
        .await
        .unwrap();
    assert_eq!(outcome.output, "25");
    assert_has(&results(&outcome.messages)[25], "no tool named `add` is on offer");
}

#[tokio::test]
async fn a_forced_call_holds_for_the_first_turn() {
    let model = ScriptedModel::new([sum(1, 1), "2".into()]);
    Agent::new(&model)
        .tools(tools![add])
        .run("go")
        .tool_choice(ToolChoice::Required)
        .await
        .unwrap();
    let choices: Vec<_> = model.requests().into_iter().map(|request| request.tool_choice).collect();
    assert_eq!(choices, [ToolChoice::Required, ToolChoice::Auto]);
}

#[tokio::test(start_paused = true)]
async fn timeouts_become_results() {
    /// Never finish.
    #[tool(read_only, timeout = "2s")]
    async fn peek() {
        std::future::pending().await
    }
    let model = ScriptedModel::new([
        Reply::call("peek", json!({})).and_call("hang", json!({})),
        "ok".into(),
    ]);
    let agent = Agent::new(model).tools(tools![peek, hang]).tool_timeout(Duration::from_secs(9));
    assert_eq!(
        results(&agent.run("go").await.unwrap().messages),
        [
            "Error: the tool timed out after 2s",
            "Error: the tool timed out after 9s; it may or may not have taken effect"
        ]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn one_agent_serves_many_runs_that_share_nothing() {
    struct Doubler(Arc<tokio::sync::Barrier>);
    impl amphi::Provider for Doubler {
        fn name(&self) -> &str {
            "doubler"
        }
        async fn respond(
            &self,
            request: &amphi::Request,
            _: &mut amphi::Deltas<'_>,
        ) -> Result<amphi::Response> {
            self.0.wait().await;
            let n: i64 = request.messages[0].text().parse().unwrap();
            Ok(match results(&request.messages).pop() {
                Some(sum) => amphi::Response::text(sum),
                None => {
                    amphi::Response::new([
                        ToolCall::new("add", json!({"left": n, "right": n})).into()
                    ])
                }
            })
        }
    }
    let agent = Agent::new(Doubler(Arc::new(tokio::sync::Barrier::new(100)))).tools(tools![add]);
    let runs: Vec<_> =
        (0..100).map(|n| tokio::spawn(agent.run(n.to_string()).into_future())).collect();
    for (n, run) in runs.into_iter().enumerate() {
        let outcome = run.await.unwrap().unwrap();
        assert_eq!(
            (outcome.output, outcome.messages.len(), outcome.usage.model_calls),
            ((2 * n).to_string(), 4, 2)
        );
    }
}
