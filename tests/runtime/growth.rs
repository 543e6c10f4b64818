//! Ten times the job costs about ten times as much, counted in calls and stored bytes.

use std::sync::{Arc, Mutex};

use amphi::store::Store;
use amphi::{Compaction, MemoryJournal, Purpose, RunId, Unit};

use crate::common::*;

async fn stored_bytes(journal: &MemoryJournal, run: RunId) -> usize {
    let entries = journal.steps_of(run).await.unwrap();
    entries.values().map(|entry| serde_json::to_vec(entry).unwrap().len()).sum()
}

async fn assert_linear(size: usize, cost: impl AsyncFn(usize) -> usize) {
    let (small, large) = (cost(size).await, cost(10 * size).await);
    println!("{small} at {size}, and {large} at ten times that");
    assert!(small > 0 && large <= 12 * small, "{small} became {large}");
}

/// Has a conversation whose history the application keeps. Gives the ids of its runs.
async fn chat(agent: Agent, turns: usize) -> Vec<RunId> {
    let (history, mut runs) = (Arc::new(Mutex::new(Vec::new())), Vec::new());
    let kept = history.clone();
    let agent = agent.history_loader(move |_| std::future::ready(Ok(kept.lock().unwrap().clone())));
    for turn in 0..turns {
        let outcome =
            agent.run(format!("{turn} {}", "word ".repeat(150))).session("s").await.unwrap();
        *history.lock().unwrap() = outcome.messages;
        runs.push(outcome.run_id);
    }
    runs
}

#[tokio::test]
async fn a_loaded_history_is_not_summarised_again_in_each_run() {
    assert_linear(60, async |turns| {
        let summaries = Trail::default();
        let seen = summaries.clone();
        let model = answering(move |request| {
            if request.purpose == Purpose::Compaction {
                seen.push("");
            }
            "noted".into()
        });
        chat(Agent::new(model).compaction(Compaction::new(2000)), turns).await;
        summaries.get().len()
    })
    .await;
}

#[tokio::test]
async fn a_finished_run_keeps_no_copy_of_a_loaded_history() {
    assert_linear(10, async |turns| {
        let (journal, mut bytes) = (MemoryJournal::new(), 0);
        let agent = Agent::new(answering(|_| "noted".into())).journal(journal.clone());
        for run in chat(agent, turns).await {
            bytes += stored_bytes(&journal, run).await;
        }
        bytes
    })
    .await;
}

/// Count the boxes on a shelf.
#[tool(read_only)]
async fn boxes(shelf: usize) -> Result<u32, String> {
    if shelf.is_multiple_of(2) { Ok(1) } else { Err("the page now reads: boxes 77777".into()) }
}

struct Stocktake(usize);

#[agent(tools(boxes))]
impl Stocktake {
    async fn on_agent(&self, cx: &mut Think<Self>) -> Result<String> {
        cx.think(Unit::new("")).await
    }

    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        for shelf in 0..self.0 {
            flow.act(boxes { shelf }).await?;
        }
        Ok("counted".into())
    }
}

#[tokio::test]
async fn the_journal_grows_in_step_with_the_recoveries() {
    assert_linear(100, async |shelves| {
        let journal = MemoryJournal::new();
        let model = answering(|_| Reply::call("resolve_step", json!({"value": 77777})));
        let outcome =
            Stocktake(shelves).into_agent(model).journal(journal.clone()).run("go").await.unwrap();
        assert_eq!(outcome.recovered.len(), shelves / 2);
        stored_bytes(&journal, outcome.run_id).await
    })
    .await;
}
