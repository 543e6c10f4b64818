//! What must not enter a session, what must not be lost from it, and whose turn it is.

use std::time::Duration;

use amphi::{Extension, MemoryStore, Response, RunContext, Session, SessionStore, State};

use crate::common::*;

fn said(store: &MemoryStore) -> Vec<String> {
    texts(&store.get("s").unwrap_or_default().messages)
}

#[tokio::test(start_paused = true)]
async fn a_sessions_turn_belongs_to_the_store_and_is_waited_for_a_stated_time() {
    let store = MemoryStore::new();
    let agent = |reply: Reply| Agent::new(ScriptedModel::new([reply])).sessions(store.clone());
    let stalled = agent(Reply::text("Hm").then_stall()).time_limit(Duration::from_secs(60));
    let hurried = agent("never".into()).session_wait(Duration::from_secs(5));
    let (_, refused, waited) = tokio::join!(
        biased;
        stalled.run("one").session("s").into_future(),
        hurried.run("two").session("s").into_future(),
        agent("fine".into()).run("three").session("s").into_future(),
    );
    let refused = refused.unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Conflict);
    assert_has(refused, "5s");
    assert_eq!(texts(&waited.unwrap().messages), ["one", "three", "fine"]);
}

#[tokio::test]
async fn an_input_that_is_rejected_only_in_a_later_run_is_set_aside_then() {
    let (store, busy) = (MemoryStore::new(), Error::new(ErrorKind::RateLimit, "busy"));
    let first = Agent::new(ScriptedModel::new([Reply::error(busy)])).sessions(store.clone());
    let picture = Message::user("See.").with(Image::bytes("image/png", vec![0]));
    first.run(picture).session("s").await.unwrap_err();

    let strict = answering(|request| {
        let mut parts = request.messages.iter().flat_map(Message::parts);
        match parts.any(|part| matches!(part, amphi::Part::Image(_))) {
            true => Reply::error(Error::new(ErrorKind::BadRequest, "not a picture")),
            false => "fine".into(),
        }
    });
    let outcome = Agent::new(strict).sessions(store.clone()).run("Well?").session("s").await;
    assert_eq!(outcome.unwrap().output, "fine");
    assert_has(&said(&store)[0], "left out");
    assert_has(json!(store.get("s").unwrap().messages[0]), "See.");
}

struct Censor;

impl Extension for Censor {
    async fn on_message(&self, _: &RunContext, message: &Message) -> Result<()> {
        if json!(message).to_string().contains("password") {
            Err(Error::other("refused"))
        } else {
            Ok(())
        }
    }

    async fn after_model(&self, _: &RunContext, response: &mut Response) -> Result<()> {
        if response.message.text().contains("secret") {
            *response = Response::text("[withheld]");
        }
        Ok(())
    }
}

#[tokio::test]
async fn what_a_hook_refuses_or_withholds_is_never_saved() {
    let (store, model) = (MemoryStore::new(), silent());
    let agent = Agent::new(&model).extension(Censor).sessions(store.clone());
    agent.run("my password").session("s").await.unwrap_err();
    model.push(Reply::text("secret").then_stall());
    let cancelled = cancel_at(agent.run("tell").session("s"), "text_delta").await.unwrap_err();
    assert_eq!(said(&store), ["tell", "[withheld]"]);
    assert_eq!(cancelled.partial_text(), "[withheld]");
}

#[tokio::test]
async fn a_rejected_reply_call_or_sent_message_loses_its_content_and_no_other_does() {
    const WITHHELD: &str = "[A hook withheld this.]";
    let call = Reply::call("add", json!({"left": 1, "right": 1, "password": 0}));
    for (reply, expected) in [
        ("password".into(), &["go", WITHHELD][..]),
        (call, &["go", WITHHELD, ""]),
        (sum(1, 1), &["go", "", "", WITHHELD]),
    ] {
        let (store, model) = (MemoryStore::new(), ScriptedModel::new([reply]));
        let agent = Agent::new(&model).tools(tools![add]).extension(Censor).sessions(store.clone());
        let run = agent.run("go").session("s");
        let handle = run.handle();
        let run = run
            .on_event(move |event| _ = kind(event) == "tool_completed" && handle.send("password"));
        assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Hook);
        let saved = store.get("s").unwrap().messages;
        check_history(&saved).unwrap();
        assert_eq!(
            (texts(&saved), model.requests().len()),
            (expected.iter().map(|text| text.to_string()).collect(), 1)
        );
        assert!(!json!(saved[..2]).to_string().contains("password"));
    }
}

#[tokio::test]
async fn an_unanswered_input_that_a_hook_rejects_later_fails_one_run_only() {
    let (store, model) =
        (MemoryStore::new(), ScriptedModel::new([Reply::error(outage()), "fine".into()]));
    let agent = Agent::new(model).sessions(store);
    agent.run("rude").session("s").await.unwrap_err();
    let agent =
        agent.before_model(|_, request| match texts(&request.messages).contains(&"rude".into()) {
            true => Err(Error::other("refused")),
            false => Ok(None),
        });
    agent.run("hello").session("s").await.unwrap_err();
    assert_eq!(agent.run("hello").session("s").await.unwrap().output, "fine");
}

#[tokio::test]
async fn a_listener_that_always_panics_fails_the_run_and_loses_nothing() {
    let (store, model) = (MemoryStore::new(), ScriptedModel::new([marking("a"), "done".into()]));
    let agent = Agent::new(model).tools(tools![mark]).sessions(store.clone());
    let has_acted = std::sync::OnceLock::new();
    let run = agent.run("go").session("s").on_event(move |event| {
        if kind(event) == "tool_completed" {
            has_acted.get_or_init(|| ());
        }
        assert!(has_acted.get().is_none(), "the listener broke");
    });
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Hook);
    assert_eq!(results(&store.get("s").unwrap().messages), ["marked a"]);
}

struct FullDisk;

impl SessionStore for FullDisk {
    async fn load(&self, _: &str) -> Result<Session> {
        Ok(Session::default())
    }

    async fn save(&self, _: &str, _: Session, _: usize) -> Result<bool> {
        Err(Error::other("the disk is full"))
    }
}

struct Endings;

impl Extension for Endings {
    async fn on_run_end(&self, cx: &RunContext, ending: State) -> Result<()> {
        Trail::of(cx).push(format!("{ending:?}"));
        Ok(())
    }
}

#[tokio::test]
async fn a_run_that_cannot_save_is_not_reported_as_done() {
    let (agent, trail) = (Agent::new(ScriptedModel::new(["done"])), Trail::default());
    let run = agent.extension(Endings).sessions(FullDisk).run("go").session("s");
    assert_has(run.data(trail.clone()).await.unwrap_err(), "the disk is full");
    assert_eq!(trail.get(), ["Failed"]);
}

/// Keep a ratio in the session.
#[tool]
async fn keep_ratio(part: f64, whole: f64, cx: &ToolContext) -> Result<f64> {
    cx.update_session_data(|ratio: &mut f64| std::mem::replace(ratio, part / whole))
}

#[tokio::test]
async fn session_data_that_would_not_read_back_leaves_the_old_value() {
    let agent = Agent::new(silent()).tools(tools![keep_ratio]).sessions(MemoryStore::new());
    let keep = |part: f64, whole: f64| {
        agent.call(ToolCall::new("keep_ratio", json!({"part": part, "whole": whole}))).session("s")
    };
    keep(1.0, 2.0).await.unwrap();
    keep(0.0, 0.0).await.unwrap_err();
    assert_eq!(keep(1.0, 4.0).await.unwrap().output.to_string(), "0.5");
}

#[tokio::test]
async fn a_nested_agents_own_listener_hears_its_part_alone() {
    let (heard, inner) = (Trail::default(), Agent::new(ScriptedModel::new(["inner"])));
    let trail = heard.clone();
    let _subscription = inner.subscribe(move |event| {
        if let Event::TextDelta { text, .. } = event {
            trail.push(text);
        }
    });
    let model = ScriptedModel::new([Reply::call("ask", json!({"input": "?"})), "outer".into()]);
    Agent::new(model).tools(inner.into_tool("ask", "Ask.")).run("go").await.unwrap();
    assert_eq!(heard.get(), ["inner"]);
}
