//! `amphi embed`, against a server on this machine.

use std::io::{Seek, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::{assert_has, exits};

/// The command, with a server whose vectors are each text's length and 0.1.
fn embed(arguments: &[&str], input: &[u8]) -> Command {
    let url = crate::server::serve(|body| {
        let texts = body["input"].as_array().unwrap().iter().filter_map(Value::as_str);
        let data: Vec<_> = texts.map(|text| json!({"embedding": [text.len(), 0.1]})).collect();
        (200, json!({"usage": {"prompt_tokens": data.len()}, "data": data}))
    });
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let mut command = crate::amphi(".", &["embed", "--model", "vllm:m", "--base-url", &url]);
    command.env_clear().args(arguments).stdin(file);
    command
}

#[test]
fn arguments_and_lines_of_input_give_the_same_json() {
    let expected = "{\"vectors\":[[1.0,0.1],[3.0,0.1]],\"usage\":{\"input\":2},\"cost\":null}\n";
    assert_eq!(exits(0, &mut embed(&["--json", "a", "b c"], b"unread")), expected);
    assert_eq!(exits(0, &mut embed(&["--json"], b"\xef\xbb\xbfa\r\n \r\nb c\r\n")), expected);
}

#[test]
fn the_readable_form_has_a_line_for_each_text() {
    let table = exits(0, &mut embed(&["a", "two\nlines"], b""));
    let last: Vec<_> = table.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(last, ["two\\nlines", "0.996", "9.0000", "0.1000"]);
}

#[test]
fn bad_input_is_named() {
    assert_has(exits(1, &mut embed(&[], b"\n")), "there is no text");
    assert_has(exits(1, &mut embed(&[], b"\xff")), "not UTF-8");
    let output = embed(&["--json", "a", ""], b"").output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_has(report["error"]["message"].as_str().unwrap(), "text 2 of 2 is empty");
}
