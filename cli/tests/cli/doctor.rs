//! `amphi doctor`, against servers on this machine.

use std::process::Command;
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::server::serve;
use crate::{amphi, assert_has, exits};

fn doctor(url: &str, options: &[&str]) -> Command {
    let mut command = amphi(".", &["doctor", "--model", "openai-chat:m", "--base-url", url]);
    command.args(options).env_clear();
    command
}

fn results(report: &str) -> String {
    let report: Value = serde_json::from_str(report).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    checks.map(|check| check["result"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

fn reply(message: Value, cached: u32) -> (u16, Value) {
    let usage = json!({"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": cached}});
    (200, json!({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage}))
}

fn refusal(status: u16, message: &str) -> (u16, Value) {
    (status, json!({"error": {"message": message}}))
}

/// A model that can do it all.
fn able(body: Value) -> (u16, Value) {
    let messages = body["messages"].as_array().unwrap();
    let asked = messages[0].to_string();
    let results = messages.iter().filter(|message| message["role"] == "tool");
    let results: String = results.map(|result| result["content"].to_string()).collect();
    let call = |name: &str| json!({"id": name, "function": {"name": "locker_code", "arguments": {"name": name}}});
    let message = match (body.get("tools"), body.get("response_format")) {
        _ if !results.is_empty() => json!({"content": results}),
        (Some(_), _) if asked.contains("both") => json!({"tool_calls": [call("Ada"), call("Ben")]}),
        (Some(_), _) => json!({"reasoning_content": "391.", "tool_calls": [call("Ada")]}),
        (_, Some(_)) => json!({"content": r#"{"value": [14, 3, 52]}"#}),
        _ if asked.contains("data:image/png") => json!({"content": "Yellow, blue, red"}),
        _ => json!({"content": "Hello."}),
    };
    reply(message, 8)
}

#[test]
fn a_run_stays_within_what_it_announced_and_can_be_played_back() {
    let (sender, limits) = mpsc::channel();
    let url = serve(move |body| {
        sender.send(body["max_tokens"].as_u64().unwrap()).unwrap();
        able(body)
    });
    let announced = doctor(&url, &["--dry-run"]).output().unwrap().stderr;
    assert_has(String::from_utf8(announced).unwrap(), "up to 20 requests");
    assert!(limits.try_recv().is_err());

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("report.jsonl");
    let path = path.to_str().unwrap();
    let report = exits(
        0,
        doctor(&url, &["--json", "--record", path]).env("OPENAI_API_KEY", "sk-0123456789"),
    );
    assert_eq!(results(&report), "ok ok ok ok ok ok ok");
    assert_has(&report, r#""replies":11"#);
    assert_eq!(limits.try_iter().filter(|limit| *limit <= 2048).count(), 11);
    assert!(!std::fs::read_to_string(path).unwrap().contains("sk-0123456789"));

    assert_has(exits(0, &mut doctor(&url, &["--replay", path])), "made 2 calls in one reply");
    assert!(limits.try_recv().is_err());
}

#[test]
fn what_a_model_only_guesses_is_not_ok() {
    let url = serve(|body| match body {
        _ if body.get("stream_options").is_some() => refusal(400, "unknown field stream_options"),
        _ => reply(json!({"content": "Red, green and blue. The code is 1234."}), 0),
    });
    let report = exits(0, &mut doctor(&url, &["--json"]));
    assert_eq!(results(&report), "ok no no no no no unknown");
    assert_eq!(report.matches("trying `omit=stream_options`").count(), 1);
    let report =
        exits(0, &mut doctor(&url, &["--json", "--only", "image", "--profile", "images=no"]));
    assert_eq!(results(&report), "skipped");
}

#[test]
fn a_server_that_refuses_the_key_is_asked_once() {
    let output = doctor(&serve(|_| refusal(401, "Who?\u{1b}[2J")), &[]).output().unwrap();
    let table = String::from_utf8(output.stdout).unwrap();
    assert_eq!((output.status.code(), table.matches("skipped").count()), (Some(1), 6));
    assert!(table.contains("HTTP 401: Who?") && !table.contains('\u{1b}'), "{table}");
}
