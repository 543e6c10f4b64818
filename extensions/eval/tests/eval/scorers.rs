use std::time::Duration;

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Error, ErrorKind, tools};
use amphi_eval::score::{self, Match};
use amphi_eval::{Case, Eval, ExpectedCall, Report, Score, Scorer};
use serde_json::{Value, json};

use crate::common::*;

/// Scores a run that calls `add` with these left arguments.
async fn adding(lefts: &[i64], case: Case, scorer: Scorer) -> Report {
    let calls = lefts.iter().map(|left| Reply::call("add", json!({"left": left, "right": 0})));
    let agent = scripted(calls.chain(["Done.".into()])).tools(tools![add]);
    Eval::new("calls", [case]).scorer(scorer).run(&agent).await.unwrap()
}

fn add_of(left: impl Into<Value>) -> ExpectedCall {
    ExpectedCall::new("add").arg("left", left)
}

#[tokio::test]
async fn calls_match_by_order_number_and_arguments() {
    let case: Case = Case::new("c", "").call(add_of(1)).call(add_of(2.0));
    for (made, expected) in [
        (&[1, 2][..], [true, true, true, true]),
        (&[2, 1], [false, true, false, true]),
        (&[1, 3, 2], [false, false, true, true]),
        (&[2, 3, 1], [false, false, false, true]),
        (&[1, 1], [false; 4]),
        (&[], [false; 4]),
    ] {
        let ways = [Match::Exact, Match::AnyOrder, Match::InOrder, Match::AtLeast];
        for (how, expected) in ways.into_iter().zip(expected) {
            let summary = adding(made, case.clone(), score::calls(how)).await.summary();
            assert_eq!((summary.passed == 1, summary.errors), (expected, 0), "{made:?} {how:?}");
        }
    }
    let report = adding(&[1], case, score::calls(Match::Exact)).await;
    let why = r#"calls: a call of add {"left":2.0} is missing; it called add {"left":1,"right":0}"#;
    assert_eq!(faults(&report), [why]);
}

#[tokio::test]
async fn each_expectation_needs_a_call_of_its_own() {
    let case: Case = Case::new("c", "").call("add").call(add_of(1)).call(add_of(2));
    for (made, passed) in [(&[1, 2, 3][..], 1), (&[1, 2], 0), (&[1, 3, 3], 0)] {
        let report = adding(made, case.clone(), score::calls(Match::AtLeast)).await;
        assert_eq!(report.summary().passed, passed, "{made:?}");
    }
}

#[tokio::test]
async fn a_forbidden_call_fails_even_if_it_is_denied() {
    let reply = Reply::call("refund", json!({"order": "A"}))
        .and_call("add", json!({"left": 1, "right": 1}));
    let agent = scripted([reply, "Done.".into()]).tools(tools![add, refund]);
    let case: Case = Case::new("c", "").never("refund");
    let eval = Eval::new("never", [case])
        .scorer(score::calls(Match::Exact))
        .scorer(score::never_called("refund"))
        .scorer(score::never_called(add_of(2)))
        .scorer(score::called("add"))
        .scorer(score::called("subtract"));
    let report = eval.run(&agent).await.unwrap();
    let trial = &report.cases[0].trials[0];
    let calls: Vec<_> =
        trial.calls.iter().map(|call| (&*call.name, call.ran, call.error.is_some())).collect();
    assert_eq!(calls, [("refund", false, true), ("add", true, false)]);
    let failed: Vec<_> =
        trial.scores.iter().filter(|(_, s)| !s.passed).map(|(name, _)| name).collect();
    assert_eq!(failed, ["called(subtract)", "calls", "never_called(refund)"]);
}

#[tokio::test]
async fn a_case_that_nothing_scores_does_not_pass() {
    let cases: [Case; 4] = [
        Case::new("in", "It is PARIS.").expect("Paris"),
        Case::new("out", "Lyon").expect("Paris"),
        Case::new("none", "Lyon"),
        Case::new("empty", "Lyon").expect(""),
    ];
    let eval = Eval::new("t", cases).scorer(score::contains()).scorer(score::calls(Match::Exact));
    let report = eval.run(&Echo::default().agent()).await.unwrap();
    let unscored = "error: no scorer applies to this case";
    assert_eq!(faults(&report), ["", r#"contains: "Paris" is not in "Lyon""#, unscored, unscored]);
    assert_eq!(report.summary().scorers.iter().map(|s| s.cases).collect::<Vec<_>>(), [0, 2]);
}

#[tokio::test(start_paused = true)]
async fn cost_and_time_are_scored_against_their_limits() {
    let agent = Echo::slow(Duration::from_secs(2)).agent();
    let eval = eval(cases(1))
        .scorer(score::max_tokens(15))
        .scorer(score::max_tokens(14))
        .scorer(score::max_time(Duration::from_secs(3)))
        .scorer(score::max_time(Duration::from_secs(1)))
        .scorer(score::max_cost(30.0))
        .scorer(score::max_cost(29.0));
    assert_has(&faults(&eval.run(&agent).await.unwrap())[0], "the cost is unknown");
    let priced = eval.prices(|model, usage| (model == "echo").then(|| usage.total() as f64 * 2.0));
    assert_eq!(
        faults(&priced.run(&agent).await.unwrap()),
        ["max_cost(29): it cost 30; max_time(1s): it took 2.0s; max_tokens(14): it used 15 tokens"]
    );
}

#[tokio::test]
async fn a_judge_reads_the_work_and_its_tokens_count() {
    let grade = |pass| Reply::json(json!({"reason": "Because.", "pass": pass})).usage(100, 0);
    let rambling = Reply::text("Hmm.").usage(100, 0);
    let judge = ScriptedModel::new([
        grade(true),
        grade(false),
        rambling.clone(),
        rambling.clone(),
        rambling,
    ]);
    let eval = eval(cases(3)).scorer(score::judge(&judge, "It is polite."));
    let report = eval.run(&Echo::default().agent()).await.unwrap();

    assert_eq!(faults(&report)[..2], ["", "judge: Because."]);
    assert_has(&faults(&report)[2], "error: the scorer judge");
    assert_eq!(
        (report.spend.usage.total(), report.cases[0].trials[0].spend.usage.total()),
        (545, 15)
    );
    let request = &judge.requests()[1];
    assert_has(request.instructions(), "It is polite.");
    let work: Value = request.messages.last().unwrap().text().parse().unwrap();
    assert_eq!(work, json!({"input": "1", "calls": [], "answer": "1", "expected": "1"}));
}

#[tokio::test(start_paused = true)]
async fn a_closure_that_fails_panics_or_hangs_costs_only_its_trial() {
    let prefix = String::from("c");
    let eval =
        eval(cases(6)).timeout(Duration::from_secs(9)).score_with("own", async move |sample| {
            tokio::task::yield_now().await;
            match sample.case.id.strip_prefix(&prefix).unwrap() {
                "0" => panic!("out of {}", sample.output),
                "1" => Err(Error::other("no database")),
                "2" => std::future::pending().await,
                "3" => Ok(Score::graded(f64::NAN, 0.5)),
                "4" => Ok(Score::graded(0.25, 0.5)),
                _ => Ok(Score::graded(1.0, 0.5)),
            }
        });
    let report = eval.run(&Echo::default().agent()).await.unwrap();
    let errors = ["panicked: out of 0", "no database", "it took longer than 9s", "it gave NaN"];
    assert_eq!(faults(&report)[..4], errors.map(|error| format!("error: the scorer own: {error}")));
    assert_eq!(faults(&report)[4..], ["own failed", ""]);
    assert_eq!(report.cases[0].trials[0].error.as_ref().unwrap().kind(), ErrorKind::Panic);
    assert_eq!(report.summary().scorers[1].mean, Some(0.625));
}
