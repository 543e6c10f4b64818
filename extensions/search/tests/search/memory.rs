//! Remembering across sessions.

use std::sync::atomic::Ordering::SeqCst;

use amphi_core::ToolCall;
use amphi_search::Memories;
use amphi_store::MemoryJournal;

use crate::common::*;

fn agent(index: &Index, replies: impl IntoIterator<Item = Reply>) -> Agent {
    Agent::new(ScriptedModel::new(replies)).tools(index.memory_tools(|cx| cx.context().ok()))
}

async fn facts(memories: Memories) -> Vec<String> {
    memories.list().await.unwrap().into_iter().map(|memory| memory.text).collect()
}

#[tokio::test]
async fn each_user_of_each_tenant_has_memories_of_their_own() {
    let index = Index::in_memory();
    let call = async |tenant: &str, user: &str, tool: &str, arguments| {
        let replies = [Reply::call(tool, arguments), Reply::text("Done.")];
        let outcome =
            agent(&index, replies).run("?").tenant(tenant).context(user.to_owned()).await.unwrap();
        results(&outcome.messages).remove(0)
    };
    call("a", "ann", "remember", json!({"fact": "Is vegetarian."})).await;
    let memory = index.tenant("a").memories("ann").list().await.unwrap().remove(0);
    for (tenant, user) in [("a", "bob"), ("b", "ann")] {
        assert!(call(tenant, user, "recall", json!({})).await.starts_with("Nothing"));
        assert!(
            call(tenant, user, "forget", json!({"id": memory.id})).await.starts_with("No fact")
        );
    }
    assert!(index.tenant("a").search("vegetarian").await.unwrap().is_empty());
    let recalled = call("a", "ann", "recall", json!({"query": "what to cook"})).await;
    assert!(recalled.contains("Is vegetarian.") && recalled.contains(&memory.id));
    assert_eq!(call("a", "ann", "forget", json!({"id": memory.id})).await, "Forgotten.");

    call("a", "ann", "remember", json!({"fact": "Has a cat."})).await;
    assert_eq!(call("a", "ann", "forget", json!({"id": "has a cat."})).await, "Forgotten.");
    assert!(facts(index.tenant("a").memories("ann")).await.is_empty());
}

#[tokio::test]
async fn a_run_without_a_user_or_of_another_tenant_has_no_memory() {
    let index = Index::in_memory().tenant("a");
    let remember =
        || agent(&index, []).call(ToolCall::new("remember", json!({"fact": "Is tall."})));
    for run in [
        remember(),
        remember().context(String::new()),
        remember().context("ann".to_owned()).tenant("b"),
    ] {
        run.await.unwrap_err();
    }
    assert_eq!(index.erase().await.unwrap(), 0);
    remember().context("ann".to_owned()).await.unwrap();
    assert_eq!(facts(index.memories("ann")).await, ["Is tall."]);
}

#[tokio::test]
async fn the_best_fit_comes_before_the_newest() {
    let memories = Watched::index().0.memories("ann");
    memories.remember("Has a dog.").await.unwrap();
    for n in 0..20 {
        memories.remember(&format!("Fact {n}.")).await.unwrap();
    }
    let recalled = memories.recall("pet", 3).await.unwrap();
    assert_eq!((&*recalled[0].text, recalled.len()), ("Has a dog.", 3));
}

#[tokio::test]
async fn a_resume_remembers_once() {
    for did_land in [false, true] {
        let (index, embedder) = Watched::index();
        let replies =
            [Reply::call("remember", json!({"fact": "Has a dog."})), Reply::text("Noted.")];
        let agent = agent(&index, replies).journal(MemoryJournal::default());
        let run = agent.run("?").context("ann".to_owned());
        let id = run.id();
        embedder.hangs_at.store(1, SeqCst);
        tokio::select! {
            _ = run.into_future() => panic!("it should hang"),
            () = embedder.is_hanging.notified() => {}
        }
        if did_land {
            index.memories("ann").remember("Has a dog.").await.unwrap();
        }
        assert_eq!(agent.resume(id).await.unwrap().output, "Noted.");
        assert_eq!(
            (facts(index.memories("ann")).await, embedder.texts().len()),
            (vec!["Has a dog.".into()], 1)
        );

        index.memories("ann").erase().await.unwrap();
        agent.resume(id).await.unwrap();
        assert!(facts(index.memories("ann")).await.is_empty());
    }
}
