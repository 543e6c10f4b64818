//! One attempt at a run, and what becomes of the run after it.

use std::pin::pin;
use std::time::Duration;

use amphi_core::journal::{Ending, Entry};
use amphi_core::{Error, ErrorKind, Result, RunId, StepPath};
use amphi_store::{Change, Phase, RunState, Store, Taken};
use tokio::sync::watch;

use crate::backoff::{Backoff, Failure, later, may_pass};
use crate::builder::Worker;
use crate::lent::Lent;
use crate::report::Report;

/// How long a run that was left alone is put off for every worker, where this one cannot remember it.
const PUT_OFF: Duration = Duration::from_secs(60);

pub struct Attempt<'a, S: Store> {
    pub worker: &'a Worker<S>,
    /// True once the worker is shutting down.
    pub stopping: watch::Receiver<bool>,
    /// Whether the worker has room to remember one more run that it leaves alone.
    pub can_skip: bool,
}

impl<S: Store> Attempt<'_, S> {
    /// Says whether the run was left alone.
    pub async fn run(
        mut self,
        Taken { id, agent, mut state, claim, entries }: Taken<S::Claim>,
    ) -> bool {
        let start = entries.as_ref().map_err(Error::clone).and_then(|entries| {
            let start = entries.get(&StepPath::default()).and_then(Entry::start);
            start.ok_or_else(|| Error::new(ErrorKind::Journal, "its start cannot be read"))
        });
        let lent = Lent::new(claim, entries.unwrap_or_default());
        let error = match (start, self.worker.agents.get(&agent)) {
            (Err(error), _) => error,
            (_, None) => {
                Error::new(ErrorKind::Journal, format!("this worker has no agent `{agent}`"))
            }
            (Ok(start), Some(launch)) => {
                if let Some(failure) = self.count_crash(id, &mut state, &lent).await {
                    return self.fail(id, &lent, failure).await;
                }
                match launch(id, start, lent.clone()).await {
                    Ok((handle, work)) => {
                        let mut work = pin!(work);
                        let ended = tokio::select! {
                            biased;
                            _ = self.stopping.wait_for(|is_stopping| *is_stopping) => None,
                            ended = &mut work => Some(ended),
                        };
                        handle.suspend();
                        let ended = if let Some(ended) = ended { ended } else { work.await };
                        return self.conclude(id, &state, &lent, ended).await;
                    }
                    Err(error) => {
                        return self.fail(id, &lent, self.failure(&state, &lent, error)).await;
                    }
                }
            }
        };
        self.leave_alone(id, &lent, error).await
    }

    /// A run that kills its worker gets no chance to fail, so it is counted before it is tried again.
    async fn count_crash(
        &self,
        id: RunId,
        state: &mut RunState,
        lent: &Lent<S::Claim>,
    ) -> Option<Failure> {
        if state.phase != Phase::Running {
            return None;
        }
        let failure =
            self.failure(state, lent, Error::other("its worker stopped in the middle of it"));
        let Failure { count, progress, delay: Some(_), .. } = failure else { return Some(failure) };
        (state.failures, state.progress) = (count, progress);
        let count = Box::new(move |state: &mut RunState, _| {
            (state.failures, state.progress) = (count, progress)
        });
        self.note(self.worker.store.update_run(id, count).await.map(drop));
        None
    }

    async fn conclude(
        &self,
        id: RunId,
        state: &RunState,
        lent: &Lent<S::Claim>,
        ended: Result<()>,
    ) -> bool {
        let (ending, has_failed_write) = {
            let mut notes = lent.notes();
            (notes.ending.take().unwrap_or(Ending::Interrupted), notes.has_failed_write)
        };
        match (&ending, ended) {
            (Ending::Interrupted, Err(error))
                if error.kind() == ErrorKind::Journal && !has_failed_write =>
            {
                // The crash that was counted must not add up with each worker that looks.
                let (before, is_counted) =
                    (state.failures.saturating_sub(1), state.phase == Phase::Running);
                if is_counted {
                    self.note(
                        self.worker
                            .store
                            .update_run(id, Box::new(move |state, _| state.failures = before))
                            .await
                            .map(drop),
                    );
                }
                return self.leave_alone(id, lent, error).await;
            }
            (Ending::Interrupted, Err(error)) => {
                return self.fail(id, lent, self.failure(state, lent, error)).await;
            }
            (Ending::Failed(_), Err(error)) if may_pass(&error) => {
                return self.fail(id, lent, self.failure(state, lent, error)).await;
            }
            (Ending::Failed(_), Err(error)) => (self.worker.report)(&Report::Failed(id, error)),
            _ => {}
        }
        self.release(lent, Box::new(move |state, now| state.ended(&ending, now))).await;
        false
    }

    fn failure(&self, state: &RunState, lent: &Lent<S::Claim>, error: Error) -> Failure {
        let (backoff, progress) = (self.worker.backoff, lent.notes().paths.len() as u64);
        let count = Backoff::count(state, progress);
        let delay = (count <= backoff.retries)
            .then(|| backoff.delay(count).max(error.retry_after().unwrap_or_default()));
        Failure { error, count, progress, delay }
    }

    async fn fail(&self, id: RunId, lent: &Lent<S::Claim>, failure: Failure) -> bool {
        (self.worker.report)(&match (failure.error.clone(), failure.delay) {
            (error, Some(delay)) => Report::Retrying(id, error, delay),
            (error, None) => Report::Parked(id, error),
        });
        self.release(lent, Box::new(move |state, now| failure.apply(state, now))).await;
        false
    }

    async fn leave_alone(&self, id: RunId, lent: &Lent<S::Claim>, error: Error) -> bool {
        (self.worker.report)(&Report::LeftAlone(id, error));
        let can_skip = self.can_skip;
        let change = move |state: &mut RunState, now| {
            state.ended(&Ending::Interrupted, now);
            state.due_ms = state.due_ms.map(|due| if can_skip { due } else { later(now, PUT_OFF) });
        };
        self.release(lent, Box::new(change)).await;
        can_skip
    }

    async fn release(&self, lent: &Lent<S::Claim>, change: Change) {
        self.note(self.worker.store.release_run(lent.claim_itself(), change).await);
    }

    /// A run whose claim is lost or lapses goes to the next worker, so there is nothing more to do.
    fn note(&self, stored: Result<()>) {
        stored.unwrap_or_else(|error| (self.worker.report)(&Report::StoreFailed(error)));
    }
}
