//! The one contract of every store.

use std::time::Duration;

use amphi_core::journal::{Entries, Signal};
use amphi_core::platform::MaybeSend;
use amphi_core::{Error, ErrorKind, Journal, Resolution, Result, RunId, SessionStore, Wait};
use serde::Serialize;

use crate::documents::DocumentStore;
use crate::runs::{RunFilter, RunInfo};
use crate::state::RunState;
use crate::watchers::Changes;

/// Changes a run's state, given the store's time. A store may call it more than once.
pub type Change = Box<dyn Fn(&mut RunState, u64) + Send + Sync>;

/// What [`Store::claim_due`] found.
pub struct Due<C> {
    /// The runs that it claimed.
    pub runs: Vec<Taken<C>>,
    /// How long it is until the next of the other runs is due, if one ever is.
    pub next: Option<Duration>,
}

/// A run that was due, and is now claimed.
pub struct Taken<C> {
    /// The run.
    pub id: RunId,
    /// Its agent's name.
    pub agent: String,
    /// Its state.
    pub state: RunState,
    /// The right to write it.
    pub claim: C,
    /// Its entries, or why they cannot be read. One such run must not keep a worker from the rest.
    pub entries: Result<Entries>,
}

/// A journal, with sessions and documents, whose runs can be listed, answered and worked on from any
/// process. Clones share their data. [`conformance::check`](crate::conformance::check) tests one.
///
/// A store keeps a [`RunState`] for each run, and changes it only through that type's methods:
/// `claimed`, `written` and `ended` for what its claims do, and `got_input` for answers and signals.
pub trait Store: Journal + SessionStore + DocumentStore + Clone {
    /// The runs that `filter` [matches](RunFilter::matches), oldest first, up to its limit.
    fn list_runs(
        &self,
        filter: RunFilter,
    ) -> impl Future<Output = Result<Vec<RunInfo>>> + MaybeSend;

    /// A run's entries, without claiming it. There are none if it is unknown.
    fn steps_of(&self, run: RunId) -> impl Future<Output = Result<Entries>> + MaybeSend;

    /// Answers a wait that is [in time](Wait::check_in_time) with
    /// [`Entry::resolve`](amphi_core::journal::Entry::resolve), and gives it back. Of two answers
    /// at once, one fails with [`Wait::not_open`].
    fn resolve_wait(
        &self,
        id: &str,
        resolution: Resolution,
    ) -> impl Future<Output = Result<Wait>> + MaybeSend;

    /// Adds the signal's [entry](amphi_core::journal::Entry::of_signal) to a run, whoever has it.
    /// False if the run is unknown or [final](crate::Phase::is_final).
    fn add_signal(
        &self,
        run: RunId,
        signal: Signal,
    ) -> impl Future<Output = Result<bool>> + MaybeSend;

    /// Changes a run's state in one step, whoever has the run, and says whether it then differs.
    fn update_run(
        &self,
        run: RunId,
        change: Change,
    ) -> impl Future<Output = Result<bool>> + MaybeSend;

    /// Claims up to `most` runs of these agents, leaving out those in `except`. It takes runs that
    /// are due, the longest first, and runs whose owner has died.
    fn claim_due(
        &self,
        agents: &[String],
        except: &[RunId],
        most: usize,
    ) -> impl Future<Output = Result<Due<Self::Claim>>> + MaybeSend;

    /// Frees a run as [`Claim::release`](amphi_core::Claim::release) does, with `change` in place of
    /// [`RunState::ended`]. It fails if the claim has been lost.
    fn release_run(
        &self,
        claim: &Self::Claim,
        change: Change,
    ) -> impl Future<Output = Result<()>> + MaybeSend;

    /// Takes a run from its owner, as if that had dropped its claim. False if there is no such run.
    fn evict_run(&self, run: RunId) -> impl Future<Output = Result<bool>> + MaybeSend;

    /// Deletes a run. False if it is running, or there is none.
    fn remove_run(&self, run: RunId) -> impl Future<Output = Result<bool>> + MaybeSend;

    /// Deletes the runs that finished at least this long ago and have no owner, and gives their number.
    fn prune_runs(&self, age: Duration) -> impl Future<Output = Result<usize>> + MaybeSend;

    /// Tells of each run that is released, answered, signalled, updated, evicted or removed, in any
    /// process. It may tell of more.
    fn changes(&self) -> Changes;

    /// All that the unfinished runs wait for.
    fn open_waits(&self) -> impl Future<Output = Result<Vec<Wait>>> + MaybeSend {
        async {
            let runs = self.list_runs(RunFilter::unfinished().with_waits()).await?;
            Ok(runs.into_iter().flat_map(|run| run.waits).collect())
        }
    }

    /// Sends a value to a workflow's [`signal`](amphi_core::Record::signal) of this name. It is kept
    /// until the workflow asks for it.
    ///
    /// # Errors
    /// If the run is unknown, done or cancelled, or waits for this name with another type.
    fn signal_run(
        &self,
        run: RunId,
        name: &str,
        value: impl Serialize,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        let signal = Signal::new(name, value);
        async move {
            let (signal, info) = (signal?, self.list_runs(RunFilter::id(run)).await?.pop());
            Wait::check_signal(&info.ok_or_else(|| RunInfo::not_found(run))?.waits, &signal)?;
            let ended = || Error::new(ErrorKind::Conflict, format!("run {run} has ended"));
            self.add_signal(run, signal).await?.then_some(()).ok_or_else(ended)
        }
    }

    /// Cancels a run for good, in whichever process it is. False if it is unknown, done or cancelled.
    fn cancel_run(
        &self,
        run: RunId,
        reason: &str,
    ) -> impl Future<Output = Result<bool>> + MaybeSend {
        let reason = reason.to_owned();
        self.update_run(run, Box::new(move |state, now| state.cancel(&reason, now)))
    }

    /// Has a worker try a run now that has failed, is parked or is retrying. False for any other.
    fn retry_run(&self, run: RunId) -> impl Future<Output = Result<bool>> + MaybeSend {
        self.update_run(run, Box::new(RunState::retry))
    }
}
