//! Recording traffic, and playing it back.

use std::fs;

use amphi_core::{Agent, Effort, ErrorKind, Image, Message, Result};
use amphi_providers::{ModelBuilder, StructuredOutput, model};
use serde_json::json;

use crate::fixtures::{ARGUMENTS, TEXT, calling, saying};
use crate::server::{Answer, JSON, KEY, Server};
use crate::{PROTOCOLS, weather};

const VERSION_1: &str = include_str!("recording-v1.jsonl");
const VERSION_2: &str = include_str!("recording-v2.jsonl");

fn agent(model: ModelBuilder) -> Agent {
    Agent::new(model.build().unwrap()).system("Be brief.\nBe kind.").tools(weather())
}

#[tokio::test]
async fn a_recording_plays_back_without_key_or_server() {
    let folder = tempfile::tempdir().unwrap();
    for (spec, protocol) in PROTOCOLS {
        let path = folder.path().join(protocol).join("run.jsonl");
        let busy = Answer::new(503, JSON, "{}").header("retry-after", "0");
        let server =
            Server::new([busy, calling(protocol, "weather", ARGUMENTS), saying(protocol, TEXT)])
                .await;
        let live = agent(server.model(spec).record(&path)).run("Hi").await.unwrap();

        let text = fs::read_to_string(&path).unwrap();
        assert!(text.lines().count() == 3 && !text.contains(KEY) && !text.contains("127.0.0.1"));
        let checked_out = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        for replaying in [model(spec).replay(&path), model(spec).replay_text(checked_out)] {
            let agent = agent(replaying);
            let (first, second) =
                tokio::join!(agent.run("Hi").into_future(), agent.run("Hi").into_future());
            for replayed in [first.unwrap(), second.unwrap()] {
                assert_eq!(
                    (&replayed.output, replayed.usage),
                    (&live.output, live.usage),
                    "{spec}"
                );
            }
        }
        assert_eq!(server.received().len(), 3);
    }
}

#[tokio::test]
async fn errors_are_recorded_without_the_key_that_they_quote() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let server =
        Server::new([Answer::new(401, JSON, format!(r#"{{"error":"bad key {KEY}"}}"#))]).await;
    let live = agent(server.model("openai:gpt-5").record(&path)).run("Hi").await.unwrap_err();
    assert!(!fs::read_to_string(&path).unwrap().contains(KEY));
    let replayed = agent(model("openai:gpt-5").replay(&path)).run("Hi").await.unwrap_err();
    assert_eq!((replayed.kind(), replayed.message()), (ErrorKind::Auth, live.message()));
}

#[tokio::test]
async fn a_changed_request_fails_with_a_diff() {
    let agent = Agent::new(model("ollama:m").replay_text(VERSION_1).build().unwrap());
    assert_eq!(
        agent.clone().system("Be brief.\r\nBe kind.").run("Hi").await.unwrap().output,
        "Hello."
    );
    let error = agent.system("Be brief.\nBe rude.").run("Hi").await.unwrap_err();
    let changed: Vec<_> =
        error.message().lines().filter(|line| line.starts_with(['-', '+'])).collect();
    assert_eq!(changed, ["--- recorded", "+++ requested", "-Be kind.\",", "+Be rude.\","]);
}

#[test]
fn other_files_are_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("notes.txt");
    fs::write(&path, "my notes").unwrap();
    let local = || model("ollama:m").base_url("http://127.0.0.1:9");
    for (builder, why) in [
        (local().record(&path), "will not be overwritten"),
        (local().replay(&path), "does not start with"),
        (local().replay(folder.path().join("missing")), "cannot read"),
        (local().replay_text(VERSION_1.replacen('1', "3", 1)), "format version 3"),
        (local().replay_text(&VERSION_1[..60]), "damaged"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.message().contains(why), "{error}");
    }
    assert_eq!(fs::read_to_string(&path).unwrap(), "my notes");
}

/// A run with one of everything that a request can hold.
async fn forecast(model: ModelBuilder, system: &str) -> Result<u8> {
    let question = Message::user("How warm?").with(Image::bytes("image/png", "pixels"));
    let agent = Agent::new(model.temperature(0.5).build()?).system(system).tools(weather());
    Ok(agent.effort(Effort::Low).run(question).output::<u8>().await?.output)
}

#[tokio::test]
async fn a_recording_outlives_any_change_of_spelling() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let answer = calling("chat", "final_answer", r#"{"value":17}"#);
    let server = Server::new([calling("chat", "weather", ARGUMENTS), answer]).await;
    forecast(server.model("openai-chat:m").record(&path), "Be brief.").await.unwrap();

    for recording in [&fs::read_to_string(&path).unwrap(), VERSION_2] {
        let replaying = || model("openai-chat:m").replay_text(recording);
        let respelled = replaying().profile("efforts=none system=user strict=yes temperature=no");
        let otherwise =
            replaying().structured_output(StructuredOutput::Instruction).streaming(false);
        for model in [replaying(), respelled, otherwise] {
            assert_eq!(forecast(model, "Be brief.").await.unwrap(), 17);
        }
        for (model, system, change) in [
            (replaying(), "Be rude.", "Be rude."),
            (replaying().max_tokens(9), "Be brief.", "max_tokens"),
            (replaying().extra_body(json!({"seed": 1})), "Be brief.", "seed"),
        ] {
            let error = forecast(model, system).await.unwrap_err();
            let mut added = error.message().lines().filter(|line| line.starts_with("+ "));
            assert!(added.any(|line| line.contains(change)), "{error}");
        }
    }
}

#[tokio::test]
async fn a_slip_is_played_back_and_a_refusal_that_was_cured_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.jsonl");
    let refuse = |error| Answer::new(400, JSON, json!({"error": error}).to_string());
    let slip = refuse(json!({"code": "tool_use_failed", "message": "bad call"}));
    let server =
        Server::new([refuse(json!("unknown field stream_options")), slip, saying("chat", TEXT)])
            .await;
    let live = agent(server.model("groq:m").record(&path)).run("Hi").await.unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap().lines().count(), 3);
    let replayed = agent(model("groq:m").replay(&path)).run("Hi").await.unwrap();
    assert_eq!((replayed.messages.len(), &replayed.messages), (3, &live.messages));
}
