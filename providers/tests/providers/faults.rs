//! Each fault ends in the right retry or typed error.

use std::time::Duration;

use amphi_core::ErrorKind::{self, *};
use amphi_core::{Delta, Error, Result};
use amphi_providers::ModelBuilder;
use serde_json::json;

use crate::fixtures::{TEXT, chat, framed, saying, saying_events};
use crate::server::{Answer, End, JSON, KEY, SSE, Server};
use crate::{PROTOCOLS, question};

const CHAT: &str = "openai-chat:gpt-4o";

#[derive(Debug)]
struct Seen {
    outcome: Result<String>,
    shown: String,
    retries: Vec<(ErrorKind, Duration)>,
}

impl Seen {
    fn error(&self) -> &Error {
        self.outcome.as_ref().unwrap_err()
    }
}

async fn ask(model: ModelBuilder) -> Seen {
    let (mut shown, mut retries) = (String::new(), Vec::new());
    let (model, request) = (model.build().unwrap(), question());
    let outcome = model.stream(&request, |delta| match delta {
        Delta::Text(text) => shown += text,
        Delta::Retry { delay, error, .. } => retries.push((error.kind(), delay)),
        _ => {}
    });
    let outcome = outcome.await.map(|response| response.message.text().into_owned());
    Seen { outcome, shown, retries }
}

/// Asks a server that fails once and would then answer.
async fn after(fault: Answer, (spec, protocol): (&str, &str)) -> Seen {
    let server = Server::new([fault, saying(protocol, TEXT)]).await;
    ask(server.model(spec).max_retry_delay(Duration::from_millis(50))).await
}

fn failing(status: u16, error: serde_json::Value) -> Answer {
    Answer::new(status, JSON, json!({"error": error}).to_string())
}

#[tokio::test]
async fn passing_faults_are_retried_in_sight() {
    let overloaded =
        json!({"type": "error", "error": {"type": "overloaded_error", "message": "busy"}});
    for which @ (spec, protocol) in PROTOCOLS {
        for (fault, kind) in [
            (failing(429, json!("slow down")), RateLimit),
            (failing(500, json!("oops")), Server),
            (failing(529, json!("busy")), Server),
            (Answer::new(502, "text/html", "<html>\r\n<h1>Bad Gateway</h1></html>"), Server),
            (failing(400, json!("try again")).header("x-should-retry", "true"), BadRequest),
            (Answer::nothing(End::Reset), Transport),
            (framed(protocol, &[]), Transport),
            (framed(protocol, &[]).then(End::Reset), Transport),
            (framed(protocol, std::slice::from_ref(&overloaded)), Server),
            (Answer::new(200, JSON, r#"{"error":{"message":"busy"}}"#), Server),
        ] {
            let seen = after(fault, which).await;
            assert!(
                matches!(seen.retries[..], [(retried, _)] if retried == kind),
                "{spec}: {seen:?}"
            );
            assert_eq!((&*seen.outcome.unwrap(), &*seen.shown), (TEXT, TEXT));
        }
    }
}

#[tokio::test]
async fn lasting_faults_keep_the_providers_message_and_are_not_retried() {
    let daily = json!([{"violations": [{"quotaId": "RequestsPerDay"}]}, {"retryDelay": "0.01s"}]);
    for (fault, kind) in [
        (failing(429, json!({"code": "insufficient_quota", "message": "why"})), Quota),
        (
            failing(
                429,
                json!({"details": {"error_code": "enforced_spend_limit_reached"}, "message": "why"}),
            ),
            Quota,
        ),
        (failing(429, json!({"details": daily, "message": "why"})), Quota),
        (failing(402, json!("why")), Quota),
        (failing(401, json!("why")), Auth),
        (failing(400, json!({"details": [{"reason": "API_KEY_INVALID"}], "message": "why"})), Auth),
        (failing(400, json!("why: the prompt is longer than the context length")), ContextOverflow),
        (failing(400, json!({"code": "content_filter", "message": "why"})), Refusal),
        (failing(404, json!("why")), BadRequest),
        (failing(503, json!("why")).header("x-should-retry", "false"), Server),
        (Answer::new(403, "text/html", "<html>why</html>"), Auth),
        (Answer::new(200, "text/html", "<html>why</html>"), InvalidReply),
        (Answer::new(200, JSON, r#"{"hello":"why"}"#), InvalidReply),
        (Answer::events([json!({"error": {"code": 400, "message": "why"}})]), BadRequest),
    ] {
        let seen = after(fault, PROTOCOLS[0]).await;
        assert_eq!((seen.error().kind(), seen.retries.len()), (kind, 0), "{seen:?}");
        assert!(seen.error().message().contains("why"), "{seen:?}");
    }
}

#[tokio::test]
async fn an_error_is_known_by_its_meaning_in_a_status_or_a_stream() {
    let said = |message: &str| json!({"message": message});
    let coded = |code: &str| json!({"code": code, "message": "why"});
    for (status, error, kind) in [
        (413, json!({"type": "request_too_large", "message": "why"}), ContextOverflow),
        (500, said("Context size has been exceeded."), ContextOverflow),
        (
            400,
            said("the model is loaded with context length of 4096, which is not enough"),
            ContextOverflow,
        ),
        (400, said("The tokens to keep is greater than the context length"), ContextOverflow),
        (400, said("invalid params, context window exceeds limit"), ContextOverflow),
        (400, said("Your request exceeded model token limit: 262144"), ContextOverflow),
        (400, said("prompt token count of 9000 exceeds the limit of 8000"), ContextOverflow),
        (400, said("The prompt is longer than the maximum model length of 4096"), ContextOverflow),
        (422, said("`inputs` tokens + `max_new_tokens` must be <= 4096"), ContextOverflow),
        (400, coded("invalid_request_prompt_too_long"), ContextOverflow),
        (429, coded("credit_balance_exhausted"), Quota),
        (429, coded("organization_usage_limit_exceeded"), Quota),
        (403, said("Key limit exceeded"), Quota),
        (400, coded("misalignment_policy_violation"), Refusal),
        (400, coded("bio_policy"), Refusal),
        (403, said("m requires moderation on X. Your input was flagged for violence"), Refusal),
        (400, coded("invalid_image"), BadRequest),
        (500, said("image input is not supported - hint: provide the mmproj"), BadRequest),
        (400, coded("data_residency_mismatch"), BadRequest),
        (400, coded("tool_use_failed"), MalformedCall),
        (500, said("error parsing tool call: raw='the context length is exceeded'"), MalformedCall),
    ] {
        for fault in [failing(status, error.clone()), Answer::events([json!({"error": error})])] {
            let seen = after(fault, PROTOCOLS[0]).await;
            assert_eq!((seen.error().kind(), seen.retries.len()), (kind, 0), "{error}");
        }
    }
    let limited = said("Rate limit: this would exceed 30,000 input tokens per minute");
    for fault in [failing(429, limited.clone()), Answer::events([json!({"error": limited})])] {
        assert_eq!(after(fault, PROTOCOLS[0]).await.retries[0].0, RateLimit);
    }
}

#[tokio::test]
async fn keep_alives_of_any_kind_do_not_hold_a_run() {
    let event = |event| Answer::events([event]).body();
    for (spec, content_type, keep_alive) in [
        (CHAT, SSE, ": PROCESSING\n\n".to_owned()),
        (CHAT, SSE, event(chat(json!({"content": ""}), None))),
        (CHAT, JSON, "\n".to_owned()),
        ("anthropic:m", SSE, event(json!({"type": "ping"}))),
        ("openai:m", SSE, event(json!({"type": "response.in_progress"}))),
        ("ollama:m", "application/x-ndjson", "{\"message\":{\"content\":\"\"}}\n".to_owned()),
    ] {
        let server =
            Server::new([Answer::new(200, content_type, "").then(End::Drip(keep_alive))]).await;
        let seen =
            ask(server.model(spec).max_retries(0).idle_timeout(Duration::from_millis(200))).await;
        assert_eq!(seen.error().kind(), Transport);
        assert!(seen.error().message().contains("sent nothing"), "{seen:?}");
    }
}

#[tokio::test]
async fn the_providers_delay_is_obeyed_up_to_the_cap() {
    let limited = || failing(429, json!("slow down"));
    let in_body = |delay| failing(429, json!({"details": [{"retryDelay": delay}]}));
    for fault in [
        limited().header("retry-after", "0.04"),
        limited().header("retry-after-ms", "40"),
        in_body("0.04s"),
    ] {
        let started = std::time::Instant::now();
        let seen = after(fault, PROTOCOLS[0]).await;
        assert!((40..45).contains(&seen.retries[0].1.as_millis()), "{seen:?}");
        assert!(seen.outcome.is_ok() && started.elapsed() >= Duration::from_millis(40));
    }
    let later = ["61", "1e300", "Fri, 01 Jan 2100 00:00:00 GMT"]
        .map(|when| limited().header("retry-after", when));
    for fault in later.into_iter().chain([in_body("3600s")]) {
        let seen = ask(Server::new([fault]).await.model(CHAT)).await;
        assert_eq!((seen.error().kind(), seen.retries.len()), (RateLimit, 0));
        assert!(seen.error().retry_after().unwrap() > Duration::from_secs(60));
    }
}

#[tokio::test]
async fn the_default_retries_back_off_and_end() {
    let server = Server::new([failing(503, json!("down"))]).await;
    let seen = ask(server.model(CHAT)).await;
    assert_eq!((seen.error().status(), server.received().len()), (Some(503), 4));
    let delays: Vec<_> = seen.retries.iter().map(|(_, delay)| *delay).collect();
    assert!(delays.is_sorted() && delays.iter().sum::<Duration>() <= Duration::from_secs(7));
}

#[tokio::test]
async fn text_that_was_shown_is_never_repeated() {
    for which @ (spec, protocol) in PROTOCOLS {
        let mut events = saying_events(protocol, &["It"]);
        events.pop();
        let cut = framed(protocol, &events);
        events.push(json!({"type": "error", "error": {"message": "busy"}}));
        for (fault, kind) in [
            (cut.clone(), Transport),
            (cut.then(End::Reset), Transport),
            (framed(protocol, &events), Server),
        ] {
            let seen = after(fault, which).await;
            assert_eq!(
                (seen.error().kind(), &*seen.shown, seen.retries.len()),
                (kind, "It", 0),
                "{spec}"
            );
        }
    }
}

#[tokio::test]
async fn a_reply_that_nobody_saw_is_asked_for_again() {
    let cut = Answer::events([chat(json!({"content": "It"}), None)]);
    let server = Server::new([cut, saying("chat", TEXT)]).await;
    let model = server.model(CHAT).max_retry_delay(Duration::from_millis(1)).build().unwrap();
    assert_eq!(model.complete(&question()).await.unwrap().message.text(), TEXT);
}

#[tokio::test]
async fn a_stall_ends_at_the_idle_timeout() {
    let begun = Answer::events([chat(json!({"content": "It"}), None)]);
    for fault in [Answer::nothing(End::Stall), begun.then(End::Stall)] {
        let server = Server::new([fault]).await;
        let seen =
            ask(server.model(CHAT).max_retries(0).idle_timeout(Duration::from_millis(200))).await;
        assert_eq!(seen.error().kind(), Transport);
        assert!(seen.error().message().contains("sent nothing for 200ms"));
    }
}

#[tokio::test]
async fn whatever_follows_the_last_event_is_harmless() {
    let done =
        Answer::events([chat(json!({"content": "It"}), Some("stop")).to_string(), "[DONE]".into()]);
    for end in [End::Stall, End::Reset, End::Repeat(b": ping\n\n".into())] {
        let seen = ask(Server::new([done.clone().then(end)]).await.model(CHAT)).await;
        assert_eq!(seen.outcome.unwrap(), "It");
    }
}

#[tokio::test]
async fn endless_replies_are_refused() {
    let filler = "x".repeat(1 << 20);
    let text = Answer::events([chat(json!({"content": filler}), None)]).body();
    let turns = Answer::events([chat(json!({"content": "a", "reasoning": "b"}), None)]).body();
    for (status, content_type, repeated, why) in [
        (200, SSE, filler.clone(), "32 MiB"),
        (200, SSE, format!("data: {filler}\n"), "32 MiB"),
        (200, JSON, filler.clone(), "32 MiB"),
        (200, SSE, text, "64 MiB"),
        (200, SSE, turns.repeat(100), "10,000 parts"),
        (400, JSON, filler, "HTTP 400"),
    ] {
        let fault = Answer::new(status, content_type, "").then(End::Repeat(repeated.into()));
        let seen = after(fault, PROTOCOLS[0]).await;
        assert!(
            seen.error().message().contains(why) && seen.error().message().len() < 500,
            "{}",
            seen.error()
        );
    }
}

#[tokio::test]
async fn a_key_that_the_provider_quotes_is_taken_out() {
    let seen = after(failing(401, json!(format!("Incorrect key: {KEY}."))), PROTOCOLS[0]).await;
    assert_eq!(seen.error().message(), "HTTP 401: Incorrect key: [redacted].");
    assert_eq!(seen.error().status(), Some(401));
}
