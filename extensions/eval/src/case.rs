//! Cases, and the files that hold them.

use std::collections::HashMap;
use std::path::Path;

use amphi_core::{Result, ToolCall};
use amphi_trace::{Kind, Status, Step, Trace};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::call::{ExpectedCall, in_order};
use crate::files::{self, at};
use crate::invalid;
use crate::text::brief;

/// An input for the agent, and what should come of it. `O` is the agent's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "I: Deserialize<'de>, O: Deserialize<'de>"))]
#[non_exhaustive]
pub struct Case<I = String, O = String> {
    /// The name by which reports and baselines know it.
    #[serde(default, deserialize_with = "text_or_number")]
    pub id: String,
    /// What the run starts from.
    pub input: I,
    /// The right answer.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub expected: Option<O>,
    /// The calls that [`score::calls`](crate::score::calls) looks for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calls: Option<Vec<ExpectedCall>>,
    /// The calls that fail [`score::calls`](crate::score::calls).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub never: Option<Vec<ExpectedCall>>,
    /// Anything else that your scorers need.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub metadata: Value,
}

/// A case of any type, as files and reports hold it.
pub(crate) type JsonCase = Case<Value, Value>;

/// Keeps `null` apart from absence, since it is the right answer where the output is an `Option`.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(json: D) -> Result<Option<T>, D::Error> {
    T::deserialize(json).map(Some)
}

fn text_or_number<'de, D: Deserializer<'de>>(json: D) -> Result<String, D::Error> {
    match Value::deserialize(json)? {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(D::Error::custom("`id` must be text or a number")),
    }
}

impl<I, O> Case<I, O> {
    /// A case that expects nothing yet.
    pub fn new(id: impl Into<String>, input: impl Into<I>) -> Self {
        let (id, input) = (id.into(), input.into());
        Self { id, input, expected: None, calls: None, never: None, metadata: Value::Null }
    }

    /// Sets the right answer.
    pub fn expect(self, output: impl Into<O>) -> Self {
        Self { expected: Some(output.into()), ..self }
    }

    /// Adds a call that should be made, after those that are already there.
    pub fn call(mut self, call: impl Into<ExpectedCall>) -> Self {
        self.calls.get_or_insert_default().push(call.into());
        self
    }

    /// Expects an empty list of calls.
    pub fn no_calls(self) -> Self {
        Self { calls: Some(Vec::new()), ..self }
    }

    /// Adds a call that must not be made.
    pub fn never(mut self, call: impl Into<ExpectedCall>) -> Self {
        self.never.get_or_insert_default().push(call.into());
        self
    }

    /// Attaches data for your own scorers.
    pub fn metadata(self, metadata: Value) -> Self {
        Self { metadata, ..self }
    }
}

impl<I: DeserializeOwned, O: DeserializeOwned> Case<I, O> {
    /// Reads a file of JSON Lines. A case with no `id` is known by its number, from 1.
    pub fn read_all(path: impl AsRef<Path>) -> Result<Vec<Self>> {
        let path = path.as_ref();
        Self::parse_all(std::fs::read(path).map_err(at(path))?).map_err(at(path))
    }

    /// Like [`read_all`](Self::read_all), for a file's content.
    pub fn parse_all(text: impl AsRef<[u8]>) -> Result<Vec<Self>> {
        let (mut cases, mut lines) = (Vec::new(), HashMap::new());
        for record in files::records::<JsonCase>(text.as_ref())? {
            let (line, mut case) = record?;
            if case.id.is_empty() {
                case.id = (cases.len() + 1).to_string();
            }
            if let Some(first) = lines.insert(case.id.clone(), line) {
                return Err(invalid(format!("line {line}: line {first} has the id {:?}", case.id)));
            }
            let typed = Self::from_json(case);
            cases.push(typed.map_err(|why| why.with_context(format!("line {line}")))?);
        }
        Ok(cases)
    }

    fn from_json(case: JsonCase) -> Result<Self> {
        let Case { id, input, expected, calls, never, metadata } = case;
        let expected = match expected {
            // Tables are exported with `null` for an empty cell.
            Some(Value::Null) => O::deserialize(Value::Null).ok(),
            other => other.map(|expected| typed("expected", expected)).transpose()?,
        };
        Ok(Self { id, input: typed("input", input)?, expected, calls, never, metadata })
    }

    /// A case that expects what a run did: its calls and its answer. A run that gave no answer
    /// gives only its input.
    pub fn from_trace(id: impl Into<String>, trace: &Trace) -> Result<Self> {
        let attempts = || trace.attempts.iter().filter_map(|last| last.steps.split_first());
        let (first, _) = attempts().next().ok_or_else(|| invalid("the trace is empty"))?;
        if first.input.lines().any(|line| line == "[image]") {
            return Err(invalid("the run's input has a picture, which a trace does not keep"));
        }
        let mut case = Self::new(id, from_text::<I>("input", &first.input)?);
        if let Some((run, steps)) = attempts().find(|(run, _)| run.status == Status::Done) {
            case.expected = Some(from_text("output", &run.output)?);
            let calls = steps.iter().filter(|step| step.kind == Kind::Tool);
            case.calls =
                Some(in_order(calls.map(|step| (path(step), expected_call(step))).collect()));
        }
        Ok(case)
    }
}

fn path(step: &Step) -> Vec<u32> {
    step.path.split('.').filter_map(|index| index.parse().ok()).collect()
}

fn expected_call(step: &Step) -> ExpectedCall {
    let mut call = ToolCall::new(&step.name, Value::Null);
    call.arguments.clone_from(&step.input);
    let arguments = call.parse_arguments().and_then(serde_json::from_value).unwrap_or_default();
    ExpectedCall { name: call.name, arguments }
}

fn typed<T: DeserializeOwned>(field: &str, value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let why = brief(&error.to_string(), 400);
        invalid(format!("`{field}` does not fit the agent's type: {why}"))
    })
}

/// A trace has text as it is, and anything else as JSON.
fn from_text<T: DeserializeOwned>(field: &str, text: &str) -> Result<T> {
    let json = text.parse::<Value>().ok().filter(|json| !json.is_string());
    let as_json = json.as_ref().and_then(|json| T::deserialize(json).ok());
    as_json.map_or_else(|| typed(field, text.into()), Ok).or_else(|_| match json {
        // A model gives an answer that is no object as `{"value": ..}`.
        Some(Value::Object(mut wrapper)) if wrapper.keys().eq(["value"]) => {
            typed(field, wrapper.remove("value").unwrap_or_default())
        }
        Some(json) => typed(field, json),
        None => typed(field, Value::Null).or_else(|_| typed(field, text.into())),
    })
}

impl<I: Serialize, O: Serialize> Case<I, O> {
    /// Adds the case to a file of JSON Lines, which is made if need be. An id that the file has is
    /// refused.
    pub fn append_to(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let mut content = files::read_if_there(path)?.unwrap_or_default();
        if JsonCase::parse_all(&content).map_err(at(path))?.iter().any(|case| case.id == self.id) {
            return Err(at(path)(invalid(format!("it has a case {:?} already", self.id))));
        }
        if content.last().is_some_and(|&byte| byte != b'\n') {
            content.push(b'\n');
        }
        serde_json::to_writer(&mut content, self)?;
        content.push(b'\n');
        files::replace(path, &content)
    }

    pub(crate) fn to_json(&self) -> Result<JsonCase> {
        let json = serde_json::to_value(self).and_then(serde_json::from_value);
        json.map_err(|why| invalid(format!("the case {:?} cannot be stored: {why}", self.id)))
    }
}
