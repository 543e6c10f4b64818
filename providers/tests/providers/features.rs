//! Real traffic with files, citations, providers' tools and clouds. It is not part of this repository.

use std::path::Path;

use amphi_core::{ErrorKind, Finish, Message};
use amphi_providers::ModelBuilder;
use serde_json::{Value, json};

use crate::meaning::{compare, normal, request_of};
use crate::recordings::{Case, check, read};
use crate::server::Server;
use crate::{question, streamed};

fn cases() -> Vec<Case> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/feature-recordings");
    let mut cases = Vec::new();
    for protocol in ["openai-chat", "openai-responses", "anthropic", "gemini", "bedrock"] {
        for folder in std::fs::read_dir(root.join(protocol)).unwrap().map(|it| it.unwrap().path()) {
            let meta = read(&folder.join("meta.json"));
            let prefix = match (protocol, meta["vendor"].as_str().unwrap()) {
                (_, cloud @ ("azure" | "vertex")) => cloud,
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

/// The recorded path. On another host than the vendor's, a user gives its start in the base URL.
fn path(exchange: &Value) -> &str {
    exchange["url_path"].as_str().unwrap().trim_end_matches("?beta=true")
}

fn builder(case: &Case, server: &Server) -> ModelBuilder {
    let path = path(&case.exchanges[0]);
    let base = match (path.split_once("/chat/completions"), path.split_once("/publishers/")) {
        _ if case.spec.starts_with("azure") && path.ends_with("/responses") => String::new(),
        (Some((start, query)), _) if !case.spec.starts_with("mistral") => format!("{start}{query}"),
        (_, Some((place, _))) => place.into(),
        _ => path.strip_suffix("/responses").unwrap_or_default().into(),
    };
    server.model(&case.spec).base_url(format!("{}{base}", server.url)).max_retries(0)
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recordings_of_features_decode_at_any_split() {
    let mut count = 0;
    for case in cases() {
        let name = &case.folder.display().to_string();
        for exchange in &case.exchanges {
            let (whole, expected) = (case.answer(exchange), &exchange["expected"]);
            let answers = [whole.split(0, 1), whole.split(1, 7), whole.split(2, 300), whole];
            let model = builder(&case, &Server::new(answers.clone()).await).build().unwrap();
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
    assert!(count >= 79);
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn recordings_of_features_get_the_same_requests() {
    let (mut first, mut later, mut refused, mut differences) = (0, 0, 0, Vec::new());
    // Those that defer tools send all of them, and Amphi only the found ones: see `loading`.
    for case in cases().iter().filter(|case| {
        !read(&case.folder.join("1.request.json")).to_string().contains("defer_loading")
    }) {
        let mut replies: Vec<Message> = Vec::new();
        for exchange in &case.exchanges {
            let file = case.folder.join(exchange["request"].as_str().unwrap());
            let (name, recorded) = (file.display(), read(&file));
            let (server, theirs) = (Server::new([case.answer(exchange)]).await, normal(&recorded));
            let is_streamed = exchange["content_type"].as_str().unwrap().contains("stream")
                || path(exchange).contains("stream");
            let model = builder(case, &server).streaming(is_streamed).build().unwrap();
            let request = request_of(&theirs, &replies);
            let is_follow_up = request.messages.iter().any(|message| replies.contains(message));
            match model.complete(&request).await {
                Ok(response) if response.finish == Finish::Paused => {
                    replies.extend(response.resume(&request).messages.pop())
                }
                Ok(response) => replies.push(response.message),
                Err(error) => assert_eq!(exchange["status"], 400, "{name}: {error}"),
            }
            let Some(mut ours) = server.bodies().pop().map(|body| normal(&body)) else {
                // What the vendor refused is not sent at all.
                assert_eq!(model.complete(&request).await.unwrap_err().kind(), ErrorKind::Config);
                refused += 1;
                continue;
            };
            // Claude on Bedrock is asked through Converse or Messages, and not through `invoke`.
            if path(exchange).ends_with("/invoke") {
                ours.as_object_mut().unwrap().remove("model");
            } else {
                let (head, path) = (&server.received()[0].head, path(exchange));
                assert!(head.starts_with(&format!("POST {path} ")), "{name}: {path}: {head}");
            }
            compare(&format!("{name}: "), &ours, &theirs, &mut differences);
            *if is_follow_up { &mut later } else { &mut first } += 1;
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    println!("{first} first requests, {later} follow-ups, {refused} refused here");
    assert!(first >= 46 && later >= 18);
}
