//! Fallback and the limiter, which many runs share.

use std::time::Duration;

use amphi_core::{Agent, ErrorKind, File, Message, Price, Request};
use amphi_providers::{Limiter, ModelBuilder};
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
async fn a_silent_server_is_left_early_unless_its_model_may_be_thinking() {
    let (short, long) = (Answer::nothing(End::Stall), Answer::events([""; 0]).then(End::Stall));
    type Setting = fn(ModelBuilder) -> ModelBuilder;
    let cases: [(&str, &Answer, Setting, u64); 10] = [
        (CHAT, &short, |it| it, 20),
        ("anthropic:claude-opus-5-5", &short, |it| it, 20),
        ("openai:gpt-6.1-sol", &short, |it| it, 20),
        ("openai:gpt-6.1-sol", &long, |it| it, 300),
        ("openai-chat:o3", &short, |it| it, 300),
        ("gemini:gemini-3-pro", &short, |it| it, 300),
        ("ollama:llama3", &short, |it| it, 300),
        (CHAT, &short, |it| it.profile("default_reasoning=yes"), 300),
        (CHAT, &short, |it| it.streaming(false), 600),
        (CHAT, &short, |it| it.idle_timeout(Duration::from_secs(90)), 90),
    ];
    for (spec, silence, setting, seconds) in cases {
        let down = Server::new([silence.clone()]).await;
        let first = setting(down.model(spec)).build().unwrap();
        let model = first.or(amphi_core::testing::ScriptedModel::new([TEXT]));
        let asking = tokio::spawn(async move { model.complete(&question()).await });
        down.until(1).await;
        // Any head must have been read before the clock is stopped.
        tokio::time::sleep(Duration::from_millis(20)).await;
        tokio::time::pause();
        let start = tokio::time::Instant::now();
        assert_eq!(asking.await.unwrap().unwrap().message.text(), TEXT);
        let waited = start.elapsed().as_secs();
        tokio::time::resume();
        assert!((seconds - 10..=seconds).contains(&waited), "{spec}: {waited}");
    }
}

#[tokio::test]
async fn a_stand_in_that_cannot_take_a_file_does_not_make_the_request_a_bad_one() {
    let back = Server::new([Answer::new(503, JSON, "{}"), saying("chat", TEXT)]).await;
    let other = Server::rejecting().await;
    let first = back.model("openai-chat:gpt-4o").build().unwrap();
    let model = first.or(other.model("ollama:m").build().unwrap());
    let request = Request::new([Message::user("See").with(File::bytes("application/pdf", "%PDF"))]);
    let error = model.complete(&request).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Server && error.message().contains("takes no"), "{error}");
    assert_eq!(model.complete(&request).await.unwrap().message.text(), TEXT);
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
    stalled.until(10).await;
    tokio::time::sleep(Duration::from_millis(200)).await;
    assert_eq!(stalled.received().len(), 10);
    // Runs that are dropped give their places up.
    runs.shutdown().await;

    let server = Server::new([saying("chat", TEXT).after(Duration::from_millis(20))]).await;
    let outcomes = start(&server).join_all().await;
    assert!(outcomes.into_iter().all(|it| it.unwrap().output == TEXT));
    assert_eq!(server.received().len(), 200);
    assert_eq!(server.received().iter().map(|request| request.open).max(), Some(10));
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
    let server = Server::rejecting().await;
    let cost = |spec: &str, usage| server.model(spec).build().unwrap().cost(&usage);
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
        #[cfg(feature = "azure")]
        "azure:gpt-5",
        #[cfg(feature = "bedrock")]
        "bedrock:us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        #[cfg(feature = "vertex")]
        "vertex:claude-sonnet-4-5@20250929",
    ] {
        assert!(cost(spec, usage) > Some(0.0), "{spec}");
    }
    assert_eq!((cost("openai:unheard-of", usage), cost("ollama:qwen3", usage)), (None, None));
}
