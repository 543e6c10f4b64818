//! A worker on files that each version has left.

use std::path::Path;
use std::time::Duration;

use amphi_core::prelude::*;
use amphi_core::testing::ScriptedModel;
use amphi_core::{Definition, Resolution, Result, RunId};
use amphi_sqlite::{RunFilter, Store};
use amphi_worker::Worker;
use tempfile::TempDir;

fn copy_of(fixture: &str) -> (TempDir, Store) {
    let folder = TempDir::new().unwrap();
    let (from, to) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"),
        folder.path().join("runs.db"),
    );
    std::fs::copy(from.join(fixture), &to).unwrap();
    (folder, Store::open(to).unwrap())
}

async fn finish<A: Definition<Input: serde::de::DeserializeOwned>>(
    store: &Store,
    agent: Agent<A>,
    id: RunId,
) -> String {
    let mut outcome = None;
    let ended = async { outcome = Some(store.outcome(id).await) };
    let work = Worker::new(store.clone()).agent(agent).run_until(ended);
    tokio::time::timeout(Duration::from_secs(60), work).await.unwrap().unwrap();
    outcome.unwrap().unwrap()
}

/// Pay.
#[tool(approval)]
fn pay() -> u32 {
    2
}

#[tokio::test]
async fn a_run_of_version_1_goes_on_once_it_is_answered() {
    let (_folder, store) = copy_of("store-v1.db");
    let wait = store.waits().await.unwrap().remove(0);
    store.resolve(&wait.id, Resolution::Approve(None)).await.unwrap();
    let agent = Agent::new(ScriptedModel::new(["done"])).tools(tools![pay]).sessions(store.clone());
    assert_eq!(finish(&store, agent, wait.run).await, "done");
}

struct Job;

#[agent]
impl Job {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let counts =
            flow.map(["a", "b"], 2, async |flow, name| flow.signal::<u32>(name).await).await?;
        let late = flow
            .timeout(Duration::from_millis(1), async |flow| {
                flow.sleep(Duration::from_secs(1)).await
            })
            .await?;
        flow.sleep(Duration::from_secs(5)).await?;
        Ok(format!("{counts:?} {late:?} {}", flow.signal::<u32>("a").await?))
    }
}

/// In the fixture, `asleep` has read two signals, kept a third, missed a deadline and begun its sleep.
/// `queued` has not begun.
#[tokio::test]
async fn the_runs_of_version_2_go_on() {
    let (_folder, store) = copy_of("store-v2.db");
    let queued = store.list(RunFilter::default().of_tenant("acme")).await.unwrap();
    assert_eq!(
        (queued[0].id, queued[0].status, queued.len()),
        ("queued".into(), amphi_sqlite::Status::Queued, 1)
    );
    assert_eq!(finish(&store, Job.into_workflow(), "asleep".into()).await, "[1, 2] None 3");
}
