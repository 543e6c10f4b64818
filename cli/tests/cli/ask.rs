//! `amphi ask`, against a server on this machine.

use std::process::Output;

use serde_json::{Value, json};

/// Runs the command with no keys and no model in its environment.
fn amphi(arguments: &[&str]) -> Output {
    crate::amphi(".", arguments).env_clear().output().unwrap()
}

/// Asks a server that gives one reply.
fn ask(status: u16, reply: Value, options: &[&str]) -> Output {
    let url = crate::server::serve(move |_| (status, reply.clone()));
    amphi(&[&["ask", "--model", "openai-chat:m", "--base-url", &url, "Hi"], options].concat())
}

fn reply() -> Value {
    let call = |arguments| json!({"function": {"name": "f", "arguments": arguments}});
    let message = json!({"content": "Hello\u{1b}[2J", "reasoning": "Greet.", "tool_calls": [call("{\"x\":1}"), call("{\"x")]});
    json!({
        "choices": [{"message": message, "finish_reason": "length"}],
        "usage": {"prompt_tokens": 3, "completion_tokens": 4},
    })
}

fn parsed(output: &Output) -> Value {
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn the_answer_alone_goes_to_standard_output_as_plain_text() {
    let output = ask(200, reply(), &[]);
    assert!(output.status.success());
    assert_eq!(output.stdout, b"Hello[2J\n");
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(
        notes.starts_with("Greet.") && notes.contains("3 tokens in, 4 out; cut off"),
        "{notes}"
    );
}

#[test]
fn json_reports_the_whole_reply() {
    let expected = json!({
        "text": "Hello\u{1b}[2J",
        "reasoning": "Greet.",
        "citations": [],
        "tool_calls": [{"id": null, "name": "f", "arguments": {"x": 1}}, {"id": null, "name": "f", "arguments": null}],
        "finish": "length",
        "usage": {"input": 3, "output": 4},
        "cost": null,
    });
    assert_eq!(parsed(&ask(200, reply(), &["--json"])), expected);
}

#[test]
fn a_model_with_a_list_price_shows_its_cost() {
    let url = crate::server::serve(|_| (200, reply()));
    let asking = ["ask", "--model", "openai-chat:gpt-4o", "--base-url", &url, "Hi", "--json"];
    // $2.50 for a million tokens in, and $10 for a million out.
    assert_eq!(parsed(&amphi(&asking))["cost"], 0.0000475);
    let notes = String::from_utf8(amphi(&asking[..6]).stderr).unwrap();
    assert!(notes.contains("4 out, $0.00004"), "{notes}");
}

#[test]
fn usage_that_was_not_reported_is_not_shown_as_zero() {
    let reply = json!({"choices": [{"message": {"content": "Hi"}}]});
    assert_eq!(parsed(&ask(200, reply, &["--json"])).get("usage"), Some(&Value::Null));
}

#[test]
fn a_file_is_attached_and_cited_or_is_refused_before_anything_is_sent() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("terms");
    std::fs::write(&path, "%PDF-1.4").unwrap();
    let url = crate::server::serve(|body| {
        let document = &body["messages"][0]["content"][0];
        let citation = json!({"document_title": document["title"], "cited_text": document["source"]["media_type"]});
        let content = json!([{"type": "text", "text": "Yes.", "citations": [citation]}]);
        (200, json!({"content": content, "stop_reason": "end_turn"}))
    });
    let ask = |model, path: &std::path::Path| {
        let file = path.to_str().unwrap();
        parsed(&amphi(&[
            "ask",
            "--model",
            model,
            "--base-url",
            &url,
            "--json",
            "--file",
            file,
            "Hi",
        ]))
    };
    let cited = json!([{"url": null, "title": "terms", "cited_text": "application/pdf"}]);
    assert_eq!(ask("anthropic:claude-opus-5", &path)["citations"], cited);
    assert_eq!(ask("ollama:m", &path)["error"]["kind"], "config");
    crate::assert_has(ask("ollama:m", folder.path())["error"].to_string(), "cannot attach");
}

#[test]
fn an_empty_reply_is_a_failure() {
    let output = ask(200, json!({"choices": [{"message": {"content": ""}}]}), &[]);
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn a_failure_exits_with_1_and_a_wrong_command_line_with_2() {
    let output = ask(401, json!({"error": {"message": "Who?"}}), &["--json"]);
    assert_eq!(parsed(&output), json!({"error": {"kind": "auth", "message": "HTTP 401: Who?"}}));
    assert_eq!(output.status.code(), Some(1));

    let output = amphi(&["ask", "--model", "gpt-4o", "Hi"]);
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(1), &b""[..]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("PROVIDER:MODEL"));
    assert_eq!(amphi(&["ask", "Hi"]).status.code(), Some(2));
}
