//! Bad input, limits and slow clients.

use amphi::prelude::*;
use amphi::testing::ScriptedModel;
use serde_json::json;

use crate::client::{Client, Puppet, server, settles};

#[tokio::test]
async fn bad_input_is_refused_with_its_cause() {
    let model = ScriptedModel::new(["Fine."]);
    let limited = server(Agent::new(&model))
        .limits(|limits| (limits.body_bytes, limits.text_bytes) = (1000, 10));
    let client = Client::new(limited.router());
    let with =
        |part| json!({"id": "t", "messages": [{"id": "m", "role": "user", "parts": [part]}]});
    for (body, status, why) in [
        (json!({"messages": []}), 400, "missing field `id`"),
        (json!({"id": "", "messages": []}), 400, "1 to 200 bytes"),
        (json!({"id": "t", "messages": []}), 400, "no new message"),
        (with(json!({"type": "text", "text": " "})), 400, "empty"),
        (with(json!({"type": "text", "text": "eleven long"})), 413, "the limit is 10"),
        (with(json!({"type": "text", "text": "x".repeat(1000)})), 413, "1000 bytes"),
        (with(json!({"type": "tool-refund"})), 400, "text or a file"),
        (
            with(
                json!({"type": "file", "mediaType": "image/png", "url": "https://example.com/a.png"}),
            ),
            400,
            "not by address",
        ),
        (
            with(json!({"type": "file", "mediaType": "image/png", "url": "data:;base64,!"})),
            400,
            "not base64",
        ),
        (
            with(json!({"type": "file", "mediaType": "<b>", "url": "data:;base64,"})),
            400,
            "not a media type",
        ),
    ] {
        client.post("/chat", body).await.refused(status, why).await;
    }
    client.request("POST", "/ag-ui", "{").await.refused(400, "RunAgentInput").await;
    client
        .with("last-event-id", "1.2")
        .get("/chat/t/stream")
        .await
        .refused(400, "Last-Event-ID")
        .await;
    assert!(model.requests().is_empty());

    client.chat("één").await.all().await;
    let again = json!({"id": "t", "trigger": "regenerate-message", "messages": [{"id": "één", "role": "user", "parts": []}]});
    client.post("/chat", again).await.refused(409, "answered again").await;
    let most = usize::MAX;
    for cursor in [format!("0.{most}.{most}.{most}"), format!("0.1.4.{most}"), "0.0.9.0".into()] {
        assert_eq!(
            client.with("last-event-id", &cursor).get("/chat/t/stream").await.all().await.status(),
            "done"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_s_rate_is_their_own_and_recovers() {
    let client = Client::new(
        server(Agent::new(Puppet::new())).limits(|limits| limits.requests_per_minute = 2).router(),
    );
    for _ in 0..2 {
        assert_eq!(client.get("/chat/t").await.head.status, 200);
    }
    client.get("/chat/t").await.refused(429, "2 requests a minute").await;
    assert_eq!(client.with("who", "acme:2").get("/chat/t").await.head.status, 200);
    tokio::time::advance(std::time::Duration::from_secs(30)).await;
    assert_eq!(client.get("/chat/t").await.head.status, 200);
}

#[tokio::test]
async fn streams_runs_and_queues_are_bounded() {
    let limited = server(Agent::new(Puppet::new())).limits(|it| {
        (it.streams_per_caller, it.streams, it.queued_messages, it.runs) = (2, 3, 1, 2)
    });
    let client = Client::new(limited.router());
    let open = (client.chat("a").await, client.chat("b").await);
    client.chat("c").await.refused(429, "2 open streams").await;
    let other = client.with("who", "acme:2").chat("a").await;
    client.with("who", "acme:3").chat("a").await.refused(503, "3 open streams").await;
    drop((open, other));
    client.chat("c").await.refused(429, "wait for their turn").await;
    client.with("who", "acme:3").chat("a").await.refused(503, "2 runs").await;
}

#[tokio::test]
async fn a_client_that_reads_nothing_holds_up_no_run_and_gets_small_writes() {
    let (model, piece) = (Puppet::new(), "€".repeat(1000));
    let client = Client::new(server(Agent::new(model.clone())).router());
    let stalled = client.chat("hi").await;
    model.say(&[piece.as_str(); 300]);
    model.say(&[""]);
    settles(&client, "done").await;
    let stalled = stalled.all().await;
    assert_eq!(stalled.text(), piece.repeat(300));
    assert!(stalled.largest_write < 40_000, "{}", stalled.largest_write);
}

#[tokio::test]
async fn a_turn_a_conversation_and_a_reload_are_bounded() {
    let (model, long) = (Puppet::new(), "x".repeat(6000));
    let limited = server(Agent::new(model.clone()))
        .on_error(|_| ())
        .limits(|it| (it.turn_bytes, it.turns, it.history_bytes) = (5000, 2, 5000));
    let client = Client::new(limited.router());
    model.say(&[&long]);
    assert_eq!(client.say("a").await.all().await.one("RUN_ERROR")["code"], "truncated");
    model.say(&["short", ""]);
    client.say("b").await.all().await;
    assert_eq!(client.transcript().await, ["b", "short"]);
    client.say("c").await.refused(409, "limit of 2 messages").await;
}
