//! What a workflow has done, kept for the agent that may have to carry on from it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::conversation::Recovered;
use crate::engine::{Action, RunContext, Scope, StepObserver};
use crate::values::{
    ErrorKind, Fingerprint, Passage, Policy, Result, Source, ToolCall, ToolOutput, clip,
    effect_key, lock,
};

pub(super) const MOST_LINES: usize = 200;
const LINE_BYTES: usize = 2000;

#[derive(Default)]
pub(super) struct WorkLog(pub Mutex<Work>, Option<Arc<WorkLog>>);

#[derive(Default)]
pub(super) struct Work {
    lines: VecDeque<(String, Option<Passage>)>,
    dropped: usize,
    pub recovered: Vec<Recovered>,
    pub took_over: bool,
    pub has_asked_person: bool,
}

impl Work {
    fn push(&mut self, line: (String, Option<Passage>)) {
        if self.lines.len() == MOST_LINES {
            self.lines.pop_front();
            self.dropped += 1;
        }
        self.lines.push_back(line);
    }
}

impl WorkLog {
    /// The log of a branch, which sees what came before it and nothing of the branches beside it.
    pub fn after(before: &Arc<Self>) -> Arc<Self> {
        Arc::new(Self(Mutex::default(), Some(before.clone())))
    }

    /// Adds all that a branch did.
    pub fn absorb(&self, branch: &Self) {
        let (work, branch) = (&mut *lock(&self.0), std::mem::take(&mut *lock(&branch.0)));
        branch.lines.into_iter().for_each(|line| work.push(line));
        work.recovered.extend(branch.recovered);
        work.dropped += branch.dropped;
        work.has_asked_person |= branch.has_asked_person;
    }

    /// `result` is the part of the line that can be evidence, with the tool or question and the
    /// arguments that gave it.
    pub fn add(&self, line: &str, result: Option<(&str, &str, Value)>) {
        // Only what is shown counts, and a cut must not leave half a number.
        let shown = |text: &str| match text.len() {
            ..=LINE_BYTES => text.to_owned(),
            _ => text[..text.floor_char_boundary(LINE_BYTES)]
                .trim_end_matches(|c: char| !c.is_whitespace())
                .to_owned(),
        };
        let passage = result.map(|(text, origin, arguments)| Passage {
            arguments,
            origin: Some(origin.into()),
            ..Passage::new(Source::Earlier, &shown(text))
        });
        lock(&self.0).push((clip(line, LINE_BYTES).into_owned(), passage));
    }

    /// The last `most` lines as a list, and their results, newest first.
    pub fn latest(&self, most: usize) -> (String, Vec<Passage>) {
        let (mut newest, mut hidden) = (Vec::new(), 0);
        for log in std::iter::successors(Some(self), |log| log.1.as_deref()) {
            let Work { lines, dropped, .. } = &*lock(&log.0);
            let shown = lines.len().min(most - newest.len());
            newest.extend(lines.iter().rev().take(shown).cloned());
            hidden += dropped + lines.len() - shown;
        }
        let omitted = (hidden > 0).then(|| format!("({hidden} earlier steps are not shown)"));
        let listed: Vec<_> = omitted
            .into_iter()
            .chain(newest.iter().rev().map(|(line, _)| format!("- {line}")))
            .collect();
        let results = newest.into_iter().filter_map(|(_, result)| result).collect();
        (if listed.is_empty() { "(none)".to_owned() } else { listed.join("\n") }, results)
    }
}

impl StepObserver for WorkLog {
    /// Keeps a note of each call with side effects, whose value is the position that made it. The
    /// note is there from before the call until it is known to have failed.
    fn attempted(&self, at: &Scope, action: &Action, ended: Option<&Result<ToolOutput>>) {
        if action.policy.read_only || action.arguments.is_null() {
            return;
        }
        let has_failed = ended.is_some_and(|ended| {
            ended.as_ref().is_err_and(|error| error.kind() != ErrorKind::OutcomeUnknown)
        });
        let (key, own) = (
            effect_key(&action.call.name, Fingerprint::of_meaning(&action.arguments)),
            at.path.to_string(),
        );
        at.run.frame.shared.notes.update(&key, |maker| match maker {
            Value::Null if !has_failed => own.into(),
            _ if has_failed && *maker == own => Value::Null,
            _ => maker.clone(),
        });
    }

    fn called(&self, _: &Scope, call: &ToolCall, policy: Policy, result: &Result<ToolOutput>) {
        let (name, arguments) = (&call.name, clip(&call.arguments, LINE_BYTES / 2));
        match result {
            _ if policy.internal => {}
            Ok(output) => {
                let text = output.to_string();
                self.add(
                    &format!("Called {name} {arguments}, which gave: {text}"),
                    Some((&text, name, call.parse_arguments().unwrap_or_default())),
                );
            }
            Err(error) => {
                self.add(&format!("Called {name} {arguments}, which failed: {error}"), None)
            }
        }
    }

    fn asked(&self, prompt: &str, answer: &Result<String>) {
        lock(&self.0).has_asked_person = true;
        match answer {
            Ok(answer) => self.add(
                &format!("Asked a person {prompt:?}, who answered {answer:?}"),
                Some((answer, prompt, Value::Null)),
            ),
            Err(_) => self.add(&format!("Asked a person {prompt:?}, and got no answer"), None),
        }
    }
}

/// Whether another step has already made this very call, or may have.
pub(super) fn is_repeated(run: &RunContext, action: &Action) -> bool {
    let as_written = action.call.parse_arguments().unwrap_or_default();
    // Calls in entries of format 1 are known by their exact arguments.
    let forms = [
        Fingerprint::of_meaning(&action.arguments),
        Fingerprint::of_json(as_written),
        Fingerprint::of_json(action.arguments.clone()),
    ];
    let makers = forms.map(|arguments| run.note(&effect_key(&action.call.name, arguments)));
    makers.iter().any(|maker| maker.as_str().is_some_and(|maker| maker != action.step.to_string()))
}
