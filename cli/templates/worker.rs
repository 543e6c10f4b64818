//! A queue of durable jobs in `amphi.db`, and a worker that runs them. If a worker is killed, the
//! next one goes on with its jobs, and repeats no step that had finished.

mod model;
mod stop;

use amphi::prelude::*;
use amphi::store::{Store, outcome};
use amphi::trace::Recorder;
use amphi::worker::Worker;
use amphi::{Error, sqlite};

const USAGE: &str = "usage:
  cargo run                  queues one job, and works until it is done
  cargo run -- queue TEXT    queues a job
  cargo run -- work          works until it is stopped";

/// Publish a summary.
#[tool(idempotent, retry = 3)]
async fn publish(summary: &str, cx: &ToolContext) -> amphi::Result<()> {
    // Send this key with your own request. It stays the same when the call is tried again.
    println!("Published under the key {}: {summary}", cx.idempotency_key());
    Ok(())
}

struct Summarise;

/// You write short, plain summaries.
#[agent(tools(publish))]
impl Summarise {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let summary: String = flow.llm(format!("Summarise in one line: {}", flow.input())).await?;
        // To wait for a person here, add `flow.human("Publish it?").await?`, and answer with
        // `amphi runs answer`. A job that waits holds no task.
        flow.act(publish { summary: summary.clone() }).await?;
        Ok(summary)
    }
}

/// Queues a job, and works until it has its answer.
async fn work_on(text: &str, agent: Agent<Summarise>, store: impl Store) -> amphi::Result<String> {
    let id = agent.run(text).queue().await?;
    let mut answer = None;
    let answered = async { answer = Some(outcome(&store, id).await) };
    Worker::new(store.clone()).agent(agent).run_until(answered).await?;
    answer.ok_or("the worker stopped early")?
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    // For workers on several machines, use the `postgres` feature and `postgres::Store::connect`.
    let store = sqlite::Store::open("amphi.db")?;
    let agent = Summarise.into_agent(model::from_env()?).journal(store.clone());
    // Keeps each run under runs/, where `amphi trace` finds it.
    Recorder::in_dir(".")?.watch(&agent);

    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [] => {
            let text = "The parcel left on Monday, was held at customs, and arrived on Friday.";
            println!("Done: {}", work_on(text, agent, store).await?);
        }
        ["queue", ref words @ ..] if !words.is_empty() => {
            println!("Queued {}", agent.run(words.join(" ")).queue().await?);
        }
        ["work"] => {
            println!("Waiting for jobs. Ctrl-C stops.");
            Worker::new(store).agent(agent).run_until(stop::requested()).await?;
        }
        _ => {
            eprintln!("{USAGE}");
            return Err(Error::other("unknown arguments"));
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_queued_job_is_done_once() -> amphi::Result<()> {
    let model = amphi::testing::ScriptedModel::new(["It was late."]);
    let store = amphi::MemoryJournal::new();
    let agent = Summarise.into_agent(&model).journal(store.clone());
    assert_eq!(work_on("A long story.", agent.clone(), store.clone()).await?, "It was late.");

    // Running it again takes each step's result from the journal.
    let id = store.runs().await?[0].id;
    assert_eq!(agent.resume(id).await?.output, "It was late.");
    assert_eq!(model.requests().len(), 1);
    Ok(())
}
