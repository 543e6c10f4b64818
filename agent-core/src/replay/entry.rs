//! What a journal stores about one step.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::engine::{DataCopy, Note};
use crate::values::{
    Decider, Decision, Error, ErrorKind, Need, Resolution, Result, Signal, Start, StepKind,
    StepPath, StepSignature, ToolOutput, Version, Wait, fitted,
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
    /// It waits for a person, a signal or a time.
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
    /// The entry that keeps a signal, at the signal's own path, until its run reads it.
    pub fn of_signal(signal: &Signal) -> Result<Self> {
        let signature = StepSignature {
            kind: StepKind::Signal,
            name: signal.name.clone(),
            fingerprint: 0,
            about: String::new(),
        };
        let stage = Stage::Finished(to_raw_value(&Ok::<_, Error>(signal))?);
        Ok(Self {
            format: Version::default(),
            signature,
            stage,
            worked_ms: 0,
            data: None,
            notes: Vec::new(),
        })
    }

    /// The signal that this entry keeps, or that its step has read.
    pub fn signal(&self) -> Option<Signal> {
        let Stage::Finished(json) = &self.stage else { return None };
        let read = || serde_json::from_str::<Result<Signal>>(json.get()).ok()?.ok();
        (self.signature.kind == StepKind::Signal).then(read)?
    }

    /// Whether the waits inside this step are over. One can end without the answer that it waited
    /// for, as when its deadline passes or a guard now refuses it.
    pub fn closes_inner_waits(&self) -> bool {
        matches!(self.stage, Stage::Finished(_) | Stage::Abandoned)
            && self.signature.kind != StepKind::Agent
    }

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
                finished(Ok(Decision::Approve { value }.by(Decider::Application)))?
            }
            (Need::Approval(_), Resolution::Deny(reason)) => {
                finished(Ok(Decision::deny(reason).by(Decider::Application)))?
            }
            (Need::Approval(_), Resolution::Ruling(ruling)) => finished(Ok(ruling))?,
            (Need::Answer { .. }, Resolution::Answer(text)) => finished(Ok(text))?,
            (Need::Outcome { result_schema, .. }, Resolution::Succeeded(value)) => {
                match ToolOutput::from(
                    fitted(value, result_schema.as_ref())
                        .map_err(|why| why.with_context("the tool does not return such a value"))?,
                ) {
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
