//! Histories that outlive a run.

use amphi::SessionStore;
use amphi::{MemoryStore, Session};

use crate::common::*;

#[tokio::test]
async fn a_session_supplies_the_history_and_its_typed_data() {
    #[derive(Default, Serialize, Deserialize)]
    struct Cart {
        items: u32,
    }
    /// Buy.
    #[tool]
    async fn buy(cx: &ToolContext) -> Result<u32> {
        cx.update_session_data(|cart: &mut Cart| cart.items += 1)?;
        Ok(cx.session_data::<Cart>()?.items)
    }
    let buying = || [Reply::call("buy", json!({})), "ok".into()];
    let (model, store) =
        (ScriptedModel::new([buying(), buying(), buying()].concat()), MemoryStore::new());
    let agent = Agent::new(&model).tools(tools![buy]).sessions(store.clone());
    for id in ["a", "b", "a"] {
        agent.run(format!("from {id}")).session(id).await.unwrap();
    }
    let (a, b) = (store.get("a").unwrap(), store.get("b").unwrap());
    assert_eq!(
        (results(&a.messages), a.version, a.data),
        (vec!["1".to_owned(), "2".to_owned()], 2, json!({"items": 2}))
    );
    assert_eq!(results(&b.messages), ["1"]);
    assert_eq!(model.requests()[4].messages, a.messages[..5]);
}

#[tokio::test]
async fn one_agents_runs_on_a_session_take_turns() {
    let store = MemoryStore::new();
    let agent = Agent::new(ScriptedModel::new(["one", "two"])).sessions(store.clone());
    let (first, second) =
        tokio::join!(collect(agent.run("a").session("s")), collect(agent.run("b").session("s")));
    assert!(first.1.is_ok() && second.1.is_ok());
    assert_eq!(texts(&store.get("s").unwrap().messages), ["a", "one", "b", "two"]);
}

#[tokio::test]
async fn a_run_that_lost_the_race_overwrites_nothing_and_keeps_its_messages() {
    let store = MemoryStore::new();
    let process = |answer| Agent::new(ScriptedModel::new([answer])).sessions(store.clone());
    let mut slow = process("slow").run("a").session("s").stream();
    while !matches!(slow.next().await, Some(Event::ModelStarted { .. })) {}
    let mut outside = store.load("s").await.unwrap();
    outside.messages = vec!["b".into(), Message::assistant("fast")];
    store.save("s", outside, 0).await.unwrap();
    let error = slow.await.unwrap_err();
    assert_eq!(
        (error.kind(), texts(error.messages())),
        (ErrorKind::Conflict, vec!["a".to_owned(), "slow".to_owned()])
    );
    assert_eq!(texts(&store.get("s").unwrap().messages), ["b", "fast"]);
}

#[tokio::test]
async fn a_failed_or_dropped_run_leaves_a_session_that_the_next_continues() {
    let replies =
        [sum(1, 1), Reply::error(outage()), Reply::text("Half ").then_stall(), "done".into()];
    let store = MemoryStore::new();
    let agent = Agent::new(ScriptedModel::new(replies))
        .tools(tools![add])
        .sessions(store.clone())
        .extension(crate::hooks::Spy::default());
    agent.run("a").session("s").await.unwrap_err();
    let mut dropped = agent.run("b").session("s").stream();
    while !matches!(dropped.next().await, Some(Event::TextDelta { .. })) {}
    drop(dropped);
    let outcome = agent.run("c").session("s").await.unwrap();
    assert_eq!(texts(&outcome.messages), ["a", "", "", "b", "Half ", "c", "done"]);
}

#[tokio::test]
async fn a_loader_supplies_the_history_and_a_missing_store_is_named() {
    let model = ScriptedModel::new(["ok"]);
    let error = Agent::new(&model).run("go").session("s").await.unwrap_err();
    assert_has(error, "the agent has no store");
    let agent = Agent::new(&model).history_loader(async |id| {
        Ok(vec![Message::user(format!("earlier in {id}")), Message::assistant("yes")])
    });
    agent.run("go").session("s").await.unwrap();
    assert_eq!(texts(&model.requests()[0].messages), ["earlier in s", "yes", "go"]);
}

#[test]
fn a_version_1_session_opens_whole() {
    let stored: Value = serde_json::from_str(include_str!("../fixtures/session-v1.json")).unwrap();
    let session = Session::deserialize(&stored).unwrap();
    check_history(&session.messages).unwrap();
    assert_eq!(session.messages[1].parts()[1], Image::bytes("image/png", vec![1, 2, 3]).into());
    assert_eq!(serde_json::to_value(session).unwrap(), stored);
}

#[tokio::test]
async fn two_types_and_a_nested_agent_share_the_sessions_data() {
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Cart {
        items: u32,
    }
    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Preferences {
        language: String,
    }
    /// Buy.
    #[tool]
    async fn buy(cx: &ToolContext) -> Result<()> {
        cx.update_session_data(|cart: &mut Cart| cart.items += 1)
    }
    /// Switch.
    #[tool]
    async fn switch(cx: &ToolContext) -> Result<ToolOutput> {
        cx.update_session_data(|chosen: &mut Preferences| chosen.language = "de".into())?;
        cx.delegate(Agent::new(silent()).tools(tools![buy]).call(ToolCall::new("buy", json!({}))))
            .await
    }
    let store = MemoryStore::new();
    let model = ScriptedModel::new([
        Reply::call("buy", json!({})),
        Reply::call("switch", json!({})),
        "ok".into(),
    ]);
    Agent::new(model)
        .tools(tools![buy, switch])
        .sessions(store.clone())
        .run("go")
        .session("s")
        .await
        .unwrap();
    assert_eq!(store.get("s").unwrap().data, json!({"items": 2, "language": "de"}));
}

#[tokio::test]
async fn an_input_that_the_provider_rejects_does_not_block_the_session() {
    for kind in [ErrorKind::ContextOverflow, ErrorKind::Refusal, ErrorKind::Config] {
        let model = ScriptedModel::new([Reply::error(Error::new(kind, "no")), "fine".into()]);
        let agent = Agent::new(model).sessions(MemoryStore::new());
        assert_eq!(texts(agent.run("huge").session("s").await.unwrap_err().messages()), ["huge"]);
        let next = agent.run("small").session("s").await.unwrap();
        assert_eq!(texts(&next.messages), ["small", "fine"]);
    }
}

#[tokio::test]
async fn a_result_that_the_provider_rejects_is_saved_short() {
    let (store, label) = (MemoryStore::new(), "x".repeat(50_000));
    let model = ScriptedModel::new([marking(&label), Reply::error(crate::compaction::overflow())]);
    let agent = Agent::new(model).tools(tools![mark]).sessions(store.clone());
    let error = agent.run("go").session("s").await.unwrap_err();
    assert_eq!(results(error.messages()), [format!("marked {label}")]);

    let saved = store.get("s").unwrap().messages;
    check_history(&saved).unwrap();
    assert_has(&results(&saved)[0], "xxx\n[cut: only the first 2000 of 50007 bytes");
}

#[tokio::test]
async fn a_nested_run_does_not_wait_for_the_session_around_it() {
    /// Ask again.
    #[tool]
    async fn again(cx: &ToolContext) -> Result<String> {
        cx.delegate(cx.data::<Agent>().unwrap().run("again").session("s")).await
    }
    let model = ScriptedModel::new([Reply::call("again", json!({})), "ok".into()]);
    let agent = Agent::new(model).tools(tools![again]).sessions(MemoryStore::new());
    let outcome = agent.run("go").session("s").data(agent.clone()).await.unwrap();
    assert_has(&results(&outcome.messages)[0], "which the run around it holds");
}
