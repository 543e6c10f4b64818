//! Real traffic with files, citations, providers' tools and clouds. It is not part of this repository.

use std::path::Path;

use amphi_core::{Finish, Message, Part, ProviderTool, Request, Role, ToolResult, ToolSet};
use serde_json::{Value, json};

use crate::recordings::{Case, check, read};
use crate::server::Server;
use crate::{find, question, streamed};

fn cases() -> Vec<Case> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/feature-recordings");
    let mut cases = Vec::new();
    let bedrock = cfg!(feature = "bedrock").then_some("bedrock");
    for protocol in
        ["openai-chat", "openai-responses", "anthropic", "gemini"].into_iter().chain(bedrock)
    {
        for folder in std::fs::read_dir(root.join(protocol)).unwrap().map(|it| it.unwrap().path()) {
            let (meta, name) = (read(&folder.join("meta.json")), folder.display().to_string());
            let prefix = match (protocol, meta["vendor"].as_str().unwrap()) {
                _ if name.contains("tool-search") || name.contains("deferred") => continue,
                ("openai-responses", _) => "openai",
                ("openai-chat", preset @ ("deepseek" | "mistral")) => preset,
                _ => protocol,
            };
            let spec = format!("{prefix}:{}", meta["model"].as_str().unwrap());
            cases.push(Case {
                folder,
                spec,
                exchanges: meta["exchanges"].as_array().unwrap().clone(),
            });
        }
    }
    cases
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recordings_of_features_decode_at_any_split() {
    let mut count = 0;
    for case in cases() {
        let name = &case.folder.display().to_string();
        for exchange in &case.exchanges {
            let (whole, expected) = (case.answer(exchange), &exchange["expected"]);
            let answers = [whole.split(0, 2), whole.split(1, 7), whole.split(2, 300), whole];
            let model = Server::new(answers.clone())
                .await
                .model(&case.spec)
                .max_retries(0)
                .build()
                .unwrap();
            for _ in answers {
                let (outcome, [text, ..]) = streamed(&model, &question()).await;
                if let Some(message) = expected["error"]["message"].as_str() {
                    assert!(outcome.expect_err(name).message().contains(message), "{name}");
                    continue;
                }
                let response = outcome.expect(name);
                // The signatures of a provider's own results are not listed.
                let mut expected = expected.clone();
                if expected["other_blocks"].as_array().is_some_and(|blocks| !blocks.is_empty()) {
                    let (stored, signatures) =
                        (json!(response.message).to_string(), expected["signatures"].take());
                    assert!(
                        signatures
                            .as_array()
                            .into_iter()
                            .flatten()
                            .all(|it| stored.contains(it.as_str().unwrap()))
                    );
                }
                check(&response, &expected, name);
                assert_eq!(expected["text"], text, "{name}");
                let citations = response.message.citations().map(|it| {
                    assert!(
                        !it.supports.is_empty() && text.contains(&it.supports),
                        "{name}: {it:?}"
                    );
                    json!({"url": it.url, "title": it.title, "cited_text": it.cited_text})
                });
                assert_eq!(
                    citations.collect::<Vec<_>>(),
                    expected["citations"].as_array().cloned().unwrap_or_default(),
                    "{name}"
                );
            }
            count += 1;
        }
    }
    println!("{count} exchanges");
    assert!(count >= 49);
}

/// The kinds of block in a request's history, and all that is opaque in them.
fn blocks(body: &Value) -> Vec<String> {
    fn walk(key: &str, value: &Value, found: &mut Vec<String>) {
        const KINDS: [&str; 7] = [
            "executableCode",
            "codeExecutionResult",
            "functionCall",
            "functionResponse",
            "toolUse",
            "toolResult",
            "reasoningContent",
        ];
        const OPAQUE: [&str; 5] =
            ["signature", "thoughtSignature", "encrypted_content", "container_id", "tool_use_id"];
        found.extend(KINDS.contains(&key).then(|| key.to_owned()));
        match value {
            // Clients differ in whether they send these back.
            _ if [
                "citations",
                "annotations",
                "caller",
                "outputs",
                "cache_control",
                "cachePoint",
            ]
            .contains(&key) => {}
            Value::Array(items) => items.iter().for_each(|item| walk("", item, found)),
            Value::Object(fields) => fields.iter().for_each(|(key, field)| walk(key, field, found)),
            Value::String(text) if OPAQUE.contains(&key) => {
                found.push(text.replace('-', "+").replace('_', "/"))
            }
            Value::String(kind)
                if key == "type"
                    && !["message", "input_text", "output_text", "text"].contains(&&**kind) =>
            {
                found.push(kind.clone())
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    walk(
        "",
        ["messages", "input", "contents"].iter().find_map(|key| body.get(key)).unwrap(),
        &mut found,
    );
    found
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recordings_of_features_get_the_same_follow_up() {
    let mut count = 0;
    for case in cases().into_iter().filter(|case| case.exchanges.len() > 1) {
        let (name, theirs) =
            (case.folder.display().to_string(), read(&case.folder.join("2.request.json")));
        let has_reply =
            find(&theirs, "role").iter().any(|role| *role == "assistant" || *role == "model");
        if name.contains("400-audio") || (!has_reply && find(&theirs, "call_id").is_empty()) {
            continue;
        }
        let server = Server::new(case.exchanges.iter().map(|exchange| case.answer(exchange))).await;
        let model = server.model(&case.spec).build().unwrap();
        let mut asking = Message::user("Hi");
        if name.contains("document-citations") {
            asking = asking.with(amphi_core::File::text("Rust.").cited());
        }
        let mut request = Request::new([asking]);
        if name.contains("code-execution") {
            request.set_tools(ToolSet::new().with(ProviderTool::code_execution()));
        }
        let first = model.complete(&request).await.unwrap();
        let results = first.message.tool_calls().map(|call| {
            let pdf = amphi_core::File::bytes("application/pdf", "%PDF").into();
            let content =
                vec![if name.contains("in-tool-result") { pdf } else { Part::from("RESULT") }];
            Part::ToolResult(ToolResult {
                call_id: call.id.clone(),
                name: call.name.clone(),
                content,
                is_error: false,
            })
        });
        match first.finish {
            Finish::Paused => request = first.resume(&request),
            Finish::ToolCalls => {
                request.messages.extend([first.message.clone(), Message::new(Role::Tool, results)])
            }
            _ => request.messages.extend([first.message.clone(), "More.".into()]),
        }
        model.complete(&request).await.unwrap();
        let ours = &server.bodies()[1];
        assert_eq!(blocks(ours), blocks(&theirs), "{name}");
        assert_eq!(ours["container"], theirs["container"], "{name}");
        if name.contains("document-citations") {
            assert_eq!(ours["messages"][1], theirs["messages"][1]);
        }
        count += 1;
    }
    println!("{count} follow-ups");
    assert!(count >= 13);
}
