//! Real traffic that other projects recorded. It is not part of this repository.

use std::fs;
use std::path::{Path, PathBuf};

use amphi_core::{ErrorKind, Message, Part, Request, Response, Role, ToolResult};
use serde_json::{Value, json};

use crate::server::{Answer, Server};
use crate::{find, question, streamed};

pub struct Case {
    pub folder: PathBuf,
    pub spec: String,
    pub exchanges: Vec<Value>,
}

pub fn read(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn cases() -> Vec<Case> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/recordings");
    let mut cases = Vec::new();
    for protocol in ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"] {
        for folder in fs::read_dir(root.join(protocol)).unwrap().map(|entry| entry.unwrap().path())
        {
            let meta = read(&folder.join("meta.json"));
            let prefix = match (protocol, meta["vendor"].as_str().unwrap()) {
                ("openai-responses", _) => "openai",
                ("openai-chat", preset @ ("deepseek" | "openrouter" | "groq" | "mistral")) => {
                    preset
                }
                _ => protocol,
            };
            let spec = format!("{prefix}:{}", meta["model"].as_str().unwrap_or("m"));
            cases.push(Case {
                folder,
                spec,
                exchanges: meta["exchanges"].as_array().unwrap().clone(),
            });
        }
    }
    cases
}

impl Case {
    pub fn answer(&self, exchange: &Value) -> Answer {
        let text = |field: &str| exchange[field].as_str().unwrap();
        let body = fs::read(self.folder.join(text("response"))).unwrap();
        Answer::new(exchange["status"].as_u64().unwrap() as u16, text("content_type"), body)
    }
}

fn signatures(value: &Value) -> Vec<&str> {
    let keys = ["signature", "thoughtSignature", "encrypted_content", "redactedContent", "data"];
    let mut found: Vec<_> =
        keys.iter().flat_map(|key| find(value, key)).filter_map(Value::as_str).collect();
    found.sort();
    found
}

pub fn check(response: &Response, expected: &Value, name: &str) {
    let Response { message, usage, .. } = response;
    assert_eq!(expected["text"], *message.text(), "{name}");
    assert_eq!(expected["reasoning"], *message.reasoning(), "{name}");
    assert_eq!(expected["finish"], json!(response.finish), "{name}");
    let calls = message.tool_calls().map(|call| {
        let id = Some(&call.id).filter(|id| !id.is_empty());
        match call.parse_arguments() {
            Ok(arguments) => json!({"id": id, "name": call.name, "arguments": arguments}),
            Err(_) => json!({"id": id, "name": call.name, "arguments": null, "arguments_raw": call.arguments}),
        }
    });
    assert_eq!(expected["tool_calls"], calls.collect::<Value>(), "{name}");
    for count in ["input", "output", "cache_read", "cache_write", "reasoning"] {
        assert_eq!(
            json!(usage)[count],
            expected["usage"][count].as_u64().unwrap_or(0),
            "{name}: {count}"
        );
    }
    if let Some(refusal) = expected.get("refusal") {
        assert_eq!(*refusal, json!(response.refusal), "{name}");
    }
    if let Some(expected) = expected["signatures"].as_array() {
        let mut expected: Vec<_> = expected.iter().filter_map(Value::as_str).collect();
        expected.sort();
        assert_eq!(signatures(&json!(message)), expected, "{name}");
    }
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn every_exchange_decodes_whole_and_split() {
    let mut count = 0;
    for case in cases() {
        let name = &case.folder.file_name().unwrap().to_string_lossy().into_owned();
        for exchange in &case.exchanges {
            let (whole, expected) = (case.answer(exchange), &exchange["expected"]);
            let answers = [whole.split(0, 1), whole.split(1, 7), whole.split(2, 300), whole];
            let model = Server::new(answers.clone())
                .await
                .model(&case.spec)
                .max_retries(0)
                .build()
                .unwrap();
            for _ in answers {
                let (outcome, [text, reasoning, _]) = streamed(&model, &question()).await;
                let Some(message) = expected["error"]["message"].as_str() else {
                    check(&outcome.expect(name), expected, name);
                    assert_eq!(
                        (&expected["text"], &expected["reasoning"]),
                        (&text.into(), &reasoning.into()),
                        "{name}"
                    );
                    continue;
                };
                let error = outcome.expect_err(name);
                let kinds = [
                    ("groq-midstream", ErrorKind::MalformedCall),
                    ("overflow", ErrorKind::ContextOverflow),
                    ("quota", ErrorKind::Quota),
                    ("429", ErrorKind::RateLimit),
                    ("401", ErrorKind::Auth),
                    ("bad-key", ErrorKind::Auth),
                ];
                let kind = kinds.iter().find(|(sign, _)| name.contains(sign));
                assert_eq!(
                    error.kind(),
                    kind.map_or(ErrorKind::BadRequest, |(_, kind)| *kind),
                    "{name}"
                );
                assert!(error.message().contains(message), "{name}: {error}");
            }
            count += 1;
        }
    }
    println!("{count} exchanges");
    assert!(count >= 80);
}

/// The pieces of a request's history that must come back, in order and by their place's name.
fn carried(value: &Value, place: &str, into: &mut Vec<(String, String)>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| carried(item, place, into)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| carried(field, key, into)),
        Value::String(text) => match place {
            // One client sends the same bytes in base64's other alphabet.
            "thoughtSignature" => {
                into.push((place.into(), text.replace('-', "+").replace('_', "/")))
            }
            "signature" | "encrypted_content" | "thinking" | "reasoning_content" | "phase"
            | "tool_use_id" | "tool_name" | "call_id" | "name" => {
                into.push((place.into(), text.clone()))
            }
            _ => {}
        },
        _ => {}
    }
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn second_requests_carry_what_the_recorded_ones_did() {
    let mut count = 0;
    for case in cases().into_iter().filter(|case| case.exchanges.len() > 1) {
        let name = case.folder.display().to_string();
        let theirs = read(&case.folder.join("2.request.json"));
        let history = |body: &Value| {
            ["messages", "input", "contents"].iter().find_map(|key| body.get(key)).unwrap().clone()
        };
        if !find(&theirs, "role").iter().any(|role| *role == "assistant" || *role == "model")
            && find(&theirs, "call_id").is_empty()
        {
            continue;
        }
        let server = Server::new(case.exchanges.iter().map(|exchange| case.answer(exchange))).await;
        let model = server.model(&case.spec).build().unwrap();
        let first = model.complete(&question()).await.unwrap().message;
        let results = first.tool_calls().map(|call| {
            let (call_id, name, content) =
                (call.id.clone(), call.name.clone(), vec!["RESULT".into()]);
            Part::ToolResult(ToolResult { call_id, name, content, is_error: false })
        });
        let calls = first.tool_calls().count();
        let next = if calls > 0 { Message::new(Role::Tool, results) } else { "More.".into() };
        model.complete(&Request::new(["Hi".into(), first.clone(), next])).await.unwrap();
        let ours = history(&server.bodies()[1]);

        let (mut our_pieces, mut their_pieces) = (Vec::new(), Vec::new());
        carried(&ours, "", &mut our_pieces);
        carried(&history(&theirs), "", &mut their_pieces);
        if name.ends_with("openai-responses/tool-loop") {
            // That client sent the item's id in place of its call id.
            their_pieces.retain(|(place, _)| place != "call_id");
            our_pieces.retain(|(place, _)| place != "call_id");
        }
        assert_eq!(our_pieces, their_pieces, "{name}");
        assert_eq!(find(&ours, "reasoning_details"), find(&theirs, "reasoning_details"), "{name}");
        assert_eq!(ours.to_string().matches("RESULT").count(), calls, "{name}");
        if !name.contains("ollama") {
            assert_eq!(find(&ours, "tool_call_id"), find(&theirs, "tool_call_id"), "{name}");
        }
        count += 1;
    }
    println!("{count} second requests");
    assert!(count >= 13);
}
