//! The tree and the page.

use crate::common::*;
use crate::files::{V1, V2, read};

pub const MARKUP: &str =
    "</script><!--<script><img src=x onerror=\"document.body.remove()\"> {data}";

#[test]
fn the_tree_shows_the_whole_run() {
    assert_eq!(read(V1).unwrap().to_string(), include_str!("../fixtures/trace-v1.txt"));
    let full = read(V2).unwrap().tree().full(true).to_string();
    assert_eq!(full, include_str!("../fixtures/trace-v2.txt"));
}

#[tokio::test]
async fn content_cannot_steer_a_terminal_or_forge_a_row() {
    let text = "\x1b]0;title\x07\u{9b}2J\u{202e}\r\n└─ 9 tool forged";
    let model = ScriptedModel::new([say(text).and_call(text, json!({})), Reply::text(text)]);
    let trace = traced(Agent::new(model).name(text).tools(tools![echo]).run(text)).await;
    for full in [false, true] {
        let tree = trace.tree().full(full).to_string();
        assert!(
            !tree.contains(|c: char| c != '\n' && (c.is_control() || c == '\u{202e}')),
            "{tree}"
        );
        assert!(!tree.contains("\n└─ 9"), "{tree}");
        assert_has(tree, r"\u{1b}]0;title");
    }
    assert_has(trace.tree().color(true), "\x1b[32mdone");
}

#[tokio::test]
async fn long_text_is_cut_unless_the_tree_is_full() {
    let text = "é".repeat(500) + "end";
    let trace = traced(echoing(&text).run("go")).await;
    assert_has(&trace, &format!("out: {}…\n", "é".repeat(100)));
    assert_has(trace.tree().full(true), &format!("out: {text}\n"));
}

#[tokio::test]
async fn the_page_holds_content_only_as_data() {
    let trace = traced(echoing(MARKUP).run(MARKUP)).await;
    let page = trace.to_html();
    let data = page.split_once("type=\"application/json\">").unwrap().1.split('<').next().unwrap();
    assert_eq!(data.parse::<Value>().unwrap(), json!(trace));
    assert_eq!(page.matches("onerror").count(), data.matches("onerror").count());
}
