//! What a workflow has done, kept for the agent that may have to carry on from it.

use std::collections::VecDeque;
use std::sync::Mutex;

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
pub(super) struct WorkLog(pub Mutex<Work>);

#[derive(Default)]
pub(super) struct Work {
    lines: VecDeque<(String, Option<Passage>)>,
    dropped: usize,
    pub recovered: Vec<Recovered>,
    pub took_over: bool,
    pub has_asked_person: bool,
}

impl WorkLog {
    /// `result` is the part of the line that can be evidence, with the tool or question and the
    /// arguments that gave it.
    pub fn add(&self, line: &str, result: Option<(&str, &str, Value)>) {
        let work = &mut *lock(&self.0);
        if work.lines.len() == MOST_LINES {
            work.lines.pop_front();
            work.dropped += 1;
        }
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
        work.lines.push_back((clip(line, LINE_BYTES).into_owned(), passage));
    }

    /// The last `most` lines as a list, and their results, newest first.
    pub fn latest(&self, most: usize) -> (String, Vec<Passage>) {
        let Work { lines, dropped, .. } = &*lock(&self.0);
        let hidden = lines.len().saturating_sub(most);
        let omitted = (dropped + hidden > 0)
            .then(|| format!("({} earlier steps are not shown)", dropped + hidden));
        let listed: Vec<_> = omitted
            .into_iter()
            .chain(lines.range(hidden..).map(|(line, _)| format!("- {line}")))
            .collect();
        let results =
            lines.range(hidden..).rev().filter_map(|(_, result)| result.clone()).collect();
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
