//! The calls that a run made, and those that a case expects.

use std::collections::HashMap;
use std::fmt;

use amphi_core::{Event, StepPath};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A call that the agent, its workflow or a nested agent asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Call {
    /// The tool's name.
    pub name: String,
    /// The arguments after hooks, or their text if it is not JSON.
    pub arguments: Value,
    /// False if the call was invalid, refused or denied, or if a hook or the journal answered it.
    pub ran: bool,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A call to look for. Arguments that it does not name may have any value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct ExpectedCall {
    /// The tool's name.
    pub name: String,
    /// The arguments that the call must have.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub arguments: Map<String, Value>,
}

impl ExpectedCall {
    /// Any call of this tool.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), arguments: Map::new() }
    }

    /// Demands an argument. An object matches one with more fields, and `5` matches `5.0`.
    pub fn arg(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.arguments.insert(name.into(), value.into());
        self
    }

    /// Whether `call` is such a call.
    pub fn matches(&self, call: &Call) -> bool {
        self.name == call.name && has_fields(&call.arguments, &self.arguments)
    }
}

fn has_fields(actual: &Value, fields: &Map<String, Value>) -> bool {
    // Indexing gives `null` for a missing field, which is how a tool reads it too.
    fields.iter().all(|(name, expected)| fits(&actual[name], expected))
}

fn fits(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(fields)) => has_fields(actual, fields),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len() && actual.iter().zip(expected).all(|(a, e)| fits(a, e))
        }
        (Value::Number(a), Value::Number(e)) if a.is_f64() || e.is_f64() => {
            a.as_f64() == e.as_f64()
        }
        _ => actual == expected,
    }
}

impl From<&str> for ExpectedCall {
    fn from(name: &str) -> Self {
        Self::new(name)
    }
}

impl fmt::Display for ExpectedCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        if self.arguments.is_empty() {
            return Ok(());
        }
        write!(f, " {}", Value::Object(self.arguments.clone()))
    }
}

impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.arguments)
    }
}

/// Gathers one run's calls from its events.
#[derive(Default)]
pub(crate) struct CallLog {
    calls: Vec<(Vec<u32>, Call)>,
    rows: HashMap<StepPath, usize>,
}

impl CallLog {
    pub fn hear(&mut self, event: &Event) {
        let (call, ran, error) = match event {
            Event::ToolStarted { call, .. } => (call, true, None),
            Event::ToolCompleted { call, .. } => (call, false, None),
            Event::ToolFailed { call, error, .. } => (call, false, Some(error.to_string())),
            _ => return,
        };
        let step = &event.meta().step;
        let row = *self.rows.entry(step.clone()).or_insert_with(|| {
            let arguments = call.parse_arguments().unwrap_or_else(|_| (*call.arguments).into());
            let call = Call { name: call.name.clone(), arguments, ran, error: None };
            self.calls.push((step.segments().to_vec(), call));
            self.calls.len() - 1
        });
        self.calls[row].1.error = error;
    }

    pub fn finish(self) -> Vec<Call> {
        in_order(self.calls)
    }
}

/// Takes calls in the order in which they began, each with its step's path. Those of one reply are
/// put as the model wrote them, since an approval may have held one back.
pub(crate) fn in_order<T>(mut calls: Vec<(Vec<u32>, T)>) -> Vec<T> {
    fn parent(path: &[u32]) -> Option<&[u32]> {
        path.split_last().map(|(_, parent)| parent)
    }
    for siblings in calls.chunk_by_mut(|(a, _), (b, _)| parent(a) == parent(b)) {
        siblings.sort_by(|(a, _), (b, _)| a.cmp(b));
    }
    calls.into_iter().map(|(_, call)| call).collect()
}
