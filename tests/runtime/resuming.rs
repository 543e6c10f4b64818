//! Ordinary code that a resume must find its way through, and who may resume a run.

use std::collections::BTreeSet;
use std::time::Duration;

use amphi::journal::{Claim, Ending, Journal};
use amphi::store::{RunFilter, Status, Store};
use amphi::{Compaction, MemoryJournal, MemoryStore, Purpose, Resolution, RunId, Unit};
use tokio::time::{sleep, timeout};

use crate::common::*;

const SECOND: Duration = Duration::from_secs(1);

fn id() -> RunId {
    "ticket-7".into()
}

fn say_yes(journal: &MemoryJournal, suspended: Error) {
    assert_eq!(suspended.kind(), ErrorKind::Suspended, "{suspended}");
    for wait in suspended.waits() {
        let yes = match wait.need {
            amphi::Need::Approval(_) => Decision::approve().into(),
            _ => Resolution::Answer("yes".into()),
        };
        journal.resolve(wait, yes).unwrap();
    }
}

/// Read a slow gauge.
#[tool(read_only)]
async fn gauge(cx: &ToolContext) {
    sleep(cx.data::<Duration>().map_or(Duration::ZERO, |delay| *delay)).await;
}

/// Tag some items.
#[tool]
async fn tag(items: Bag, cx: &ToolContext) {
    Trail::of(cx).push(items.0.len());
}

/// A set that is written in the order that it was given.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Bag(#[schemars(with = "BTreeSet<u8>")] Vec<u8>);

/// Sign for a parcel.
#[tool(approval)]
async fn sign(cx: &ToolContext) -> Result<String> {
    Ok(format!("{} signed", cx.context::<String>()?))
}

enum Chore {
    Impatient,
    Tags(Vec<u8>),
    Records(f64),
    Sleeps,
}

#[agent(tools(gauge, mark, tag))]
impl Chore {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let mut is_in_time = true;
        match self {
            Self::Impatient => {
                is_in_time = timeout(SECOND, flow.act(gauge {})).await.is_ok();
                flow.act(mark { label: is_in_time.to_string() }).await?;
            }
            Self::Tags(items) => flow.act(tag { items: Bag(items.clone()) }).await?,
            Self::Records(ratio) => _ = flow.record("ratio", async || Ok(Some(*ratio))).await?,
            Self::Sleeps => flow.sleep(Duration::from_millis(300)).await?,
        }
        Ok(format!("{is_in_time} {}", flow.human("Done?").await?))
    }
}

fn chore(chore: Chore, journal: &MemoryJournal, trail: &Trail) -> amphi::Run<Chore> {
    chore.into_agent(silent()).journal(journal.clone()).run("go").with_id(id()).data(trail.clone())
}

#[tokio::test(start_paused = true)]
async fn a_step_that_timed_out_times_out_again_though_it_would_be_quick_now() {
    let (journal, trail) = Default::default();
    let attempt = |delay: Duration| chore(Chore::Impatient, &journal, &trail).data(delay);
    say_yes(&journal, attempt(2 * SECOND).await.unwrap_err());
    assert_eq!(attempt(Duration::ZERO).await.unwrap().output, "false yes");
    assert_eq!(trail.get(), ["false"]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_a_resume_waits_out_again_counts_once_against_the_limit() {
    let journal = MemoryJournal::new();
    let agent = Chore::Impatient.into_agent(silent()).journal(journal.clone());
    let agent = agent.time_limit(SECOND * 3 / 2);
    let attempt = || agent.run("go").with_id(id()).data(2 * SECOND);
    say_yes(&journal, attempt().await.unwrap_err());
    assert_eq!(attempt().await.unwrap().output, "false yes");
}

/// The fixture is that run at its suspension, with a context.
#[tokio::test(start_paused = true)]
async fn entries_of_format_2_are_resumed() {
    let (journal, trail) = (MemoryJournal::new(), Trail::default());
    let (claim, _) = journal.claim(id()).await.unwrap();
    for line in include_str!("../fixtures/entries-v2.jsonl").lines() {
        let (path, entry) = serde_json::from_str(line).unwrap();
        claim.record(path, entry).await.unwrap();
    }
    claim.release(Ending::Suspended { due_ms: None }).await.unwrap();
    let run = journal.list_runs(RunFilter::id(id())).await.unwrap().remove(0);
    assert_eq!((&*run.agent, &run.context), ("Chore", &json!("Ann")));
    journal.resolve(&run.waits[0], Resolution::Answer("yes".into())).unwrap();
    let outcome = chore(Chore::Impatient, &journal, &trail).await.unwrap();
    assert_eq!((&*outcome.output, trail.get().len()), ("false yes", 0));
}

#[tokio::test]
async fn a_set_may_change_its_order_but_not_its_members() {
    let (journal, trail) = Default::default();
    let attempt = |items: &[u8]| chore(Chore::Tags(items.into()), &journal, &trail);
    say_yes(&journal, attempt(&[1, 2, 3]).await.unwrap_err());
    let mismatch = attempt(&[1, 2, 4]).await.unwrap_err();
    assert_eq!(mismatch.kind(), ErrorKind::Journal);
    assert_has(&mismatch, "[1,2,4]");
    assert_has(&mismatch, "[1,2,3]");
    assert_eq!(attempt(&[3, 1, 2]).await.unwrap().output, "true yes");
    assert_eq!(trail.get(), ["3"]);
}

#[tokio::test]
async fn a_value_that_would_not_read_back_is_refused_at_once() {
    for ratio in [f64::NAN, f64::NEG_INFINITY] {
        let refused = chore(Chore::Records(ratio), &MemoryJournal::new(), &Trail::default()).await;
        let refused = refused.unwrap_err();
        assert!(refused.waits().is_empty());
        assert_has(refused, "ratio");
    }
}

#[tokio::test]
async fn a_sleep_that_is_over_is_not_slept_again() {
    let (journal, trail) = Default::default();
    say_yes(&journal, chore(Chore::Sleeps, &journal, &trail).await.unwrap_err());
    tokio::time::pause();
    let start = tokio::time::Instant::now();
    chore(Chore::Sleeps, &journal, &trail).await.unwrap();
    assert_eq!(start.elapsed(), Duration::ZERO);
}

fn courier(name: &str, journal: &MemoryJournal) -> Agent {
    let model = answering(|request| match results(&request.messages).pop() {
        _ if request.purpose == Purpose::Compaction => "earlier parcels".into(),
        Some(result) => result.into(),
        None => Reply::call("sign", json!({})),
    });
    Agent::new(model).name(name).tools(tools![sign]).journal(journal.clone())
}

#[tokio::test]
async fn a_run_belongs_to_its_agent_and_keeps_its_context() {
    let journal = MemoryJournal::new();
    let run = courier("north", &journal).run("go").with_id(id()).context("Ann".to_owned());
    say_yes(&journal, run.await.unwrap_err());
    let before = journal.list_runs(RunFilter::unfinished()).await.unwrap();

    let refused = courier("south", &journal).resume(id()).await.unwrap_err();
    assert_has(&refused, "north");
    assert_has(&refused, "south");
    let after = journal.list_runs(RunFilter::unfinished().of_agent("north")).await.unwrap();
    assert_eq!((after.len(), after[0].status), (1, before[0].status));
    assert!(journal.list_runs(RunFilter::unfinished().of_agent("south")).await.unwrap().is_empty());
    assert_eq!(courier("north", &journal).resume(id()).await.unwrap().output, "Ann signed");
}

#[tokio::test]
async fn a_resume_that_lacks_the_runs_data_stops_before_the_tool_fails() {
    let (journal, trail) = (MemoryJournal::new(), Trail::default());
    let model = ScriptedModel::new([marking("a"), "done".into()]);
    let agent = Agent::new(model)
        .tools(tools![mark].map(|tool| tool.approval(true)))
        .journal(journal.clone());
    say_yes(&journal, agent.run("go").with_id(id()).data(trail.clone()).await.unwrap_err());
    assert_has(agent.resume(id()).await.unwrap_err(), "Trail");
    agent.resume(id()).data(trail.clone()).await.unwrap();
    assert_eq!(trail.get(), ["a"]);
}

#[tokio::test]
async fn whether_to_compact_is_not_decided_again_under_another_prompt() {
    for (before, after) in [(1, 4000), (4000, 1)] {
        let journal = MemoryJournal::new();
        let deploy = |words: usize| {
            let agent = courier("north", &journal).system("go ".repeat(words));
            agent.compaction(Compaction::new(6000))
        };
        let history = [Message::user("a ".repeat(2500)), Message::assistant("b ".repeat(2500))];
        let run = deploy(before).run("go").with_id(id()).context("Bo".to_owned()).history(history);
        say_yes(&journal, run.await.unwrap_err());
        assert_eq!(deploy(after).resume(id()).await.unwrap().output, "Bo signed");
    }
}

#[tokio::test]
async fn a_cancelled_run_is_over_and_a_dropped_one_goes_on_after_other_turns() {
    let (journal, sessions, trail) = (MemoryJournal::new(), MemoryStore::new(), Trail::default());
    let stall = || Reply::text("Hm").then_stall();
    let model = ScriptedModel::new([stall(), stall(), "hello".into(), marking("a"), "done".into()]);
    let agent = Agent::new(&model).tools(tools![mark]);
    let agent = agent.journal(journal.clone()).sessions(sessions.clone());

    cancel_at(agent.run("no").with_id("first".into()), "text_delta").await.unwrap_err();
    assert_eq!(agent.resume("first".into()).await.unwrap_err().kind(), ErrorKind::Cancelled);

    let last = drop_at(agent.run("go").with_id(id()).session("s"), "text_delta").await;
    assert_eq!(kind(&last), "run_interrupted");
    let unfinished = journal.list_runs(RunFilter::unfinished()).await.unwrap();
    let unfinished: Vec<_> = unfinished.iter().map(|run| (run.id, run.status)).collect();
    assert_eq!(unfinished, [(id(), Status::Interrupted)]);
    agent.run("hi").session("s").await.unwrap();
    agent.resume(id()).data(trail.clone()).await.unwrap();
    let said = texts(&sessions.get("s").unwrap().messages);
    assert_eq!(said, ["go", "Hm", "hi", "hello", "", "", "done"]);
    assert_eq!(trail.get(), ["a"]);
}

/// Fail after a second.
#[tool(read_only)]
async fn slow_failure() -> Result<u8, String> {
    sleep(SECOND).await;
    Err("down".into())
}

struct Hasty;

#[agent(tools(slow_failure, mark), max_consecutive_fallbacks = 0)]
impl Hasty {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let _ = timeout(SECOND, flow.act(slow_failure {})).await;
        if flow.input() == "act" {
            flow.act(mark { label: "late".into() }).await?;
        }
        Ok("the workflow's".into())
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_at_the_moment_of_a_takeover_does_not_bring_the_workflow_back() {
    for input in ["act", "return"] {
        let (journal, trail) = (MemoryJournal::new(), Trail::default());
        let agent = Hasty.into_agent(ScriptedModel::new(["the agent's"])).journal(journal);
        for _ in 0..2 {
            let outcome = agent.run(input).with_id(id()).data(trail.clone()).await.unwrap();
            assert_eq!((&*outcome.output, trail.get().len()), ("the agent's", 0));
        }
    }
}

struct Clerk;

async fn ask_elsewhere(flow: &mut Flow<Clerk>) -> Result<String> {
    flow.human("Begin?").await
}

#[agent(tools(slow_failure), max_consecutive_fallbacks = 0)]
impl Clerk {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        ask_elsewhere(flow).await?;
        Ok(flow.act(slow_failure {}).await?.to_string())
    }
}

#[tokio::test(start_paused = true)]
async fn a_takeover_asks_if_the_run_has_and_a_cancel_leaves_its_answer_marked_unsent() {
    let (journal, sessions) = (MemoryJournal::new(), MemoryStore::new());
    let agent = Clerk.into_agent(ScriptedModel::new(["A refund."]));
    let agent = agent.journal(journal.clone()).sessions(sessions.clone());
    say_yes(&journal, agent.run("go").with_id(id()).session("s").await.unwrap_err());
    assert_has(agent.resume(id()).await.unwrap_err(), "A refund.");
    let run = agent.resume(id());
    run.handle().cancel("too late");
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert_has(texts(&sessions.get("s").unwrap().messages).pop().unwrap(), "was not sent");
}

struct Contractor;

impl amphi::Delegate for Contractor {
    fn name(&self) -> &str {
        "contractor"
    }

    async fn work(&self, job: amphi::Job) -> Result<String> {
        job.spend(amphi::Usage::tokens(70, 7));
        Ok("built".into())
    }
}

struct Hires;

#[agent]
impl Hires {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("Build it.").delegate(Contractor)).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let built = flow.enter_agent("A shed.").await?;
        flow.human(built).await
    }
}

#[tokio::test]
async fn what_a_delegate_spent_counts_once_in_every_attempt() {
    let journal = MemoryJournal::new();
    let agent = Hires.into_agent(silent()).journal(journal.clone());
    say_yes(&journal, agent.run("go").with_id(id()).await.unwrap_err());
    for _ in 0..2 {
        assert_eq!(agent.resume(id()).await.unwrap().usage.total(), 77);
    }
}
