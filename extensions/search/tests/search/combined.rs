//! Documents, memory, tool search and clearing in one durable conversation.

use amphi_core::{Clearing, MemoryStore};
use amphi_store::MemoryJournal;

use crate::common::*;

/// Pay an order's money back.
#[tool(approval)]
async fn refund() -> &'static str {
    "Paid."
}

fn find(query: &str) -> Reply {
    Reply::call("search_tools", json!({"query": query}))
}

#[tokio::test]
async fn they_hold_through_a_resume_a_cancel_and_later_runs_of_the_session() {
    let (index, journal, sessions) = (Index::in_memory(), MemoryJournal::new(), MemoryStore::new());
    for (tenant, days) in [("acme", 14), ("globex", 90)] {
        let text = format!("Refunds take {days} days.");
        index.tenant(tenant).add([Document::text("terms", text)]).await.unwrap();
    }
    let model = ScriptedModel::new([
        search("refunds").and_call("search_tools", json!({"query": "remember"})),
        Reply::call("remember", json!({"fact": "Wants a refund."})),
        find("refund"),
        Reply::call("refund", json!({})),
        Reply::text("It takes 14 days [1]."),
        Reply::call("refund", json!({})),
        find("recall"),
        Reply::call("recall", json!({})),
        Reply::text("You wanted a refund."),
    ]);
    let agent = Agent::new(&model)
        .extension(index.tool().per_tenant())
        .tools(index.memory_tools(|cx| cx.context().ok()).deferred())
        .tools(tools![refund].deferred())
        .clear_results(Clearing::default().keep(1).every(1))
        .journal(journal.clone())
        .sessions(sessions)
        .always_suspend();
    let run = |tenant| agent.run("?").tenant(tenant).context("ann".to_owned()).session("s");

    let wait = run("acme").await.unwrap_err().waits()[0].clone();
    journal.resolve(&wait, Decision::approve()).unwrap();
    let outcome = agent.resume(wait.run).await.unwrap();
    assert_eq!(cited(&outcome.messages), ["It takes 14 days <- terms"]);
    assert_eq!(index.tenant("acme").memories("ann").list().await.unwrap().len(), 1);

    // The tool that was found needs no second search, and still needs its approval.
    let wait = run("acme").await.unwrap_err().waits()[0].clone();
    journal.cancel(wait.run, "never mind").await.unwrap();
    assert_eq!(agent.resume(wait.run).await.unwrap_err().kind(), ErrorKind::Cancelled);

    assert_eq!(run("globex").await.unwrap_err().kind(), ErrorKind::Config);
    let all = results(&run("acme").await.unwrap().messages);
    assert!(all.last().unwrap().contains("Wants a refund."), "{all:?}");
    assert_eq!(all.iter().filter(|result| *result == "Paid.").count(), 1);
    assert!(!format!("{:?}", model.requests()).contains("90 days"));
}
