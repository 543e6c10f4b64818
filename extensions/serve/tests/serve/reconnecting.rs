//! Runs that outlive their connections and their processes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use amphi::MemoryJournal;
use amphi::prelude::*;
use amphi::store::{RunFilter, Status, Store};
use amphi::testing::{Reply, ScriptedModel};
use serde_json::json;

use crate::client::{Client, Puppet, refunds, server, settles};

#[tokio::test]
async fn a_cursor_gives_the_rest_once() {
    for base in ["/chat", "/ag-ui"] {
        let model = Puppet::new();
        let client = Client::new(server(Agent::new(model.clone())).router());
        let mut first =
            if base == "/chat" { client.chat("hi").await } else { client.say("hi").await };
        model.say(&["één ", "twee "]);
        first.until_text("twee ").await;
        let cursor = first.cursor.clone();
        drop(first);
        model.say(&["drie", ""]);
        settles(&client, "done").await;

        let rest = client
            .with("last-event-id", &cursor)
            .get(&format!("{base}/t/stream"))
            .await
            .all()
            .await;
        assert_eq!(rest.text(), "drie");
        assert_eq!(client.transcript().await, ["hi", "één twee drie"]);
    }
}

#[tokio::test]
async fn every_event_is_a_place_to_go_on_from_in_any_process() {
    let (store, look) = (
        MemoryJournal::new(),
        Tool::new("look", "Look.", json!({"type": "object"}), async |_, _| Ok("seen")),
    );
    let first = Reply::default()
        .and(amphi::Part::Reasoning("hm".into()))
        .and("Looking.")
        .and_call("look", json!({}));
    let agent = Agent::new(ScriptedModel::new([first, "Found.".into()])).tools(look.unwrap());
    let client = Client::new(server(agent.clone()).store(store.clone()).router());
    let (mut whole, mut cursors) = (client.chat("hi").await, Vec::new());
    while whole.next().await.is_some() {
        cursors.push(whole.cursor.clone());
    }
    assert_eq!((whole.text().as_str(), cursors.len()), ("Looking.Found.", 17));

    let other = Client::new(server(agent).store(store).router());
    for (seen, cursor) in cursors[..16].iter().enumerate() {
        let rest = other.with("last-event-id", cursor).get("/chat/t/stream").await.all().await;
        assert_eq!(rest.seen, whole.seen[seen + 1..], "after {cursor}");
    }
}

#[tokio::test]
async fn another_replica_streams_live_and_can_stop_the_run() {
    let (store, model) = (MemoryJournal::new(), Puppet::new());
    let [here, there] = [(); 2]
        .map(|()| Client::new(server(Agent::new(model.clone())).store(store.clone()).router()));
    let mut first = here.chat("hi").await;
    model.say(&["one "]);
    first.until_text("one ").await;

    let mut second = there.with("last-event-id", &first.cursor).get("/chat/t/stream").await;
    model.say(&["two "]);
    second.until_text("two ").await;
    assert_eq!(there.request("POST", "/chat/t/stop", ()).await.head.status, 204);
    let (first, second) = (first.all().await, second.all().await);
    assert_eq!((&*first.text(), &*second.text()), ("one two ", "two "));
    assert_eq!((first.status(), second.status()), (&json!("cancelled"), &json!("cancelled")));
    assert_eq!(session_of(&store).await, ["hi", "one two "]);
}

/// What the model will be told of the one conversation in `store`.
async fn session_of(store: &MemoryJournal) -> Vec<String> {
    let id = store.list_runs(RunFilter::default()).await.unwrap().remove(0).session.unwrap();
    let session = amphi::SessionStore::load(store, &id).await.unwrap();
    session.messages.iter().map(|message| message.text().into()).collect()
}

/// Streams half a reply in a process that then dies, and gives the last cursor.
fn die_in_mid_reply(store: &MemoryJournal) -> String {
    let store = store.clone();
    let process = std::thread::spawn(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let model = Puppet::new();
            let client = Client::new(server(Agent::new(model.clone())).store(store).router());
            let mut first = client.chat("hi").await;
            model.say(&["lost words"]);
            first.until_text("lost words").await;
            client.chat("next").await;
            first.cursor
        })
    });
    process.join().unwrap()
}

#[tokio::test]
async fn a_dead_process_s_run_goes_on_unasked_and_its_half_reply_is_withdrawn() {
    let store = MemoryJournal::new();
    let cursor = die_in_mid_reply(&store);
    let agent = Agent::new(ScriptedModel::new(["Other words.", "Second."]));
    let client = Client::new(server(agent).store(store.clone()).router());
    settles(&client, "done").await;
    assert_eq!(client.transcript().await, ["hi", "Other words.", "next", "Second."]);
    assert_eq!(session_of(&store).await, ["hi", "Other words.", "next", "Second."]);

    let again = client.with("last-event-id", &cursor);
    let rest = again.get("/chat/t/stream").await.all().await;
    assert_eq!((&rest.seen[0]["type"], &*rest.text()), (&json!("data-withdrawn"), "Other words."));
    let rest = again.with("x-amphi-reset-step", "true").get("/chat/t/stream").await.all().await;
    assert_eq!(rest.seen[0]["type"], "reset-step");
    let rest = again.get("/ag-ui/t/stream").await.all().await;
    assert_eq!(rest.of("MESSAGES_SNAPSHOT")[0]["messages"][0]["content"], "hi");
    assert_eq!(rest.text(), "Other words.Second.");
    let replay = client.get("/chat/t/stream").await.all().await;
    assert_eq!((&*replay.text(), replay.of("data-withdrawn").len()), ("Other words.Second.", 0));
}

#[tokio::test]
async fn a_message_that_is_posted_twice_runs_once() {
    let model = ScriptedModel::new(["Once."]);
    let client = Client::new(server(Agent::new(&model)).router());
    let (first, second) = tokio::join!(client.chat("hi"), client.chat("hi"));
    assert_eq!(
        (first.all().await.text(), second.all().await.text()),
        ("Once.".into(), "Once.".into())
    );
    assert_eq!(client.chat("hi").await.all().await.text(), "Once.");
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn a_message_waits_for_the_reply_before_it_even_if_that_is_stopped() {
    let model = Puppet::new();
    let client = Client::new(server(Agent::new(model.clone())).router());
    let mut first = client.chat("a").await;
    model.say(&["for a"]);
    first.until_text("for a").await;
    let (second, third) = (client.chat("b").await, client.say("c").await);
    assert_eq!(client.transcript().await, ["a", "for a", "b", "c"]);

    client.request("POST", "/chat/t/stop", ()).await;
    assert_eq!(first.all().await.status(), "cancelled");
    model.say(&["for b", "", "for c", ""]);
    assert_eq!(
        (second.all().await.text(), third.all().await.text()),
        ("for b".into(), "for c".into())
    );
    assert_eq!(client.transcript().await, ["a", "for a", "b", "for b", "c", "for c"]);
}

#[tokio::test]
async fn a_shutdown_lets_the_step_finish_and_leaves_the_rest_to_the_next_process() {
    struct Slow(Puppet);
    impl amphi::Provider for Slow {
        fn name(&self) -> &str {
            "slow"
        }

        async fn respond(
            &self,
            request: &amphi::Request,
            deltas: &mut amphi::Deltas<'_>,
        ) -> amphi::Result<amphi::Response> {
            let text = self.0.respond(request, deltas).await?.message.text().into_owned();
            Ok(amphi::Response::new([
                text.into(),
                amphi::ToolCall::new("refund", json!({})).into(),
            ]))
        }
    }
    let (store, model) = (MemoryJournal::new(), Puppet::new());
    let service = server(refunds(Slow(model.clone())).0).store(store.clone()).start();
    let client = Client::new(service.router());
    let mut first = client.chat("hi").await;
    model.say(&["Asking"]);
    first.until_text("Asking").await;
    tokio::join!(service.shutdown(), async {
        client.chat("more").await.refused(503, "shutting down").await;
        tokio::task::yield_now().await;
        model.say(&[" now.", ""]);
    });
    assert_eq!(store.list_runs(RunFilter::default()).await.unwrap()[0].status, Status::Ready);

    let next = Client::new(server(refunds(ScriptedModel::default()).0).store(store).router());
    let rest = next.with("last-event-id", &first.cursor).get("/chat/t/stream").await.all().await;
    assert_eq!((&*rest.text(), rest.of("tool-approval-request").len()), (" now.", 1));
}

#[tokio::test]
async fn a_run_that_cannot_go_on_fails_in_the_end_and_frees_its_conversation() {
    let (store, model) = (
        MemoryJournal::new(),
        ScriptedModel::new([Reply::call("refund", json!({})), "Next.".into()]),
    );
    let (agent, count) = refunds(&model);
    let old = server(agent.clone()).store(store.clone()).start();
    let asked = Client::new(old.router()).chat("pay").await.all().await;
    old.shutdown().await;

    // The new code cannot set the run up.
    let is_broken = Arc::new(AtomicBool::new(true));
    let flag = is_broken.clone();
    let new = server(agent).store(store.clone()).on_error(|_| ()).prepare(move |run, _| {
        std::future::ready(if flag.load(SeqCst) { Err("no such plan".into()) } else { Ok(run) })
    });
    let client = Client::new(new.router());
    let id = store.open_waits().await.unwrap().remove(0).run;
    let answered = client.approve(&asked.one("tool-approval-request")["approvalId"], true).await;
    // In place of the two minutes that the delays take.
    let hurrying = async {
        loop {
            store
                .update_run(id, Box::new(|state, now| state.due_ms = state.due_ms.map(|_| now)))
                .await
                .unwrap();
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    let failed = tokio::select! { events = answered.all() => events, never = hurrying => never };
    assert_eq!(
        (&failed.one("error")["errorText"], count.load(SeqCst)),
        (&json!("The reply failed."), 0)
    );
    is_broken.store(false, SeqCst);
    assert_eq!(client.chat("hello").await.all().await.text(), "Next.");
}
