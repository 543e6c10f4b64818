//! What the tests share.

pub use std::time::Duration;

pub use amphi_core::journal::{Ending, Entry, News};
pub use amphi_core::prelude::*;
pub use amphi_core::{
    Claim, ErrorKind, Journal, Resolution, Result, RunId, SessionStore, StepPath, Wait,
};
pub use amphi_postgres::{Builder, RunFilter, Status, Store};
pub use amphi_store::{DocumentStore, Store as _};
pub use serde_json::json;
pub use tokio::time::{sleep, timeout};

pub use crate::server::Server;

pub const LONG: Duration = Duration::from_secs(60);

pub struct Asker;

#[agent]
impl Asker {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> Result<String> {
        let question = flow.input().clone();
        flow.human(question).await
    }
}

pub fn asker(store: &Store) -> Agent<Asker> {
    Asker.into_workflow().always_suspend().journal(store.clone())
}

/// The wait of a new run.
pub async fn ask(store: &Store) -> Wait {
    asker(store).run("Yes?").await.unwrap_err().waits()[0].clone()
}

pub fn yes() -> Resolution {
    Resolution::Answer("yes".into())
}

pub fn path(segments: &[u32]) -> StepPath {
    serde_json::from_value(json!(segments)).unwrap()
}

/// For a store that neither polls nor renews within a test.
pub fn without_polling() -> Builder {
    let hour = Duration::from_secs(3600);
    Store::builder().lease(hour).poll_every(hour)
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            sleep(Duration::from_millis(20)).await;
        }
    };
    timeout(LONG, waiting).await.unwrap_or_else(|_| panic!("never: {what}"));
}
