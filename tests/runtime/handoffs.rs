//! An agent and its specialists.

use amphi::store::Store;
use amphi::{Extension, MemoryJournal, MemoryStore, Role, RunContext, Screening, State};

use crate::common::*;

fn transfer(to: &str) -> Reply {
    Reply::call(format!("transfer_to_{to}"), json!({}))
}

/// Pay money back.
#[tool(approval)]
async fn refund(cx: &ToolContext) {
    Trail::of(cx).push("refunded");
}

fn member(model: &ScriptedModel, name: &str) -> Agent {
    Agent::new(model.clone()).name(name).system(format!("You are {name}."))
}

fn desk(model: &ScriptedModel) -> Agent {
    let billing = member(model, "billing").tools(tools![refund]);
    member(model, "triage")
        .tools(tools![add])
        .handoff(billing, "Money.")
        .handoff(member(model, "shipping"), "Parcels.")
}

/// Who was asked in each request, and with which tools.
fn asked(model: &ScriptedModel) -> Vec<String> {
    let line =
        |it: &amphi::Request| format!("{} {}", it.instructions(), it.tools().names().join(" "));
    model
        .requests()
        .iter()
        .map(|it| line(it).replace("You are ", "").replace("transfer_to_", ">"))
        .collect()
}

#[tokio::test]
async fn a_specialist_sees_the_history_and_keeps_the_session_until_it_hands_on() {
    let replies = [
        sum(1, 2),
        transfer("billing"),
        "a".into(),
        "b".into(),
        transfer("triage"),
        "c".into(),
        "d".into(),
    ];
    let model = ScriptedModel::new(replies);
    let agent = desk(&model).sessions(MemoryStore::new());
    let (events, first) = collect(agent.run("one").session("s")).await;
    assert_eq!(
        (agent.holder(&first.unwrap().messages).unwrap(), kinds(&events, "handed").len()),
        ("billing".into(), 1)
    );
    assert_eq!(results(&model.requests()[2].messages)[0], "3");
    let mut messages = Vec::new();
    for input in ["two", "three", "four"] {
        messages = agent.run(input).session("s").await.unwrap().messages;
    }
    let (triage, billing) = ("triage. add >billing >shipping", "billing. refund >shipping >triage");
    assert_eq!(asked(&model), [triage, triage, billing, billing, billing, triage, triage]);
    messages.retain(|message| message.role() == Role::User);
    assert_eq!(texts(&messages), ["one", "two", "three", "four"]);
}

#[tokio::test]
async fn a_specialist_s_approval_suspends_the_run_and_its_typed_answer_is_the_run_s() {
    let model = ScriptedModel::new([
        transfer("billing"),
        Reply::call("refund", json!({})),
        r#"{"value": 5}"#.into(),
    ]);
    let (store, trail) = (MemoryJournal::new(), Trail::default());
    let run = || {
        desk(&model)
            .journal(store.clone())
            .sessions(store.clone())
            .run("go")
            .session("s")
            .with_id("r".into())
            .data(trail.clone())
            .output::<u8>()
    };
    run().await.unwrap_err();
    store.resolve(&store.open_waits().await.unwrap()[0], Decision::approve()).unwrap();
    for _ in 0..2 {
        assert_eq!(
            (run().await.unwrap().output, trail.get().len(), model.requests().len()),
            (5, 1, 3)
        );
    }
}

#[tokio::test]
async fn agents_cannot_pass_a_conversation_round_for_ever() {
    let eager = answering(|request| match request.tools().names().first() {
        Some(tool) => Reply::call(*tool, json!({})),
        None => "mine".into(),
    });
    let team = Agent::new(eager.clone()).handoff(Agent::new(eager).name("Other one"), "");
    let outcome = team.run("go").await.unwrap();
    assert_eq!((&*outcome.output, outcome.usage.model_calls), ("mine", 6));
    let error = team.max_handoffs(100).max_turns(7).run("go").await.unwrap_err();
    assert_eq!((error.kind(), error.usage().model_calls), (ErrorKind::TurnLimit, 7));
}

struct Notes(&'static str);

impl Extension for Notes {
    async fn load_state(&self, cx: &RunContext) -> Result<()> {
        Trail::of(cx).push(format!("{} begins", self.0));
        Ok(())
    }

    async fn before_tool(
        &self,
        cx: &RunContext,
        call: &mut ToolCall,
    ) -> Result<Option<ToolOutput>> {
        Ok((Trail::of(cx).push(format!("{} sees {}", self.0, call.name)), None).1)
    }

    async fn on_run_end(&self, cx: &RunContext, _: State) -> Result<()> {
        Trail::of(cx).push(format!("{} ends", self.0));
        Ok(())
    }
}

#[tokio::test]
async fn hooks_the_approver_and_guardrails_carry_over_and_a_shared_one_runs_once() {
    let model =
        ScriptedModel::new([transfer("billing"), Reply::call("refund", json!({})), "x".into()]);
    let add = |mark: &'static str| {
        async move |_: &RunContext, text: &str| Ok(Screening::Rewrite(format!("{text}{mark}")))
    };
    let base = Agent::new(model.clone()).extension(Notes("base")).output_guardrail(add("1"));
    let billing = base
        .clone()
        .name("billing")
        .tools(tools![refund])
        .extension(Notes("own"))
        .output_guardrail(add("2"));
    let billing = billing.approver(async |_| Decision::approve());
    let idle = base.clone().name("idle").extension(Notes("idle"));
    let idle = idle.input_guardrail(async |_, _| Ok(Screening::Rewrite("screened".into())));
    let team = base.handoff(billing, "").handoff(idle, "").approver(async |_| Decision::deny("no"));
    let trail = Trail::default();
    let outcome = team.run("go").data(trail.clone()).await.unwrap();
    assert_eq!((&*outcome.output, &*outcome.messages[0].text()), ("x21", "screened"));
    assert_eq!(
        trail.get(),
        [
            "base begins",
            "base sees transfer_to_billing",
            "own begins",
            "base sees refund",
            "own sees refund",
            "base ends",
            "own ends"
        ]
    );
}

#[tokio::test]
async fn a_refused_handoff_changes_nothing_and_a_run_s_model_serves_the_whole_team() {
    let model = ScriptedModel::new([transfer("billing"), transfer("shipping"), "done".into()]);
    let agent = desk(&silent()).after_tool(|_, call, result| {
        if call.name.ends_with("billing") {
            *result = Err(Error::other("closed"));
        }
    });
    agent.run("go").model(model.clone()).system("You are other.").await.unwrap();
    assert_eq!(asked(&model)[1..], ["other. add >billing >shipping", "shipping. >billing >triage"]);
}

#[tokio::test]
async fn a_team_that_is_set_up_wrongly_says_how() {
    let refusal = async |specialist: Agent| {
        desk(&silent()).handoff(specialist, "").run("go").await.unwrap_err()
    };
    assert_has(refusal(Agent::new(silent())).await, "needs a `.name(...)`");
    assert_has(refusal(member(&silent(), "Billing")).await, "two agents of one team");
    assert_has(
        refusal(member(&silent(), "x").handoff(member(&silent(), "shipping"), "")).await,
        "two agents of one team",
    );
    assert_has(refusal(member(&silent(), "x").token_limit(5)).await, "a limit of its own");
}
