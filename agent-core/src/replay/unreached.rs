//! The entries of earlier attempts that this one has not reached, and how a step is matched to them.

use std::collections::{BTreeMap, HashSet};
use std::ops::Bound;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde::Deserialize;

use super::entry::{Entries, Entry, Stage};
use crate::engine::{DataCopy, Earlier, MAIL, Note, Traces, journal_error};
use crate::values::{
    Error, Identity, Need, Response, Result, Signal, Start, StepKind, StepPath, StepSignature,
    Usage, effect_key, lock,
};

pub(super) struct Unreached {
    entries: Mutex<Entries>,
    signals: Mutex<Vec<Signal>>,
    accepts_other_history: AtomicBool,
}

/// The items at `path` and inside it.
pub(super) fn within<'a, T>(
    map: &'a BTreeMap<StepPath, T>,
    path: &'a StepPath,
) -> impl Iterator<Item = (&'a StepPath, &'a T)> {
    map.range(path..).take_while(|(other, _)| other.is_within(path))
}

/// Whether a later attempt is bound by it.
fn holds(entry: &Entry) -> bool {
    !matches!(entry.stage, Stage::Withdrawn)
}

impl Unreached {
    pub fn new(mut entries: Entries) -> Self {
        let sent = entries.split_off(&StepPath::of_signals());
        let read: HashSet<_> =
            entries.values().filter_map(Entry::signal).map(|it| it.path).collect();
        let unread = sent.values().filter_map(Entry::signal).filter(|it| !read.contains(&it.path));
        Self {
            entries: Mutex::new(entries),
            signals: Mutex::new(unread.collect()),
            accepts_other_history: false.into(),
        }
    }

    fn is_same(&self, entry: &Entry, asked: &Identity) -> bool {
        let (found, signature) = (&entry.signature, &asked.signature);
        let rests_on_history = matches!(found.kind, StepKind::Model | StepKind::Delegation);
        let fingerprint = match entry.format.0 {
            _ if rests_on_history && self.accepts_other_history.load(Relaxed) => None,
            1 => asked.v1_fingerprint,
            _ => Some(signature.fingerprint),
        };
        (found.kind, &found.name) == (signature.kind, &signature.name)
            && fingerprint.is_none_or(|fingerprint| fingerprint == found.fingerprint)
    }

    /// Takes the entry of this very step, if there is one.
    pub fn take(&self, path: &StepPath, asked: &Identity) -> Result<Option<Entry>> {
        self.verify(path, asked)?;
        Ok(lock(&self.entries)
            .remove(path)
            .filter(|entry| holds(entry) && self.is_same(entry, asked)))
    }

    /// Takes the entries inside a step that will not be entered, and sums up what they left.
    pub fn take_within(&self, path: &StepPath) -> Traces {
        let inside = {
            let entries = &mut lock(&self.entries);
            let paths: Vec<_> = within(entries, path).map(|(inner, _)| inner.clone()).collect();
            paths.iter().filter_map(|inner| entries.remove_entry(inner)).collect::<Vec<_>>()
        };
        let mut traces = Traces {
            data: latest_data(inside.iter().map(|(path, entry)| (path, entry))),
            ..Traces::default()
        };
        let mut nested = None;
        for (path, entry) in inside {
            traces.usage += usage_of(&entry);
            nested.take_if(|agent: &mut StepPath| !path.is_within(agent));
            match (&entry.stage, entry.signature.kind, &nested) {
                (_, StepKind::Agent, None) => nested = Some(path.clone()),
                (Stage::Finished(json), _, None)
                    if path.is_optional() && entry.signature.name == MAIL =>
                {
                    traces.mail.extend(
                        serde_json::from_str::<Result<Vec<_>>>(json.get())
                            .into_iter()
                            .flatten()
                            .flatten(),
                    );
                }
                _ => {}
            }
        }
        traces
    }

    /// The first step that has run or begun, and that `excuse` does not explain. It does so by
    /// saying where the search goes on.
    pub fn find_skipped(
        &self,
        excuse: impl Fn(&StepPath) -> Option<Bound<StepPath>>,
    ) -> Option<(StepPath, StepSignature)> {
        let has_run = |entry: &Entry| {
            matches!(entry.stage, Stage::Begun | Stage::Finished(_) | Stage::Waiting(_))
        };
        let (entries, mut from) = (lock(&self.entries), Bound::Unbounded);
        loop {
            let (path, entry) = entries
                .range((from, Bound::Unbounded))
                .find(|(path, entry)| has_run(entry) && !path.is_optional())?;
            match excuse(path) {
                Some(next) => from = next,
                None => return Some((path.clone(), entry.signature.clone())),
            }
        }
    }
}

/// The copy with the most edits. A nested agent with a session of its own has data of its own.
fn latest_data<'a>(entries: impl Iterator<Item = (&'a StepPath, &'a Entry)>) -> Option<DataCopy> {
    let mut apart = None;
    let shared = entries.filter(|&(path, entry)| {
        if apart.is_none_or(|agent| !path.is_within(agent)) {
            apart = entry.start().and_then(|start| start.session).map(|_| path);
        }
        apart.is_none()
    });
    shared.filter_map(|(_, entry)| entry.data.as_ref()).max_by_key(|(edits, _)| *edits).cloned()
}

impl Earlier for Unreached {
    fn signature(&self, path: &StepPath) -> Option<StepSignature> {
        lock(&self.entries)
            .get(path)
            .filter(|entry| holds(entry))
            .map(|entry| entry.signature.clone())
    }

    fn start(&self, path: &StepPath) -> Option<Start> {
        lock(&self.entries).get(path)?.start()
    }

    fn has_within(&self, path: &StepPath) -> bool {
        within(&lock(&self.entries), path).next().is_some()
    }

    fn worked(&self, path: &StepPath) -> Duration {
        let entries = lock(&self.entries);
        let times = || within(&entries, path).map(|(_, entry)| entry.worked_ms);
        let began = times().min().filter(|_| !path.segments().is_empty());
        // This attempt will wait out the timeout of each abandoned step again, and count it then.
        let (mut latest, mut waited) = (began.unwrap_or(0), 0);
        for (_, Entry { stage, worked_ms, .. }) in within(&entries, path) {
            if matches!(stage, Stage::Abandoned) {
                waited += worked_ms.saturating_sub(latest);
            }
            latest = latest.max(*worked_ms);
        }
        Duration::from_millis(latest - began.unwrap_or(0) - waited)
    }

    fn notes(&self) -> Vec<Note> {
        let entries = lock(&self.entries);
        // Format 1 has no notes, so the calls that it made are known from its entries.
        let old_calls = entries.iter().filter(|(_, Entry { format, signature, stage, .. })| {
            let has_failed =
                matches!(stage, Stage::Finished(json) if json.get().starts_with(r#"{"Err""#));
            format.0 == 1 && signature.kind == StepKind::Tool && !has_failed
        });
        let old_calls = old_calls.map(|(path, Entry { signature, .. })| {
            (0, effect_key(&signature.name, signature.fingerprint), path.to_string().into())
        });
        old_calls.chain(entries.values().flat_map(|entry| entry.notes.clone())).collect()
    }

    fn take_signals(&self) -> Vec<Signal> {
        std::mem::take(&mut lock(&self.signals))
    }

    fn data_within(&self, path: &StepPath) -> Option<DataCopy> {
        latest_data(within(&lock(&self.entries), path))
    }

    fn unknown_within(&self, path: &StepPath) -> Option<String> {
        let is_unknown = |entry: &Entry| {
            matches!(entry.stage, Stage::Begun)
                || entry.wait().is_some_and(|wait| matches!(wait.need, Need::Outcome { .. }))
        };
        within(&lock(&self.entries), path)
            .find(|(_, entry)| is_unknown(entry))
            .map(|(_, entry)| entry.signature.name.clone())
    }

    fn verify(&self, path: &StepPath, asked: &Identity) -> Result<Option<DataCopy>> {
        let (entries, signature) = (lock(&self.entries), &asked.signature);
        let clash = match entries.get_key_value(path) {
            Some((_, entry)) if !holds(entry) => None,
            Some((_, entry)) if self.is_same(entry, asked) => return Ok(entry.data.clone()),
            // An approval of other arguments is not the code's fault, and is asked for again.
            Some((_, Entry { signature: found, .. }))
                if (found.kind, signature.kind) == (StepKind::Approval, StepKind::Approval)
                    && found.name == signature.name =>
            {
                None
            }
            Some(found) => Some(found),
            None if entries.is_empty() || path.is_optional() => None,
            // The steps that a deadline's work dropped can be written when it has ended, without it.
            None if signature.kind == StepKind::Timer => None,
            None => (path.ancestors().filter_map(|outer| entries.get_key_value(&outer)))
                // Format 1 has no entry of its own for a compaction, only those of its requests.
                .chain(within(&entries, path).filter(|(_, inner)| {
                    inner.format.0 > 1 || signature.kind != StepKind::Compaction
                }))
                .find(|(other, entry)| holds(entry) && !other.is_optional()),
        };
        let Some((at, Entry { signature: found, .. })) = clash else { return Ok(None) };
        let place = if at == path { String::new() } else { format!(" at step {at}") };
        let part = match found.kind {
            kind if (kind, &found.name) != (signature.kind, &signature.name) => "",
            StepKind::Model | StepKind::Delegation => {
                ": the conversation or the type of answer differs"
            }
            StepKind::Human => ": the question differs",
            StepKind::Agent => ": the input, the mode or the session differs",
            _ => ": the arguments differ",
        };
        let why = format!("it holds {found}{place}, but the code now asks for {signature}{part}");
        Err(journal_error(path, Error::other(why)))
    }

    fn accept_other_history(&self) {
        self.accepts_other_history.store(true, Relaxed);
    }
}

/// What a step inside a replayed one had spent.
fn usage_of(entry: &Entry) -> Usage {
    #[derive(Deserialize)]
    struct Turn {
        response: Response,
    }
    match (entry.signature.kind, &entry.stage) {
        (StepKind::Tool, Stage::Finished(_)) => Usage { tool_calls: 1, ..Usage::default() },
        (StepKind::Model, Stage::Finished(json)) => {
            let turn = serde_json::from_str::<Result<Turn>>(json.get()).ok().and_then(Result::ok);
            turn.map(|turn| turn.response.usage).unwrap_or_default()
        }
        _ => Usage::default(),
    }
}
