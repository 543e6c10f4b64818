//! The file, its owners, its sessions and its upkeep.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use amphi_core::prelude::*;
use amphi_core::serde_json::json;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{ErrorKind, Need, Resolution, Result, RunId, Session, SessionStore};
use amphi_sqlite::{Status, Store};
use amphi_store::DocumentStore;
use tempfile::TempDir;
use tokio::sync::Semaphore;

use crate::conformance::pause;

/// Count an effect.
#[tool]
async fn act(cx: &ToolContext) -> Result<u32> {
    let gate = cx.data::<Arc<Gate>>().unwrap_or_default();
    gate.effects.fetch_add(1, SeqCst);
    if let Some(hold) = &gate.hold {
        drop(hold.acquire().await);
    }
    cx.update_session_data(|count: &mut u32| {
        *count += 1;
        *count
    })
}

/// Count an effect, with approval.
#[tool(approval)]
async fn pay(cx: &ToolContext) -> Result<u32> {
    act(cx).await
}

#[derive(Default)]
struct Gate {
    effects: AtomicU32,
    hold: Option<Semaphore>,
}

fn folder() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("runs.db");
    (folder, path)
}

/// An agent whose model makes these calls, one a turn, and then says `done`.
fn calling(store: &Store, tools: &[&str]) -> Agent {
    let model = ScriptedModel::new(tools.iter().map(|tool| Reply::call(*tool, json!({}))));
    model.push("done");
    let agent = Agent::new(model).tools(tools![act, pay]).max_turns(1000);
    agent.journal(store.clone()).sessions(store.clone())
}

async fn status(store: &Store, id: RunId) -> Status {
    store.run(id).await.unwrap().unwrap().status
}

#[tokio::test]
async fn another_store_lists_answers_and_resumes() {
    let (_folder, path) = folder();
    let (first, second) = (Store::open(&path).unwrap(), Store::open(&path).unwrap());
    calling(&first, &["act", "pay"]).name("Till").run("Pay.").session("s").await.unwrap_err();
    let [run] = &second.unfinished().await.unwrap()[..] else { panic!() };
    assert_eq!((&*run.agent, &*run.input.text(), run.status), ("Till", "Pay.", Status::Waiting));
    assert_eq!(run.waits, second.waits().await.unwrap());

    second.resolve(&run.waits[0].id, Decision::approve()).await.unwrap();
    let late = first.resolve(&run.waits[0].id, Decision::deny("no")).await.unwrap_err();
    assert_eq!((late.kind(), status(&first, run.id).await), (ErrorKind::Conflict, Status::Ready));
    calling(&second, &[]).resume(run.id).await.unwrap_err();
    assert_eq!(status(&first, run.id).await, Status::Ready, "a refusal changes nothing");
    calling(&second, &[]).name("Till").resume(run.id).await.unwrap();
    let session = first.load("s").await.unwrap();
    assert_eq!((session.messages.len(), session.data), (6, json!(2)));
    assert_eq!(first.run(run.id).await.unwrap().unwrap().detail.unwrap(), "done");

    calling(&first, &[]).resume(RunId::random()).await.unwrap_err();
    assert_eq!(
        (first.runs().await.unwrap().len(), first.unfinished().await.unwrap().len()),
        (1, 0)
    );
}

#[tokio::test]
async fn a_run_has_one_owner_and_an_evicted_one_cannot_write() {
    let (_folder, path) = folder();
    let (first, second) = (Store::open(&path).unwrap(), Store::open(&path).unwrap());
    let gate = Arc::new(Gate { hold: Some(Semaphore::new(0)), ..Gate::default() });
    let run = calling(&first, &["act", "act"]).run("Go.").data(gate.clone());
    let (id, slow, began) = (run.id(), tokio::spawn(run.into_future()), std::time::Instant::now());
    while gate.effects.load(SeqCst) == 0 {
        pause(began).await;
    }
    for store in [&first, &second] {
        assert_eq!(calling(store, &[]).resume(id).await.unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(status(store, id).await, Status::Running);
        assert!(!store.remove(id).await.unwrap());
    }

    second.evict(id).await.unwrap();
    let unknown = calling(&second, &[]).resume(id).await.unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::OutcomeUnknown);
    gate.hold.as_ref().unwrap().add_permits(9);
    let stale = slow.await.unwrap().unwrap_err();
    assert!(stale.message().contains("no longer owns"), "{stale}");
    assert_eq!((gate.effects.load(SeqCst), status(&first, id).await), (1, Status::Waiting));
}

#[test]
fn a_file_that_is_not_ours_or_is_newer_is_refused_untouched() {
    let sql =
        |path: &Path, sql| rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
    let refuses = |path: &Path, cause: &str| {
        let before = fs::read(path).unwrap();
        let error = Store::open(path).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("runs.db"), "{error}");
        assert!(fs::read(path).unwrap() == before);
    };
    let (_folder, path) = folder();
    drop(Store::open(&path).unwrap());
    sql(&path, "PRAGMA user_version = 3");
    refuses(&path, "version 3");
    let (_folder, path) = folder();
    sql(&path, "CREATE TABLE orders (id)");
    refuses(&path, "another program's");
    fs::write(&path, "These are my notes, and not a database at all.\n".repeat(9)).unwrap();
    refuses(&path, "not a database");
}

#[test]
fn many_can_make_the_file_at_once() {
    for _ in 0..5 {
        let (_folder, path) = folder();
        std::thread::scope(|scope| {
            (0..6).for_each(|_| drop(scope.spawn(|| drop(Store::open(&path).unwrap()))));
        });
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_files_are_private_and_protected() {
    use std::os::unix::fs::PermissionsExt;
    for was_there in [false, true] {
        let (folder, path) = folder();
        if was_there {
            fs::write(&path, "").unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o644)).unwrap();
        }
        let store = Store::open(&path).unwrap();
        calling(&store, &["act"]).run("Go.").await.unwrap();
        let own = amphi_core::hook::Protected::paths();
        for file in fs::read_dir(folder.path().canonicalize().unwrap()).unwrap() {
            let (file, about) = file.map(|file| (file.path(), file.metadata().unwrap())).unwrap();
            assert!(own.contains(&file), "{file:?}");
            assert!(about.is_dir() || about.permissions().mode() & 0o077 == 0, "{file:?}");
        }
    }
}

#[tokio::test]
async fn storage_is_linear_and_pruning_gives_it_back() {
    let mut sizes = Vec::new();
    for turns in [100, 400] {
        let (_folder, path) = folder();
        drop(Store::open(&path).unwrap());
        let (empty, store) = (fs::metadata(&path).unwrap().len(), Store::open(&path).unwrap());
        calling(&store, &vec!["act"; turns]).run("Go.").await.unwrap();
        calling(&store, &["pay"]).run("Wait.").await.unwrap_err();
        drop(store);
        sizes.push(fs::metadata(&path).unwrap().len());

        let store = Store::open(&path).unwrap();
        assert_eq!(store.prune(Duration::MAX).await.unwrap(), 0);
        assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 1);
        let [waiting] = &store.runs().await.unwrap()[..] else { panic!() };
        assert!(store.remove(waiting.id).await.unwrap() && store.waits().await.unwrap().is_empty());
        drop(store);
        assert_eq!(fs::metadata(&path).unwrap().len(), empty);
    }
    assert!(sizes[1] < 4 * sizes[0], "{sizes:?}");
}

#[tokio::test]
async fn a_session_is_saved_only_over_the_version_that_was_loaded() {
    let (_folder, path) = folder();
    let (store, id) = (Store::open(&path).unwrap(), "it's \"ours\"; --");
    let mut session = Session::default();
    session.messages = ["a", "b", "c"].map(Message::user).into();
    assert!(store.save(id, session.clone(), 0).await.unwrap());
    assert!(!store.save(id, session, 0).await.unwrap());
    let mut session = store.load(id).await.unwrap();
    session.messages.splice(1.., [Message::assistant("d")]);
    assert!(store.save(id, session.clone(), 1).await.unwrap());
    session.version += 1;
    assert_eq!(store.load(id).await.unwrap(), session);
    assert!(store.remove_session(id).await.unwrap());
    assert_eq!(store.load(id).await.unwrap(), Session::default());
}

#[tokio::test]
async fn the_action_cap_holds_across_a_suspension() {
    use amphi_bounds::{ActionSet, Book, Bounds, Envelope, Gate as Scope, Ledger};
    let (folder, path) = folder();
    let book = folder.path().join("book.yaml");
    let contract = "{name: till, status: active, scope: shop, tier: act, allows: [act, pay]}";
    fs::write(&book, format!("contracts: [{contract}]")).unwrap();
    let bounded = |store: &Store, tools: &[&str]| {
        let actions = ActionSet::new(Book::load(&book).unwrap(), Scope::scope("shop"));
        let envelope = Envelope::new(folder.path().join("STOP")).max_actions(2);
        let ledger = Ledger::open(folder.path().join("ledger")).unwrap();
        calling(store, tools).guard(Bounds::new(actions, envelope.arm(async |_| Ok(())), ledger))
    };
    let (gate, store) = (Arc::new(Gate::default()), Store::open(&path).unwrap());
    let suspended =
        bounded(&store, &["act", "pay"]).run("Go.").data(gate.clone()).await.unwrap_err();
    let (wait, store) = (&suspended.waits()[0], Store::open(&path).unwrap());
    store.resolve(&wait.id, Decision::approve()).await.unwrap();
    let outcome = bounded(&store, &["act"]).resume(wait.run).data(gate.clone()).await.unwrap();
    let last = outcome.messages.iter().flat_map(Message::tool_results).last().unwrap().text();
    assert!(last.contains("cap"), "{last}");
    assert_eq!(gate.effects.load(SeqCst), 2);
}

/// The fixture has a session, and a run in it that made one call and waits to make another.
#[tokio::test]
async fn a_file_of_version_1_is_resumed() {
    let (_folder, path) = folder();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/store-v1.db");
    fs::copy(fixture, &path).unwrap();
    let store = Store::open(&path).unwrap();
    assert_eq!(store.documents("").await.unwrap(), []);
    assert!(store.swap_document("d", None, Some(1.into())).await.unwrap());
    drop(store);
    let store = Store::open(&path).unwrap();
    assert_eq!(store.document("d").await.unwrap().unwrap().body, 1);
    let [wait] = &store.waits().await.unwrap()[..] else { panic!() };
    assert!(matches!(&wait.need, Need::Approval(call) if call.tool == "pay"));
    store.resolve(&wait.id, Resolution::Approve(None)).await.unwrap();
    let gate = Arc::new(Gate::default());
    let outcome = calling(&store, &[]).resume(wait.run).data(gate.clone()).await.unwrap();
    assert_eq!((outcome.messages.len(), gate.effects.load(SeqCst)), (8, 1));
    assert_eq!(store.load("s").await.unwrap().data, 2);
}
