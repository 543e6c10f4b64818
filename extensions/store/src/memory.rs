//! A store in memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use amphi_core::journal::{Ending, Entries, Entry, News, Signal};
use amphi_core::platform::clock_millis;
use amphi_core::session::SessionLock;
use amphi_core::{
    Claim, Error, ErrorKind, Journal, MemoryStore, Resolution, Result, RunId, Session,
    SessionStore, StepPath, Wait,
};

use crate::contract::{Change, Due, Store, Taken};
use crate::memory_documents::Documents;
use crate::runs::{RunFilter, RunInfo};
use crate::state::RunState;
use crate::watchers::{Changes, NewsFeed, Watchers};

/// Runs, sessions and documents that last as long as the process. Clones share them.
#[derive(Clone, Default)]
pub struct MemoryJournal {
    runs: Arc<Mutex<Runs>>,
    sessions: MemoryStore,
    watchers: Watchers,
    pub(crate) documents: Arc<Mutex<Documents>>,
}

#[derive(Default)]
struct Runs {
    by_id: HashMap<RunId, MemoryRun>,
    claims: u64,
}

#[derive(Default)]
struct MemoryRun {
    number: u64,
    entries: Entries,
    /// The number of the claim that has it.
    claim: Option<u64>,
    state: RunState,
    started_ms: u64,
    updated_ms: u64,
}

impl MemoryRun {
    fn waits(&self) -> Vec<Wait> {
        let (mut waits, mut ended) = (Vec::new(), None::<&StepPath>);
        for (path, entry) in self.entries.iter().filter(|_| !self.state.phase.is_final()) {
            if ended.is_none_or(|outer| !path.is_within(outer)) {
                ended = entry.closes_inner_waits().then_some(path);
                waits.extend(entry.wait().cloned());
            }
        }
        waits
    }

    fn start(&self) -> Option<&Entry> {
        self.entries.get(&StepPath::default())
    }

    fn info(&self, id: RunId) -> Option<Result<RunInfo>> {
        let Self { number, started_ms, updated_ms, .. } = *self;
        let info = RunInfo::new(
            id,
            self.start()?,
            self.state.clone(),
            self.waits(),
            self.claim.is_some(),
            clock_millis(),
        );
        Some(info.map(|info| RunInfo { number, started_ms, updated_ms, ..info }))
    }
}

impl MemoryJournal {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    crate::store_methods!(crate::core::Result<Vec<RunInfo>>, RunId);

    /// Answers one of [`Error::waits`]. The run goes on when it is
    /// [resumed](amphi_core::Agent::resume). To answer by id, use [`Store::resolve_wait`].
    pub fn resolve(&self, wait: &Wait, resolution: impl Into<Resolution>) -> Result<()> {
        let mut runs = self.locked_runs();
        let run = runs.by_id.get_mut(&wait.run).filter(|run| run.waits().contains(wait));
        let run = run.ok_or_else(|| Wait::not_open(&wait.id))?;
        wait.check_in_time(clock_millis())?;
        let entry = run.entries.get_mut(&wait.step).ok_or_else(|| Wait::not_open(&wait.id))?;
        entry.resolve(&wait.id, resolution.into())?;
        self.change(wait.run, run, RunState::got_input);
        Ok(())
    }

    fn locked_runs(&self) -> MutexGuard<'_, Runs> {
        self.runs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(
        &self,
        id: RunId,
        run: &mut MemoryRun,
        change: impl FnOnce(&mut RunState, u64),
    ) -> bool {
        let before = run.state.clone();
        change(&mut run.state, clock_millis());
        if run.state != before {
            run.updated_ms = clock_millis();
        }
        self.watchers.tell(id, run.state.news());
        self.watchers.changed(Some(id));
        run.state != before
    }

    fn take(&self, Runs { by_id, claims }: &mut Runs, id: RunId) -> Result<(MemoryClaim, Entries)> {
        *claims += 1;
        let new =
            || MemoryRun { number: *claims, started_ms: clock_millis(), ..MemoryRun::default() };
        let run = by_id.entry(id).or_insert_with(new);
        if run.claim.is_some() {
            return Err(Error::new(ErrorKind::Conflict, format!("run {id} is under way")));
        }
        run.claim = Some(*claims);
        run.state.claimed();
        let news = self.watchers.listen(id);
        self.watchers.tell(id, run.state.news());
        Ok((MemoryClaim { journal: self.clone(), id, number: *claims, news }, run.entries.clone()))
    }

    /// False unless the run has this claim, or with `None` any.
    fn free(&self, id: RunId, claim: Option<u64>, change: impl FnOnce(&mut RunState, u64)) -> bool {
        let runs = &mut self.locked_runs().by_id;
        let Some(run) = runs.get_mut(&id).filter(|run| claim.is_none() || run.claim == claim)
        else {
            return false;
        };
        run.claim = None;
        self.change(id, run, change);
        if run.entries.is_empty() {
            runs.remove(&id);
        }
        true
    }
}

fn interrupt(state: &mut RunState, now_ms: u64) {
    state.ended(&Ending::Interrupted, now_ms);
}

fn lost(id: RunId) -> Error {
    Error::new(ErrorKind::Journal, format!("this worker no longer owns run {id}"))
}

impl Journal for MemoryJournal {
    type Claim = MemoryClaim;

    async fn claim(&self, id: RunId) -> Result<(MemoryClaim, Entries)> {
        self.take(&mut self.locked_runs(), id)
    }
}

/// The right to write one run of a [`MemoryJournal`].
pub struct MemoryClaim {
    journal: MemoryJournal,
    id: RunId,
    number: u64,
    news: NewsFeed,
}

impl Claim for MemoryClaim {
    async fn record(&self, path: StepPath, entry: Entry) -> Result<()> {
        let mut runs = self.journal.locked_runs();
        let run = runs.by_id.get_mut(&self.id).filter(|run| run.claim == Some(self.number));
        let run = run.ok_or_else(|| lost(self.id))?;
        run.state.written();
        run.updated_ms = clock_millis();
        run.entries.insert(path, entry);
        Ok(())
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        self.journal.release_run(self, Box::new(move |state, now| state.ended(&ending, now))).await
    }

    async fn news(&self) -> News {
        self.news.next().await
    }
}

impl Drop for MemoryClaim {
    fn drop(&mut self) {
        self.journal.free(self.id, Some(self.number), interrupt);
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
        let runs = &self.locked_runs().by_id;
        let mut runs: Vec<_> = match filter.id {
            Some(id) => Vec::from_iter(runs.get_key_value(&id)),
            None => runs.iter().collect(),
        };
        runs.sort_by_key(|(_, run)| run.number);
        let infos = runs.into_iter().filter_map(|(id, run)| run.info(*id));
        let matching = infos.filter(|info| info.as_ref().map_or(true, |info| filter.matches(info)));
        matching.take(filter.limit.unwrap_or(usize::MAX)).collect()
    }

    async fn steps_of(&self, run: RunId) -> Result<Entries> {
        Ok(self.locked_runs().by_id.get(&run).map(|run| run.entries.clone()).unwrap_or_default())
    }

    async fn resolve_wait(&self, id: &str, resolution: Resolution) -> Result<Wait> {
        let wait =
            self.locked_runs().by_id.values().flat_map(MemoryRun::waits).find(|wait| wait.id == id);
        let wait = wait.ok_or_else(|| Wait::not_open(id))?;
        self.resolve(&wait, resolution).map(|()| wait)
    }

    async fn add_signal(&self, id: RunId, signal: Signal) -> Result<bool> {
        let (entry, runs) = (Entry::of_signal(&signal)?, &mut self.locked_runs().by_id);
        let Some(run) = runs.get_mut(&id).filter(|run| !run.state.phase.is_final()) else {
            return Ok(false);
        };
        run.entries.insert(signal.path, entry);
        self.change(id, run, RunState::got_input);
        Ok(true)
    }

    async fn update_run(&self, id: RunId, change: Change) -> Result<bool> {
        Ok(self.locked_runs().by_id.get_mut(&id).is_some_and(|run| self.change(id, run, change)))
    }

    async fn claim_due(
        &self,
        agents: &[String],
        except: &[RunId],
        most: usize,
    ) -> Result<Due<MemoryClaim>> {
        let (runs, now) = (&mut *self.locked_runs(), clock_millis());
        let free =
            runs.by_id.iter().filter(|(id, run)| run.claim.is_none() && !except.contains(id));
        let timed = free.filter_map(|(id, run)| {
            let agent = agents
                .iter()
                .find(|name| run.start().is_some_and(|start| start.signature.name == **name))?;
            Some((run.state.due_ms?, run.number, *id, agent))
        });
        let mut timed: Vec<_> = timed.collect();
        timed.sort();
        let (due, later) = timed.split_at(timed.partition_point(|run| run.0 <= now).min(most));
        let next = later.first().map(|run| Duration::from_millis(run.0.saturating_sub(now)));
        let take = |&(.., id, agent): &(_, _, RunId, &String)| {
            let (claim, entries) = self.take(runs, id).ok()?;
            Some(Taken {
                id,
                agent: agent.clone(),
                state: runs.by_id[&id].state.clone(),
                claim,
                entries: Ok(entries),
            })
        };
        Ok(Due { runs: due.iter().filter_map(take).collect(), next })
    }

    async fn release_run(&self, claim: &MemoryClaim, change: Change) -> Result<()> {
        self.free(claim.id, Some(claim.number), change).then_some(()).ok_or_else(|| lost(claim.id))
    }

    async fn evict_run(&self, id: RunId) -> Result<bool> {
        Ok(self.free(id, None, interrupt))
    }

    async fn remove_run(&self, id: RunId) -> Result<bool> {
        let runs = &mut self.locked_runs().by_id;
        self.watchers.changed(Some(id));
        Ok(runs.get(&id).is_some_and(|run| run.claim.is_none()) && runs.remove(&id).is_some())
    }

    async fn prune_runs(&self, age: Duration) -> Result<usize> {
        let is_old = |run: &MemoryRun| {
            Duration::from_millis(clock_millis().saturating_sub(run.updated_ms)) >= age
        };
        let runs = &mut self.locked_runs().by_id;
        Ok(runs
            .extract_if(|_, run| {
                run.claim.is_none() && run.state.phase.is_finished() && is_old(run)
            })
            .count())
    }

    fn changes(&self) -> Changes {
        self.watchers.subscribe()
    }
}
