//! Fallback and the limiter, which many runs share.

use std::time::Duration;

use amphi_core::{Agent, ErrorKind, Price};
use amphi_providers::Limiter;
use tokio::task::JoinSet;

use crate::fixtures::{TEXT, chat, saying};
use crate::server::{Answer, End, JSON, Server};
use crate::{question, streamed};

const CHAT: &str = "openai-chat:first";

#[tokio::test]
async fn a_model_that_is_down_is_asked_once() {
    let quota = r#"{"error":{"code":"insufficient_quota","message":"Pay."}}"#;
    let mut last = chat(serde_json::json!({"content": TEXT}), Some("stop"));
    last["usage"] = serde_json::json!({"prompt_tokens": 5, "completion_tokens": 2});
    let counted = Answer::events([last.to_string(), "[DONE]".into()]);
    for failure in [
        Answer::new(503, JSON, "{}"),
        Answer::new(429, JSON, "{}").header("retry-after", "20"),
        Answer::new(429, JSON, quota),
        Answer::nothing(End::Reset),
    ] {
        let (down, up) = (Server::new([failure]).await, Server::new([counted.clone()]).await);
        let first = down.model(CHAT).build().unwrap().priced(Price::per_million(9.0, 9.0));
        let second =
            up.model("openai-chat:second").build().unwrap().priced(Price::per_million(1e6, 1e6));
        let agent = Agent::new(first.or(second));
        for _ in 0..3 {
            let outcome = agent.run("Hi").await.unwrap();
            assert_eq!(
                (&*outcome.output, outcome.model.as_deref()),
                (TEXT, Some("openai-chat:second"))
            );
            assert_eq!(outcome.usage.cost(), Some(7.0));
        }
        assert_eq!((down.received().len(), up.received().len()), (1, 3));
    }
}

#[tokio::test]
async fn a_fallback_repeats_no_text_and_hides_no_bad_request() {
    let broken =
        Answer::events([chat(serde_json::json!({"content": "It"}), None)]).then(End::Reset);
    for (failure, kind, shown) in [
        (broken, ErrorKind::Transport, "It"),
        (Answer::new(400, JSON, "{}"), ErrorKind::BadRequest, ""),
    ] {
        let (down, up) = (Server::new([failure]).await, Server::new([saying("chat", TEXT)]).await);
        let model = down.model(CHAT).build().unwrap().or(up.model(CHAT).build().unwrap());
        let (result, [text, ..]) = streamed(&model, &question()).await;
        assert_eq!((result.unwrap_err().kind(), &*text, up.received().len()), (kind, shown, 0));
    }
}

#[tokio::test]
async fn only_the_last_of_a_chain_retries() {
    let failure = Answer::new(503, JSON, "{}").header("retry-after", "0");
    let down = Server::new([failure.clone()]).await;
    let last = Server::new([failure, saying("chat", TEXT)]).await;
    let [first, second, third] = [&down, &down, &last].map(|it| it.model(CHAT).build().unwrap());
    assert_eq!(
        first.or(second).or(third).complete(&question()).await.unwrap().message.text(),
        TEXT
    );
    assert_eq!((down.received().len(), last.received().len()), (2, 2));
}

#[tokio::test]
async fn two_hundred_runs_keep_to_ten_requests() {
    let limiter = Limiter::new().concurrent(10);
    let start = |server: &Server| -> JoinSet<_> {
        let agent = || Agent::new(server.model(CHAT).limiter(&limiter).build().unwrap());
        (0..200).map(|_| agent().run("Hi").into_future()).collect()
    };
    let stalled = Server::new([Answer::nothing(End::Stall)]).await;
    let mut runs = start(&stalled);
    while stalled.received().len() < 10 {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(stalled.received().len(), 10);
    // Runs that are dropped give their places up.
    runs.shutdown().await;

    let server = Server::new([saying("chat", TEXT)]).await;
    let outcomes = start(&server).join_all().await;
    assert!(outcomes.into_iter().all(|it| it.unwrap().output == TEXT));
    assert_eq!(server.received().len(), 200);
}

#[tokio::test]
async fn a_429_holds_back_all_who_share_the_limiter() {
    let limiter = Limiter::new();
    let limited = Answer::new(429, JSON, "{}").header("retry-after", "600");
    let server = Server::new([limited, saying("chat", TEXT)]).await;
    for _ in 0..3 {
        let model = server.model(CHAT).limiter(&limiter).build().unwrap();
        let error = model.complete(&question()).await.unwrap_err();
        assert!(
            error.kind() == ErrorKind::RateLimit
                && error.retry_after() > Some(Duration::from_secs(60))
        );
    }
    assert_eq!(server.received().len(), 1);
    let error = server.model(CHAT).limiter(&limiter.concurrent(0)).build().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Config);
}

#[cfg(feature = "prices")]
#[tokio::test]
async fn the_table_prices_hosted_models_and_no_others() {
    use amphi_core::Usage;
    let cost =
        |spec: &str, usage| amphi_providers::model(spec).api_key("k").build().unwrap().cost(&usage);
    let mut usage = Usage::tokens(100_000, 10_000);
    usage.cache_read = 50_000;
    let haiku = cost("anthropic:claude-haiku-4-5", usage).unwrap();
    assert!((haiku - 0.105).abs() < 1e-9, "{haiku}");
    for spec in [
        "openai:gpt-5",
        "openai-chat:gpt-4o",
        "gemini:gemini-2.5-flash",
        "xai:grok-4",
        "mistral:mistral-large-latest",
    ] {
        assert!(cost(spec, usage) > Some(0.0), "{spec}");
    }
    assert_eq!((cost("openai:unheard-of", usage), cost("ollama:qwen3", usage)), (None, None));
}
