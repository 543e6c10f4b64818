//! What a journaled step, a resume and a session's turn cost. The store goes in the system's temporary folder.
//!
//! `cargo run --release -p amphi-sqlite --example journal_cost`

use std::io::Write;
use std::time::{Duration, Instant};

use amphi_core::prelude::*;
use amphi_core::serde_json::json;
use amphi_core::{Deltas, Provider, Request, Response, Result, RunId, ToolCall};
use amphi_sqlite::Store;
use amphi_store::MemoryJournal;

/// Do nothing, in a way that must not be repeated.
#[tool]
async fn write(number: usize) -> usize {
    number
}

/// Do nothing, in a way that may be.
#[tool(read_only)]
async fn read(number: usize) -> usize {
    number
}

struct Writes;

#[agent(input = usize, tools(write))]
impl Writes {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        for number in 0..*flow.input() {
            flow.act(write { number }).await?;
        }
        Ok("done".into())
    }
}

/// Calls `read` until the run has this many steps.
struct Reads(usize);

impl Provider for Reads {
    fn name(&self) -> &str {
        "reads"
    }

    async fn respond(&self, request: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        Ok(match request.messages.len() {
            steps if steps >= self.0 => Response::text("done"),
            number => Response::new([ToolCall::new("read", json!({ "number": number })).into()]),
        })
    }
}

async fn time<T>(work: impl IntoFuture<Output = Result<T>>) -> Result<Duration> {
    let began = Instant::now();
    work.await.map(|_| began.elapsed())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let folder = tempfile::TempDir::new()?;
    let mut file = std::fs::File::create(folder.path().join("floor"))?;
    let flushes = async {
        (0..1000)
            .try_for_each(|_| Ok(file.write_all(&[0; 4096]).and_then(|()| file.sync_data())?))
    };
    println!("a bare append and flush: {:.1?}", time(flushes).await? / 1000);

    let writes = Writes.into_agent(Model::new(Reads(0)));
    println!("tool step, no journal: {:.1?}", time(writes.run(10_000_usize)).await? / 10_000);
    let in_memory = writes.run(10_000_usize).journal(MemoryJournal::new());
    println!("tool step, in memory: {:.1?}", time(in_memory).await? / 10_000);

    for steps in [100_u32, 10_000] {
        let path = folder.path().join(format!("{steps}.db"));
        let (store, id) = (Store::open(&path)?, RunId::random());
        let writes = writes.clone().journal(store.clone());
        let live = time(writes.run(steps as usize).with_id(id)).await? / steps;
        let resume = time(writes.resume(id)).await?;
        drop((writes, store));
        let bytes = std::fs::metadata(&path)?.len();
        println!("{steps} tool steps: {live:.1?} each, resume {resume:.1?}, file {bytes} bytes");

        let (store, id) = (Store::open(&path)?, RunId::random());
        let reads = Agent::new(Model::new(Reads(steps as usize))).tools(tools![read]);
        let reads = reads.max_turns(steps).journal(store);
        let live = time(reads.run("Go.").with_id(id)).await? / steps;
        let resume = time(reads.resume(id)).await?;
        println!("{steps} model and read-only steps: {live:.1?} each, resume {resume:.1?}");
    }

    for messages in [100, 1000, 10_000] {
        let path = folder.path().join(format!("session-{messages}.db"));
        let chat = || {
            Ok::<_, amphi_core::Error>(
                Agent::new(Model::new(Reads(0))).sessions(Store::open(&path)?),
            )
        };
        let exchange =
            |_| [Message::user("word ".repeat(60)), Message::assistant("word ".repeat(60))];
        chat()?.run("Hi.").session("s").history((0..messages / 2).flat_map(exchange)).await?;
        let (chat, mut turns) = (chat()?, Vec::new());
        for _ in 0..21 {
            turns.push(time(chat.run("Hi.").session("s")).await?);
        }
        let first = turns[0];
        turns.sort();
        println!("a turn after {messages} messages: {:.1?}, the first {first:.1?}", turns[10]);
    }

    let writes = writes.journal(Store::open(folder.path().join("many.db"))?);
    let many = async {
        let runs: Vec<_> =
            (0..100).map(|_| tokio::spawn(writes.run(100_usize).into_future())).collect();
        for run in runs {
            run.await.map_err(amphi_core::Error::other)??;
        }
        Ok(())
    };
    println!("tool step, 100 runs at once: {:.1?}", time(many).await? / 10_000);
    Ok(())
}
