//! What a journal stores about one step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use crate::engine::{DataCopy, Note};
use crate::values::{
    Decision, Error, ErrorKind, Need, Resolution, Result, Start, StepKind, StepPath, StepSignature,
    ToolOutput, Validator, Version, Wait,
};

/// What a journal knows about one step. A journal stores it as JSON, which carries a version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub(crate) format: Version<2>,
    /// What the step asked.
    pub signature: StepSignature,
    /// How far it got.
    pub stage: Stage,
    /// How long the run had worked, in all its attempts.
    pub(crate) worked_ms: u64,
    /// The session's data and its number of edits, if no earlier entry has them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) data: Option<DataCopy>,
    /// The run's notes that no earlier entry has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<Note>,
}

/// How far a step got.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// It has steps inside it, and may be entered again.
    Entered,
    /// It began, and must not begin again.
    Begun,
    /// It waits for a person.
    Waiting(Box<Wait>),
    /// It ended with this result.
    Finished(Box<RawValue>),
    /// It failed and the run with it, so a resume tries it afresh.
    Withdrawn,
    /// The body stopped waiting for it, as after a timeout, and went on. It never ends on a resume.
    Abandoned,
}

/// A run's entries, in order of position.
pub type Entries = BTreeMap<StepPath, Entry>;

impl Entry {
    /// What the agent began with, if this is the entry of an agent's start.
    pub fn start(&self) -> Option<Start> {
        let Stage::Finished(json) = &self.stage else { return None };
        (self.signature.kind == StepKind::Agent).then(|| serde_json::from_str(json.get()).ok())?
    }

    /// What the step waits for, if it does.
    pub fn wait(&self) -> Option<&Wait> {
        if let Stage::Waiting(wait) = &self.stage { Some(wait) } else { None }
    }

    /// Ends the wait of this id, or changes nothing. This is for journals to call.
    pub fn resolve(&mut self, id: &str, resolution: Resolution) -> Result<()> {
        fn finished(result: Result<impl Serialize>) -> Result<Stage> {
            Ok(Stage::Finished(to_raw_value(&result)?))
        }
        let wait = self.wait().filter(|wait| wait.id == id).ok_or_else(|| Wait::not_open(id))?;
        let is_tool = self.signature.kind == StepKind::Tool;
        self.stage = match (&wait.need, resolution) {
            (Need::Approval(_), Resolution::Approve(value)) => {
                finished(Ok(Decision::Approve { value }))?
            }
            (Need::Approval(_), Resolution::Deny(reason)) => finished(Ok(Decision::deny(reason)))?,
            (Need::Answer { .. }, Resolution::Answer(text)) => finished(Ok(text))?,
            (Need::Outcome { result_schema, .. }, Resolution::Succeeded(value)) => {
                match ToolOutput::from(fitted(value, result_schema.as_ref())?) {
                    output if is_tool => finished(Ok(output))?,
                    output => finished(Ok(output.to_string()))?,
                }
            }
            (Need::Outcome { .. }, Resolution::Failed(reason)) => {
                finished(Err::<(), _>(Error::new(ErrorKind::Tool, reason)))?
            }
            // A delegate would make other calls than those that the journal holds.
            (Need::Outcome { .. }, Resolution::Retry) if is_tool => Stage::Entered,
            (need, given) => {
                let why = format!("`{id}` waits for {need}, and {given:?} does not settle that");
                return Err(Error::new(ErrorKind::Config, why));
            }
        };
        Ok(())
    }
}

/// A result that the workflow could not read would fail every resume, so it is refused now.
fn fitted(result: Value, schema: Option<&Value>) -> Result<Value> {
    // Validators take objects. Inside one, a reference to the root would mean something else.
    let holder =
        schema.filter(|schema| !schema.to_string().contains(r##""$ref":"#""##)).map(|schema| {
            let definitions = schema.get("$defs").cloned().unwrap_or(json!({}));
            json!({
                "type": "object",
                "properties": { "result": schema },
                "required": ["result"],
                "$defs": definitions,
            })
        });
    let mut held = json!({ "result": result });
    if let Some(Ok(validator)) = holder.as_ref().map(Validator::for_object) {
        validator.check(&mut held).map_err(|why| {
            Error::new(ErrorKind::Config, format!("the tool does not return such a value: {why}"))
        })?;
    }
    Ok(held["result"].take())
}
