//! Guardrails on every path that words can take.

use super::*;

#[tokio::test]
async fn a_json_escape_does_not_get_round_an_output_guardrail() {
    let agent = on_output(Agent::new(ScriptedModel::new([r#"{"text": "\u0050OISON"}"#])));
    assert_clean("the answer", agent.run("go").output::<Note>().await.map(|it| it.output).ok());
}

#[tokio::test]
async fn a_blocked_answer_of_an_ending_tool_is_not_stored() {
    let store = MemoryJournal::new();
    let model = ScriptedModel::new([Reply::call("finish", json!({"text": "poison"})), "no".into()]);
    let agent = on_output(Agent::new(model).tools(tools![finish])).sessions(store.clone());
    let outcome = agent.run("go").session("s").await.unwrap();
    assert_eq!(
        (&*outcome.output, results(&outcome.messages)),
        ("no", vec!["Error: not that".into()])
    );
    assert_clean("the session", store.load("s").await.unwrap());
}

#[tokio::test]
async fn a_rewritten_answer_of_an_ending_tool_is_not_stored() {
    let model = ScriptedModel::new([Reply::call("finish", json!({"text": "secret"}))]);
    let outcome = on_output(Agent::new(model).tools(tools![finish])).run("go").await.unwrap();
    assert_eq!(outcome.output, "***");
    assert_clean("the history", outcome.messages);
}

#[tokio::test]
async fn a_validator_sees_what_a_guardrail_rewrote() {
    let agent = strict(Agent::new(ScriptedModel::new([offer(40), offer(40), offer(40)])))
        .output_guardrail(async |_, text| Ok(Screening::Rewrite(text.replace("40", "90"))));
    agent.run("go").output::<Offer>().await.unwrap_err();
}

#[tokio::test]
async fn a_validator_of_text_holds() {
    let agent =
        Agent::new(ScriptedModel::new(["bad", "good"])).validator(async |_, text: &String| {
            Ok(if text == "good" { Decision::approve() } else { Decision::deny("no") })
        });
    assert_eq!(agent.run("go").await.unwrap().output, "good");
}

#[tokio::test]
async fn two_transfers_in_one_reply_agree_with_the_holder() {
    let both = transfer("a").and_call("transfer_to_b", json!({}));
    let model = ScriptedModel::new([both, "x".into()]);
    let team =
        member(&model, "t").handoff(member(&model, "a"), "").handoff(member(&model, "b"), "");
    let outcome = team.run("go").await.unwrap();
    assert_eq!(team.holder(&outcome.messages).unwrap(), asked(&model)[1]);
    let told = results(&outcome.messages);
    println!("{told:?}");
}

#[tokio::test]
async fn a_team_survives_a_drop_at_each_event() {
    for nth in 0..60 {
        let model = answering(|request| {
            match (
                request.instructions(),
                request.messages.iter().filter(|it| it.role() == Role::Assistant).count(),
            ) {
                ("t", 0) => Reply::text("A SECRET. ").and_call("transfer_to_a", json!({})),
                ("a", _) if results(&request.messages).len() < 2 => sum(1, 2),
                ("a", _) if !format!("{:?}", request.messages).contains("the most is") => offer(90),
                ("a", _) => offer(40),
                other => panic!("{other:?}"),
            }
        });
        let store = MemoryJournal::new();
        let a = Agent::new(model.clone()).name("a").system("a").tools(tools![add]);
        let team = on_input(by_sentence(strict(Agent::new(model).name("t").system("t"))))
            .handoff(a, "")
            .journal(store.clone())
            .sessions(store.clone());
        let run = || team.run("my SECRET").session("s").with_id("r".into()).output::<Offer>();
        let mut events = run().stream();
        for _ in 0..nth {
            if events.next().await.is_none() {
                break;
            }
        }
        drop(events);
        sleep(Duration::from_millis(5)).await;
        let outcome = run().await.unwrap_or_else(|error| panic!("{nth}: {error}"));
        let session = store.load("s").await.unwrap();
        assert_clean("the store", (&session, store.steps_of("r".into()).await.unwrap()));
        assert_eq!((outcome.output.cents, outcome.messages.len()), (40, 8), "{nth}");
        assert_eq!(team.holder(&outcome.messages).unwrap(), "a");
    }
}

#[tokio::test(start_paused = true)]
async fn extreme_arguments_do_not_panic() {
    workflow!(Extreme() -> u8, |flow| {
        flow.map(0..3, usize::MAX, async |_, n| Ok(n)).await?;
        flow.timeout(Duration::MAX, async |flow| flow.sleep(Duration::ZERO).await).await?;
        flow.timeout(HOUR, async |flow| flow.sleep(Duration::MAX).await).await?;
        flow.timeout(Duration::ZERO, async |flow| flow.signal::<u8>("x").await).await?;
        flow.sleep_until(std::time::UNIX_EPOCH - HOUR).await?;
        flow.map(0..3, 0, async |_, n| Ok(n)).await?;
        Ok(1)
    });
    println!("{:?}", Extreme.into_workflow().run("go").await.map(|it| it.output));
    let agent = Extreme.into_workflow().journal(MemoryJournal::new());
    for _ in 0..2 {
        println!("{:?}", agent.run("go").with_id("r".into()).await.map(|it| it.output));
        sleep(2 * HOUR).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_a_run_whose_guardrail_stalls_on_a_sent_message() {
    let model = ScriptedModel::new([Reply::text("Hm").then_stall()]);
    let agent = Agent::new(model).time_limit(Duration::from_secs(60)).input_guardrail(
        async |_, message| {
            if message.text() == "more" {
                std::future::pending::<()>().await;
            }
            Ok(Screening::Pass)
        },
    );
    let run = agent.run("go");
    let handle = run.handle();
    let run = run.on_event(move |event| {
        if kind(event) == "text_delta" {
            handle.send("more");
            handle.cancel("stop");
        }
    });
    assert!(tokio::time::timeout(HOUR, run.into_future()).await.is_ok(), "it hangs");
}

#[tokio::test]
async fn a_guardrail_that_fails_on_a_sent_message_fails_the_run() {
    let agent = Agent::new(ScriptedModel::new(["a", "b"])).input_guardrail(async |_, message| {
        match &*message.text() {
            "more" => Err(Error::other("cannot reach moderation.internal:8443")),
            _ => Ok(Screening::Pass),
        }
    });
    let run = agent.run("go");
    run.handle().send("more");
    let (events, ended) = collect(run).await;
    assert!(ended.is_err(), "{:?}", events.iter().find(|it| kind(it) == "message_blocked"));
}

#[tokio::test]
async fn what_an_after_model_hook_writes_is_screened() {
    let agent = Agent::new(ScriptedModel::new(["poison"])).after_model(|_, response| {
        *response = Response::text(response.message.text().to_uppercase());
    });
    assert_clean("the answer", on_output(agent).run("go").await.map(|it| it.output).ok());
}

struct Mailer;

#[agent(tools(mark))]
impl Mailer {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(amphi::Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let label: String = flow.llm("Draft a mail.").await?;
        flow.act(mark { label }).await?;
        Ok("sent".into())
    }
}

#[tokio::test]
async fn a_recovered_llm_value_is_screened_as_the_reply_would_be() {
    let recovery = Reply::call("resolve_step", json!({"value": "POISON"}));
    let (model, trail) = (ScriptedModel::new([Reply::error(outage()), recovery]), Trail::default());
    let _ = on_output(Mailer.into_agent(model)).run("go").data(trail.clone()).await;
    assert_clean("the mail", trail.get());
}

/// Reports its usage only at the end, as OpenAI does.
struct Late(&'static [&'static str]);

impl Provider for Late {
    fn name(&self) -> &str {
        "late"
    }

    async fn respond(&self, _: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        for piece in self.0 {
            deltas.send(Delta::Text(piece));
            sleep(Duration::from_millis(5)).await;
        }
        let mut response = Response::text(self.0.concat());
        response.usage = Usage::tokens(1000, 10);
        Ok(response)
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_is_blocked_at_its_first_piece_is_charged() {
    let budget = amphi::CostBudget::new(100.0);
    let model =
        Model::new(Late(&["POISON. ", "More."])).priced(amphi::Price::per_million(1000.0, 1000.0));
    let agent = by_sentence(Agent::new(model)).cost_budget(&budget);
    let error = agent.run("word ".repeat(600)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Blocked);
    assert!(budget.spent() > 0.0, "spent {}, usage {:?}", budget.spent(), error.usage());
}

#[tokio::test]
async fn a_fallback_is_asked_if_the_guardrail_has_held_everything_back() {
    let first = ScriptedModel::new([Reply::text("Half a sent").then_fail(outage())]);
    let model = Model::from(&first).or(ScriptedModel::new(["Fine."]));
    let (events, ended) = collect(by_sentence(Agent::new(model)).run("go")).await;
    assert!(ended.is_ok(), "streamed {:?}, and failed with {:?}", streamed(&events), ended.err());
}

struct Typed;

#[agent(input = Note)]
impl Typed {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        Ok(flow.input().text.clone())
    }
}

#[tokio::test]
async fn an_unreadable_rewrite_of_a_typed_input_counts_as_a_block() {
    let store = MemoryJournal::new();
    let agent = Typed
        .into_workflow()
        .input_guardrail(async |_, _| Ok(Screening::Rewrite("[removed]".into())));
    let agent = agent.journal(store.clone()).sessions(store.clone());
    let run = || agent.run(Note { text: "x".into() }).session("s");
    let (direct, queued) =
        (run().with_id("r".into()).await.unwrap_err(), run().queue().await.unwrap_err());
    let steps = store.steps_of("r".into()).await.unwrap().len();
    let saved = format!("{:?}", store.load("s").await.unwrap()).contains("[removed]");
    assert_eq!(
        (direct.kind(), queued.kind(), steps, saved),
        (ErrorKind::Blocked, ErrorKind::Blocked, 0, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_run_that_suspends_while_its_input_is_screened_can_be_resumed() {
    let store = MemoryJournal::new();
    let agent = slowly(Agent::new(ScriptedModel::new(["a"]))).journal(store.clone());
    let run = agent.run("go").with_id("r".into());
    run.handle().suspend();
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Suspended);
    println!("{:?}", store.list_runs(RunFilter::default()).await.unwrap());
    agent.resume("r".into()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_dropped_while_its_input_is_screened_leaves_nothing_due() {
    let store = MemoryJournal::new();
    let agent = slowly(Agent::new(ScriptedModel::new(["a"]))).journal(store.clone());
    let run = agent.run("go").with_id("r".into()).into_future();
    tokio::time::timeout(Duration::from_millis(10), run).await.unwrap_err();
    sleep(HOUR).await;
    let listed = store.list_runs(RunFilter::default()).await.unwrap();
    let resumed = agent.resume("r".into()).await;
    assert!(listed.is_empty() || resumed.is_ok(), "{listed:?} {:?}", resumed.err());
}

#[tokio::test]
async fn a_blocked_reply_s_tokens_count_after_a_resume() {
    let model =
        ScriptedModel::new([Reply::text("POISON").usage(100, 0), Reply::text("ok").usage(1, 0)]);
    let agent = on_output(Agent::new(model)).journal(MemoryJournal::new());
    agent.run("go").with_id("r".into()).await.unwrap_err();
    let usage = agent.resume("r".into()).await.map_or_else(|it| it.usage(), |it| it.usage);
    assert!(usage.input >= 100, "{usage:?}");
}
