//! Watching a run from any process.

use std::time::Duration;

use amphi_core::platform::timeout;
use amphi_core::serde_json::{self, Value};
use amphi_core::{Error, ErrorKind, Result, RunId};
use futures_util::{Stream, StreamExt, stream};
use serde::de::DeserializeOwned;

use crate::contract::Store;
use crate::runs::{RunFilter, RunInfo, Status};

/// No store tells of a run's every step, or of its owner's death.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// The run as it is now, and again whenever that changes. It ends when the run has finished or is
/// parked, or with an error.
pub fn follow<S: Store>(
    store: &S,
    id: RunId,
) -> impl Stream<Item = Result<RunInfo>> + Unpin + use<S> {
    let watching = Some((store.clone(), store.changes(), None));
    Box::pin(stream::try_unfold(watching, move |watching| async move {
        let Some((store, mut changes, shown)) = watching else { return Ok(None) };
        loop {
            if shown.is_some() {
                timeout(LOOK_EVERY, changes.wait_for(Some(id))).await;
            }
            let run = store
                .list_runs(RunFilter::id(id))
                .await?
                .pop()
                .ok_or_else(|| RunInfo::not_found(id))?;
            let now = Some((run.status, run.updated_ms, run.waits.clone()));
            if now != shown {
                let goes_on = !run.status.is_finished() && run.status != Status::Parked;
                return Ok(Some((run, goes_on.then_some((store, changes, now)))));
            }
        }
    }))
}

/// Waits for a run's answer, through all its waits and retries.
///
/// # Errors
/// If the run fails, is parked or is cancelled, or its answer is no `T`.
pub async fn outcome<T: DeserializeOwned>(store: &impl Store, id: RunId) -> Result<T> {
    let last = follow(store, id).fold(None, async |_, run| Some(run)).await;
    let RunInfo { status, detail, .. } = last.unwrap_or_else(|| Err(RunInfo::not_found(id)))?;
    let text = detail.unwrap_or_default();
    match status {
        // Text is kept as it is, nothing as no text, and any other answer as JSON.
        Status::Done => serde_json::from_value(Value::String(text.clone()))
            .or_else(|_| serde_json::from_str(if text.is_empty() { "null" } else { &text }))
            .map_err(|why| {
                Error::new(
                    ErrorKind::InvalidOutput,
                    format!("the answer of run {id} is of another type: {why}"),
                )
            }),
        Status::Cancelled => Err(Error::new(ErrorKind::Cancelled, text)),
        _ => Err(Error::other(text).with_context(format_args!("run {id} is {status}"))),
    }
}
