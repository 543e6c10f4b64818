use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use amphi_core::testing::Reply;
use amphi_core::tools;
use amphi_eval::{Case, Eval, Report, Stop, score};
use serde_json::json;

use crate::common::*;

/// Runs two of four cases.
async fn interrupted(dir: &Path) -> Eval {
    let eval = eval(cases(4)).dir(dir);
    let report = eval.clone().token_limit(30).run(&Echo::default().agent()).await.unwrap();
    assert_eq!((report.summary().trials, report.stopped), (2, Some(Stop::TokenLimit)));
    eval
}

#[tokio::test]
async fn it_goes_on_where_it_stopped_and_then_measures_anew() {
    let (dir, model) = (tempfile::tempdir().unwrap(), Echo::default());
    let eval = interrupted(dir.path()).await;
    let capped = eval.clone().token_limit(30).run(&model.agent()).await.unwrap();
    assert_eq!((capped.resumed, model.asked()), (2, 0), "the cap is for the whole evaluation");

    let report = eval.run(&model.agent()).await.unwrap();
    assert_eq!((report.summary().passed, report.spend.usage.total(), model.asked()), (4, 60, 2));
    assert!(report.trials().all(|trial| trial.trace.is_some()));

    assert_eq!((eval.run(&model.agent()).await.unwrap().resumed, model.asked()), (0, 6));
    for name in ["report-1.jsonl", "report-2.jsonl"] {
        assert_eq!(Report::read(dir.path().join(name)).unwrap().summary().passed, 4);
    }
}

#[tokio::test]
async fn results_are_not_reused_after_a_change() {
    let (dir, model) = (tempfile::tempdir().unwrap(), Echo::default());
    let (same, agent) = (interrupted(dir.path()).await, model.agent());
    let mut edited = cases(4);
    edited[1].expected = Some("other".into());
    for (eval, agent, why) in [
        (eval(edited), &agent, "cases were edited: c1"),
        (eval(cases(1)), &agent, "cases were removed: c1, c2, c3"),
        (
            same.clone().scorer(score::contains()),
            &agent,
            "scorers were added, changed or removed: contains",
        ),
        (same.clone().version("2"), &agent, "version, model or tools"),
        (same.clone(), &model.agent().tools(tools![add]), "version, model or tools"),
        (
            same.clone().concurrency(4),
            &model.agent().system("Be brief."),
            "system prompt has changed",
        ),
    ] {
        assert_fails(eval.dir(dir.path()).run(agent).await, why);
    }
    assert_eq!(model.asked(), 0);

    // More cases and repeats spoil no result.
    let more = eval(cases(5)).repeats(2).dir(dir.path()).token_limit(45).run(&agent).await.unwrap();
    assert_eq!((more.resumed, more.summary().trials), (2, 3));
    assert_fails(eval(cases(5)).dir(dir.path()).run(&agent).await, "it had 2 repeats");
}

#[tokio::test]
async fn a_file_that_is_cut_anywhere_in_its_results_resumes() {
    let dir = tempfile::tempdir().unwrap();
    let (eval, path) = (interrupted(dir.path()).await, dir.path().join("progress.jsonl"));
    let whole = fs::read_to_string(&path).unwrap();
    for end in whole.find("{\"spend\"").unwrap()..=whole.len() {
        fs::write(&path, &whole[..end]).unwrap();
        let kept = whole[..end]
            .lines()
            .filter(|line| line.starts_with("{\"trial") && whole.contains(&format!("{line}\n")));
        assert_eq!(Report::read(&path).unwrap().summary().trials, kept.count(), "{end}");
    }
    fs::write(&path, &whole[..whole.len() - 9]).unwrap();
    let report = eval.run(&Echo::default().agent()).await.unwrap();
    assert_eq!((report.resumed, report.summary().passed, report.spend.usage.total()), (1, 4, 75));
}

#[tokio::test]
async fn a_file_that_cannot_be_read_is_left_as_it_is() {
    let dir = tempfile::tempdir().unwrap();
    let (eval, path) = (interrupted(dir.path()).await, dir.path().join("progress.jsonl"));
    let whole = fs::read_to_string(&path).unwrap();
    for (text, why) in [
        (whole.replacen("\"amphi_eval\":1", "\"amphi_eval\":2", 1), "format version 2"),
        (whole.replacen("{\"trial\"", "{oops", 1), "line 8"),
        (format!("{whole}{}\n", whole.lines().last().unwrap()), "this trial is there twice"),
        (whole.lines().take(3).collect(), "2 of 4 cases"),
        ("{\"mine\": 1}".into(), "not the report"),
    ] {
        fs::write(&path, &text).unwrap();
        assert_fails(eval.run(&Echo::default().agent()).await, why);
        assert_eq!(fs::read_to_string(&path).unwrap(), text);
    }
}

#[tokio::test]
async fn a_released_progress_file_resumes() {
    let (dir, model) = (tempfile::tempdir().unwrap(), Echo::default());
    fs::write(dir.path().join("progress.jsonl"), include_str!("../fixtures/progress-v1.jsonl"))
        .unwrap();
    let report = eval(cases(4)).version("1").dir(dir.path()).run(&model.agent()).await.unwrap();
    assert_eq!((report.resumed, model.asked(), report.spend.usage.total()), (2, 2, 60));
}

fn with_a_stall(dir: &Path) -> Eval {
    eval(cases(3).into_iter().chain([Case::new("last", "stall").expect("done")]))
        .version("1")
        .dir(dir)
}

#[tokio::test]
async fn a_killed_evaluation_keeps_its_results_and_frees_its_folder() {
    const DIR: &str = "AMPHI_TEST_EVAL_DIR";
    if let Some(dir) = std::env::var_os(DIR) {
        let eval =
            with_a_stall(dir.as_ref()).cancel_on(tokio::time::sleep(Duration::from_secs(120)));
        return drop(eval.run(&Echo::default().agent()).await);
    }
    let dir = tempfile::tempdir().unwrap();
    let mut child = Command::new(std::env::current_exe().unwrap());
    let child = child.arg("a_killed_evaluation").env(DIR, dir.path()).stdout(Stdio::null());
    let (mut child, began) = (child.spawn().unwrap(), Instant::now());
    let has_stalled =
        || Report::read(dir.path().join("progress.jsonl")).is_ok_and(|r| r.summary().trials == 3);
    while !has_stalled() && began.elapsed() < Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(10));
    }
    let (eval, agent) = (with_a_stall(dir.path()), scripted(["done"]));
    let second = eval.run(&agent).await;
    child.kill().unwrap();
    child.wait().unwrap();

    assert_fails(second, "another evaluation is using this folder");
    let report = eval.run(&agent).await.unwrap();
    assert_eq!((report.resumed, report.summary().passed), (3, 4));
}

#[tokio::test]
async fn a_disk_that_fails_is_not_held_against_the_agent() {
    let (dir, agent) = (tempfile::tempdir().unwrap(), Echo::default().agent());
    let (eval, runs) = (eval(cases(3)).dir(dir.path()), dir.path().join("runs"));
    let broken = eval.run_with(|case| {
        if case.id == "c1" {
            fs::remove_dir_all(&runs)?;
            fs::write(&runs, "")?;
        }
        Ok(agent.run(&case.input))
    });
    assert_fails(broken.await, "runs");
    fs::remove_file(&runs).unwrap();
    let report = eval.run_with(|case| Ok(agent.run(&case.input))).await.unwrap();
    assert_eq!((report.resumed, report.summary().passed), (1, 3));
}

#[tokio::test]
async fn the_deepest_arguments_leave_the_file_readable() {
    let deep = (0..125).fold(json!(1), |inner, _| json!([inner]));
    let agent =
        scripted([Reply::call("add", json!({"left": deep})), "0".into()]).tools(tools![add]);
    let dir = tempfile::tempdir().unwrap();
    drop(eval(cases(1)).dir(dir.path()).run(&agent).await.unwrap());
    let report = Report::read(dir.path().join("report-1.jsonl")).unwrap();
    assert_has(&report.cases[0].trials[0].calls[0].to_string(), "[[1]]");
}
