//! Whether a value may stand in for a failed step's result.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::RunContext;
use crate::steps::{Lookup, Tool, ToolSet, invalid_arguments};
use crate::values::{
    BoxFuture, Error, ErrorKind, Evidence, Passage, Result, Source, ToolSpec, Validator, Wanted,
    catch_panic, lock, maybe_sync, trace,
};

pub(super) type ValueCheck = maybe_sync!(Fn(&Value, RunContext) -> BoxFuture<'static, Result<()>>);

/// What a workflow demands of one step's recovered value.
#[derive(Clone, Default)]
pub(super) struct Demands {
    pub checks: Vec<Arc<ValueCheck>>,
    /// Whether a model may compute or judge it, with no evidence.
    pub may_judge: bool,
}

/// A value that has passed. It is stored, so that a resume does not judge it again.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Accepted {
    pub value: Value,
    #[serde(rename = "rests_on")]
    pub evidence: Vec<Evidence>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipe: Option<String>,
}

/// Judges the values that are offered for one failed step.
pub(super) struct Examiner {
    pub wanted: Wanted,
    pub demands: Demands,
    pub tools: ToolSet,
    /// The schema of `{"value": ..}`.
    pub holder: Value,
    pub decodes: fn(&Value) -> Result<(), String>,
    /// What the recovery has seen, apart from its own calls.
    pub seen: Mutex<Vec<Passage>>,
    pub lookups: Arc<Mutex<Vec<Lookup>>>,
}

impl Examiner {
    /// Gives the value as the step's type takes it.
    pub fn validate(&self, value: Value) -> Result<Value> {
        let mut held = json!({ "value": value });
        let checked = Validator::for_object(&self.holder)?.check(&mut held);
        checked
            .and_then(|()| (self.decodes)(&held["value"]))
            .map(|()| held["value"].take())
            .map_err(invalid_arguments)
    }

    /// Runs the workflow's own checks.
    pub async fn check(&self, value: &Value, run: &RunContext) -> Result<()> {
        for check in &self.demands.checks {
            let failed = |why| {
                Error::new(
                    ErrorKind::Tool,
                    format!("the value did not pass the workflow's check: {why}"),
                )
            };
            catch_panic(check(value, run.clone()))
                .await
                .map_err(failed)?
                .map_err(|why| failed(why.to_string()))?;
        }
        Ok(())
    }

    /// The evidence for `value`, or the reason why it has none.
    pub fn trace(&self, value: &Value) -> Result<Vec<Evidence>, String> {
        let looked_up = lock(&self.lookups).clone().into_iter().rev().map(
            |Lookup { step, call, text, is_error }| {
                // A tool that returns text may return anything, but a typed result is what the tool says.
                let is_typed = |spec: &&ToolSpec| {
                    spec.output_schema.as_ref().is_some_and(|schema| schema["type"] != "string")
                };
                let typed = self.tools.get(&call.name).map(Tool::spec).filter(is_typed);
                let origin = typed.map(|spec| format!("{} {}", spec.name, spec.description));
                let arguments = call.parse_arguments().unwrap_or_default();
                Passage {
                    source: Source::Call(step),
                    text,
                    is_failure: is_error,
                    arguments,
                    origin,
                }
            },
        );
        let mut passages = lock(&self.seen).clone();
        // The error comes first, and then what is newest.
        passages.splice(1..1, looked_up);
        trace(value, &self.wanted, &passages).or_else(|why| match self.demands.may_judge {
            true => Ok(vec![Evidence::word_of(Source::Judgement)]),
            false => Err(why),
        })
    }
}
