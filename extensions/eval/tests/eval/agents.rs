//! Agents other than the plain one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi_core::prelude::*;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Delegate, ErrorKind, Job, Result, Unit, Usage};
use amphi_eval::score::{self, Match};
use amphi_eval::{Case, Eval, ExpectedCall, Stop};
use amphi_store::MemoryJournal;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::common::*;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Pair {
    left: i64,
    right: i64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
struct Sum {
    total: i64,
}

struct Adder;

#[agent(input = Pair, tools(add))]
impl Adder {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<Sum> {
        let Pair { left, right } = flow.input().clone();
        assert!(left >= 0, "a negative number");
        Ok(Sum { total: flow.act(add { left, right }).await? })
    }
}

#[tokio::test]
async fn a_typed_workflow_with_a_journal_runs_each_repeat_anew() {
    let cases = Case::parse_all(
        r#"{"input": {"left": 2, "right": 3}, "expected": {"total": 5}, "calls": [{"name": "add"}]}
           {"input": {"left": 2, "right": 2}, "expected": {"total": 5}}
           {"input": {"left": -1, "right": 2}, "expected": {"total": 1}}"#,
    );
    let eval = Eval::<Pair, Sum>::new("sums", cases.unwrap()).scorer(score::equals());
    let eval = eval.scorer(score::calls(Match::Exact)).scorer(score::max_cost(0.0)).repeats(2);
    let report = eval.run(&Adder.into_workflow().journal(MemoryJournal::new())).await.unwrap();

    assert_eq!(faults(&report)[1..3], ["", r#"equals: expected {"total":5}, got {"total":4}"#]);
    assert_has(&faults(&report)[4], "a negative number");
    let second = &report.cases[0].trials[1];
    assert!(second.calls[0].ran);
    let case = Case::<Pair, Sum>::from_trace("again", second.trace.as_ref().unwrap()).unwrap();
    assert_eq!((case.input, case.expected), (Pair { left: 2, right: 3 }, Some(Sum { total: 5 })));
}

#[tokio::test]
async fn a_plain_agent_can_be_asked_for_a_type() {
    let agent = scripted([Reply::json(Sum { total: 5 })]);
    let case: Case<String, Sum> = Case::new("sum", "2 + 3?").expect(Sum { total: 5 });
    let eval = Eval::new("typed", [case]).scorer(score::equals());
    let report = eval.run_with(|case| Ok(agent.run(&case.input).output())).await.unwrap();
    assert_eq!(report.summary().passed, 1);
}

#[tokio::test]
async fn a_nested_agents_calls_and_tokens_count() {
    let sum = Reply::call("add", json!({"left": 0, "right": 0})).usage(100, 0);
    let inner = scripted([sum, Reply::text("0").usage(100, 0)]).tools(tools![add]);
    let tool = inner.into_tool("expert", "Asks the expert.");
    let argument = tool.spec().input_schema["required"][0].as_str().unwrap().to_owned();
    let outer =
        scripted([Reply::call("expert", json!({argument: "0 + 0"})).usage(1, 0), "0".into()]);
    let case = cases(1).remove(0).call("expert").call(ExpectedCall::new("add").arg("left", 0));
    let eval =
        eval([case]).scorer(score::calls(Match::Exact)).prices(|_, used| Some(used.input as f64));
    let report = eval.run(&outer.tools(tool)).await.unwrap();
    assert_eq!(faults(&report), [""]);
    assert_eq!(
        (report.spend.cost, report.cases[0].trials[0].spend.usage.input),
        (Some(201.0), 201)
    );
}

struct Outside;

impl Delegate for Outside {
    fn name(&self) -> &str {
        "outside"
    }

    async fn work(&self, job: Job) -> Result<String> {
        job.spend(Usage::tokens(500, 0));
        Ok("0".into())
    }
}

#[agent]
impl Outside {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("Answer.").delegate(Outside)).await
    }
}

#[tokio::test]
async fn a_delegates_tokens_count_and_are_not_taken_to_be_free() {
    let eval =
        eval(cases(2)).prices(|model, _| (model == "scripted").then_some(0.0)).cost_limit(9.0);
    let report = eval.run(&Outside.into_agent(ScriptedModel::default())).await.unwrap();
    assert_eq!((report.spend.usage.input, report.spend.cost), (500, None));
    assert_eq!((report.summary().trials, report.stopped), (1, Some(Stop::UnknownCost)));
}

#[tokio::test]
async fn a_run_that_waits_for_a_person_is_an_error() {
    let agent = scripted([Reply::call("refund", json!({"order": "A"}))]).tools(tools![refund]);
    let report = eval(cases(1)).run(&agent.journal(MemoryJournal::new())).await.unwrap();
    assert_eq!(report.cases[0].trials[0].error.as_ref().unwrap().kind(), ErrorKind::Suspended);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_evaluation_leaves_no_run_for_a_worker_to_resume() {
    let (agent, id) =
        (Echo::default().agent().journal(MemoryJournal::new()), Arc::new(Mutex::new(None)));
    let seen = id.clone();
    agent.subscribe(move |event| *seen.lock().unwrap() = Some(event.meta().run_id));
    let eval =
        eval([Case::new("c", "stall")]).cancel_on(tokio::time::sleep(Duration::from_secs(1)));
    assert!(!eval.run(&agent).await.unwrap().is_complete());

    tokio::time::sleep(Duration::from_secs(1)).await;
    let id = id.lock().unwrap().unwrap();
    let resumed = agent.time_limit(Duration::from_secs(5)).resume(id).await;
    assert_eq!(resumed.unwrap_err().kind(), ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_repeat_that_the_journal_answers_is_no_measurement() {
    let agent = Echo::default().agent().journal(MemoryJournal::new());
    let eval = eval(cases(1)).repeats(2);
    let report = eval.run_with(|case| Ok(agent.run(&case.input).with_id("same".into()))).await;
    let error = "error: the journal answered for the agent: give each run a new id";
    assert_eq!(faults(&report.unwrap()), ["", error]);
}
