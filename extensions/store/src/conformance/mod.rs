//! Tests that every [`Store`] must pass. They run real agents on it, and panic at the first fault.

mod fixtures;
mod queue;

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use amphi_core::journal::Ending;
use amphi_core::platform::timeout;
use amphi_core::serde_json::json;
use amphi_core::{Claim, ErrorKind, Message, Need, Resolution, Session, StepPath, Wait};
use futures_util::future::{join, select};

use self::fixtures::{info, payer, until};
use crate::contract::Store;
use crate::runs::{RunFilter, Status};

/// Runs the whole suite. `open` gives two handles on a new, empty store, as two processes would
/// have them. It needs a tokio runtime with timers.
pub async fn check<S: Store>(open: impl AsyncFn() -> (S, S)) {
    a_run_has_one_owner(open().await).await;
    a_wait_is_answered_once(open().await).await;
    a_call_that_was_cut_off_waits_to_be_settled(open().await).await;
    a_cancelled_run_is_final(open().await).await;
    runs_are_listed_in_order_and_can_be_removed(open().await).await;
    a_stale_session_is_not_saved(open().await).await;
    a_session_has_one_holder(open().await).await;
    a_stale_document_is_not_swapped(open().await).await;
    documents_are_listed_by_prefix(open().await).await;
    queue::check(open).await;
}

async fn a_run_has_one_owner((first, second): (impl Store, impl Store)) {
    let id = payer(&first, |tool| tool, false).0.run("Pay.").await.unwrap().run_id;
    let (claim, entries) = first.claim(id).await.unwrap();
    assert_eq!(entries.len(), 4, "a claim gives the start, two replies and the call");
    assert_eq!(info(&second, id).await.status, Status::Running);
    assert_eq!(second.claim(id).await.err().map(|error| error.kind()), Some(ErrorKind::Conflict));
    assert!(!second.remove_run(id).await.unwrap(), "a run that has an owner cannot be removed");

    claim.release(Ending::Interrupted).await.unwrap();
    assert_eq!(
        info(&second, id).await.status,
        Status::Done,
        "an attempt that wrote nothing changes nothing"
    );
    let (next, _) = second.claim(id).await.unwrap();
    let start = entries[&StepPath::default()].clone();
    assert!(claim.record(StepPath::default(), start).await.is_err(), "a former owner cannot write");
    drop(next);
    until("dropping a claim frees the run", async || first.claim(id).await.is_ok()).await;
}

async fn a_wait_is_answered_once((first, second): (impl Store, impl Store)) {
    let (agent, payments) = payer(&first, |tool| tool.approval(true), false);
    let waits = agent.run("Pay.").await.unwrap_err().waits().to_vec();
    assert_eq!(second.open_waits().await.unwrap(), waits);
    let [Wait { id, run, .. }] = &waits[..] else { panic!("one approval waits, not {waits:?}") };
    assert_eq!(info(&second, *run).await.status, Status::Waiting);
    assert!(
        second.resolve_wait(id, Resolution::Retry).await.is_err(),
        "that does not fit an approval"
    );

    let yes = Resolution::Approve(None);
    let (one, other) =
        join(first.resolve_wait(id, yes.clone()), second.resolve_wait(id, yes)).await;
    assert!(one.is_ok() != other.is_ok(), "exactly one of two answers holds");
    assert_eq!(info(&second, *run).await.status, Status::Ready);
    for _ in 0..2 {
        assert_eq!(agent.resume(*run).journal(second.clone()).await.unwrap().output, "done");
    }
    let ended = info(&first, *run).await;
    assert_eq!(
        (ended.status, ended.detail.as_deref(), payments.load(SeqCst)),
        (Status::Done, Some("done"), 1)
    );
}

async fn a_call_that_was_cut_off_waits_to_be_settled((first, second): (impl Store, impl Store)) {
    let (agent, payments) = payer(&first, |tool| tool, true);
    let run = agent.run("Pay.");
    let id = run.id();
    drop(
        select(run.into_future(), Box::pin(until("it pays", async || payments.load(SeqCst) > 0)))
            .await,
    );
    until("a dropped run is interrupted", async || {
        info(&second, id).await.status == Status::Interrupted
    })
    .await;

    let error = agent.resume(id).journal(second.clone()).await.unwrap_err();
    let [Wait { id: wait, need: Need::Outcome { .. }, .. }] = error.waits() else {
        panic!("{error}")
    };
    first.resolve_wait(wait, Resolution::Succeeded("paid".into())).await.unwrap();
    assert_eq!((&*agent.resume(id).await.unwrap().output, payments.load(SeqCst)), ("done", 1));
}

async fn a_cancelled_run_is_final((first, second): (impl Store, impl Store)) {
    let (agent, payments) = payer(&first, |tool| tool.approval(true), false);
    let wait = agent.run("Pay.").await.unwrap_err().waits()[0].clone();
    let run = agent.resume(wait.run);
    run.handle().cancel("no longer needed");
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);

    let cancelled = info(&second, wait.run).await;
    assert_eq!((cancelled.status, cancelled.waits), (Status::Cancelled, Vec::new()));
    assert!(second.resolve_wait(&wait.id, Resolution::Approve(None)).await.is_err());
    assert_eq!(
        agent.resume(wait.run).journal(second).await.unwrap_err().message(),
        "no longer needed"
    );
    assert_eq!(payments.load(SeqCst), 0);
}

async fn runs_are_listed_in_order_and_can_be_removed((first, second): (impl Store, impl Store)) {
    for (id, name, waits) in
        [("c", "billing", true), ("a", "support", true), ("b", "billing", false)]
    {
        let agent =
            payer(&first, |tool| tool.approval(waits), false).0.name(name).sessions(first.clone());
        let ended = agent.run("Pay.").with_id(id.into()).session(id).context(id.to_owned()).await;
        assert_eq!(ended.is_err(), waits);
    }
    let unknown = payer(&first, |tool| tool, false).0.resume("never made".into()).await;
    assert_eq!(unknown.unwrap_err().kind(), ErrorKind::Journal);
    let list = async |filter| {
        second
            .list_runs(filter)
            .await
            .unwrap()
            .into_iter()
            .map(|run| run.context)
            .collect::<Vec<_>>()
    };
    assert_eq!(list(RunFilter::default()).await, ["c", "a", "b"]);
    assert_eq!(list(RunFilter::unfinished()).await, ["c", "a"]);
    assert_eq!(
        list(RunFilter { agent: Some("billing".into()), ..RunFilter::default() }).await,
        ["c", "b"]
    );
    assert_eq!(list(RunFilter { session: Some("a".into()), ..RunFilter::default() }).await, ["a"]);

    assert!(
        second.remove_run("c".into()).await.unwrap()
            && !first.remove_run("c".into()).await.unwrap()
    );
    assert!(first.steps_of("c".into()).await.unwrap().is_empty());
    assert_eq!(first.open_waits().await.unwrap().len(), 1);
}

async fn a_stale_session_is_not_saved((first, second): (impl Store, impl Store)) {
    let mut session = first.load("s").await.unwrap();
    assert_eq!(session, Session::default());
    (session.messages, session.data) =
        (vec!["one".into(), Message::assistant("two")], json!({"a": 1}));
    session.tenant = Some("acme".into());
    assert!(first.save("s", session.clone(), 0).await.unwrap());
    assert!(!second.save("s", Session::default(), 0).await.unwrap());
    session.version = 1;
    assert_eq!(second.load("s").await.unwrap(), session);

    session.messages[1] = Message::assistant("changed");
    assert!(second.save("s", session.clone(), 1).await.unwrap());
    session.version = 2;
    assert_eq!(
        (first.load("s").await.unwrap(), first.load("S").await.unwrap()),
        (session, Session::default())
    );
}

async fn a_session_has_one_holder((first, second): (impl Store, impl Store)) {
    let (short, long) = (Duration::from_millis(100), Duration::from_secs(60));
    let held = first.lock("s").await.unwrap();
    assert!(timeout(short, second.lock("s")).await.is_none(), "two runs hold one session");
    timeout(long, second.lock("other")).await.expect("another session is free").unwrap();
    drop(held);
    timeout(long, second.lock("s")).await.expect("dropping the lock frees the session").unwrap();
}

async fn a_stale_document_is_not_swapped((first, second): (impl Store, impl Store)) {
    let version = async || second.document("d").await.unwrap().map(|document| document.version);
    assert_eq!(version().await, None);
    let (one, other) = join(
        first.swap_document("d", None, Some(json!({"by": 1}))),
        second.swap_document("d", None, Some(json!({"by": 2}))),
    )
    .await;
    let (one, other) = (one.unwrap(), other.unwrap());
    assert!(one != other, "exactly one of two swaps holds");
    assert_eq!(first.document("d").await.unwrap().unwrap().body["by"], if one { 1 } else { 2 });

    let created = version().await;
    assert!(first.swap_document("d", created, Some(json!("changed"))).await.unwrap());
    assert!(!second.swap_document("d", created, None).await.unwrap());
    let changed = version().await;
    assert!(second.swap_document("d", changed, None).await.unwrap());
    assert_eq!(version().await, None);

    assert!(first.swap_document("d", None, Some(json!("again"))).await.unwrap());
    for stale in [None, created, changed] {
        assert!(!second.swap_document("d", stale, None).await.unwrap(), "a version came twice");
    }
}

async fn documents_are_listed_by_prefix((first, second): (impl Store, impl Store)) {
    assert_eq!(second.documents("").await.unwrap(), []);
    for key in ["é_/2", "é_/1", "éx/3", "É_/4", "xé_/5"] {
        assert!(first.swap_document(key, None, Some(json!(key))).await.unwrap());
    }
    let listed = second.documents("é_/").await.unwrap();
    assert_eq!(listed.iter().map(|document| &document.body).collect::<Vec<_>>(), ["é_/1", "é_/2"]);
    assert_eq!(second.document("é_/1").await.unwrap().as_ref(), listed.first());
    assert_eq!(second.documents("").await.unwrap().len(), 5);
}
