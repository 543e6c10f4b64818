//! A job that reads its documents side by side, sleeps, and waits for a signal. It needs no key.
//! Kill it at any point: it goes on when you start it again.
//!
//! ```sh
//! cargo run --example jobs --all-features    # on Postgres if DATABASE_URL is set
//! ```

use std::time::Duration;

use amphi::prelude::*;
use amphi::store::{Status, Store};
use amphi::worker::Worker;
use amphi::{Need, Result, RunId, postgres, sqlite};
use futures_util::TryStreamExt;

const JOB: &str = "weekly-digest";
const DAY: Duration = Duration::from_secs(86_400);

/// Count a document's words.
#[tool(read_only, retry = 3)]
async fn read(document: u32) -> u32 {
    tokio::time::sleep(Duration::from_millis(300)).await;
    println!("Read document {document}.");
    document * 37
}

/// Publish the digest. The other side drops a second request with the same key.
#[tool(idempotent)]
async fn publish(words: u32, cx: &ToolContext) {
    println!("Published {words} words, under the key {}.", cx.idempotency_key());
}

struct Digest;

#[agent(tools(read, publish))]
impl Digest {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let counts =
            flow.map(1..=20, 5, async |flow, document| flow.act(read { document }).await).await?;
        let words = counts.iter().sum();
        flow.sleep(Duration::from_secs(6)).await?;
        let editor = flow.timeout(DAY, async |flow| flow.signal::<String>("reviewed").await);
        let Some(editor) = editor.await? else { return Ok("nobody reviewed it in a day".into()) };
        flow.act(publish { words }).await?;
        Ok(format!("{words} words, reviewed by {editor}"))
    }
}

/// Queues the job unless the store has it, and works until it has ended.
async fn work(store: impl Store) -> Result<String> {
    let agent = Digest.into_workflow().journal(store.clone());
    let id = agent.run("this week").with_id(JOB.into()).queue().await?;
    let mut followed = Ok(());
    let follow = async { followed = follow_and_review(&store, id).await };
    Worker::new(store.clone()).agent(agent).run_until(follow).await?;
    followed?;
    amphi::store::outcome(&store, id).await
}

/// Any process could do this, and so could `amphi runs signal weekly-digest reviewed '"you"'`.
async fn follow_and_review(store: &impl Store, id: RunId) -> Result<()> {
    let mut changes = amphi::store::follow(store, id);
    while let Some(run) = changes.try_next().await? {
        for wait in run.waits.iter().filter(|_| run.status == Status::Waiting) {
            println!("The job waits for {}, and holds no task.", wait.need);
            if let Need::Signal { name, .. } = &wait.need {
                tokio::time::sleep(Duration::from_secs(2)).await;
                println!("Sending it.");
                store.signal_run(id, name, "the editor").await?;
            }
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    let output = match std::env::var("DATABASE_URL") {
        Ok(url) => {
            // The job of a process that was killed is free once its lease has run out.
            let store = postgres::Store::builder().lease(Duration::from_secs(5));
            work(store.connect(url).await?).await?
        }
        Err(_) => work(sqlite::Store::open(sqlite::Store::DEFAULT_PATH)?).await?,
    };
    println!("Done: {output}.\nTo start over: amphi runs prune --older-than 0");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_job_goes_on_wherever_it_is_dropped() {
    for patience_ms in [700, 3000, 60_000] {
        let (store, patience) = (amphi::MemoryJournal::new(), Duration::from_millis(patience_ms));
        let mut output = None;
        for _ in 0..30 {
            output = tokio::time::timeout(patience * 3, work(store.clone())).await.ok();
        }
        assert_eq!(output.unwrap().unwrap(), "7770 words, reviewed by the editor");
    }
}
