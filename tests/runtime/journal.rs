//! Resuming a run by running its body again.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use amphi::{MemoryJournal, RunId, Unit};

use crate::common::*;

struct Errand {
    label: &'static str,
    clock: AtomicU32,
}

#[agent(tools(mark, hang))]
impl Errand {
    #[human_channel]
    async fn person(&self, _prompt: &str) -> Result<String> {
        Ok(format!("yes at {}", self.clock.fetch_add(1, SeqCst)))
    }

    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let time = flow.record("time", async || Ok(self.clock.fetch_add(1, SeqCst))).await?;
        flow.act(mark { label: self.label.into() }).await?;
        let answer = flow.human("Go on?").await?;
        Ok(format!("{time} {answer} {}", flow.enter_agent("Finish.").await?))
    }
}

fn attempt(
    label: &'static str,
    clock: u32,
    model: &ScriptedModel,
    journal: &MemoryJournal,
    id: RunId,
) -> amphi::Run<Errand> {
    Errand { label, clock: clock.into() }
        .into_agent(model)
        .journal(journal.clone())
        .run("go")
        .with_id(id)
}

#[tokio::test]
async fn finished_steps_come_from_the_journal() {
    let (journal, id, trail) = (MemoryJournal::new(), RunId::random(), Trail::default());
    let model = ScriptedModel::new([
        marking("b").and_call("mark", json!({"label": "c"})).usage(5, 0),
        Reply::text("Hm").then_stall(),
        "done".into(),
    ]);
    drop_at(attempt("a", 0, &model, &journal, id).data(trail.clone()), "text_delta").await;
    for _ in 0..2 {
        let outcome = attempt("a", 50, &model, &journal, id).data(trail.clone()).await.unwrap();
        assert_eq!(
            (&*outcome.output, outcome.usage.input, outcome.usage.tool_calls),
            ("0 yes at 1 done", 5, 3)
        );
    }
    assert_eq!(
        (trail.get(), model.requests().len()),
        (["a", "b", "c"].map(String::from).to_vec(), 3)
    );

    let changed = attempt("other", 0, &model, &journal, id).data(trail.clone()).await.unwrap_err();
    assert_eq!((changed.kind(), trail.get().len()), (ErrorKind::Journal, 3));
}

#[tokio::test(start_paused = true)]
async fn a_side_effect_with_no_result_is_not_repeated() {
    let (journal, id) = (MemoryJournal::new(), RunId::random());
    let model = ScriptedModel::new([Reply::call("hang", json!({}))]);
    tokio::time::timeout(Duration::from_secs(1), attempt("a", 0, &model, &journal, id))
        .await
        .unwrap_err();
    let (events, result) = collect(attempt("a", 0, &model, &journal, id)).await;
    assert_eq!(result.unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert!(kinds(&events, "tool_started").is_empty());
}

#[tokio::test]
async fn a_message_to_the_run_is_replayed_in_its_place() {
    let (journal, id, model) =
        (MemoryJournal::new(), RunId::random(), ScriptedModel::new(["first", "second"]));
    let run = || Agent::new(&model).journal(journal.clone()).run("go").with_id(id);
    let mut stream = run().stream();
    while !matches!(stream.next().await, Some(Event::TextDelta { .. })) {}
    stream.handle().send("Also this.");
    let original = stream.await.unwrap().messages;
    assert_eq!(texts(&original), ["go", "first", "Also this.", "second"]);
    assert_eq!(run().await.unwrap().messages, original);
}
