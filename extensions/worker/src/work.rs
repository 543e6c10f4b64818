//! The worker's loop: take what is due, wait for a reason to look again, and wind down.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result, RunId};
use amphi_store::{Due, Store};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::attempt::Attempt;
use crate::builder::Worker;
use crate::report::Report;

/// No store tells of an owner's death, and word of a change can be lost.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// How long a run that this worker could not go on with is left to others.
const SKIP_FOR: Duration = Duration::from_secs(60);
const MOST_SKIPPED: usize = 1000;

impl<S: Store> Worker<S> {
    /// Works until the future is dropped, which drops the calls under way as a crash would.
    pub async fn run(self) -> Result<()> {
        self.run_until(std::future::pending::<()>()).await
    }

    /// Works until `stop` ends. Then it takes no more runs, lets the calls under way finish within
    /// the [grace](Self::grace) period, and leaves their runs due for the next worker.
    ///
    /// # Errors
    /// Only if it is set up wrongly. It rides out a store that fails.
    pub async fn run_until(self, stop: impl Future) -> Result<()> {
        self.verify()?;
        let (worker, (stopping, is_stopping)) = (Arc::new(self), watch::channel(false));
        let (agents, mut changes): (Vec<_>, _) =
            (worker.agents.keys().cloned().collect(), worker.store.changes());
        let (mut attempts, mut skipped) =
            (JoinSet::<Option<RunId>>::new(), HashMap::<RunId, Instant>::new());
        let work = async {
            loop {
                skipped.retain(|_, since| since.elapsed() < SKIP_FOR);
                let (room, except): (_, Vec<_>) =
                    (worker.concurrency - attempts.len(), skipped.keys().copied().collect());
                let found = if room > 0 {
                    worker.store.claim_due(&agents, &except, room).await
                } else {
                    Ok(Due { runs: Vec::new(), next: None })
                };
                let Due { runs, next } = match found {
                    Ok(due) => due,
                    Err(error) => {
                        (worker.report)(&Report::StoreFailed(error));
                        sleep(LOOK_EVERY).await;
                        continue;
                    }
                };
                for run in runs {
                    let (worker, stopping, can_skip) =
                        (worker.clone(), is_stopping.clone(), skipped.len() < MOST_SKIPPED);
                    attempts.spawn(async move {
                        let id = run.id;
                        Attempt { worker: &worker, stopping, can_skip }.run(run).await.then_some(id)
                    });
                }
                let has_room = attempts.len() < worker.concurrency;
                // A run that is due, and was not given, is one that another worker is taking.
                let patience =
                    next.unwrap_or(LOOK_EVERY).clamp(Duration::from_millis(1), LOOK_EVERY);
                let ended = tokio::select! {
                    biased;
                    Some(ended) = attempts.join_next() => Some(ended),
                    _ = timeout(patience, changes.wait_for(None)), if has_room => None,
                };
                let ended =
                    ended.into_iter().chain(std::iter::from_fn(|| attempts.try_join_next()));
                skipped.extend(ended.flatten().flatten().map(|id| (id, Instant::now())));
            }
        };
        tokio::select! {
            biased;
            _ = stop => {}
            () = work => {}
        }
        stopping.send_replace(true);
        timeout(worker.grace, async { while attempts.join_next().await.is_some() {} }).await.ok();
        attempts.shutdown().await;
        Ok(())
    }

    fn verify(&self) -> Result<()> {
        let why = match &self.repeated {
            Some(name) => {
                format!("two agents are named `{name}`: give each its own with `.name(...)`")
            }
            None if self.agents.is_empty() => {
                "a worker needs an agent: add one with `.agent(...)`".into()
            }
            None if self.concurrency == 0 => "a worker's concurrency must be at least 1".into(),
            None => return Ok(()),
        };
        Err(Error::new(ErrorKind::Config, why))
    }
}
