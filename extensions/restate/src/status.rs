//! Where a run stands.

use amphi_core::{RunId, Wait};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the `status` handler gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The id in the run's events and idempotency keys.
    pub run: RunId,
    /// Where it stands.
    pub phase: Phase,
    /// How many steps the journal has.
    pub steps: usize,
    /// What it waits for.
    pub waits: Vec<Wait>,
    /// Why it failed, or is retrying.
    pub error: Option<amphi_core::Error>,
    /// Its answer.
    pub output: Option<Value>,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// A worker has it, or soon will.
    Running,
    /// It is suspended until a person answers, a signal comes or its time is up.
    Waiting,
    /// The model is out of reach or the code has changed, and it will be tried again.
    Retrying,
    /// It ended with an answer.
    Done,
    /// It ended with an error, or was cancelled.
    Failed,
}
