//! What the server keeps in the store.

use amphi::MemoryJournal;
use amphi::prelude::*;
use amphi::store::{DocumentStore, RunFilter, Store};
use amphi::testing::ScriptedModel;
use serde_json::{Map, Value, json};

use crate::client::{Client, Puppet, server};

async fn stored(documents: &str) -> Client {
    let store = MemoryJournal::new();
    for (key, body) in serde_json::from_str::<Map<String, Value>>(documents).unwrap() {
        store.swap_document(&key, None, Some(body)).await.unwrap();
    }
    Client::new(server(Agent::new(Puppet::new())).store(store).on_error(|_| ()).router())
}

#[tokio::test]
async fn the_first_format_is_read_and_a_newer_one_refused() {
    let documents = include_str!("../fixtures/documents-v1.json");
    let client = stored(documents).await;
    let told = [
        "Hello",
        "Hm.",
        "One moment.",
        "{\"paid\":5}",
        "The call failed.",
        "The call was denied.",
        "Which?",
        "That",
    ];
    assert_eq!(client.transcript().await, told);
    let history = client.get("/chat/t").await.json().await;
    let kinds: Vec<_> =
        history["messages"][1]["parts"].as_array().unwrap().iter().map(|it| &it["type"]).collect();
    assert_eq!(
        json!(kinds),
        json!([
            "step-start",
            "reasoning",
            "text",
            "source-url",
            "file",
            "tool-refund",
            "tool-look",
            "tool-mail",
            "data-handoff",
            "tool-ask_user",
            "data-answer",
        ])
    );

    let newer = stored(&documents.replace("\"format\": 1", "\"format\": 2")).await;
    newer.get("/chat/t").await.refused(500, "the server failed").await;
}

#[tokio::test]
async fn a_deleted_conversation_leaves_nothing() {
    let (store, model) = (MemoryJournal::new(), ScriptedModel::new(["One.", "Two."]));
    let client = Client::new(server(Agent::new(&model)).store(store.clone()).router());
    client.chat("hi").await.all().await;
    assert_eq!(client.request("DELETE", "/chat/t", ()).await.head.status, 204);
    assert_eq!(store.documents("").await.unwrap(), []);
    assert!(store.list_runs(RunFilter::default()).await.unwrap().is_empty());
    assert_eq!(client.chat("hi").await.all().await.text(), "Two.");
    assert_eq!(model.requests()[1].messages.len(), 1);
}

#[tokio::test]
async fn writes_do_not_grow_with_tokens_and_a_reload_needs_no_run() {
    let folder = tempfile::tempdir().unwrap();
    let (store, model) =
        (amphi::sqlite::Store::open(folder.path().join("chat.db")).unwrap(), Puppet::new());
    let client = Client::new(server(Agent::new(model.clone())).store(store.clone()).router());
    let mut events = client.chat("hi").await;
    for count in 1..=100 {
        model.say(&["x"]);
        events.until_text(&"x".repeat(count)).await;
    }
    model.say(&[""]);
    events.all().await;
    assert!(store.documents("amphi-serve/turn/").await.unwrap().len() <= 10);
    assert_eq!(store.prune_runs(std::time::Duration::ZERO).await.unwrap(), 1);
    assert_eq!(client.transcript().await, ["hi", &"x".repeat(100)]);
}

#[tokio::test]
async fn a_run_that_is_not_the_server_s_is_left_alone() {
    let (store, model) = (MemoryJournal::new(), ScriptedModel::new(["Mine."]));
    let agent = Agent::new(&model).journal(store.clone());
    let id = agent.run("batch").queue().await.unwrap();
    let _service = server(agent.clone()).store(store).start();
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    assert!(model.requests().is_empty());
    assert_eq!(agent.resume(id).await.unwrap().output, "Mine.");
}

#[tokio::test]
async fn an_agent_s_own_store_is_never_replaced_by_memory() {
    let model = amphi_core::testing::ScriptedModel::default();
    let agent = amphi_core::Agent::new(model).sessions(amphi_core::MemoryStore::new());
    let refusal = amphi_serve::Server::local(agent).listen("127.0.0.1:0").await.unwrap_err();
    assert!(refusal.message().contains("`Server::store`"), "{refusal}");
}
