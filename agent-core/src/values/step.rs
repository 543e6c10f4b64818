//! What a step is known by, and how an attempt at a run ends.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::error::Error;

/// The sorts of step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum StepKind {
    /// A request to a model.
    Model,
    /// A call of a tool.
    Tool,
    /// A request for approval.
    Approval,
    /// A question to a person.
    Human,
    /// A closure whose value is recorded.
    Recorded,
    /// A think unit that a [`Delegate`](crate::Delegate) works on.
    Delegation,
    /// A summary of the older part of a conversation.
    Compaction,
    /// A wait for a point in time, or a part of a workflow that has a deadline.
    Timer,
    /// A wait for a signal.
    Signal,
    /// One of a workflow's branches. It has no entry of its own.
    Branch,
    /// The start of the run, or of an agent nested in it.
    Agent,
}

/// What a step asks. With its path, this is the step's identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StepSignature {
    /// The sort of step.
    pub kind: StepKind,
    /// The tool, channel, label or agent. It is empty for a model.
    pub name: String,
    /// A hash of the arguments or the request that is the same in every process.
    pub fingerprint: u64,
    /// The start of what was hashed, for people to read. It is no part of the identity.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub about: String,
}

impl fmt::Display for StepSignature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = if self.name.is_empty() { String::new() } else { format!(" `{}`", self.name) };
        f.write_str(format!("{:?}{name} {}", self.kind, self.about).trim_end())
    }
}

/// A step's signature, as it is compared with a journal's.
#[derive(Clone)]
pub(crate) struct Identity {
    pub signature: StepSignature,
    /// The fingerprint that this step has in an entry of format 1. `None` accepts any.
    pub v1_fingerprint: Option<u64>,
    /// Whether the step may run again after it has failed or was cut off.
    pub is_repeatable: bool,
}

impl Identity {
    pub fn new(kind: StepKind, name: &str, fingerprint: u64, about: &str) -> Self {
        const ABOUT_BYTES: usize = 200;
        let start = &about[..about.floor_char_boundary(ABOUT_BYTES)];
        let about = format!("{start}{}", if start.len() < about.len() { "…" } else { "" });
        let signature = StepSignature { kind, name: name.into(), fingerprint, about };
        Self { signature, v1_fingerprint: Some(fingerprint), is_repeatable: true }
    }

    pub fn in_v1(self, fingerprint: u64) -> Self {
        Self { v1_fingerprint: Some(fingerprint), ..self }
    }
}

/// How one attempt at a run ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Ending {
    /// With this answer.
    Done(String),
    /// With this error.
    Failed(Error),
    /// On request, for this reason.
    Cancelled(String),
    /// It waits.
    Suspended {
        /// When it can go on without an answer, in milliseconds since the Unix epoch.
        due_ms: Option<u64>,
    },
    /// Only its start was stored, for a worker to take it up.
    Queued,
    /// It was dropped, or could not use the journal, which says nothing of the run itself.
    Interrupted,
}

/// What has happened to a run in its store while an attempt has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum News {
    /// A wait was answered, or a signal came.
    Input,
    /// It was cancelled, for this reason.
    Cancelled(String),
}
