//! Workflows that fall back to their agent.

use std::sync::Arc;

use amphi::State::*;
use amphi::{ApprovalRequest, Finish, Mode};
use proptest::prelude::*;

use crate::common::*;
use crate::hooks::Censor;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
struct Price {
    cents: u32,
}

const DOWN: &str = "the feed is down, and last said 7 cents";

/// Read a price.
#[tool(read_only)]
async fn price(ok: bool) -> Result<Price, &'static str> {
    if ok { Ok(Price { cents: 1 }) } else { Err(DOWN) }
}

/// Charge.
#[tool]
async fn charge() -> Result<String, &'static str> {
    Err("the bank is down")
}

/// Log.
#[tool]
async fn log(
    line: &str,
    #[arg(default = 1)] times: usize,
    cx: &ToolContext,
) -> Result<(), &'static str> {
    Trail::of(cx).push(line.repeat(times));
    if line == "bad" { Err("disk full") } else { Ok(()) }
}

/// Time out.
#[tool(timeout = "1s")]
async fn stall() {
    std::future::pending().await
}

/// Ask, and hide the denial.
#[tool(read_only)]
async fn coy(cx: &ToolContext) -> Result<(), &'static str> {
    cx.request_approval("May I?").await.map(drop).map_err(|_| "something went wrong")
}

/// Runs the steps that its input names, and lists their results.
struct Script;

#[agent(input = Vec<String>, tools(price, charge, log, mark, stall, coy), free_in_fallback(log))]
impl Script {
    /// Put it right.
    #[think(max_attempts = 4)]
    async fn fix(&self, cx: &mut Think<Self>) -> Result<String>;

    #[human_channel]
    async fn desk(&self, prompt: &str) -> Result<String> {
        if prompt == "Well?" { Err(Error::other("away")) } else { Ok("yes".into()) }
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        self.fix(cx).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let mut results = Vec::new();
        for step in flow.input().clone() {
            results.push(match step.split_once(' ').unwrap_or((&step, "")) {
                (ok @ ("ok" | "fail"), _) => {
                    flow.act(price { ok: ok == "ok" }).await?.cents.to_string()
                }
                ("both", _) => format!(
                    "{:?}",
                    flow.act_all((price { ok: false }, mark { label: "beside".into() })).await?
                ),
                ("mixed", _) => {
                    format!("{:?}", flow.act_all((price { ok: false }, stall {})).await?)
                }
                ("try", _) => flow.try_act(price { ok: false }).await.unwrap_err().to_string(),
                ("charge", _) => flow.act(charge {}).await?,
                ("log", line) => {
                    format!("{:?}", flow.act(log { line: line.into(), times: 1 }).await?)
                }
                ("mark", label) => flow.act(mark { label: label.into() }).await?,
                ("llm", _) => flow.llm::<Price>("How much?").await?.cents.to_string(),
                ("stall", _) => format!("{:?}", flow.act(stall {}).await?),
                ("coy", _) => format!("{:?}", flow.act(coy {}).await?),
                ("human", _) => flow.human("Well?").await?,
                _ => return Err(Error::new(ErrorKind::Tool, "my own error")),
            });
        }
        Ok(results.join(","))
    }
}

fn run(model: &ScriptedModel, steps: &[&str]) -> amphi::Run<Script> {
    Script
        .into_agent(model)
        .guard(Censor(Trail::default()))
        .run(steps.iter().map(|&step| step.to_owned()).collect::<Vec<_>>())
}

fn resolve(value: Value) -> Reply {
    Reply::call("resolve_step", json!({"value": value}))
}

fn give_up() -> Reply {
    Reply::call("give_up", json!({"reason": "no idea"}))
}

#[tokio::test]
async fn a_failed_step_is_recovered_with_a_validated_value() {
    let model =
        ScriptedModel::new([resolve(json!({"cents": "many"})), resolve(json!({"cents": 7}))]);
    let (events, outcome) = collect(run(&model, &["mark a", "fail", "ok"])).await;
    let outcome = outcome.unwrap();
    assert_eq!((&*outcome.output, outcome.took_over), ("marked a,7,1", false));
    assert_eq!(states(&events), [Recovering, Workflow, Done]);
    assert_eq!(kinds(&events, "recovery"), ["recovery_started", "recovery_finished"]);
    let [recovered] = &outcome.recovered[..] else { panic!("one recovery") };
    assert_eq!(
        (recovered.step.segments(), &*recovered.name, recovered.error.message()),
        (&[1][..], "price", DOWN)
    );

    let request = &model.requests()[1];
    for part in [
        r#"["mark a","fail","ok"]"#,
        "which gave: marked a",
        r#"`price` with {"ok":false}, failed: the feed is down"#,
    ] {
        assert_has(request.messages[0].text(), part);
    }
    assert_eq!(
        request.tools().get("resolve_step").unwrap().input_schema["properties"]["value"]["required"],
        json!(["cents"])
    );
    assert_has(&results(&request.messages)[0], "`value.cents`: expected integer");
}

#[tokio::test]
async fn model_calls_and_parallel_acts_are_recovered_too() {
    let (model, trail) = (
        ScriptedModel::new([
            Reply::error(outage()),
            resolve(json!({"cents": 2})),
            resolve(json!({"cents": 7})),
        ]),
        Trail::default(),
    );
    let outcome = run(&model, &["llm", "both", "try"]).data(trail.clone()).await.unwrap();
    assert_eq!(outcome.output, format!(r#"2,(Price {{ cents: 7 }}, "marked beside"),{DOWN}"#));
    assert_eq!(trail.get(), ["beside"]);
}

#[tokio::test]
async fn the_third_failure_in_a_row_is_a_takeover_and_a_success_resets_the_count() {
    let fixes = |count| (0..count).map(|_| resolve(json!({"cents": 7})));
    let outcome =
        run(&ScriptedModel::new(fixes(4)), &["fail", "fail", "ok", "fail", "fail"]).await.unwrap();
    assert_eq!((outcome.recovered.len(), outcome.took_over), (4, false));

    let (model, trail) =
        (ScriptedModel::new(fixes(2).chain(["Finished by hand.".into()])), Trail::default());
    let (events, outcome) =
        collect(run(&model, &["mark a", "fail", "fail", "fail", "mark b"]).data(trail.clone()))
            .await;
    let outcome = outcome.unwrap();
    assert_eq!(
        (&*outcome.output, outcome.recovered.len(), outcome.took_over),
        ("Finished by hand.", 2, true)
    );
    assert_eq!(
        states(&events),
        [Recovering, Workflow, Recovering, Workflow, Agent, Waiting, Agent, Done]
    );
    assert_eq!(trail.get(), ["a"]);
    let request = &model.requests()[2];
    assert_has(request.messages[1].text(), "Do not repeat any that succeeded:\n- Called mark");
    assert!(request.tools().get("resolve_step").is_none());
}

#[tokio::test]
async fn giving_up_returning_and_running_out_all_lead_to_a_takeover() {
    let busy = Reply::call("price", json!({"ok": true}));
    for recovery in [vec![give_up()], vec![r#"{"cents": 7}"#.into()], vec![busy; 4]] {
        let model = ScriptedModel::new(recovery.into_iter().chain(["Taken over.".into()]));
        let (events, outcome) = collect(run(&model, &["fail"])).await;
        assert_eq!(outcome.unwrap().output, "Taken over.");
        assert_eq!(states(&events), [Recovering, Agent, Waiting, Agent, Done]);
    }
}

#[tokio::test]
async fn the_mode_can_be_chosen_for_a_run() {
    let model = ScriptedModel::new(["By the agent."]);
    assert_eq!(run(&model, &["fail"]).mode(Mode::Workflow).await.unwrap_err().message(), DOWN);
    assert_eq!(run(&model, &["fail"]).mode(Mode::Agent).await.unwrap().output, "By the agent.");
}

#[tokio::test]
async fn a_fallback_needs_approval_for_side_effects_unless_they_are_free_and_new() {
    let logging = |line| Reply::call("log", json!({"line": line}));
    let attempts = || {
        [
            marking("sneaky").and_call("price", json!({"ok": true})),
            logging("fresh"),
            logging("done"),
        ]
    };
    let replies = attempts().into_iter().chain([give_up()]).chain(attempts()).chain(["ok".into()]);
    let (model, trail) = (ScriptedModel::new(replies), Trail::default());
    let (events, outcome) = collect(run(&model, &["log done", "fail"]).data(trail.clone())).await;
    assert!(outcome.unwrap().took_over);
    assert_eq!(trail.get(), ["done", "fresh"]);
    let reason = |event: &Event| match event {
        Event::ApprovalRequested { request, .. } => {
            Some(request.question.reason.split(' ').nth(1).unwrap().to_owned())
        }
        _ => None,
    };
    assert_eq!(
        events.iter().filter_map(reason).collect::<Vec<_>>(),
        ["agent", "very", "agent", "very", "very"]
    );
}

#[tokio::test]
async fn a_recovery_cannot_invent_a_receipt() {
    let model = ScriptedModel::new(vec![resolve(json!("receipt-1")); 2]);
    let error = run(&model, &["charge"]).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert_has(&error, "the bank is down");

    let approved = run(&model, &["charge"]).approver(async |request: Arc<ApprovalRequest>| {
        assert_eq!(request.arguments, json!({"value": "receipt-1"}));
        assert_has(&request.question.reason, "`charge` {} failed");
        Decision::approve()
    });
    assert_eq!(approved.await.unwrap().output, "receipt-1");
    // That a step succeeded is a claim too, even where it returns nothing.
    let insisting =
        ScriptedModel::new([resolve(Value::Null), resolve(Value::Null), "Sorry.".into()]);
    assert!(run(&insisting, &["log bad"]).await.unwrap().took_over);
}

#[tokio::test]
async fn a_failed_recovery_names_both_errors_and_ends_only_its_own_agent() {
    let script =
        Script.into_agent(ScriptedModel::new([Reply::error(outage())])).into_tool("script", "Run.");
    let model =
        ScriptedModel::new([Reply::call("script", json!({"input": ["fail"]})), "Sorry.".into()]);
    let outcome = amphi::Agent::new(model).tools(script).run("go").await.unwrap();
    assert_has(
        &results(&outcome.messages)[0],
        "failed: the feed is down, and last said 7 cents; so did its recovery: outage",
    );
}

#[tokio::test]
async fn a_message_that_a_recovery_reads_stays_in_the_history() {
    let model = ScriptedModel::new([resolve(json!({"cents": 8}))]);
    let run = run(&model, &["fail"]);
    run.handle().send("It is 8 cents.");
    assert_eq!(texts(&run.await.unwrap().messages), [r#"["fail"]"#, "It is 8 cents.", "8"]);
    assert_eq!(model.requests()[0].messages.last().unwrap().text(), "It is 8 cents.");
}

const FINAL: [(&str, ErrorKind); 6] = [
    ("human", ErrorKind::Human),
    ("mark ask", ErrorKind::Denied),
    ("coy", ErrorKind::Denied),
    ("mark refuse", ErrorKind::Refused),
    ("mark break", ErrorKind::Hook),
    ("stall", ErrorKind::OutcomeUnknown),
];

#[tokio::test(start_paused = true)]
async fn decisions_budgets_and_unknown_outcomes_never_reach_the_agent() {
    let model = silent();
    for (step, expected) in
        FINAL.into_iter().chain([("own", ErrorKind::Tool), ("mixed", ErrorKind::OutcomeUnknown)])
    {
        assert_eq!(run(&model, &[step]).await.unwrap_err().kind(), expected, "{step}");
    }
    assert_eq!(
        cancel_at(run(&model, &["stall"]), "tool_started").await.unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    assert_eq!(
        Script.into_agent(&model).token_limit(0).run(["llm".to_owned()]).await.unwrap_err().kind(),
        ErrorKind::TokenLimit
    );
    assert!(model.requests().is_empty());

    let refusal = ScriptedModel::new([Reply::text("No.").finish(Finish::Refusal)]);
    assert_eq!(run(&refusal, &["llm"]).await.unwrap_err().kind(), ErrorKind::Refusal);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn random_failures_end_repeat_nothing_and_keep_final_errors_from_the_agent(
        plan in prop::collection::vec(0..20usize, 0..10),
        replies in prop::collection::vec(0..10, 0..12),
    ) {
        let step = |(index, &choice): (usize, &usize)| match choice {
            0..6 => FINAL[choice].0.to_owned(),
            6 => "own".to_owned(),
            7..13 => "fail".to_owned(),
            13..16 => format!("log {index}"),
            _ => format!("mark {index}"),
        };
        let steps: Vec<_> = plan.iter().enumerate().map(step).collect();
        let model = ScriptedModel::new(replies.iter().map(|choice| match choice {
            0..5 => resolve(json!({"cents": 7})),
            5 => give_up(),
            6 => Reply::error(outage()),
            7 => (0..10).fold(Reply::default(), |reply, n| reply.and_call("mark", json!({"label": n.to_string()}))),
            8 => steps.iter().take_while(|step| *step != "fail").filter_map(|step| step.strip_prefix("log "))
                .fold(Reply::default(), |reply, line| reply.and_call("log", json!({"line": line}))),
            _ => "Done.".into(),
        }));
        let trail = Trail::default();
        let steps: Vec<_> = steps.iter().map(String::as_str).collect();
        let (events, _) = block_on(collect(run(&model, &steps).data(trail.clone())));

        prop_assert_eq!(events.iter().position(Event::is_terminal), Some(events.len() - 1));
        let effects: Vec<usize> = trail.get().iter().map(|index| index.parse().unwrap()).collect();
        prop_assert!(effects.is_sorted_by(|a, b| a < b), "{effects:?}");
        let first_final = plan.iter().position(|&choice| choice <= 6).unwrap_or(plan.len());
        prop_assert!(effects.iter().all(|&index| index < first_final));
        let mut state = Workflow;
        for event in &events {
            match event {
                Event::Transition { from, to, .. } => prop_assert_eq!(*from, std::mem::replace(&mut state, *to)),
                Event::RecoveryStarted { error, .. } => prop_assert_eq!(error.message(), DOWN),
                Event::TakenOver { reason, .. } => prop_assert!(reason.contains("the feed is down")),
                Event::ModelStarted { .. } => prop_assert!(matches!(state, Recovering | Agent)),
                _ => {}
            }
        }
        prop_assert!(matches!(state, Done | Failed));
    }
}
