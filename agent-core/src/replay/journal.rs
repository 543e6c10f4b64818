//! The record of a run's steps, from which it can be resumed.

use super::entry::{Entries, Entry};
use crate::values::{
    BoxFuture, Ending, MaybeSend, MaybeSync, News, Result, RunId, StepPath, object_safe,
};

/// Keeps runs, so that running a body again repeats no step that finished. A whole store, which
/// also lists and answers runs, implements `amphi::store::Store`.
///
/// ```
/// # use amphi_core::journal::{Entries, Journal};
/// # use amphi_core::{Result, RunId};
/// /// Says which runs are taken up, and leaves the rest to another journal.
/// struct Announcing<J>(J);
///
/// impl<J: Journal> Journal for Announcing<J> {
///     type Claim = J::Claim;
///
///     async fn claim(&self, run: RunId) -> Result<(J::Claim, Entries)> {
///         println!("claiming {run}");
///         self.0.claim(run).await
///     }
/// }
/// ```
pub trait Journal: MaybeSend + MaybeSync + 'static {
    /// The right to write one of its runs.
    type Claim: Claim;

    /// Makes the caller the run's one owner, and gives its entries: none if the run is new.
    ///
    /// # Errors
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict) if the run has an owner.
    fn claim(&self, run: RunId)
    -> impl Future<Output = Result<(Self::Claim, Entries)>> + MaybeSend;
}

/// The right to write one run. Dropping it frees the run, as [`Ending::Interrupted`] does.
pub trait Claim: MaybeSend + MaybeSync + 'static {
    /// Stores `entry` in place of any at `path`, and after those of earlier calls, even dropped
    /// ones. The run goes on only once this returns. It must fail if the claim has been lost.
    fn record(&self, path: StepPath, entry: Entry) -> impl Future<Output = Result<()>> + MaybeSend;

    /// Notes how this attempt ended, and frees the run.
    fn release(&self, ending: Ending) -> impl Future<Output = Result<()>> + MaybeSend;

    /// Waits for the next thing that is done to the run from outside. If the run was cancelled before
    /// it was claimed, the first poll must say so.
    fn news(&self) -> impl Future<Output = News> + MaybeSend {
        std::future::pending()
    }
}

object_safe!(DynClaim for Claim {
    fn record(path: StepPath, entry: Entry) -> Result<()>;
    fn release(ending: Ending) -> Result<()>;
    fn news() -> News;
});
