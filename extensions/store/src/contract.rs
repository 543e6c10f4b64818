//! The one contract of every store.

use amphi_core::journal::Entries;
use amphi_core::platform::MaybeSend;
use amphi_core::{Journal, Resolution, Result, RunId, SessionStore, Wait};

use crate::documents::DocumentStore;
use crate::runs::{RunFilter, RunInfo};

/// A journal, with sessions and documents, whose runs can be listed and answered from any process.
/// Clones share their data. [`conformance::check`](crate::conformance::check) tests one.
pub trait Store: Journal + SessionStore + DocumentStore + Clone {
    /// The runs that `filter` [matches](RunFilter::matches), oldest first.
    fn list_runs(
        &self,
        filter: RunFilter,
    ) -> impl Future<Output = Result<Vec<RunInfo>>> + MaybeSend;

    /// A run's entries, without claiming it. There are none if it is unknown.
    fn steps_of(&self, run: RunId) -> impl Future<Output = Result<Entries>> + MaybeSend;

    /// Answers a wait with [`Entry::resolve`](amphi_core::journal::Entry::resolve), and gives it
    /// back. Of two answers at once, one fails with [`Wait::not_open`].
    fn resolve_wait(
        &self,
        id: &str,
        resolution: Resolution,
    ) -> impl Future<Output = Result<Wait>> + MaybeSend;

    /// Deletes a run. False if it is running, or there is none.
    fn remove_run(&self, run: RunId) -> impl Future<Output = Result<bool>> + MaybeSend;

    /// All that the unfinished runs wait for.
    fn open_waits(&self) -> impl Future<Output = Result<Vec<Wait>>> + MaybeSend {
        async {
            let runs = self.list_runs(RunFilter::unfinished()).await?;
            Ok(runs.into_iter().flat_map(|run| run.waits).collect())
        }
    }
}
