//! `amphi runs`, on stores that real runs have left.

use amphi::prelude::*;
use amphi::sqlite::Store;
use amphi::testing::{Reply, ScriptedModel};
use amphi::{Result, RunId, Wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{amphi, assert_has, exits};

/// Pay somebody.
#[tool(approval)]
async fn pay(to: &str) -> String {
    format!("paid {to}")
}

/// Begin, and be cut off.
#[tool]
async fn send(cx: &ToolContext) -> u32 {
    cx.progress("begun").await;
    std::future::pending().await
}

struct Interview;

#[agent]
impl Interview {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        flow.human("How many?").await
    }
}

struct Folder(TempDir, Store);

impl Folder {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path().join(Store::DEFAULT_PATH)).unwrap();
        Self(dir, store)
    }

    fn agent(&self, reply: Reply) -> Agent {
        Agent::new(ScriptedModel::new([reply])).tools(tools![pay, send]).journal(self.1.clone())
    }

    async fn paying(&self, to: &str) -> Wait {
        let stopped = self.agent(Reply::call("pay", json!({ "to": to }))).run("Pay.").await;
        stopped.unwrap_err().waits()[0].clone()
    }

    /// What the run's one call gave.
    async fn resume(&self, id: RunId) -> String {
        let messages = self.agent("done".into()).resume(id).await.unwrap().messages;
        messages.iter().flat_map(Message::tool_results).map(|result| result.text()).collect()
    }

    #[track_caller]
    fn runs(&self, code: i32, arguments: &[&str]) -> String {
        exits(code, amphi(&self.0, &["runs"]).args(arguments).env_remove("AMPHI_STORE"))
    }
}

#[tokio::test]
async fn an_id_is_needed_only_among_several_approvals() {
    let folder = Folder::new();
    let (ann, bob) = (folder.paying("Ann").await, folder.paying("Bob").await);
    assert_has(folder.runs(0, &["list"]), &format!("{} waits for approval of `pay`", bob.id));
    assert_has(folder.runs(1, &["approve"]), "more than one approval");
    assert_has(folder.runs(1, &["approve", ""]), "four characters");
    assert_has(folder.runs(1, &["answer", &ann.id, "yes"]), "amphi runs approve");
    assert_has(
        folder.runs(0, &["deny", &bob.id[..8].to_uppercase(), "--reason", "not him"]),
        "Bob",
    );
    assert_has(folder.runs(1, &["approve", &bob.id]), "no approval waits");
    assert_has(folder.runs(0, &["approve"]), "Ann");
    assert_has(folder.runs(0, &["show", &ann.run.to_string()[..8]]), "ready");
    assert_eq!(folder.resume(ann.run).await, "paid Ann");
    assert_has(folder.resume(bob.run).await, "not him");

    let listed: Value = serde_json::from_str(&folder.runs(0, &["list", "--json"])).unwrap();
    assert_eq!((&listed[0]["status"], &listed[1]["detail"]), (&json!("done"), &json!("done")));
    assert_eq!(folder.runs(0, &["list", "--unfinished"]), "No runs.\n");
    assert_has(folder.runs(0, &["prune", "--older-than", "1"]), ": 0");
    assert_has(folder.runs(0, &["prune", "--older-than", "0"]), ": 2");
}

#[tokio::test]
async fn the_journal_says_who_decided() {
    let folder = Folder::new();
    for (more, who, stored) in [
        (&["--by", "ann"][..], "decided by the person `ann`", json!({"person": "ann"})),
        (&[], "decided by the command `amphi runs`", json!("command")),
    ] {
        let wait = folder.paying("Bob").await;
        folder.runs(0, &[&["deny", &wait.id], more].concat());
        assert_has(folder.runs(0, &["show"]), who);
        let shown: Value = folder.runs(0, &["show", "--json"]).parse().unwrap();
        assert_eq!(shown["steps"][2]["decided_by"], stored);
    }
}

#[tokio::test]
async fn the_wait_of_a_cancelled_run_is_closed() {
    let folder = Folder::new();
    let wait = folder.paying("Ann").await;
    let resumed = folder.agent("done".into()).resume(wait.run);
    resumed.handle().cancel("not now");
    resumed.await.unwrap_err();
    assert_has(folder.runs(1, &["approve"]), "no approval waits");
    assert_has(folder.runs(1, &["approve", &wait.id]), "no approval waits");
}

#[tokio::test]
async fn a_question_is_answered_and_an_unknown_outcome_settled() {
    let folder = Folder::new();
    let interview = Interview.into_agent(ScriptedModel::default()).journal(folder.1.clone());
    let asked = interview.run("Go.").await.unwrap_err().waits()[0].run;
    assert_has(folder.runs(0, &["answer", &asked.to_string(), "-3"]), "How many?");
    assert_eq!(interview.resume(asked).await.unwrap().output, "-3");

    let (agent, id) = (folder.agent(Reply::call("send", json!({}))), RunId::random());
    let mut events = agent.run("Send.").with_id(id).stream();
    while !matches!(events.next().await.unwrap(), Event::ToolProgress { .. }) {}
    drop(events);
    while !folder.1.run(id).await.unwrap().unwrap().status.is_due() {}
    let wait = agent.resume(id).await.unwrap_err().waits()[0].id.clone();
    assert_has(folder.runs(0, &["show"]), &format!("idempotency key {id}:1"));
    folder.runs(2, &["settle", &wait]);
    assert_has(folder.runs(2, &["settle", &wait, "--succeeded", "sent"]), "quotes");
    assert_has(folder.runs(1, &["settle", &wait, "--succeeded", "true"]), "integer");
    folder.runs(0, &["settle", &wait, "--succeeded", "17"]);
    assert_eq!(folder.resume(id).await, "17");
    let shown: Value = serde_json::from_str(&folder.runs(0, &["show", "--json"])).unwrap();
    assert_eq!(
        shown["steps"][1],
        json!({"step": [1], "kind": "tool", "name": "send", "stage": "finished"})
    );
}

#[tokio::test]
async fn what_is_to_be_approved_is_shown_whole_and_as_text() {
    let folder = Folder::new();
    folder.paying(&format!("Ann\u{202e}\u{9b}2J\n{}the end", "x".repeat(5000))).await;
    let shown = folder.runs(0, &["show"]);
    assert_has(&shown, r"Ann\u{202e}\u{9b}2J\nxxx");
    assert_has(&shown, "the end");
}

#[test]
fn a_missing_store_is_not_made() {
    let dir = TempDir::new().unwrap();
    assert_has(
        exits(1, &mut amphi(&dir, &["runs", "list", "--store", "no.db"])),
        "no store at no.db",
    );
    assert_eq!(std::fs::read_dir(&dir).unwrap().count(), 0);
}

struct Order;

#[agent]
impl Order {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<i64> {
        let cents = flow.signal("paid").await?;
        if cents == 0 {
            flow.sleep(std::time::Duration::from_secs(3 * 3600 + 60)).await?;
        }
        if cents == 13 { Err(amphi::Error::other("unlucky")) } else { Ok(cents) }
    }
}

#[tokio::test]
async fn a_run_is_signalled_cancelled_and_retried_by_the_text_of_its_id() {
    let folder = Folder::new();
    let agent = Order.into_workflow().journal(folder.1.clone());
    let attempt = async |id: &str| agent.run("go").with_id(id.into()).tenant(id).await;
    for id in ["a", "b", "c"] {
        attempt(id).await.unwrap_err();
    }
    assert_has(folder.runs(0, &["show", "a"]), "amphi runs signal");
    assert_has(folder.runs(1, &["settle", "a", "--retry"]), "no unknown outcome waits");
    assert_has(folder.runs(1, &["signal", "a", "paid", "\"lots\""]), "another kind of `paid`");
    folder.runs(0, &["signal", "a", "paid", "-5"]);
    folder.runs(0, &["signal", "a", "other"]);
    assert_eq!(attempt("a").await.unwrap().output, -5);
    let shown: Value = serde_json::from_str(&folder.runs(0, &["show", "a", "--json"])).unwrap();
    assert_eq!(shown["unread_signals"], json!([{"name": "other", "value": null}]));
    assert_eq!(shown["steps"].as_array().unwrap().len(), 1);
    assert_has(folder.runs(1, &["signal", "a", "paid", "1"]), "has ended");
    assert_has(folder.runs(1, &["cancel", "a"]), "already ended");
    assert_has(folder.runs(1, &["retry", "a"]), "is done");

    folder.runs(0, &["signal", "b", "paid", "0"]);
    attempt("b").await.unwrap_err();
    assert_has(folder.runs(0, &["list", "--tenant", "b"]), "a point in time, due in 3h");
    folder.runs(0, &["cancel", "b", "--reason", "too slow"]);
    assert_eq!(attempt("b").await.unwrap_err().kind(), amphi::ErrorKind::Cancelled);

    folder.runs(0, &["signal", "c", "paid", "13"]);
    attempt("c").await.unwrap_err();
    folder.runs(0, &["retry", "c"]);
    assert!(folder.1.run("c".into()).await.unwrap().unwrap().due_ms.is_some());
}

#[tokio::test]
async fn a_listing_is_filtered_and_comes_in_pages() {
    let folder = Folder::new();
    let waits = [folder.paying("Ann").await, folder.paying("Bob").await, folder.paying("Cy").await];
    folder.runs(0, &["approve", &waits[1].id]);
    let listed = |arguments: &[&str]| {
        let text = folder.runs(0, &[&["list"], arguments].concat());
        waits.each_ref().map(|wait| text.contains(&wait.run.to_string()))
    };
    assert_eq!(listed(&["--status", "Waiting"]), [true, false, true]);
    assert_eq!(listed(&["--agent", "nobody"]), [false; 3]);
    assert_eq!(listed(&["--limit", "2"]), [true, true, false]);
    let page = folder.runs(0, &["list", "--limit", "2"]);
    assert_eq!(listed(&["--after", page.split_whitespace().last().unwrap()]), [false, false, true]);
    assert_has(folder.runs(2, &["list", "--status", "stuck"]), "`parked`");
}

#[test]
fn the_password_in_a_url_is_never_shown() {
    let folder = Folder::new();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("postgres://app:hunter2@{closed}/app");
    for (code, action) in [(0, "--help"), (1, "list")] {
        let said = exits(code, amphi(&folder.0, &["runs", action]).env("AMPHI_STORE", &url));
        assert!(!said.contains("hunter2"), "{said}");
    }
}
