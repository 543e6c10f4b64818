//! A run's claim, lent to one attempt. The server frees the run itself, once the turn's log says how
//! the attempt ended. Until then a crash leaves the run for the next process.

use std::sync::{Arc, Mutex};

use amphi_core::journal::{Ending, Entries, Entry, News};
use amphi_core::{Claim, Journal, Result, RunId, StepPath};

use crate::shared::lock;

pub struct Lent<C> {
    pub claim: Arc<C>,
    entries: Mutex<Entries>,
    pub ending: Arc<Mutex<Option<Ending>>>,
}

impl<C> Lent<C> {
    pub fn new(claim: C, entries: Entries) -> Self {
        Self { claim: Arc::new(claim), entries: entries.into(), ending: Arc::default() }
    }

    /// Moves the entries to another holder of the same claim.
    pub fn pass_on(&self) -> Self {
        let entries = std::mem::take(&mut *lock(&self.entries)).into();
        Self { claim: self.claim.clone(), entries, ending: self.ending.clone() }
    }
}

impl<C: Claim> Journal for Lent<C> {
    type Claim = Self;

    async fn claim(&self, _: RunId) -> Result<(Self, Entries)> {
        let entries = std::mem::take(&mut *lock(&self.entries));
        Ok((self.pass_on(), entries))
    }
}

impl<C: Claim> Claim for Lent<C> {
    fn record(&self, path: StepPath, entry: Entry) -> impl Future<Output = Result<()>> + Send {
        self.claim.record(path, entry)
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        *lock(&self.ending) = Some(ending);
        Ok(())
    }

    async fn news(&self) -> News {
        self.claim.news().await
    }
}
