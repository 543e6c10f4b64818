//! Files, providers' tools, fallback and cost, beside sessions, journals, nesting and cancelling.

use amphi_core::{
    Agent, CostBudget, ErrorKind, File, MemoryStore, Message, Model, Price, ProviderTool, Request,
    RunId, Tool,
};
use amphi_providers::Limiter;
use amphi_store::MemoryJournal;
use serde_json::{Value, json};

use crate::fixtures::{ARGUMENTS, TEXT, calling, saying};
use crate::provider_tools::{claude, search};
use crate::server::{Answer, End, JSON, Server};
use crate::{PROTOCOLS, find, sent, weather};

const CLAUDE: &str = "anthropic:claude-opus-5";

/// At a dollar for each token in, and for each search.
fn priced(server: &Server, spec: &str) -> Model {
    server.model(spec).build().unwrap().priced(Price::per_million(1e6, 0.0).web_search(1.0))
}

fn found() -> Value {
    let pages = json!([{"type": "web_search_result", "encrypted_content": "SEALED"}]);
    json!({"type": "web_search_tool_result", "tool_use_id": "s1", "content": pages})
}

fn cited() -> Value {
    let source = json!({"type": "char_location", "document_index": 0, "document_title": "Tides", "cited_text": "At six."});
    json!({"type": "text", "text": "High tide is at six.", "citations": [source]})
}

fn asking() -> Message {
    Message::user("When?").with(File::text("At six.").named("Tides").cited())
}

#[tokio::test]
async fn a_session_goes_to_every_provider_and_back() {
    let store = MemoryStore::new();
    let home = Server::new([claude(json!([search(), found(), cited()]), "end_turn")]).await;
    let first = Agent::new(priced(&home, CLAUDE)).tools(ProviderTool::web_search());
    let first = first.sessions(store.clone());
    first.run(asking()).session("s").await.unwrap();
    for (spec, protocol) in PROTOCOLS.into_iter().filter(|(_, it)| *it != "anthropic") {
        let server = Server::new([saying(protocol, TEXT)]).await;
        let agent = Agent::new(priced(&server, spec)).sessions(store.clone());
        let outcome = agent.run("And now?").session("s").await.unwrap();
        assert_eq!(outcome.messages.iter().flat_map(Message::citations).count(), 1);
        let body = server.bodies()[0].to_string();
        assert!(body.contains("At six.") || body.contains("QXQgc2l4Lg=="), "{body}");
        assert!(body.contains("High tide") && !body.contains("SEALED"), "{body}");
    }
    let messages = first.run("Again.").session("s").await.unwrap().messages;
    assert_eq!(home.bodies()[1]["messages"][1]["content"], json!([search(), found(), cited()]));

    // As after a compaction, which leaves a summary in the document's place.
    let compacted = [&["A summary.".into()], &messages[1..3]].concat();
    let body = sent(CLAUDE, &Request::new(compacted)).await;
    assert!(find(&body, "citations").is_empty() && body.to_string().contains("High tide"));
}

#[tokio::test]
async fn a_file_that_the_model_cannot_take_does_not_block_its_session() {
    let sound = || File::bytes("audio/mpeg", &b"ID3\x03"[..]);
    let listen = Tool::new(
        "weather",
        "Play it.",
        json!({"type": "object"}),
        move |_: Value, _| async move { Ok(sound()) },
    );
    let script = [calling("anthropic", "weather", ARGUMENTS), saying("anthropic", TEXT)];
    let server = Server::new(script).await;
    let agent =
        Agent::new(priced(&server, CLAUDE)).tools(listen.unwrap()).sessions(MemoryStore::new());
    for input in [Message::user("Hear").with(sound()), "Play".into()] {
        assert_eq!(agent.run(input).session("s").await.unwrap_err().kind(), ErrorKind::Config);
    }
    assert_eq!(agent.run("Hi").session("s").await.unwrap().output, TEXT);
}

#[tokio::test]
async fn a_paused_turn_that_another_model_finishes_leaves_a_history_that_both_take() {
    let begun = json!([{"type": "text", "text": "Let me look."}, search()]);
    let first = Server::new([claude(begun, "pause_turn"), Answer::new(529, JSON, "{}")]).await;
    let second = Server::new([saying("gemini", TEXT)]).await;
    let model = priced(&first, CLAUDE).or(priced(&second, "gemini:gemini-3-flash"));
    let outcome = Agent::new(model).tools(ProviderTool::web_search()).run("Tides?").await.unwrap();
    assert_eq!(outcome.model.as_deref(), Some("gemini:gemini-3-flash"));
    assert_eq!(find(&second.bodies()[0], "role"), ["user", "model", "user"]);
    let body = sent(CLAUDE, &Request::new([outcome.messages, vec!["More.".into()]].concat())).await;
    assert!(!body.to_string().contains("server_tool_use"), "{body}");
}

#[tokio::test]
async fn a_search_that_waits_for_our_tool_goes_back_only_while_it_can_be_answered() {
    let call = json!({"type": "tool_use", "id": "t", "name": "weather", "input": {"city": "Oslo"}});
    let script = [
        claude(json!([search(), call]), "tool_use"),
        claude(json!([found(), cited()]), "end_turn"),
    ];
    let server = Server::new(script).await;
    let agent =
        Agent::new(priced(&server, CLAUDE)).tools(weather()).tools(ProviderTool::web_search());
    let messages = agent.run("Tides?").await.unwrap().messages;
    assert_eq!(server.bodies()[1]["messages"][1]["content"][0], search());
    for (count, is_sent) in [(4, true), (3, false)] {
        let request = Request::new([&messages[..count], &["More.".into()]].concat());
        assert_eq!(sent(CLAUDE, &request).await.to_string().contains("server_tool_use"), is_sent);
    }
}

#[tokio::test]
async fn a_run_that_died_in_a_pause_resumes_and_pays_for_nothing_twice() {
    let server = Server::new([
        claude(json!([search()]), "pause_turn"),
        Answer::nothing(End::Stall),
        claude(json!([found(), cited()]), "end_turn"),
    ])
    .await;
    let agent = Agent::new(priced(&server, CLAUDE)).tools(ProviderTool::web_search());
    let (agent, id) = (agent.journal(MemoryJournal::new()).cost_limit(1e3), RunId::random());
    tokio::select! {
        outcome = agent.run(asking()).with_id(id) => panic!("{outcome:?}"),
        () = server.until(2) => {}
    }
    // The second is answered by the journal alone.
    for _ in 0..2 {
        let outcome = agent.run(asking()).with_id(id).await.unwrap();
        assert_eq!((outcome.usage.cost(), outcome.model.as_deref()), (Some(21.0), Some(CLAUDE)));
        assert_eq!(outcome.messages[1].citations().count(), 1);
    }
    let [_, died, resumed] = server.bodies().try_into().unwrap();
    assert_eq!(died, resumed);
}

#[tokio::test]
async fn a_nested_agent_shares_a_limiter_and_a_budget_and_a_cancel_frees_both() {
    let (limiter, budget) = (Limiter::new().concurrent(1), CostBudget::new(1e3));
    let call =
        json!({"type": "tool_use", "id": "t", "name": "expert", "input": {"input": "Tides?"}});
    let [calls, answers] =
        [(call, "tool_use"), (cited(), "end_turn")].map(|(it, why)| claude(json!([it]), why));
    let script = [calls.clone(), Answer::nothing(End::Stall), calls, answers];
    let (server, down) =
        (Server::new(script).await, Server::new([Answer::new(500, JSON, "{}")]).await);
    let [first, second] = [&down, &server].map(|server| {
        server.model(CLAUDE).limiter(&limiter).build().unwrap().priced(Price::per_million(1e6, 0.0))
    });
    let model = first.or(second);
    let expert = Agent::new(&model).into_tool("expert", "Knows tides.");
    let agent = Agent::new(&model).tools(expert).cost_budget(&budget);

    let run = agent.run("Ask.");
    let handle = run.handle();
    let (cancelled, ()) = tokio::join!(run, async {
        server.until(2).await;
        handle.cancel("enough");
    });
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
    let spent = budget.spent();
    assert!(spent > 10.0, "{spent}");
    assert_eq!(agent.run("Ask.").await.unwrap().usage.cost(), Some(30.0));
    assert_eq!((budget.spent() - spent, down.received().len()), (30.0, 1));
}
