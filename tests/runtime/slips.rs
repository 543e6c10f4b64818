//! A model that gets nowhere: empty replies, unreadable calls, and the same failure over and over.

use amphi::journal::{Ending, Entry};
use amphi::{Claim, Compaction, Journal, MemoryJournal, MemoryStore, RunId};

use crate::common::*;

/// Fail, always.
#[tool]
async fn flaky(path: &str) -> Result<String> {
    Err(Error::other(format!("no file {path}")))
}

/// Pay.
#[tool(approval)]
async fn pay() {}

fn failing() -> Reply {
    Reply::call("flaky", json!({"path": "a"}))
}

fn malformed() -> Reply {
    Reply::text("Let me look.").then_fail(Error::new(ErrorKind::MalformedCall, "no JSON"))
}

fn agent(model: &ScriptedModel) -> Agent {
    Agent::new(model).tools(tools![flaky, add, pay])
}

#[tokio::test]
async fn an_empty_reply_is_asked_for_again_twice() {
    let model = ScriptedModel::new(["", " \n", "Here."]);
    assert_eq!(agent(&model).run("go").await.unwrap().output, "Here.");
    let lengths: Vec<_> = model.requests().iter().map(|request| request.messages.len()).collect();
    assert_eq!(lengths, [1, 1, 2]);

    for (max_turns, requests) in [(25, 3), (1, 1)] {
        let model = ScriptedModel::new([""; 9]);
        let error = agent(&model).max_turns(max_turns).run("go").await.unwrap_err();
        assert_eq!((error.kind(), model.requests().len()), (ErrorKind::InvalidReply, requests));
    }
}

#[tokio::test]
async fn a_unit_that_returns_nothing_may_end_without_a_word() {
    struct Quiet;
    #[agent(tools(add))]
    impl Quiet {
        /// Add.
        #[think]
        async fn work(&self, cx: &mut Think<Self>) -> Result<()>;

        async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
            self.work(cx).await.map(|()| "done".into())
        }
    }
    let model = ScriptedModel::new([sum(1, 2), "".into()]);
    assert_eq!(Quiet.into_agent(model).run("go").await.unwrap().output, "done");
}

#[tokio::test]
async fn an_unreadable_call_costs_a_turn_and_three_in_a_row_end_the_run() {
    let model = ScriptedModel::new([malformed(), malformed(), sum(1, 2), malformed(), "3".into()]);
    let (events, outcome) = collect(agent(&model).run("go")).await;
    assert_eq!((&*outcome.unwrap().output, kinds(&events, "model_failed").len()), ("3", 3));
    assert_has(model.requests()[1].messages[1].text(), "no JSON");

    let (model, store) = (
        ScriptedModel::new([malformed(), malformed(), malformed(), "Hi.".into()]),
        MemoryStore::new(),
    );
    let agent = agent(&model).sessions(store);
    assert_eq!(agent.run("go").session("s").await.unwrap_err().kind(), ErrorKind::MalformedCall);
    assert_eq!(agent.run("Hello?").session("s").await.unwrap().output, "Hi.");
}

#[tokio::test]
async fn the_same_failing_call_is_pointed_out_and_then_stopped() {
    let respelled = Reply::default().and(ToolCall {
        arguments: r#"{ "path": "a" }"#.into(),
        ..ToolCall::new("flaky", json!({}))
    });
    let model =
        ScriptedModel::new([failing(), respelled, failing(), failing(), failing(), failing()]);
    let error = agent(&model).run("go").await.unwrap_err();
    assert_eq!((error.kind(), model.remaining()), (ErrorKind::RepeatedCall, 1));
    assert_has(&error, "`flaky` has failed 5 times: no file a");
    check_history(error.messages()).unwrap();
    let is_told: Vec<_> =
        results(error.messages()).iter().map(|it| it.contains("Do not repeat")).collect();
    assert_eq!(is_told, [false, false, true, true, true]);
}

#[tokio::test]
async fn only_something_new_between_the_failures_is_progress() {
    let run = async |between: fn(i64) -> Reply| {
        let rounds = (0..9).flat_map(|round| [failing(), between(round)]);
        let model = ScriptedModel::new(rounds.chain(["done".into()]));
        agent(&model).run("go").await.map(|outcome| outcome.output).map_err(|error| error.kind())
    };
    assert_eq!(run(|round| sum(round, 1)).await, Ok("done".into()));
    assert_eq!(run(|_| sum(1, 1)).await, Err(ErrorKind::RepeatedCall));
}

#[tokio::test]
async fn a_resume_goes_through_the_same_slips_without_asking_again() {
    let slips = [malformed(), "".into(), failing(), failing(), failing(), malformed()];
    let model =
        ScriptedModel::new(slips.into_iter().chain([Reply::call("pay", json!({})), "paid".into()]));
    let (journal, id) = (MemoryJournal::new(), RunId::random());
    let agent = agent(&model).journal(journal.clone());
    let suspended = agent.run("go").with_id(id).await.unwrap_err();
    journal.resolve(&suspended.waits()[0], Decision::approve()).unwrap();
    assert_eq!((&*agent.resume(id).await.unwrap().output, model.requests().len()), ("paid", 8));
}

/// The first version took an empty reply for an answer, and its runs went on from there.
#[tokio::test]
async fn a_stored_reply_that_was_never_checked_stands() {
    let (journal, id) = (MemoryJournal::new(), RunId::random());
    let model = ScriptedModel::new(["".into(), Reply::call("pay", json!({}))]);
    agent(&model).journal(journal.clone()).run("go").with_id(id).await.unwrap_err();
    let (claim, entries) = journal.claim(id).await.unwrap();
    drop(claim);

    let (older, model) = (MemoryJournal::new(), silent());
    let (claim, _) = older.claim(id).await.unwrap();
    for (path, entry) in entries.into_iter().filter(|(path, _)| path.segments() < [1].as_slice()) {
        let json = serde_json::to_string(&entry).unwrap().replace(r#","is_checked":true"#, "");
        claim.record(path, serde_json::from_str::<Entry>(&json).unwrap()).await.unwrap();
    }
    claim.release(Ending::Interrupted).await.unwrap();
    assert_eq!(agent(&model).journal(older).resume(id).await.unwrap().output, "");
}

#[tokio::test]
async fn compaction_needs_no_number() {
    struct Windowed(ScriptedModel, Option<u64>);
    impl amphi::Provider for Windowed {
        fn name(&self) -> &str {
            "windowed"
        }

        fn context_window(&self) -> Option<u64> {
            self.1
        }

        async fn respond(
            &self,
            request: &amphi::Request,
            deltas: &mut amphi::Deltas<'_>,
        ) -> Result<amphi::Response> {
            self.0.respond(request, deltas).await
        }
    }
    let overflow = || Some(Reply::error(crate::compaction::overflow()));
    for (window, refusal, compactions) in
        [(Some(1000), None, 1), (Some(9000), None, 0), (None, None, 0), (None, overflow(), 1)]
    {
        let replies =
            [sum(1, 1), sum(2, 2).usage(900, 0)].into_iter().chain(refusal).chain(["done".into()]);
        let compaction = Compaction::default().keep(1).model(ScriptedModel::new(["Sums."]));
        let agent = Agent::new(Windowed(ScriptedModel::new(replies), window)).tools(tools![add]);
        let (events, outcome) = collect(agent.compaction(compaction).run("go")).await;
        assert_eq!(
            (&*outcome.unwrap().output, kinds(&events, "compaction_completed").len()),
            ("done", compactions)
        );
    }
}
