//! From a run's attempts to the run.

use std::collections::HashMap;

use amphi_core::{ErrorKind, RunId, Usage};

use crate::record::Log;
use crate::{Attempt, Kind, Status, Trace};

impl Trace {
    pub(crate) fn assemble(run_id: RunId, logs: impl IntoIterator<Item = Log>) -> Self {
        let mut attempts: Vec<_> = logs.into_iter().map(Log::assemble).collect();
        // A run that never got further than this has simply failed.
        if !attempts.iter().all(was_refused) {
            attempts.iter_mut().for_each(|attempt| attempt.is_turned_away = was_refused(attempt));
        }
        name_replayed_steps(&mut attempts);
        Self { run_id, attempts }
    }

    /// The attempts that had the run.
    pub(crate) fn counted(&self) -> impl DoubleEndedIterator<Item = &Attempt> {
        self.attempts.iter().filter(|attempt| !attempt.is_turned_away)
    }

    /// How the run stands: as the last attempt ended that was not [turned away](Attempt::is_turned_away).
    pub fn status(&self) -> Status {
        self.counted().next_back().map_or(Status::Unfinished, Attempt::status)
    }

    /// What the run has used, as in its outcome's `usage`. An attempt with no ending adds what its
    /// steps used.
    pub fn usage(&self) -> Usage {
        let mut so_far = Usage::default();
        for attempt in self.counted() {
            // One that was stopped while it replayed has not counted all that came before.
            let is_whole =
                |total: &Usage| attempt.status() == Status::Done || total.total() >= so_far.total();
            match attempt.total.filter(is_whole) {
                Some(total) => so_far = total,
                None => so_far += attempt.usage,
            }
        }
        so_far
    }

    /// How long the attempts took together, without the time between them.
    pub fn duration_ms(&self) -> u64 {
        let runs = self.counted().filter_map(|attempt| attempt.steps.first());
        runs.fold(0, |sum, run| sum.saturating_add(run.duration_ms))
    }
}

/// Whether the journal or another worker kept the attempt from doing anything.
fn was_refused(attempt: &Attempt) -> bool {
    let Some((run, steps)) = attempt.steps.split_first() else { return false };
    match run.error.as_ref().map(|error| error.kind()) {
        Some(ErrorKind::Conflict) => steps.is_empty(),
        Some(ErrorKind::Journal) => steps.iter().all(|step| step.replayed),
        _ => false,
    }
}

/// A journal gives back a step's result, and not whom or what it asked.
fn name_replayed_steps(attempts: &mut [Attempt]) {
    let mut asked: HashMap<(&str, Kind), (&String, &String)> = HashMap::new();
    let steps = attempts.iter_mut().flat_map(|attempt| &mut attempt.steps);
    for step in steps.filter(|step| matches!(step.kind, Kind::Model | Kind::Approval | Kind::Human))
    {
        if !step.replayed {
            asked.insert((&step.path, step.kind), (&step.name, &step.input));
        } else if let Some(&(name, input)) = asked.get(&(&*step.path, step.kind)) {
            (step.name, step.input) = (name.clone(), input.clone());
        }
    }
}
