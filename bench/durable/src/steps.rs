//! Steps a second, with many runs at once. `peers.py` does the same work.

use std::time::Instant;

use amphi::prelude::*;
use amphi::store::{Store, outcome};
use amphi::worker::Worker;
use anyhow::ensure;
use futures::future::try_join_all;

const RUNS: u32 = 100;
const STEPS: u32 = 50;

/// Add one. It counts as a side effect, so the store is written before it and after it.
#[tool]
async fn add_one(number: u32) -> u32 {
    number + 1
}

struct Count;

#[agent(input = u32, tools(add_one))]
impl Count {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<u32> {
        let mut number = 0;
        for _ in 0..*flow.input() {
            number = flow.act(add_one { number }).await?;
        }
        Ok(number)
    }
}

pub async fn measure(store: impl Store) -> anyhow::Result<()> {
    let agent = Count.into_workflow().journal(store.clone());
    time("called", async |steps| Ok(agent.run(steps).await?.output)).await?;
    tokio::spawn(Worker::new(store.clone()).agent(agent.clone()).run());
    time("queued", async |steps| outcome(&store, agent.run(steps).queue().await?).await).await
}

async fn time(name: &str, run: impl AsyncFn(u32) -> amphi::Result<u32>) -> anyhow::Result<()> {
    // Opens the connections.
    try_join_all((0..RUNS).map(|_| run(2))).await?;
    let began = Instant::now();
    let counts = try_join_all((0..RUNS).map(|_| run(STEPS))).await?;
    let rate = f64::from(RUNS * STEPS) / began.elapsed().as_secs_f64();
    ensure!(counts.iter().all(|count| *count == STEPS), "a run miscounted");
    println!("amphi, {name}: {rate:.0} steps a second");
    Ok(())
}
