//! What a workflow has done, kept for the agent that may have to carry on from it.

use std::collections::VecDeque;
use std::sync::Mutex;

use serde_json::Value;

use crate::conversation::Recovered;
use crate::engine::{Action, RunContext, Scope, StepObserver};
use crate::values::{
    ErrorKind, Fingerprint, Policy, Result, ToolCall, ToolOutput, clip, effect_key, lock,
};

const MOST_LINES: usize = 200;
const LINE_BYTES: usize = 2000;

#[derive(Default)]
pub(super) struct WorkLog(pub Mutex<Work>);

#[derive(Default)]
pub(super) struct Work {
    lines: VecDeque<String>,
    dropped: usize,
    pub recovered: Vec<Recovered>,
    pub took_over: bool,
}

impl WorkLog {
    pub fn add(&self, line: &str) {
        let work = &mut *lock(&self.0);
        if work.lines.len() == MOST_LINES {
            work.lines.pop_front();
            work.dropped += 1;
        }
        work.lines.push_back(clip(line, LINE_BYTES).into_owned());
    }

    pub fn listing(&self) -> String {
        let Work { lines, dropped, .. } = &*lock(&self.0);
        let omitted = (*dropped > 0).then(|| format!("({dropped} earlier steps are not shown)"));
        let lines: Vec<_> =
            omitted.into_iter().chain(lines.iter().map(|line| format!("- {line}"))).collect();
        if lines.is_empty() { "(none)".to_owned() } else { lines.join("\n") }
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
            Ok(output) => self.add(&format!("Called {name} {arguments}, which gave: {output}")),
            Err(error) => self.add(&format!("Called {name} {arguments}, which failed: {error}")),
        }
    }

    fn asked(&self, prompt: &str, answer: &Result<String>) {
        self.add(&match answer {
            Ok(answer) => format!("Asked a person {prompt:?}, who answered {answer:?}"),
            Err(_) => format!("Asked a person {prompt:?}, and got no answer"),
        });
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
