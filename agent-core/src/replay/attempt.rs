//! One attempt at a journaled run: the log of steps that the engine calls.

use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use super::entry::{Entries, Entry, Stage};
use super::journal::{DynClaim, Journal};
use super::tracker::{Active, Tracker};
use super::unreached::{Unreached, within};
use crate::engine::{
    ABANDONED, DataCopy, Earlier, LogSource, Recall, Record, StepLog, Traces, journal_error,
};
use crate::values::{
    BoxFuture, Ending, Error, ErrorKind, Identity, Instant, Need, News, Result, RunId, Signal,
    StepKind, StepPath, StepSignature, Version, Wait, check_storable, lock,
};

impl<J: Journal> LogSource for J {
    fn claim(&self, run: RunId) -> BoxFuture<'_, Result<Arc<dyn StepLog>>> {
        Box::pin(async move {
            let (claim, entries) = Journal::claim(self, run).await?;
            Ok(Arc::new(Attempt::new(run, Box::new(claim), entries)) as _)
        })
    }
}

struct Attempt {
    run: RunId,
    claim: Box<dyn DynClaim>,
    unreached: Unreached,
    began: Instant,
    worked_before_ms: u64,
    steps: Mutex<Tracker>,
}

/// What was given up with the step at `path`: that step, or the work that it is the mark of.
fn extent(path: &StepPath, signature: &StepSignature) -> StepPath {
    path.prefix(
        path.segments().len() - usize::from(path.is_optional() && signature.name == ABANDONED),
    )
}

impl Attempt {
    fn new(run: RunId, claim: Box<dyn DynClaim>, entries: Entries) -> Self {
        let noted = entries.iter().filter(|(_, entry)| !entry.notes.is_empty());
        let notes = noted.map(|(path, entry)| (path.clone(), entry.notes.clone())).collect();
        let (unreached, steps) =
            (Unreached::new(entries), Tracker { notes, ..Tracker::default() }.into());
        let worked_before_ms = unreached.worked(&StepPath::default()).as_millis() as u64;
        Self { run, claim, unreached, began: Instant::now(), worked_before_ms, steps }
    }

    fn active<R>(&self, path: &StepPath, work: impl FnOnce(&mut Active) -> R) -> Option<R> {
        lock(&self.steps).active.get_mut(path).map(work)
    }

    /// Writes the stage of a step that is under way, after what a resume must know to get there.
    async fn write_active(
        &self,
        path: &StepPath,
        stage: Stage,
        data: Option<DataCopy>,
    ) -> Result<()> {
        self.write_abandoned(|owner| owner != path && path.is_within(owner)).await?;
        self.write_outer(path).await?;
        match self.active(path, |step| step.signature.clone()) {
            Some(signature) => self.write(path, signature, stage, data).await,
            None => Ok(()),
        }
    }

    /// Writes the steps around `path` that the journal does not know yet.
    async fn write_outer(&self, path: &StepPath) -> Result<()> {
        for outer in path.ancestors() {
            let unwritten = |step: &mut Active| (!step.is_written).then(|| step.signature.clone());
            let dropped = || lock(&self.steps).dropped.remove(&outer);
            if let Some(signature) = self.active(&outer, unwritten).unwrap_or_else(dropped) {
                self.write(&outer, signature, Stage::Entered, None).await?;
            }
        }
        Ok(())
    }

    async fn write_abandoned(&self, goes_on: impl Fn(&StepPath) -> bool) -> Result<()> {
        let next =
            || lock(&self.steps).abandoned.iter().find(|(.., owner)| goes_on(owner)).cloned();
        while let Some((path, signature, _)) = next() {
            self.write_outer(&path).await?;
            self.write(&path, signature, Stage::Abandoned, None).await?;
            let steps = &mut *lock(&self.steps);
            steps.abandoned.retain(|(other, ..)| *other != path);
            steps.failures.retain(|failed, _| !failed.is_within(&path));
        }
        Ok(())
    }

    async fn write(
        &self,
        path: &StepPath,
        signature: StepSignature,
        stage: Stage,
        data: Option<DataCopy>,
    ) -> Result<()> {
        let worked_ms = self.worked_before_ms + self.began.elapsed().as_millis() as u64;
        let notes = lock(&self.steps).notes.get(path).cloned().unwrap_or_default();
        let entry = Entry { format: Version::default(), signature, stage, worked_ms, data, notes };
        self.claim.record(path.clone(), entry).await.map_err(|error| journal_error(path, error))?;
        self.active(path, |step| step.is_written = true);
        Ok(())
    }

    /// A failure that later steps have built on must replay. Those that ended the run need not,
    /// or an outage would fail every resume.
    async fn withdraw_failures(&self) -> Result<()> {
        let last = {
            let steps = &mut *lock(&self.steps);
            let mut last = steps.take_last_failures();
            // What this attempt did not come to may have built on one, unless it is in another branch.
            last.retain(|(path, _)| {
                self.unreached.find_skipped(|other| steps.excuse(path, other)).is_none()
            });
            last
        };
        for (path, signature) in last.into_iter().rev() {
            self.write(&path, signature, Stage::Withdrawn, None).await?;
        }
        Ok(())
    }
}

impl StepLog for Attempt {
    fn earlier(&self) -> &dyn Earlier {
        &self.unreached
    }

    fn fork(&self, branches: &[StepPath]) {
        let Some(last) = branches.last() else { return };
        lock(&self.steps)
            .forks
            .extend(branches.iter().map(|branch| (branch.clone(), last.clone())));
    }

    fn enter_branch(&self, path: &StepPath) {
        let signature = Identity::new(StepKind::Branch, "", 0, "").signature;
        let branch =
            Active { signature, is_written: true, has_begun: false, is_parked: false, wait: None };
        lock(&self.steps).active.insert(path.clone(), branch);
    }

    fn verify_reached(&self, path: &StepPath) -> Result<()> {
        let steps = lock(&self.steps);
        let skipped = self.unreached.find_skipped(|other| steps.excuse(path, other));
        let (Some((other, found)), Some(step)) = (skipped, steps.active.get(path)) else {
            return Ok(());
        };
        let why = format!(
            "the code asks for {}, but has not come to step {other}, {found}, which an earlier attempt ran",
            step.signature
        );
        Err(journal_error(path, Error::other(why)))
    }

    fn enter(&self, path: &StepPath, asked: Identity) -> Result<Recall> {
        // A compaction that did not finish binds nothing, and may now cover other messages.
        if let Some(around) = path.ancestors().last()
            && self.active(&around, |step| step.signature.kind) == Some(StepKind::Compaction)
            && self.unreached.verify(path, &asked).is_err()
        {
            self.unreached.take_within(&around);
        }
        let (entry, signature) = (self.unreached.take(path, &asked)?, asked.signature);
        let steps = &mut *lock(&self.steps);
        let wait = entry.as_ref().and_then(Entry::wait).cloned();
        let is_written = entry.is_some();
        let traces = |path: &StepPath, data| {
            let mut traces = self.unreached.take_within(path);
            (traces.add_data(data), traces).1
        };
        let recall = match entry.map(|entry| (entry.stage, entry.data, entry.worked_ms)) {
            Some((Stage::Finished(json), ..)) if signature.kind == StepKind::Agent => {
                steps.note_result(path, None);
                Recall::Finished(json, Traces::default())
            }
            Some((Stage::Finished(json), data, _)) => {
                let is_retryable = json.get().starts_with(r#"{"Err""#) && asked.is_repeatable;
                steps.note_result(path, is_retryable.then(|| signature.clone()));
                if self.unreached.has_within(path) {
                    // The steps inside it built on any failure before it, although they are skipped now.
                    steps.note_result(&path.child(0), None);
                }
                Recall::Finished(json, traces(path, data))
            }
            Some((Stage::Abandoned, _, worked_ms)) => Recall::Abandoned(
                Duration::from_millis(worked_ms),
                traces(&extent(path, &signature), None),
            ),
            Some((Stage::Begun, ..)) => Recall::Unknown,
            _ if wait.as_ref().is_some_and(|wait| matches!(wait.need, Need::Outcome { .. })) => {
                Recall::Unknown
            }
            _ => Recall::Nothing,
        };
        steps.active.insert(
            path.clone(),
            Active { signature, is_written, has_begun: false, is_parked: false, wait },
        );
        steps.has_changed = true;
        Ok(recall)
    }

    fn record<'a>(&'a self, path: &'a StepPath, record: Record) -> BoxFuture<'a, Result<()>> {
        let Record { result, may_retry, data, notes } = record;
        let steps = &mut *lock(&self.steps);
        if !notes.is_empty() {
            steps.notes.entry(path.clone()).or_default().extend(notes);
        }
        let step = steps.active.get_mut(path).map(|step| {
            step.has_begun |= result.is_none();
            step.signature.clone()
        });
        if step.as_ref().is_some_and(|step| step.kind != StepKind::Agent) {
            // Its result stands for all that is inside it, whatever was dropped or is unreached there.
            steps.abandoned.retain(|(inner, ..)| !inner.is_within(path));
            result.as_ref().inspect(|_| _ = self.unreached.take_within(path));
        }
        steps.has_progress |= step.as_ref().is_some_and(|step| step.kind != StepKind::Agent);
        steps.note_result(path, step.filter(|_| may_retry));
        Box::pin(self.write_active(path, result.map_or(Stage::Begun, Stage::Finished), data))
    }

    fn leave(&self, path: &StepPath, is_abandoned: bool) {
        let steps = &mut *lock(&self.steps);
        steps.has_changed = true;
        let Some(step) = steps.active.remove(path) else { return };
        steps.wake_idle_branches(path);
        if is_abandoned && !path.ancestors().any(|outer| steps.late.contains(&outer)) {
            let is_step = |outer: &StepPath| {
                let is_body =
                    |kind| matches!(kind, StepKind::Agent | StepKind::Branch | StepKind::Timer);
                steps.active.get(outer).is_some_and(|it| !is_body(it.signature.kind))
            };
            let owner = path.ancestors().filter(is_step).last().unwrap_or_default();
            steps.abandoned.retain(|(inner, ..)| !inner.is_within(path));
            self.unreached.take_within(&extent(path, &step.signature));
            steps.abandoned.push((path.clone(), step.signature, owner));
        } else if !step.is_written && within(&steps.active, path).next().is_some() {
            steps.dropped.insert(path.clone(), step.signature);
        }
    }

    fn cut_off(&self, path: &StepPath) {
        let steps = &mut *lock(&self.steps);
        steps.abandoned.retain(|(inner, ..)| !inner.is_within(path));
        steps.late.insert(path.clone());
    }

    fn settle<'a>(&'a self, path: &'a StepPath) -> BoxFuture<'a, Result<()>> {
        lock(&self.steps).failures.retain(|failed, _| !failed.is_within(path));
        Box::pin(self.write_abandoned(move |owner| path.is_within(owner)))
    }

    fn open_wait<'a>(
        &'a self,
        path: &'a StepPath,
        need: Need,
        due_ms: Option<u64>,
    ) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            // An open wait is not written again: somebody may be answering it this moment.
            if self.active(path, |step| step.wait.is_some()) == Some(true) {
                return Ok(false);
            }
            let id = format!("{:012x}", uuid::Uuid::new_v4().as_u128() >> 80);
            let wait = Wait { id, run: self.run, step: path.clone(), need, due_ms };
            check_storable(&wait).map_err(|why| journal_error(path, why))?;
            self.write_active(path, Stage::Waiting(Box::new(wait.clone())), None).await?;
            Ok(self.active(path, |step| step.wait = Some(wait)).is_some())
        })
    }

    fn keep_signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let kept = self.claim.record(signal.path.clone(), Entry::of_signal(&signal)?).await;
            kept.map_err(|error| {
                error.with_context("the journal, at a signal").with_kind(ErrorKind::Journal)
            })
        })
    }

    fn news(&self) -> BoxFuture<'_, News> {
        Box::pin(async {
            let news = self.claim.news().await;
            lock(&self.steps).has_input |= news == News::Input;
            news
        })
    }

    fn has_stale_waits(&self) -> bool {
        let Tracker { active, has_input, has_progress, .. } = &*lock(&self.steps);
        // Without progress first, a stream of signals could keep the run from ever working.
        *has_input
            && *has_progress
            && active.values().any(|step| step.is_parked && step.wait.is_some())
    }

    fn is_idle(&self, path: &StepPath) -> bool {
        lock(&self.steps).is_idle(path)
    }

    fn poll_branch_idle(&self, path: &StepPath, cx: &mut Context<'_>) -> Poll<()> {
        let steps = &mut *lock(&self.steps);
        if steps.is_idle(path) {
            return Poll::Ready(());
        }
        steps.branch_watchers.insert(path.clone(), cx.waker().clone());
        Poll::Pending
    }

    fn unrepeatable_around(&self, path: &StepPath) -> Option<String> {
        let name = |step: &mut Active| step.has_begun.then(|| step.signature.name.clone());
        path.ancestors().find_map(|outer| self.active(&outer, name)?)
    }

    fn park(&self, path: &StepPath, is_parked: bool) {
        self.active(path, |step| step.is_parked = is_parked);
        let steps = &mut *lock(&self.steps);
        steps.has_changed = true;
        steps.wake_idle_branches(path);
        steps.idle_watcher.take().into_iter().for_each(Waker::wake);
    }

    fn poll_idle(&self, cx: &mut Context<'_>) -> Poll<Vec<Wait>> {
        let steps = &mut *lock(&self.steps);
        steps.idle_watcher = Some(cx.waker().clone());
        if !steps.is_idle(&StepPath::default()) {
            return Poll::Pending;
        }
        let Tracker { active, has_changed, .. } = steps;
        // A call that is queued, and has not been polled, is not yet under way.
        if std::mem::take(has_changed) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(
            active
                .values()
                .filter(|step| step.is_parked)
                .filter_map(|step| step.wait.clone())
                .collect(),
        )
    }

    fn release(&self, ending: Ending) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let settled = match ending {
                Ending::Failed(_) => self.withdraw_failures().await,
                _ => Ok(()),
            };
            let ending = if settled.is_ok() { ending } else { Ending::Interrupted };
            let released = self.claim.release(ending).await;
            settled.and(released.map_err(|error| {
                error.with_context("the journal, at the end").with_kind(ErrorKind::Journal)
            }))
        })
    }
}
