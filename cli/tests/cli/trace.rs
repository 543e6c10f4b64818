//! `amphi trace`.

use std::fs;

use amphi::Agent;
use amphi::testing::ScriptedModel;
use amphi::trace::Recorder;
use tempfile::{TempDir, tempdir};

use crate::{amphi, assert_has, exits};

pub async fn recorded() -> TempDir {
    let dir = tempdir().unwrap();
    let agent = Agent::new(ScriptedModel::new(["word ".repeat(50) + "end\u{9b}"])).name("greeter");
    Recorder::in_dir(&dir).unwrap().watch(&agent);
    agent.run("Say hello.").await.unwrap();
    dir
}

#[tokio::test]
async fn the_latest_run_prints_in_each_form() {
    let dir = recorded().await;
    let tree = exits(0, &mut amphi(&dir, &["trace"]));
    assert_has(&tree, "agent greeter");
    assert!(!tree.contains("word end"));
    assert_has(exits(0, &mut amphi(&dir, &["trace", "runs", "--full"])), "word end");
    let json = exits(0, &mut amphi(&dir, &["trace", "--json"]));
    assert_has(&json, r"word end\u009b");
    let json: serde_json::Value = json.parse().unwrap();
    assert_eq!(json["attempts"][0]["steps"][1]["kind"], "model");
    assert_has(exits(1, &mut amphi(&dir, &["trace", "nowhere"])), "error: nowhere: ");
}

#[tokio::test]
async fn colour_is_left_out_of_pipes_and_under_no_color() {
    let dir = recorded().await;
    let is_coloured = |variables: &[&str]| {
        let variables = variables.iter().map(|name| (name, "1"));
        exits(0, amphi(&dir, &["trace"]).envs(variables)).contains('\x1b')
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[tokio::test]
async fn a_page_replaces_an_earlier_page_and_nothing_else() {
    let dir = recorded().await;
    for _ in 0..2 {
        assert_eq!(exits(0, &mut amphi(&dir, &["trace", "--html"])), "trace.html\n");
    }
    assert_has(fs::read_to_string(dir.path().join("trace.html")).unwrap(), "Say hello.");

    let mine = dir.path().join("index.html");
    fs::write(&mine, "<!doctype html>mine").unwrap();
    for taken in ["index.html", "runs"] {
        assert_has(exits(1, &mut amphi(&dir, &["trace", "--html", taken])), "not a trace's page");
    }
    assert_eq!(fs::read_to_string(mine).unwrap(), "<!doctype html>mine");
}

#[tokio::test]
async fn a_run_is_named_by_its_id_and_recent_runs_are_listed() {
    let dir = recorded().await;
    let reply = amphi::testing::Reply::text("Paid.").usage(1000, 100);
    let model = amphi::Model::new(ScriptedModel::new([reply]));
    let agent = Agent::new(model.priced(amphi::Price::per_million(3.0, 15.0))).system("You pay.");
    Recorder::in_dir(&dir).unwrap().watch(&agent);
    let id =
        agent.run("Pay\u{1b}[2J.").with_id("ticket-7".into()).await.unwrap().run_id.to_string();

    let elsewhere = format!("{}/{}", dir.path().display(), &id[..8]);
    for name in [&id, &id[..8].to_uppercase(), "ticket-7", &elsewhere] {
        assert_has(exits(0, &mut amphi(&dir, &["trace", name])), "out: Paid.");
    }
    assert_has(exits(1, &mut amphi(&dir, &["trace", &id[..3]])), "no run has the id");
    assert_has(exits(0, &mut amphi(&dir, &["trace", &id, "--step", "0"])), "text: You pay.");
    assert_has(exits(1, &mut amphi(&dir, &["trace", &id, "--step", "9"])), "has no step 9");

    let damaged = dir.path().join("runs/damaged");
    fs::create_dir(&damaged).and_then(|()| fs::write(damaged.join("trace.json"), "<")).unwrap();
    let list = exits(0, &mut amphi(&dir, &["trace", "--list"]));
    let row = |part: &str| list.lines().find(|line| line.contains(part)).unwrap();
    let cells: Vec<_> = row(&id).split_whitespace().collect();
    assert_eq!(
        [cells[1], cells[3], cells[5], cells[6], cells[7]],
        ["done", "ago", "s", "1100", "$0.0045"]
    );
    assert_has(row("greeter"), "unknown");
    assert!(!list.contains('\x1b'));

    fs::remove_dir_all(damaged).unwrap();
    let listed = exits(0, &mut amphi(&dir, &["trace", "--list", "--json", "--limit", "1"]));
    assert_eq!(listed.parse::<serde_json::Value>().unwrap().as_array().unwrap().len(), 1);
}
