//! A wire format and a way to authorise that come from another crate.

use std::sync::atomic::{AtomicU32, Ordering};

use amphi_core::{Agent, ErrorKind, Request, Result, Usage};
use amphi_providers::model;
use amphi_providers::wire::{Auth, Outgoing, ReplyWriter, WireFormat};
use serde_json::{Value, json};

use crate::fixtures::ARGUMENTS;
use crate::server::{Answer, JSON, Server};
use crate::setup::in_environment;
use crate::{question, streamed, weather};

struct Acme;

impl WireFormat for Acme {
    fn path(&self, model: &str) -> String {
        format!("/generate/{model}")
    }

    fn encode(&self, _: &str, request: &Request) -> Result<Value> {
        Ok(json!({"turns": request.messages.len()}))
    }

    fn decode(&self, event: &str, reply: &mut ReplyWriter<'_, '_>) -> Result<()> {
        let event: Value = serde_json::from_str(event).unwrap();
        if let Some(text) = event["say"].as_str() {
            reply.text(text);
        } else if let Some(name) = event["call"].as_str() {
            reply.call("", name);
            reply.arguments(ARGUMENTS);
        } else {
            reply.usage(Usage::tokens(5, 2));
            reply.finish(event["end"].as_str().unwrap())?;
        }
        Ok(())
    }
}

#[derive(Default)]
struct Counting(AtomicU32);

impl Auth for Counting {
    async fn authorise(&self, request: &mut Outgoing<'_>) -> Result<()> {
        request.set_header(
            "x-proof",
            &format!("secret-proof-{}", self.0.fetch_add(1, Ordering::Relaxed)),
        )
    }
}

#[tokio::test]
async fn they_get_retries_and_recordings() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("acme.jsonl");
    let server = Server::new([
        Answer::new(503, JSON, "{}").header("retry-after", "0"),
        Answer::events([json!({"call": "weather"}), json!({"end": "tool_calls"})]),
        Answer::events([json!({"say": "Mi"}), json!({"say": "ld."}), json!({"end": "stop"})]),
    ])
    .await;
    let acme = || model("acme:one").format(Acme).base_url(&server.url).auth(Counting::default());
    for builder in [acme().record(&path), acme().replay(&path)] {
        let outcome =
            Agent::new(builder.build().unwrap()).tools(weather()).run("Hi").await.unwrap();
        assert_eq!(
            (&*outcome.output, outcome.usage.total(), outcome.usage.tool_calls),
            ("Mild.", 14, 1)
        );
    }
    assert_eq!(server.bodies(), [1, 1, 3].map(|turns| json!({"turns": turns})));
    for (attempt, request) in server.received().iter().enumerate() {
        assert!(request.head.starts_with("POST /generate/one "), "{}", request.head);
        assert!(request.head.contains(&format!("x-proof: secret-proof-{attempt}")));
    }
    assert!(!std::fs::read_to_string(path).unwrap().contains("secret-proof"));
}

#[tokio::test]
async fn errors_have_their_usual_kinds_and_no_secret() {
    let server = Server::new([
        Answer::new(401, JSON, r#"{"error":"secret-proof-0 has expired"}"#),
        Answer::events([json!({"say": "Mi"})]),
    ])
    .await;
    let acme = model("acme:one").format(Acme).base_url(&server.url).auth(Counting::default());
    let acme = acme.build().unwrap();
    let error = acme.complete(&question()).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Auth && !error.message().contains("secret-proof"),
        "{error}"
    );
    assert_eq!(streamed(&acme, &question()).await.0.unwrap_err().kind(), ErrorKind::Transport);
}

#[tokio::test]
async fn a_preset_is_a_compatible_server_with_its_own_key() {
    for (spec, key) in [
        ("xai:grok-4", "XAI_API_KEY"),
        ("together:a/b", "TOGETHER_API_KEY"),
        ("vllm:m", "VLLM_API_KEY"),
    ] {
        let variables = [("AMPHI_BASE_URL", "URL/v1"), (key, "own"), ("OPENAI_API_KEY", "other")];
        let head = in_environment(spec, &variables).await.unwrap();
        assert!(
            head.starts_with("POST /v1/chat/completions ") && head.contains("Bearer own"),
            "{head}"
        );
    }
}
