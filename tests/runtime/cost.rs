//! Cost in money, and limits on it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use amphi::{CostBudget, Deltas, Price, Provider, Request, Response};

use crate::common::*;

/// A token out costs a cent.
fn priced(model: &ScriptedModel) -> Model {
    Model::from(model).priced(Price::per_million(0.0, 10_000.0))
}

fn asks_helper() -> ScriptedModel {
    ScriptedModel::new([
        Reply::call("helper", json!({"input": "Add."})).usage(1, 10),
        Reply::text("Done.").usage(1, 5),
    ])
}

#[tokio::test]
async fn a_runs_cost_is_that_of_all_its_calls_or_unknown() {
    for is_priced in [true, false] {
        let inner = ScriptedModel::new([Reply::text("2").usage(1, 20)]);
        let inner = if is_priced { priced(&inner) } else { Model::from(&inner) };
        let agent = Agent::new(priced(&asks_helper()))
            .tools(Agent::new(inner).into_tool("helper", "Help."));
        assert_eq!(agent.run("go").await.unwrap().usage.cost(), is_priced.then_some(0.35));
    }
}

#[tokio::test]
async fn the_outer_limit_binds_the_inner_agent() {
    let inner = ScriptedModel::new(vec![sum(1, 1).usage(1, 20); 9]);
    let helper = Agent::new(priced(&inner)).tools(tools![add]).into_tool("helper", "Help.");
    let error = Agent::new(priced(&asks_helper()))
        .tools(helper)
        .cost_limit(0.5)
        .run("go")
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), inner.requests().len(), error.usage().cost()),
        (ErrorKind::CostLimit, 2, Some(0.5))
    );
}

#[tokio::test]
async fn a_limit_needs_a_price_and_an_amount() {
    let model = ScriptedModel::new(["Hello."]);
    for agent in [
        Agent::new(&model).cost_limit(1.0),
        Agent::new(&model).cost_budget(&CostBudget::new(1.0)),
        Agent::new(priced(&model).or(&model)).cost_limit(1.0),
    ] {
        assert_eq!(agent.run("go").await.unwrap_err().kind(), ErrorKind::Config);
    }
    for (dollars, kind) in
        [(0.0, ErrorKind::CostLimit), (-1.0, ErrorKind::Config), (f64::NAN, ErrorKind::Config)]
    {
        let error = Agent::new(priced(&model)).cost_limit(dollars).run("go").await.unwrap_err();
        assert_eq!(error.kind(), kind);
    }
    assert!(model.requests().is_empty());
}

struct Slow;

impl Provider for Slow {
    fn name(&self) -> &str {
        "slow"
    }

    async fn respond(&self, request: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        Model::from(ScriptedModel::new([Reply::text("Hi.").usage(1, 1000)])).complete(request).await
    }
}

#[tokio::test(start_paused = true)]
async fn runs_side_by_side_cannot_pass_a_budget_together() {
    let budget = CostBudget::new(20.0);
    let agent =
        Agent::new(Model::new(Slow).priced(Price::per_million(0.0, 1000.0))).cost_budget(&budget);
    let runs: tokio::task::JoinSet<_> = (0..100).map(|_| agent.run("go").into_future()).collect();
    let errors: Vec<_> =
        runs.join_all().await.into_iter().filter_map(|it| Some(it.err()?.kind())).collect();
    assert_eq!((errors, budget.spent()), (vec![ErrorKind::CostLimit; 80], 20.0));
}

/// Asks in a thousand branches at once, and counts how often they are polled.
struct Survey(AtomicUsize);

#[agent]
impl Survey {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<usize> {
        let answers = flow.map(0..1000, 1000, async |flow, _| {
            let mut asking = std::pin::pin!(flow.llm::<String>("go").into_future());
            let counted = std::future::poll_fn(|cx| {
                self.0.fetch_add(1, Relaxed);
                asking.as_mut().poll(cx)
            });
            Ok(counted.await.is_ok())
        });
        let answered = answers.await?.into_iter().filter(|is_answered| *is_answered).count();
        assert!(self.0.load(Relaxed) < 20 * 1000, "{:?} polls", self.0);
        Ok(answered)
    }
}

#[tokio::test(start_paused = true)]
async fn branches_that_wait_for_money_are_woken_in_turn() {
    let model = Model::new(Slow).priced(Price::per_million(0.0, 1000.0));
    let survey = Survey(0.into()).into_agent(model).cost_limit(900.0);
    assert_eq!(survey.run("go").await.unwrap().output, 900);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_call_is_charged_and_frees_the_rest() {
    let budget = CostBudget::new(1.0);
    let model =
        ScriptedModel::new([Reply::text("Eight by").then_stall(), Reply::text("Hi.").usage(1, 10)]);
    let agent = Agent::new(priced(&model)).cost_budget(&budget);
    assert_eq!(
        cancel_at(agent.run("go"), "text_delta").await.unwrap_err().kind(),
        ErrorKind::Cancelled
    );
    let charged = budget.spent();
    assert!(charged > 0.0 && charged < 0.1, "{charged}");
    agent.run("go").await.unwrap();
    assert!((budget.spent() - charged - 0.1).abs() < 1e-9);
}

#[tokio::test]
async fn a_resumed_run_counts_what_it_had_spent_once() {
    let (budget, id) = (CostBudget::new(9.0), amphi::RunId::random());
    let model = ScriptedModel::new([
        sum(1, 1).usage(1, 30),
        Reply::text("Hm").then_stall(),
        sum(2, 2).usage(1, 30),
    ]);
    let agent = Agent::new(priced(&model)).tools(tools![add]).journal(amphi::MemoryJournal::new());
    let agent = agent.cost_limit(0.5).cost_budget(&budget);
    drop_at(agent.run("go").with_id(id), "text_delta").await;
    let error = agent.run("go").with_id(id).await.unwrap_err();
    assert_eq!((error.kind(), model.requests().len()), (ErrorKind::CostLimit, 3));
    assert!((budget.spent() - 0.6).abs() < 1e-6);
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_charged_and_a_refused_request_is_not() {
    for (text, dollars) in [("Eight by", 0.02), ("", 0.0)] {
        let budget = CostBudget::new(1.0);
        let model = ScriptedModel::new([Reply::text(text).then_fail(outage())]);
        Agent::new(priced(&model)).cost_budget(&budget).run("go").await.unwrap_err();
        assert!((budget.spent() - dollars).abs() < 1e-6, "{}", budget.spent());
    }
}
