//! The steps that an attempt has under way, and what is known of their order.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;
use std::task::Waker;

use crate::engine::Note;
use crate::values::{StepKind, StepPath, StepSignature, Wait};

#[derive(Default)]
pub(super) struct Tracker {
    pub active: BTreeMap<StepPath, Active>,
    /// For each position that runs beside others, the last of them.
    pub forks: HashMap<StepPath, StepPath>,
    /// The notes of each entry, which must survive when it is written again.
    pub notes: HashMap<StepPath, Vec<Note>>,
    /// Steps that the body dropped, each with the step around it that goes on, or the empty path.
    /// They are written before the next thing that the same body does.
    pub abandoned: Vec<(StepPath, StepSignature, StepPath)>,
    /// Steps that a stop dropped before they had an entry, while an agent inside them may still write.
    pub dropped: HashMap<StepPath, StepSignature>,
    /// The deadlines that have passed. What they drop is not abandoned.
    pub late: HashSet<StepPath>,
    /// The failures that could be tried again, if no later step has built on them.
    pub failures: BTreeMap<StepPath, StepSignature>,
    /// The last position of a step that succeeded or had an effect: in the run, and in each branch.
    pub last_settled: HashMap<StepPath, StepPath>,
    /// Whether the store has taken an answer or a signal during this attempt.
    pub has_input: bool,
    /// Whether this attempt has stored anything of a step.
    pub has_progress: bool,
    /// Whether a step has come, gone or been parked since the run was last checked for being idle.
    pub has_changed: bool,
    pub idle_watcher: Option<Waker>,
    pub branch_watchers: HashMap<StepPath, Waker>,
}

pub(super) struct Active {
    pub signature: StepSignature,
    /// Whether the journal has an entry for it.
    pub is_written: bool,
    /// Whether it is running, and could not be entered again.
    pub has_begun: bool,
    pub is_parked: bool,
    pub wait: Option<Wait>,
}

impl Tracker {
    pub fn note_result(&mut self, path: &StepPath, retryable: Option<StepSignature>) {
        if let Some(signature) = retryable {
            return drop(self.failures.insert(path.clone(), signature));
        }
        let settled = path.before_optional();
        for branch in self.branches_around(path) {
            let last = self.last_settled.entry(branch).or_default();
            *last = settled.clone().max(last.clone());
        }
    }

    /// Innermost first, and then the run itself.
    fn branches_around(&self, path: &StepPath) -> Vec<StepPath> {
        let mut around = vec![StepPath::default()];
        if !self.forks.is_empty() {
            around.extend(path.ancestors().filter(|outer| self.forks.contains_key(outer)));
        }
        (around.reverse(), around).1
    }

    /// Takes the failures that nothing has built on: in their own branch, or after the branches have joined.
    pub fn take_last_failures(&mut self) -> Vec<(StepPath, StepSignature)> {
        let failures = std::mem::take(&mut self.failures);
        let is_last = |path: &StepPath| {
            let mut inner = path.clone();
            self.branches_around(path).into_iter().all(|branch| {
                let end = self.forks.get(&inner).unwrap_or(&inner);
                let is_last = self
                    .last_settled
                    .get(&branch)
                    .is_none_or(|last| end > last || last.is_within(end));
                (inner = branch, is_last).1
            })
        };
        failures.into_iter().filter(|(path, _)| is_last(path)).collect()
    }

    /// `Some` if nothing orders `other` before or after `own`: they are in branches of one fork, or
    /// in one tool's call. It holds the next position that this does not also explain.
    pub fn excuse(&self, own: &StepPath, other: &StepPath) -> Option<Bound<StepPath>> {
        let shared =
            own.segments().iter().zip(other.segments()).take_while(|(a, b)| a == b).count();
        let is_call = |around: &Active| around.signature.kind == StepKind::Tool;
        if shared == own.segments().len().min(other.segments().len())
            || self.active.get(&own.prefix(shared)).is_some_and(is_call)
        {
            return Some(Bound::Excluded(other.clone()));
        }
        let branch = own.prefix(shared + 1);
        let last = self
            .forks
            .get(&branch)
            .filter(|last| self.forks.get(&other.prefix(shared + 1)) == Some(last))?;
        Some(Bound::Included(if other < own { branch } else { last.next() }))
    }

    /// A nested agent can end outside the poll of its branch, and leave that branch idle.
    pub fn wake_idle_branches(&mut self, changed: &StepPath) {
        if self.branch_watchers.is_empty() {
            return;
        }
        self.branch_watchers.remove(changed);
        for outer in changed.ancestors() {
            if self.branch_watchers.contains_key(&outer) && self.is_idle(&outer) {
                self.branch_watchers.remove(&outer).into_iter().for_each(Waker::wake);
            }
        }
    }

    /// Whether there are steps at `path` or inside it, and each is parked or holds one that is.
    pub fn is_idle(&self, path: &StepPath) -> bool {
        // From the end, where the busy ones are, and where each step comes after those inside it.
        let mut parked = None::<&StepPath>;
        let are_all = self.active.range(path.clone()..path.next()).rev().all(|(path, step)| {
            parked = if step.is_parked { Some(path) } else { parked };
            parked.is_some_and(|parked| parked.is_within(path))
        });
        are_all && parked.is_some()
    }
}
