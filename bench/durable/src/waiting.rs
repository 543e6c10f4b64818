//! How soon an answered run goes on in another process, and what sleeping runs cost that process.

use std::time::{Duration, Instant, SystemTime};

use amphi::Resolution;
use amphi::prelude::*;
use amphi::store::{Store, outcome};
use amphi::worker::Worker;
use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::process::Command;
use tokio::time::sleep;

const SLEEPERS: usize = 100_000;
const SAMPLES: usize = 200;

fn micros() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as u64
}

/// Read the clock. It counts as a side effect, so it begins only after a write to the store.
#[tool]
async fn clock() -> u64 {
    micros()
}

struct Waiter;

#[agent(tools(clock))]
impl Waiter {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<u64> {
        if flow.input() == "sleep" {
            flow.sleep(Duration::from_secs(86_400)).await?;
        } else {
            flow.human("Go on?").await?;
        }
        flow.act(clock {}).await
    }
}

fn waiter(store: &impl Store) -> Agent<Waiter> {
    Waiter.into_workflow().always_suspend().journal(store.clone())
}

pub async fn work(store: impl Store) -> Result<()> {
    Ok(Worker::new(store.clone()).agent(waiter(&store)).run().await?)
}

pub async fn measure(store: impl Store, place: &str) -> Result<()> {
    let mut worker = Command::new(std::env::current_exe()?);
    let worker = worker.args(["worker", place]).kill_on_drop(true).spawn()?;
    let (pid, agent) = (worker.id().context("the worker has ended")?, waiter(&store));
    sleep(Duration::from_secs(1)).await;
    for sleepers in [0, SLEEPERS] {
        let sleeping = stream::iter(0..sleepers).map(|_| suspend(&agent, "sleep"));
        sleeping.buffer_unordered(200).try_for_each(async |_| Ok(())).await?;
        println!("with {sleepers} sleeping runs");
        report("from an answer to the next call", async || answer(&store, &agent).await).await?;
        report("a look for due runs", async || look(&store).await).await?;
        println!("  the worker's memory: {}", resident(pid)?);
    }
    Ok(())
}

/// Starts a run, and gives the id of its wait.
async fn suspend(agent: &Agent<Waiter>, input: &str) -> Result<String> {
    let error = agent.run(input).await.err().context("the run did not wait")?;
    Ok(error.waits().first().with_context(|| error.to_string())?.id.clone())
}

async fn answer(store: &impl Store, agent: &Agent<Waiter>) -> Result<Duration> {
    let wait = suspend(agent, "ask").await?;
    // So that answers fall anywhere between the worker's polls.
    sleep(Duration::from_millis(fastrand::u64(10..60))).await;
    let answered = micros();
    let wait = store.resolve_wait(&wait, Resolution::Answer("yes".into())).await?;
    Ok(Duration::from_micros(outcome::<u64>(store, wait.run).await?.saturating_sub(answered)))
}

/// The one query that an idle worker makes.
async fn look(store: &impl Store) -> Result<Duration> {
    let began = Instant::now();
    let due = store.claim_due(&["Waiter".into()], &[], 100).await?;
    ensure!(due.runs.is_empty(), "a run was due");
    Ok(began.elapsed())
}

async fn report(what: &str, sample: impl AsyncFn() -> Result<Duration>) -> Result<()> {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        times.push(sample().await?);
    }
    times.sort();
    let [median, high, most] = [50, 99, 100].map(|percent| times[SAMPLES * percent / 100 - 1]);
    println!("  {what}: median {median:.2?}, 99th percentile {high:.2?}, longest {most:.2?}");
    Ok(())
}

fn resident(pid: u32) -> Result<String> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    Ok(size.context("the system gives no resident size")?.trim().into())
}
