use amphi_core::testing::Reply;
use amphi_core::{Definition, Run, tools};
use amphi_eval::score::Match;
use amphi_eval::{Case, ExpectedCall, score};
use amphi_trace::{Recorder, Trace};
use serde_json::json;

use crate::common::*;

const FILE: &str = r#"{"id": "café", "input": "1", "expected": "one", "never": [{"name": "refund"}]}
{"input": "2", "calls": [{"name": "add", "arguments": {"left": 2}}], "metadata": {"level": 3}}
{"id": 7, "input": "3", "expected": null, "calls": []}
"#;

fn parse(text: impl AsRef<[u8]>) -> amphi_core::Result<Vec<Case>> {
    Case::parse_all(text)
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let expected: [Case; 3] = [
        Case::new("café", "1").expect("one").never("refund"),
        Case::new("2", "2")
            .call(ExpectedCall::new("add").arg("left", 2))
            .metadata(json!({"level": 3})),
        Case::new("7", "3").no_calls(),
    ];
    for text in [
        FILE.to_owned(),
        FILE.replace('\n', "\r\n"),
        FILE.replace('\n', "\r"),
        format!("\u{feff}{}", FILE.trim_end()),
        format!("\n{}", FILE.replace('\n', " \n\t\n")),
        FILE.replace(", ", ",\n  "),
    ] {
        assert_eq!(parse(&text).unwrap(), expected, "{text:?}");
    }
}

#[test]
fn a_mistake_is_named_with_its_line() {
    for (last, why) in [
        (&br#"{"input": "4", "expect": "x"}"#[..], "line 5: unknown field `expect`"),
        (br#"{"expected": "x"}"#, "line 5: missing field `input`"),
        (br#"{"input": "4", "input": "5"}"#, "line 5: duplicate field `input`"),
        (
            br#"{"input": 4}"#,
            "line 5: `input` does not fit the agent's type: invalid type: integer",
        ),
        (br#"{"id": "7", "input": "4"}"#, "line 5: line 3 has the id \"7\""),
        (br#"{"input": "4""#, "line 5: EOF"),
        (br#"["a", "4"]"#, "line 5: expected one JSON object on each line"),
        (b"{\"input\": \"caf\xe9\"}", "save the file as UTF-8"),
    ] {
        assert_fails(parse([FILE.as_bytes(), b"\n", last].concat()), why);
    }
    let utf16: Vec<_> = FILE.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_fails(parse(utf16), "UTF-16");
    assert_fails(Case::<String>::read_all("no-such.jsonl"), "no-such.jsonl");
}

#[test]
fn null_is_the_right_answer_where_the_output_may_be_none() {
    let text = r#"{"input": 1, "expected": null} {"input": 2}"#;
    let cases = Case::<u8, Option<u8>>::parse_all(text).unwrap();
    assert_eq!((cases[0].expected, cases[1].expected), (Some(None), None));
}

async fn traced<A: Definition>(run: Run<A>) -> Trace {
    let (recorder, id) = (Recorder::in_memory(), run.id());
    drop(run.on_event(recorder.listener()).await);
    recorder.trace(id).unwrap()
}

#[tokio::test]
async fn a_trace_becomes_a_case_that_catches_a_change() {
    let agent = |right| {
        scripted([Reply::call("add", json!({"left": 2, "right": right})), "5".into()])
            .tools(tools![add])
    };
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("cases.jsonl");
    std::fs::write(&path, FILE.trim_end()).unwrap();
    let case: Case = Case::from_trace("sum", &traced(agent(3).run("\"2\" + 3")).await).unwrap();
    case.append_to(&path).unwrap();
    assert_fails(case.append_to(&path), "already");

    let saved: Vec<Case> = Case::read_all(&path).unwrap().split_off(3);
    let call = ExpectedCall::new("add").arg("left", 2).arg("right", 3);
    assert_eq!(saved, [Case::new("sum", "\"2\" + 3").expect("5").call(call)]);
    let eval = eval(saved).scorer(score::calls(Match::Exact));
    assert_eq!(eval.run(&agent(3)).await.unwrap().summary().passed, 1);
    assert_eq!(eval.run(&agent(4)).await.unwrap().summary().passed, 0);
}

#[tokio::test]
async fn a_trace_gives_typed_values_and_a_failed_one_only_its_input() {
    let trace = traced(scripted([Reply::json(json!({"value": 8}))]).run("12").output::<u8>()).await;
    let case = Case::<String, u8>::from_trace("legs", &trace).unwrap();
    assert_eq!((&*case.input, case.expected), ("12", Some(8)));
    assert_fails(Case::<String, bool>::from_trace("legs", &trace), "`output` does not fit");

    let failed = traced(scripted([""; 0]).run("\"quoted\"")).await;
    assert_eq!(Case::from_trace("bad", &failed).ok(), Some(<Case>::new("bad", "\"quoted\"")));
}

#[tokio::test]
async fn the_calls_of_one_reply_keep_the_models_order() {
    let agent = || {
        let reply = Reply::call("add", json!({"left": 1, "right": 1}))
            .and_call("refund", json!({"order": "A"}))
            .and_call("missing", json!({}));
        scripted([reply, "Done.".into()]).tools(tools![add, refund])
    };
    let case: Case = Case::from_trace("three", &traced(agent().run("Go.")).await).unwrap();
    let names: Vec<_> = case.calls.iter().flatten().map(|call| &call.name).collect();
    assert_eq!(names, ["add", "refund", "missing"]);
    let report = eval([case]).scorer(score::calls(Match::Exact)).run(&agent()).await.unwrap();
    assert_eq!(faults(&report), [""]);
}
