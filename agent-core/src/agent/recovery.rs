//! The two tools that end a recovery, and the ruling that they give.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::engine::{Scope, StepObserver, Stop};
use crate::steps::{Prepared, Tool, ToolContext, ToolSet};
use crate::values::{
    Answer, Error, ErrorKind, Policy, Result, StepPath, ToolCall, ToolOutput, ToolSpec, clip, lock,
    schema,
};

pub(super) const RESOLVE: &str = "resolve_step";
pub(super) const GIVE_UP: &str = "give_up";

/// How a recovery ended.
#[derive(Clone)]
pub(super) enum Ruling {
    Resolved(Value),
    GaveUp(String),
    /// A person would not accept the value, or could not be asked.
    Denied(Error),
}

pub(crate) struct Recovery {
    pub(super) tools: ToolSet,
    /// Ends `on_agent`.
    pub(super) stop: Stop<Ruling>,
    /// What the calls of the present turn have ruled. The first in call order holds.
    rulings: Mutex<BTreeMap<StepPath, Ruling>>,
}

impl Recovery {
    /// `vouched` is the failed tool, if a person must accept a value in place of its result.
    pub(super) fn new<T: Answer>(vouched: Option<&ToolCall>) -> Self {
        let about =
            "Give the result that the failed step should have had. The workflow goes on with it.";
        let question = vouched.map(|ToolCall { name, arguments, .. }| {
            format!(
                "`{name}` {} failed, and the agent offers this value as its result",
                clip(arguments, 500)
            )
        });
        let resolve = control_tool::<T>(RESOLVE, about, "value", question);
        let give_up = control_tool::<String>(
            GIVE_UP,
            "Say that the failed step's result cannot be found.",
            "reason",
            None,
        );
        Self {
            tools: ToolSet::from_iter([resolve, give_up]),
            stop: Stop::default(),
            rulings: Mutex::default(),
        }
    }

    /// The position of `scope`, with this recovery hearing of the calls that are made right in it.
    pub(super) fn listening(self: &Arc<Self>, scope: &Scope) -> Scope {
        let depth = scope.path.segments().len() + 1;
        scope.with_rules(|rules| rules.observers.push(Arc::new(OwnCalls(self.clone(), depth))))
    }

    /// Ends `on_agent`, by never returning, if a call has settled the matter.
    pub(super) async fn end_if_decided(&self) {
        if let Some((_, ruling)) = { lock(&self.rulings).pop_first() } {
            self.stop.exit(ruling).await
        }
    }
}

struct OwnCalls(Arc<Recovery>, usize);

impl StepObserver for OwnCalls {
    fn called(&self, at: &Scope, call: &ToolCall, _: Policy, result: &Result<ToolOutput>) {
        let ruling = match (&*call.name, result) {
            _ if at.path.segments().len() != self.1 => None,
            (RESOLVE, Ok(output)) => output.parse().ok().map(Ruling::Resolved),
            (RESOLVE, Err(error)) if error.kind() == ErrorKind::Denied => {
                Some(Ruling::Denied(error.clone()))
            }
            (GIVE_UP, Ok(reason)) => Some(Ruling::GaveUp(reason.to_string())),
            _ => None,
        };
        lock(&self.0.rulings).extend(ruling.map(|ruling| (at.path.clone(), ruling)));
    }
}

/// A tool whose result is its one validated argument, so that a journal can replay the ruling.
fn control_tool<T: Answer>(
    name: &'static str,
    about: &'static str,
    field: &'static str,
    question: Option<String>,
) -> Tool {
    let describe =
        move || ToolSpec::new(name.into(), about.into(), schema::holding(field, T::describe().1));
    let prepare = move |arguments: &mut Value, cx: ToolContext| {
        T::decode(&arguments[field])?;
        let (value, question) = (arguments[field].clone(), question.clone());
        let work = Box::pin(async move {
            if let Some(question) = question {
                cx.request_approval(question).await?;
            }
            Ok(value.into())
        });
        Ok(Prepared { needs_approval: false, work })
    };
    Tool::assemble(name.into(), describe, prepare)
        .read_only()
        .with_policy(|policy| policy.internal = true)
}
