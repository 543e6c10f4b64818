use std::time::Duration;

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, Error, ErrorKind, tools};
use amphi_eval::{Case, Eval, Stop, score};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::common::*;

const SECOND: Duration = Duration::from_secs(1);

#[tokio::test(start_paused = true)]
async fn as_many_trials_run_at_once_as_are_allowed() {
    let (agent, began) = (Echo::slow(SECOND).agent(), Instant::now());
    let eval = eval(cases(10)).repeats(3).concurrency(5);
    let report = tokio::spawn(async move { eval.run(&agent).await }).await.unwrap().unwrap();
    assert_eq!((report.summary().passed, report.summary().median_ms), (30, 1000));
    assert_eq!(began.elapsed().as_secs(), 6);
}

#[tokio::test(start_paused = true)]
async fn errors_cancels_and_timeouts_are_results() {
    let down = Reply::error(Error::new(ErrorKind::Server, "down"));
    let agent = scripted([down, Reply::text("1").usage(7, 0).then_stall(), "5".into()]);
    let eval =
        eval(cases(6)).timeout(SECOND).prices(|model, _| (model == "scripted").then_some(1.0));
    let report = eval.run_with(|case| {
        let run = agent.run(&case.input);
        match &*case.input {
            "2" => run.handle().cancel("not today"),
            "3" => return Err(Error::other("no fixture")),
            "4" => panic!("a bug"),
            _ => {}
        }
        Ok(run)
    });
    let report = report.await.unwrap();
    let kinds: Vec<_> =
        report.trials().filter_map(|trial| Some(trial.error.as_ref()?.kind())).collect();
    use ErrorKind::*;
    assert_eq!(kinds, [Server, TimeLimit, Cancelled, Other, Panic]);
    assert_eq!(
        (report.summary().passed, report.summary().errors, report.is_complete()),
        (1, 5, true)
    );
    let stalled = &report.cases[1].trials[0];
    assert_eq!(
        (stalled.spend.usage.input, stalled.spend.cost, report.spend.usage.input),
        (7, Some(1.0), 7)
    );
    assert!(stalled.trace.is_some());
}

#[tokio::test(start_paused = true)]
async fn the_cap_is_passed_only_by_the_calls_under_way() {
    let model = Echo::slow(SECOND);
    let report = eval(cases(50)).concurrency(4).token_limit(100).run(&model.agent()).await.unwrap();
    assert!((7..=10).contains(&model.asked()), "{}", model.asked());
    assert_eq!(report.spend.usage.total(), model.asked() as u64 * 15);
    assert_eq!(
        (report.summary().passed, &report.stopped),
        (model.asked(), &Some(Stop::TokenLimit))
    );
    assert_fails(report.check_pass_rate(0.0), "it reached its token limit");
}

#[tokio::test]
async fn the_cap_stops_a_run_that_loops_and_does_not_count_it_as_failed() {
    let model = ScriptedModel::new(vec![
        Reply::call("add", json!({"left": 1, "right": 1}))
            .usage(10, 0);
        20
    ]);
    let eval = eval(cases(2)).prices(|_, usage| Some(usage.input as f64)).cost_limit(30.0);
    let report = eval.run(&Agent::new(&model).tools(tools![add])).await.unwrap();
    assert_eq!((model.requests().len(), report.spend.cost), (3, Some(30.0)));
    assert_eq!((report.summary().pass_rate, report.stopped), (None, Some(Stop::CostLimit)));
}

#[tokio::test]
async fn the_cap_holds_for_a_judge() {
    let judge = ScriptedModel::default();
    let eval = eval(cases(2)).scorer(score::judge(&judge, "Polite.")).token_limit(15);
    let report = eval.run(&Echo::default().agent()).await.unwrap();
    assert_eq!((judge.requests().len(), report.summary().trials), (0, 0));
}

#[tokio::test]
async fn a_cost_limit_refuses_a_model_with_no_price() {
    let (model, eval) = (Echo::default(), eval(cases(3)).cost_limit(1.0));
    assert_fails(eval.run(&model.agent()).await, "`prices`");
    assert_fails(
        eval.clone().prices(|_, _| None).run(&model.agent()).await,
        "no price for \"echo\"",
    );
    assert_fails(eval.prices(|_, _| Some(f64::NAN)).run(&model.agent()).await, "no price");
    assert_eq!(model.asked(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_keeps_the_rounds_that_finished() {
    let eval = eval(cases(3)).repeats(2).cancel_on(sleep(SECOND * 9 / 2));
    let report = eval.run(&Echo::slow(SECOND).agent()).await.unwrap();
    assert_eq!(report.cases.iter().map(|case| case.trials.len()).collect::<Vec<_>>(), [2, 1, 1]);
    assert_has(&report.to_string(), "INCOMPLETE: only 4 of 6 trials ran: it was interrupted");
}

#[tokio::test]
async fn a_wrong_setup_runs_nothing() {
    let model = Echo::default();
    for (eval, why) in [
        (eval([]), "at least one case"),
        (Eval::new("t", cases(1)), "one scorer"),
        (eval(cases(1)).repeats(0), "at least 1"),
        (eval(cases(1)).concurrency(0), "at least 1"),
        (eval(cases(1)).scorer(score::equals()), "two scorers \"equals\""),
        (eval([Case::new("a", "1"), Case::new("a", "2")]), "two cases \"a\""),
    ] {
        assert_fails(eval.run(&model.agent()).await, why);
    }
    assert_eq!(model.asked(), 0);
}

#[tokio::test]
#[ignore = "slow: it runs 11,000 cases with their traces on disk"]
async fn time_is_linear_in_the_cases() {
    let mut times = Vec::new();
    for count in [1_000, 10_000] {
        let (dir, began) = (tempfile::tempdir().unwrap(), Instant::now());
        let eval = eval(cases(count)).concurrency(16).dir(dir.path());
        drop(eval.run(&Echo::default().agent()).await.unwrap());
        let (ran, page) = (began.elapsed(), dir.path().join("report.html"));
        let report = amphi_eval::Report::read(dir.path().join("report-1.jsonl")).unwrap();
        assert_eq!(report.trials().filter(|t| t.passed() && t.trace.is_some()).count(), count);
        report.compare(&report).unwrap().check(amphi_eval::Tolerance::Noise).unwrap();
        report.write_junit(dir.path().join("junit.xml")).unwrap();
        report.write_html(&page).unwrap();
        let size = page.metadata().unwrap().len();
        println!(
            "{count} cases: ran in {ran:?}, {:?} with reports; page of {size} bytes",
            began.elapsed()
        );
        assert!(size < count as u64 * 3_000);
        times.push(began.elapsed());
    }
    assert!(times[1] < times[0] * 30, "{times:?}");
}
