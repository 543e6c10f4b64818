//! What a trace holds.

use amphi_core::State::{Done, Recovering, Waiting, Workflow};

use crate::common::*;

#[tokio::test]
async fn a_recovery_a_question_and_an_approval_are_steps_in_their_places() {
    let trace = traced(shop().run("tea")).await;
    assert_eq!(
        outline(&trace),
        [
            "Agent Shop: Done",
            "  Tool price: Failed",
            "  Recovery of step 0: Done",
            "    Model scripted: Done",
            "    Tool resolve_step: Done",
            "  Human desk: Done",
            "  Tool charge: Done",
            "    Approval charge: Done",
        ]
    );
    let steps = &trace.attempts[0].steps;
    let states: Vec<_> = steps[0].transitions.iter().map(|moved| moved.to).collect();
    assert_eq!(states, [Recovering, Workflow, Waiting, Workflow, Waiting, Workflow, Done]);
    assert_eq!(steps[1].error.as_ref().unwrap().message(), "the feed for tea now says 725 cents");
    assert_eq!((&*steps[6].input, &*steps[6].output), (r#"{"cents":725}"#, "charged 725"));
    assert_has(&trace, "the value is in the error");
    assert_eq!((steps[3].usage.unwrap().input, steps[3].first_token_ms.is_some()), (100, true));
}

#[tokio::test]
async fn a_takeover_stands_between_the_steps_around_it() {
    let model =
        ScriptedModel::new([Reply::call("give_up", json!({"reason": "no"})), "Sorry.".into()]);
    let trace = traced(Shop.into_agent(model).run("tea")).await;
    assert_eq!(outline(&trace)[2], "  Recovery of step 0: Failed");
    assert_eq!(
        outline(&trace)[5..],
        ["  Moment takeover: Done", "  Model scripted: Done", "  Human desk: Done"]
    );
}

#[tokio::test]
async fn nested_agents_are_inside_their_calls_and_the_usage_is_the_runs() {
    let inner = echoing("hi").into_tool("ask", "Ask the parrot.");
    let first = Reply::call("ask", json!({"input": "go"})).and_call("echo", json!({"text": "x"}));
    let model = ScriptedModel::new([first.usage(5, 1), "ok".into()]);
    let agent = Agent::new(model).name("boss").tools(tools![echo]).tools(inner);
    let recorder = Recorder::in_memory();
    recorder.watch(&agent);
    let outcome = agent.run("go").await.unwrap();
    let trace = recorder.trace(outcome.run_id).unwrap();
    assert_eq!(
        outline(&trace),
        [
            "Agent boss: Done",
            "  Model scripted: Done",
            "  Tool ask: Done",
            "    Agent parrot: Done",
            "      Model scripted: Done",
            "      Tool echo: Done",
            "      Model scripted: Done",
            "  Tool echo: Done",
            "  Model scripted: Done",
        ]
    );
    assert_eq!(trace.usage(), outcome.usage);
    assert_eq!(trace.attempts[0].diagram, Some(agent.diagram()));
}

#[tokio::test]
async fn a_model_call_has_what_is_new_in_its_prompt() {
    let trace = traced(echoing("hi").system("Be brief.").run("Say hi.")).await;
    let [_, first, _, second] = &trace.attempts[0].steps[..] else { panic!("{trace}") };
    assert_eq!((&*first.input, &*first.notes[0].text), ("Say hi.", "Be brief."));
    assert_eq!((&*second.input, second.notes.len()), ("", 0));
}

#[tokio::test]
async fn serialised_events_do_not_give_the_system_prompt_away() {
    let mut events = echoing("hi").system("SECRET").run("go").stream();
    let mut sent = String::new();
    while let Some(event) = events.next().await {
        sent += &json!(event).to_string();
    }
    assert!(sent.contains("model_started") && !sent.contains("SECRET"), "{sent}");
}

#[tokio::test]
async fn a_compaction_holds_its_model_call() {
    let model = ScriptedModel::new([
        say("a").usage(100, 0),
        say("b").usage(900, 0),
        "In short.".into(),
        "ok".into(),
    ]);
    let agent =
        Agent::new(model).tools(tools![echo]).compaction(amphi_core::Compaction::new(1000).keep(1));
    let trace = traced(agent.run("go")).await;
    assert_eq!(
        outline(&trace)[5..],
        ["  Compaction : Done", "    Model scripted: Done", "  Model scripted: Done"]
    );
    assert_eq!(trace.attempts[0].steps[5].output, "In short.");
}

#[tokio::test]
async fn a_step_has_its_time() {
    /// Wait.
    #[tool]
    async fn nap() {
        tokio::time::sleep(std::time::Duration::from_millis(30)).await
    }
    let model = ScriptedModel::new([Reply::call("nap", json!({})), "ok".into()]);
    let trace = traced(Agent::new(model).tools(tools![nap]).run("go")).await;
    let [run, _, nap, last] = &trace.attempts[0].steps[..] else { panic!("{trace}") };
    assert!(nap.duration_ms >= 29 && run.duration_ms >= nap.duration_ms, "{trace}");
    assert!(last.start_ms >= nap.start_ms + nap.duration_ms, "{trace}");
}

#[tokio::test]
async fn calls_that_were_refused_are_marked_as_not_run() {
    let calls =
        Reply::call("charge", json!({"cents": 1})).and_call("charge", json!({"cents": "x"}));
    let model = ScriptedModel::new([calls, Reply::error(Error::new(ErrorKind::Auth, "bad key"))]);
    let trace = traced(Agent::new(model).name("a").tools(tools![charge]).run("go")).await;
    assert_eq!(
        outline(&trace),
        [
            "Agent a: Failed",
            "  Model scripted: Done",
            "  Tool charge: Denied, not run",
            "    Approval charge: Denied",
            "  Tool charge: Failed, not run",
            "  Model scripted: Failed",
        ]
    );
}

#[tokio::test]
async fn a_cancelled_run_ends_its_steps() {
    let agent =
        Agent::new(ScriptedModel::new([Reply::call("hang", json!({}))])).tools(tools![hang]);
    let trace = traced(cancelled(agent.run("go"))).await;
    assert_eq!(trace.status(), Status::Cancelled);
    assert!(trace.steps().all(|step| step.status != Status::Unfinished), "{trace}");
    assert_has(trace, "cancelled: enough");
}

#[tokio::test]
async fn attempts_of_one_run_that_overlap_stay_apart() {
    let (recorder, id) = (Recorder::in_memory(), RunId::random());
    let mut first = echoing("one").run("1").with_id(id).on_event(recorder.listener()).stream();
    while !matches!(first.next().await.unwrap(), Event::ToolStarted { .. }) {}
    let refused = Agent::new(ScriptedModel::default()).run("2").with_id(id);
    refused.on_event(recorder.listener()).await.unwrap_err();
    first.await.unwrap();
    let attempts = recorder.trace(id).unwrap().attempts;
    let ends: Vec<_> =
        attempts.iter().map(|attempt| (attempt.status(), attempt.steps.len())).collect();
    assert_eq!(ends, [(Status::Done, 4), (Status::Failed, 2)]);
}

#[tokio::test]
async fn memory_holds_the_latest_thousand_runs() {
    let (recorder, agent) = (Recorder::in_memory(), Agent::new(ScriptedModel::new(["ok"; 1001])));
    recorder.watch(&agent);
    let mut ids = Vec::new();
    for _ in 0..1001 {
        ids.push(agent.run("go").await.unwrap().run_id);
    }
    assert_has(recorder.trace(ids[0]).unwrap_err(), "not among the last 1000");
    assert_eq!(recorder.trace(ids[1]).unwrap().status(), Status::Done);
}

#[tokio::test]
async fn a_signal_is_a_row_and_the_moves_of_branches_are_not_their_agent_s() {
    struct Fans;
    #[agent(tools(echo))]
    impl Fans {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<u32> {
            flow.map(["a", "b"], 2, async |flow, text| flow.act(echo { text: text.into() }).await)
                .await?;
            flow.signal("count").await
        }
    }
    let run = Fans.into_workflow().run("go");
    run.handle().signal("count", 7).unwrap();
    let trace = traced(run).await;
    assert_eq!(
        outline(&trace),
        [
            "Agent Fans: Done",
            "  Tool echo: Done",
            "  Tool echo: Done",
            "  Moment signal count: Done"
        ]
    );
    let states: Vec<_> = trace.steps().flat_map(|step| &step.transitions).map(|it| it.to).collect();
    assert_eq!(states, [Done]);
}

#[tokio::test]
async fn after_a_fallback_the_model_that_answered_is_named() {
    use amphi_core::{Deltas, Error, ErrorKind, Model, Provider, Request, Response, Result};

    struct Down;

    impl Provider for Down {
        fn name(&self) -> &str {
            "down"
        }

        async fn respond(&self, _: &Request, _: &mut Deltas<'_>) -> Result<Response> {
            Err(Error::new(ErrorKind::Server, "It is down."))
        }
    }

    let agent = Agent::new(Model::new(Down).or(ScriptedModel::new(["One.", "Two."])));
    let (first, second) = (traced(agent.run("Hi")).await, traced(agent.run("Hi")).await);
    assert_eq!(
        [&outline(&first)[1], &outline(&second)[1]],
        ["  Model down: Done", "  Model scripted: Done"]
    );
    let notes = |trace| json!(trace).to_string().matches("answered by").count();
    assert_eq!((notes(&first), notes(&second)), (1, 0));
}
