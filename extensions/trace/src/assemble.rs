//! From an attempt's records to its tree of steps.

use std::collections::HashMap;

use amphi_core::{Finish, State, Usage};

use crate::record::{Change, Ending, Log, Record};
use crate::request::Requests;
use crate::{Attempt, Kind, Note, Status, Step, Transition, label, states};

/// A step, with what only assembly needs.
#[derive(Clone, Default)]
struct Row<'a> {
    step: Step,
    path: &'a [u32],
    parent: Option<usize>,
    /// When its latest record was made.
    seen_ms: u64,
    has_ended: bool,
    /// Version 1 says only in a step's ending whether it ran.
    may_not_have_run: bool,
}

impl Log {
    pub fn assemble(self) -> Attempt {
        let Self { diagram, records, alive_ms, .. } = self;
        let started_ms = records.first().map_or(0, |first| first.time_ms);
        let last_ms = records.last().map_or(0, |last| last.time_ms).max(alive_ms);
        let (paths, changes): (Vec<_>, Vec<_>) = records
            .into_iter()
            .map(|Record { time_ms, step, change }| {
                (step, (time_ms.saturating_sub(started_ms), change))
            })
            .unzip();

        // A hook's note or a replayed approval comes before the step that it belongs to, so the
        // rows are numbered first.
        let (mut numbers, mut count) = (HashMap::new(), 0);
        for (path, (_, change)) in paths.iter().zip(&changes) {
            if let Change::Begin { .. } = change {
                numbers.entry(&path[..]).or_insert(count);
            }
            count += usize::from(matches!(change, Change::Begin { .. } | Change::Moment { .. }));
        }
        let around =
            |path: &[u32]| (0..=path.len()).rev().find_map(|n| numbers.get(&path[..n]).copied());

        let (mut rows, mut begun) = (vec![Row::default(); count], 0_usize);
        let (mut open, mut requests) = (HashMap::new(), Requests::default());
        let (mut usage, mut total) = (Usage::default(), None);
        for (path, (at_ms, change)) in paths.iter().zip(changes) {
            let owner = open.get(&path[..]).copied().or_else(|| around(path));
            // Version 1 has a question before the wait that it causes.
            let is_asking = begun.checked_sub(1).is_some_and(|last| rows[last].is_open_question());
            let is_late =
                is_asking && matches!(change, Change::Transition { to: State::Waiting, .. });
            let row = owner.map(|owner| &mut rows[owner]);
            match (change, row) {
                (Change::Begin { kind, name, input, ran }, _) => {
                    let row = rows[begun].begin(path, at_ms, kind, name, input);
                    row.parent = path.split_last().and_then(|(_, outer)| around(outer));
                    (row.step.ran, row.may_not_have_run) = (ran.unwrap_or(true), ran.is_none());
                    open.insert(&path[..], begun);
                    begun += 1;
                }
                (Change::Moment { name, text }, _) => {
                    let row = rows[begun].begin(path, at_ms, Kind::Moment, name, text);
                    (row.parent, row.has_ended) = (owner, true);
                    (row.step.status, row.step.ran) = (Status::Done, true);
                    begun += 1;
                }
                (Change::End(ending), Some(row)) if open.remove(&path[..]).is_some() => {
                    usage += ending.spent(row.step.kind);
                    total = ending.total.or(total);
                    row.end(at_ms, *ending);
                }
                (Change::Item(item), _) => requests.items.push(item),
                (Change::Request(diff), row) => {
                    let number = requests.push(diff);
                    row.into_iter().for_each(|row| row.step.request = Some(number));
                }
                (change, Some(row)) => {
                    usage += row.amend(at_ms, change, begun - usize::from(is_late))
                }
                (_, None) => {}
            }
        }
        let mut steps = arrange(rows, last_ms.saturating_sub(started_ms));
        states::link(&mut steps);
        Attempt { started_ms, diagram, usage, is_turned_away: false, steps, total, requests }
    }
}

impl Ending {
    /// What this ending adds to the run's usage, counted as the run counts it.
    fn spent(&self, kind: Kind) -> Usage {
        let mut spent = self.usage.filter(|_| self.ran).unwrap_or_default();
        spent.tool_calls = (kind == Kind::Tool && !self.replayed).into();
        spent
    }
}

impl<'a> Row<'a> {
    fn begin(
        &mut self,
        path: &'a [u32],
        at_ms: u64,
        kind: Kind,
        name: String,
        input: String,
    ) -> &mut Self {
        let step = &mut self.step;
        step.path = path.iter().map(u32::to_string).collect::<Vec<_>>().join(".");
        (step.start_ms, step.kind, step.name, step.input) = (at_ms, kind, name, input);
        (self.path, self.seen_ms) = (path, at_ms);
        self
    }

    /// Gives what the change adds to the run's usage. `next` is the row that a transition leads to.
    fn amend(&mut self, at_ms: u64, change: Change, next: usize) -> Usage {
        let (since_start, step) = (at_ms.saturating_sub(self.step.start_ms), &mut self.step);
        match change {
            Change::Start => (step.ran, step.waited_ms) = (true, since_start),
            Change::FirstToken => step.first_token_ms = Some(since_start),
            // It may be written long after its step, and says nothing of how long that went on.
            Change::Note { label, text } => {
                step.notes.push(Note { at_ms, label, text });
                return Usage::default();
            }
            Change::Transition { from, to } => {
                step.transitions.push(Transition { at_ms, from, to, step: next })
            }
            Change::Spent { usage } => {
                *step.usage.get_or_insert_default() += usage;
                return usage;
            }
            _ => {}
        }
        self.seen_ms = at_ms;
        Usage::default()
    }

    fn end(&mut self, at_ms: u64, ending: Ending) {
        let Ending { status, ran, replayed, output, error, usage, finish, .. } = ending;
        let step = &mut self.step;
        step.duration_ms = at_ms.saturating_sub(step.start_ms);
        (step.status, step.ran, step.replayed, step.output) = (status, ran, replayed, output);
        (step.error, step.finish) = (error, finish);
        (step.answered_by, step.decided_by) = (ending.answered_by, ending.decided_by);
        usage.into_iter().for_each(|usage| *step.usage.get_or_insert_default() += usage);
        self.has_ended = true;
    }

    fn is_open_question(&self) -> bool {
        !self.has_ended && matches!(self.step.kind, Kind::Approval | Kind::Human)
    }

    /// Whether this is the approval that the call `outer` still waits for before it may begin.
    fn holds_back(&self, outer: &Row<'_>) -> bool {
        self.step.kind == Kind::Approval
            && self.step.status != Status::Done
            && self.step.start_ms == outer.step.start_ms
    }
}

/// Puts each step after its parent, with each step's number in the order of beginning.
fn arrange(mut rows: Vec<Row<'_>>, last_ms: u64) -> Vec<Step> {
    let mut children = vec![Vec::new(); rows.len()];
    let mut waiting = Vec::new();
    for (number, row) in rows.iter().enumerate().rev() {
        match row.parent {
            Some(parent) => children[parent].push(number),
            None => waiting.push((number, 0, last_ms, Status::Unfinished)),
        }
    }
    let mut arranged = Vec::with_capacity(rows.len());
    while let Some((number, depth, outer_end_ms, outer_status)) = waiting.pop() {
        let row = std::mem::take(&mut rows[number]);
        let inner = &mut children[number];
        // Parallel steps begin in any order. A moment of the parent's own has no position to go by.
        for between in inner.split_mut(|&child| rows[child].path == row.path) {
            between.sort_by_key(|&child| std::cmp::Reverse(rows[child].path));
        }
        let is_held_back = inner.iter().any(|&child| rows[child].holds_back(&row));
        let mut step = Step { depth, number, ..row.step };
        if !row.has_ended {
            // A body that went on to its answer gave the step up at some unknown time before.
            let end_ms = if outer_status == Status::Done { row.seen_ms } else { outer_end_ms };
            step.duration_ms = end_ms.saturating_sub(step.start_ms);
            step.status = outer_status.of_unended_step();
            step.ran &= !(row.may_not_have_run && step.kind == Kind::Tool && is_held_back);
        }
        for &child in inner.iter().filter(|_| step.kind == Kind::Tool) {
            let approval = &mut rows[child].step;
            if approval.kind == Kind::Approval && approval.name.is_empty() {
                approval.name.clone_from(&step.name);
            }
        }
        step.marks = marks(&step);
        let end_ms = step.start_ms.saturating_add(step.duration_ms);
        waiting.extend(inner.iter().map(|&child| (child, depth + 1, end_ms, step.status)));
        arranged.push(step);
    }
    arranged
}

fn marks(step: &Step) -> Vec<&'static str> {
    let mut marks = match step.finish {
        Some(Finish::Length) => vec!["cut off"],
        Some(Finish::Refusal) => vec!["refused"],
        _ => Vec::new(),
    };
    let is_noted = |(label, _): &&(&str, _)| step.notes.iter().any(|note| note.label == *label);
    marks.extend(label::MARKS.iter().filter(is_noted).map(|(_, mark)| mark));
    marks.dedup();
    marks
}
