//! A claim that the worker has taken, lent to one attempt. The worker keeps the right to release it,
//! since what becomes of a failed run is the worker's to decide.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use amphi_core::journal::{Ending, Entries, Entry, News};
use amphi_core::{Claim, Journal, Result, RunId, StepPath};

pub struct Lent<C>(Arc<(C, Mutex<Notes>)>);

#[derive(Default)]
pub struct Notes {
    entries: Entries,
    /// Where the run has an entry, which measures how far it has got.
    pub paths: HashSet<StepPath>,
    pub ending: Option<Ending>,
    pub has_failed_write: bool,
}

impl<C> Lent<C> {
    pub fn new(claim: C, entries: Entries) -> Self {
        let paths = entries.keys().cloned().collect();
        Self(Arc::new((claim, Mutex::new(Notes { entries, paths, ..Notes::default() }))))
    }

    pub fn claim_itself(&self) -> &C {
        &self.0.0
    }

    pub fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.1.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<C> Clone for Lent<C> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<C: Claim> Journal for Lent<C> {
    type Claim = Self;

    async fn claim(&self, _: RunId) -> Result<(Self, Entries)> {
        Ok((self.clone(), std::mem::take(&mut self.notes().entries)))
    }
}

impl<C: Claim> Claim for Lent<C> {
    fn record(&self, path: StepPath, entry: Entry) -> impl Future<Output = Result<()>> + Send {
        self.notes().paths.insert(path.clone());
        let written = self.0.0.record(path, entry);
        async { written.await.inspect_err(|_| self.notes().has_failed_write = true) }
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        self.notes().ending = Some(ending);
        Ok(())
    }

    async fn news(&self) -> News {
        self.0.0.news().await
    }
}
