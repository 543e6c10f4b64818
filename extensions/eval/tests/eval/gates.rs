use std::fs;

use amphi_eval::{Report, Tolerance, score};

use crate::common::*;

#[tokio::test]
async fn a_threshold_fails_with_the_cases_that_failed() {
    let report = passing(&[3, 3, 1], 3).await;
    report.check_pass_rate(7.0 / 9.0).unwrap();
    assert_fails(report.check_pass_rate(0.78), r#"1/3  c2  equals: expected "2", got "no""#);
    assert_fails(report.check_pass_rate(f64::NAN), "from 0 to 1");
    assert_fails(report.check_pass_rate(70.0), "from 0 to 1");
}

#[tokio::test]
async fn each_tolerance_draws_its_line() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("new/baseline.jsonl");
    let losing = async |lost| passing(&[vec![0; lost], vec![1; 10 - lost]].concat(), 1).await;
    assert_fails(losing(0).await.check_baseline(&path, Tolerance::Noise), "there is no baseline");
    losing(0).await.save_baseline(&path).unwrap();
    for (tolerance, most) in
        [(Tolerance::Strict, 0), (Tolerance::Drop(0.3), 3), (Tolerance::Noise, 5)]
    {
        losing(most).await.check_baseline(&path, tolerance).unwrap();
        assert_fails(
            losing(most + 1).await.check_baseline(&path, tolerance),
            "worse:\n  1/1 -> 0/1  c0",
        );
    }
}

#[tokio::test]
async fn a_baseline_too_small_to_show_a_fall_is_refused() {
    let (before, after) = (passing(&[9; 5], 9).await, passing(&[0; 5], 9).await);
    assert_fails(after.compare(&before).unwrap().check(Tolerance::Noise), "fewer than 6 cases");
}

#[tokio::test]
async fn only_like_is_compared_with_like() {
    let (baseline, agent) = (passing(&[1; 3], 1).await, Echo::default().agent());
    let mut edited = cases(3);
    edited[2].input = "easier".into();
    let renamed = amphi_eval::Eval::new("t", cases(3)).scorer(score::contains().named("equals"));
    for (eval, why) in [
        (eval(edited), "cases were edited: c2"),
        (eval(cases(2)), "cases were removed: c2"),
        (renamed, "scorers were added, changed or removed: equals"),
        (eval(cases(3)).token_limit(1), "is incomplete"),
    ] {
        assert_fails(eval.run(&agent).await.unwrap().compare(&baseline), why);
    }
    let grown = eval(cases(4).into_iter().rev()).run(&agent).await.unwrap();
    assert_eq!(grown.compare(&baseline).unwrap().added, ["c3"]);
}

#[tokio::test]
async fn a_baseline_is_never_replaced_by_less() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("baseline.jsonl");
    passing(&[2; 3], 2).await.save_baseline(&path).unwrap();
    let saved = fs::read(&path).unwrap();
    let capped =
        eval(cases(3)).repeats(2).token_limit(1).run(&Echo::default().agent()).await.unwrap();
    assert_fails(capped.save_baseline(&path), "is incomplete");
    assert_fails(passing(&[2; 2], 2).await.save_baseline(&path), "more cases (c2)");
    assert_fails(passing(&[1; 3], 1).await.save_baseline(&path), "2 repeats");
    assert_eq!(fs::read(&path).unwrap(), saved);

    let strict =
        eval(cases(3)).scorer(score::contains()).repeats(2).run(&Echo::default().agent()).await;
    strict.unwrap().save_baseline(&path).unwrap();
    let more = passing(&[2; 4], 2).await;
    assert_fails(more.save_baseline(&path), "more scorers");

    fs::write(&path, saved).unwrap();
    more.save_baseline(&path).unwrap();
    assert_eq!(Report::read(&path).unwrap().to_string(), more.to_string());
    fs::write(&path, "{\"input\": \"my cases\"}").unwrap();
    assert_fails(more.save_baseline(&path), "not the report");
}

#[tokio::test]
async fn a_released_baseline_reads_however_git_checks_it_out() {
    let (dir, text) = (tempfile::tempdir().unwrap(), include_str!("../fixtures/baseline-v1.jsonl"));
    let path = dir.path().join("baseline.jsonl");
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n\r\n").trim_end())]
    {
        fs::write(&path, text).unwrap();
        passing(&[2, 1], 2).await.check_baseline(&path, Tolerance::Strict).unwrap();
        assert_fails(
            passing(&[2, 0], 2).await.check_baseline(&path, Tolerance::Strict),
            "1/2 -> 0/2  c1",
        );
    }
}
