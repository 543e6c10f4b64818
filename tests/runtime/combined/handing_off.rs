//! Teams with limits, hooks, compaction and deploys.

use super::*;

#[tokio::test]
async fn a_specialist_has_the_first_agent_s_max_turns() {
    let mut replies = vec![transfer("a")];
    replies.extend((0..30).map(|n| sum(n, 1)));
    replies.push("done".into());
    let model = ScriptedModel::new(replies);
    let team =
        member(&model, "t").max_turns(100).handoff(member(&model, "a").tools(tools![add]), "");
    team.run("go").await.unwrap();
}

#[tokio::test]
async fn a_hook_that_answers_in_a_transfer_s_place_stops_the_handoff() {
    let model = ScriptedModel::new([transfer("admin"), "x".into()]);
    let team = member(&model, "t").handoff(member(&model, "admin"), "");
    let team = team.before_tool(|_, _| Ok(Some("Not allowed for this user.".into())));
    team.run("go").await.unwrap();
    assert_eq!(asked(&model), ["t", "t"]);
}

#[tokio::test]
async fn a_specialist_may_hand_on_in_its_last_turn() {
    let model = ScriptedModel::new([transfer("a"), transfer("t"), "done".into()]);
    let team = member(&model, "t").handoff(member(&model, "a").max_turns(1), "");
    let (events, ended) = collect(team.run("go")).await;
    if let Err(error) = ended {
        panic!(
            "{error}; {} handoffs; holder {:?}",
            kinds(&events, "handed").len(),
            team.holder(error.messages())
        );
    }
}

#[tokio::test]
async fn a_transfer_beside_an_ending_tool_is_told_of_or_void() {
    let model = ScriptedModel::new([transfer("a").and_call("finish", json!({"text": "x"}))]);
    let team =
        member(&model, "t").tools(tools![finish]).handoff(member(&model, "a"), "").max_handoffs(1);
    let (events, ended) = collect(team.run("go")).await;
    let holder = team.holder(&ended.unwrap().messages).unwrap();
    assert_eq!(holder == "a", kinds(&events, "handed").len() == 1, "{holder}");
}

#[tokio::test]
async fn specialists_can_have_names_in_other_scripts() {
    let model = ScriptedModel::new(["x"]);
    let team =
        member(&model, "t").handoff(member(&model, "退款"), "").handoff(member(&model, "物流"), "");
    team.run("go").await.unwrap();
}

#[tokio::test]
async fn a_specialist_that_cannot_begin_does_not_keep_the_session() {
    let first = ScriptedModel::new([transfer("a"), "x".into(), "y".into()]);
    let priced = Model::from(&first).priced(amphi::Price::per_million(1.0, 1.0));
    let team = Agent::new(priced).name("t").cost_limit(5.0).handoff(member(&silent(), "a"), "");
    let team = team.sessions(MemoryStore::new());
    let error = team.run("go").session("s").await.unwrap_err();
    assert_eq!(
        team.holder(error.messages()).unwrap(),
        "t",
        "{error}; then {:?}",
        team.run("hi").session("s").await.err()
    );
}

struct Vets;

impl Extension for Vets {
    async fn on_run_start(&self, _: &RunContext, input: &Message) -> Result<()> {
        if input.text().contains("POISON") { Err(Error::other("rejected")) } else { Ok(()) }
    }
}

#[tokio::test]
async fn an_input_that_a_specialist_s_hook_rejects_is_not_saved_or_sent() {
    for is_on_first in [true, false] {
        let model = ScriptedModel::new([transfer("a"), "x".into(), "y".into()]);
        let (first, specialist) = (member(&model, "t"), member(&model, "a"));
        let team = match is_on_first {
            true => first.extension(Vets).handoff(specialist, ""),
            false => first.handoff(specialist.extension(Vets), ""),
        };
        let team = team.sessions(MemoryStore::new());
        team.run("go").session("s").await.unwrap();
        team.run("POISON").session("s").await.unwrap_err();
        team.run("again").session("s").await.unwrap();
        assert_clean(
            &format!("the request (hook on the first: {is_on_first})"),
            texts(&model.requests()[2].messages),
        );
    }
}

#[tokio::test]
async fn a_specialist_s_always_suspend_holds() {
    let model = ScriptedModel::new([transfer("a"), Reply::call("refund", json!({})), "x".into()]);
    let specialist = member(&model, "a")
        .tools(tools![refund])
        .approver(async |_| Decision::approve())
        .always_suspend();
    let (team, trail) = (
        member(&model, "t").handoff(specialist, "").journal(MemoryJournal::new()),
        Trail::default(),
    );
    let _ = team.run("go").data(trail.clone()).await;
    assert_eq!(trail.get(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_first_agent_s_tool_timeout_carries_over() {
    let model = ScriptedModel::new([transfer("a"), Reply::call("hang", json!({})), "x".into()]);
    let team = member(&model, "t")
        .tool_timeout(Duration::from_secs(5))
        .handoff(member(&model, "a").tools(tools![hang]), "");
    assert!(tokio::time::timeout(HOUR, team.run("go").into_future()).await.is_ok(), "it hangs");
}

#[tokio::test]
async fn a_run_s_effort_reaches_a_specialist_after_queueing() {
    use amphi::Effort;
    let mut seen = Vec::new();
    for is_queued in [false, true] {
        let model = ScriptedModel::new([transfer("a"), "x".into()]);
        let team = member(&model, "t")
            .effort(Effort::Low)
            .handoff(member(&model, "a").effort(Effort::High), "");
        let team = team.journal(MemoryJournal::new());
        let run = team.run("go").effort(Effort::Low);
        if is_queued { team.resume(run.queue().await.unwrap()).await } else { run.await }.unwrap();
        seen.push(model.requests()[1].effort);
    }
    assert_eq!(seen[0], seen[1]);
}

#[tokio::test]
async fn a_compacted_session_keeps_its_holder() {
    let model =
        ScriptedModel::new([transfer("a"), "word ".repeat(200).into(), "y".into(), "z".into()]);
    let compaction = Compaction::new(200).keep(1).model(answering(|_| "summary".into()));
    let team = member(&model, "t")
        .compaction(compaction)
        .handoff(member(&model, "a"), "")
        .sessions(MemoryStore::new());
    for _ in 0..3 {
        team.run("go").session("s").await.unwrap();
    }
    assert_eq!(asked(&model), ["t", "a", "a", "a"]);
}

#[tokio::test]
async fn a_resume_finishes_after_the_team_has_changed() {
    let model = ScriptedModel::new([transfer("a"), Reply::call("refund", json!({})), "x".into()]);
    let store = MemoryJournal::new();
    let team = |extra: bool| {
        let first = member(&model, "t").journal(store.clone());
        let first = if extra { first.handoff(member(&model, "new"), "") } else { first };
        first.handoff(member(&model, "a").tools(tools![refund]), "")
    };
    let wait = team(false).run("go").with_id("r".into()).await.unwrap_err().waits()[0].clone();
    store.resolve(&wait, Decision::approve()).unwrap();
    team(true).resume("r".into()).await.unwrap();
}

#[tokio::test]
async fn a_suspended_run_goes_on_after_a_validator_or_guardrail_is_deployed() {
    struct Asks;
    #[agent]
    impl Asks {
        async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Offer> {
            let offer = flow.llm("Offer.").await?;
            flow.signal::<()>("go").await?;
            Ok(offer)
        }
    }
    let store = MemoryJournal::new();
    let agent = Asks.into_agent(answering(|_| offer(40))).journal(store.clone());
    let mut ended = Vec::new();
    for (id, changed) in [("g", on_output(agent.clone())), ("v", strict(agent.clone()))] {
        agent.run("go").with_id(id.into()).await.unwrap_err();
        store.signal_run(id.into(), "go", ()).await.unwrap();
        ended.push(changed.resume(id.into()).await.map(drop).map_err(|it| it.to_string()));
    }
    assert_eq!(ended, [Ok(()), Ok(())]);
}
