//! A store in memory.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use amphi_core::journal::{Ending, Entries, Entry, Stage, StepKind};
use amphi_core::platform::unix_millis;
use amphi_core::session::SessionLock;
use amphi_core::{
    Claim, Error, ErrorKind, Journal, MemoryStore, Resolution, Result, RunId, Session,
    SessionStore, StepPath, Wait,
};

use crate::contract::Store;
use crate::memory_documents::Documents;
use crate::runs::{RunFilter, RunInfo, Status};

/// Runs, sessions and documents that last as long as the process. Clones share them.
#[derive(Clone, Default)]
pub struct MemoryJournal {
    runs: Arc<Mutex<Runs>>,
    sessions: MemoryStore,
    pub(crate) documents: Arc<Mutex<Documents>>,
}

#[derive(Default)]
struct Runs {
    by_id: HashMap<RunId, MemoryRun>,
    count: u64,
}

#[derive(Default)]
struct MemoryRun {
    number: u64,
    entries: Entries,
    is_owned: bool,
    /// `None` if the last attempt that wrote anything did not end.
    ending: Option<Ending>,
    started_ms: u64,
    updated_ms: u64,
}

impl MemoryRun {
    /// A step can end without the answer that it waited for, as when a guard now refuses it.
    fn waits(&self) -> Vec<Wait> {
        let is_over = matches!(self.ending, Some(Ending::Done(_) | Ending::Cancelled(_)));
        let (mut waits, mut ended) = (Vec::new(), None::<&StepPath>);
        for (path, entry) in self.entries.iter().filter(|_| !is_over) {
            if ended.is_some_and(|outer| path.segments().starts_with(outer.segments())) {
                continue;
            }
            let has_ended = matches!(entry.stage, Stage::Finished(_) | Stage::Abandoned);
            ended = (has_ended && entry.signature.kind != StepKind::Agent).then_some(path);
            waits.extend(entry.wait().cloned());
        }
        waits
    }

    fn info(&self, id: RunId) -> Option<Result<RunInfo>> {
        let waits = self.waits();
        let (status, detail) = match &self.ending {
            _ if self.is_owned => (Status::Running, None),
            Some(Ending::Done(answer)) => (Status::Done, Some(answer.clone())),
            Some(Ending::Failed(error)) => (Status::Failed, Some(error.to_string())),
            Some(Ending::Cancelled(reason)) => (Status::Cancelled, Some(reason.clone())),
            Some(Ending::Suspended) if waits.is_empty() => (Status::Ready, None),
            Some(Ending::Suspended) => (Status::Waiting, None),
            _ => (Status::Interrupted, None),
        };
        let (start, &Self { started_ms, updated_ms, .. }) =
            (self.entries.get(&StepPath::default())?, self);
        Some(RunInfo::new(id, start, status).map(|info| RunInfo {
            detail,
            waits,
            started_ms,
            updated_ms,
            ..info
        }))
    }
}

impl MemoryJournal {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers one of [`Error::waits`]. The run goes on when it is
    /// [resumed](amphi_core::Agent::resume).
    pub fn resolve(&self, wait: &Wait, resolution: impl Into<Resolution>) -> Result<()> {
        let mut runs = self.runs();
        let run = runs
            .by_id
            .get_mut(&wait.run)
            .filter(|run| run.waits().iter().any(|open| open.id == wait.id));
        let entry = run.and_then(|run| run.entries.get_mut(&wait.step));
        entry.ok_or_else(|| Wait::not_open(&wait.id))?.resolve(&wait.id, resolution.into())
    }

    fn runs(&self) -> MutexGuard<'_, Runs> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Journal for MemoryJournal {
    type Claim = MemoryClaim;

    async fn claim(&self, id: RunId) -> Result<(MemoryClaim, Entries)> {
        let Runs { by_id, count } = &mut *self.runs();
        *count += 1;
        let new =
            || MemoryRun { number: *count, started_ms: unix_millis(), ..MemoryRun::default() };
        let run = by_id.entry(id).or_insert_with(new);
        if std::mem::replace(&mut run.is_owned, true) {
            return Err(Error::new(ErrorKind::Conflict, format!("run {id} is under way")));
        }
        Ok((MemoryClaim { journal: self.clone(), id, is_held: true.into() }, run.entries.clone()))
    }
}

/// The right to write one run of a [`MemoryJournal`].
pub struct MemoryClaim {
    journal: MemoryJournal,
    id: RunId,
    is_held: AtomicBool,
}

impl MemoryClaim {
    fn free(&self, ending: Ending) {
        let runs = &mut self.journal.runs().by_id;
        let Some(run) = runs.get_mut(&self.id).filter(|_| self.is_held.swap(false, Relaxed)) else {
            return;
        };
        run.is_owned = false;
        if run.entries.is_empty() {
            runs.remove(&self.id);
        } else if !matches!(ending, Ending::Interrupted) {
            (run.ending, run.updated_ms) = (Some(ending), unix_millis());
        }
    }
}

impl Claim for MemoryClaim {
    async fn record(&self, path: StepPath, entry: Entry) -> Result<()> {
        let mut runs = self.journal.runs();
        let run = runs.by_id.get_mut(&self.id).filter(|_| self.is_held.load(Relaxed));
        let run = run.ok_or_else(|| Error::other("the run has been freed"))?;
        (run.ending, run.updated_ms) = (None, unix_millis());
        run.entries.insert(path, entry);
        Ok(())
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        self.free(ending);
        Ok(())
    }
}

impl Drop for MemoryClaim {
    fn drop(&mut self) {
        self.free(Ending::Interrupted);
    }
}

impl SessionStore for MemoryJournal {
    async fn load(&self, id: &str) -> Result<Session> {
        self.sessions.load(id).await
    }

    async fn save(&self, id: &str, session: Session, unchanged: usize) -> Result<bool> {
        self.sessions.save(id, session, unchanged).await
    }

    async fn lock(&self, id: &str) -> Result<SessionLock> {
        self.sessions.lock(id).await
    }
}

impl Store for MemoryJournal {
    async fn list_runs(&self, filter: RunFilter) -> Result<Vec<RunInfo>> {
        let runs = self.runs();
        let mut runs: Vec<_> =
            runs.by_id.iter().filter(|(id, _)| filter.id.is_none_or(|only| only == **id)).collect();
        runs.sort_by_key(|(_, run)| run.number);
        let infos = runs.into_iter().filter_map(|(id, run)| run.info(*id));
        infos.filter(|info| info.as_ref().map_or(true, |info| filter.matches(info))).collect()
    }

    async fn steps_of(&self, run: RunId) -> Result<Entries> {
        Ok(self.runs().by_id.get(&run).map(|run| run.entries.clone()).unwrap_or_default())
    }

    async fn resolve_wait(&self, id: &str, resolution: Resolution) -> Result<Wait> {
        let wait = self.runs().by_id.values().flat_map(MemoryRun::waits).find(|wait| wait.id == id);
        let wait = wait.ok_or_else(|| Wait::not_open(id))?;
        self.resolve(&wait, resolution).map(|()| wait)
    }

    async fn remove_run(&self, id: RunId) -> Result<bool> {
        let runs = &mut self.runs().by_id;
        Ok(runs.get(&id).is_some_and(|run| !run.is_owned) && runs.remove(&id).is_some())
    }
}
