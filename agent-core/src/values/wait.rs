//! What a suspended run waits for, and the answers that let it go on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::approval::{ApprovalRequest, Decision};
use super::error::{Error, ErrorKind};
use super::id::{RunId, StepPath};

/// One thing that a suspended run waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait {
    /// Names this very question. If what is asked changes, it is asked again under a new id.
    pub id: String,
    /// The run.
    pub run: RunId,
    /// The step that waits.
    pub step: StepPath,
    /// What is needed.
    pub need: Need,
}

/// What a [`Wait`] needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Need {
    /// A [`Decision`] on a call.
    Approval(Arc<ApprovalRequest>),
    /// A [`Resolution::Answer`].
    Answer {
        /// The channel's name.
        channel: String,
        /// The question.
        prompt: String,
    },
    /// Word of what became of a call that began, and has no result.
    Outcome {
        /// The tool or delegate.
        name: String,
        /// The call's arguments.
        arguments: Value,
        /// The key that the call had, by which the other side may know it.
        idempotency_key: String,
        /// The JSON Schema of what the tool returns, if it has one.
        result_schema: Option<Value>,
    },
}

/// What ends a [`Wait`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Resolution {
    /// Lets a call go ahead, with any value for a tool that asked from inside.
    Approve(Option<Value>),
    /// Stops a call, with a reason that the model sees.
    Deny(String),
    /// Answers a question.
    Answer(String),
    /// The call of unknown outcome took effect, and this is what its tool would have returned.
    Succeeded(Value),
    /// The call of unknown outcome failed, for this reason.
    Failed(String),
    /// The call of unknown outcome had no effect, and may run again.
    Retry,
}

impl From<Decision> for Resolution {
    fn from(decision: Decision) -> Self {
        match decision {
            Decision::Approve { value } => Self::Approve(value),
            Decision::Deny { reason } => Self::Deny(reason),
        }
    }
}

impl Wait {
    /// The error for an answer to a wait that is unknown, answered or outdated.
    pub fn not_open(id: &str) -> Error {
        Error::new(ErrorKind::Conflict, format!("nothing waits under the id `{id}`"))
    }
}

impl std::fmt::Display for Need {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Approval(call) => write!(f, "approval of `{}` {}", call.tool, call.arguments),
            Self::Answer { prompt, .. } => write!(f, "an answer to {prompt:?}"),
            Self::Outcome { name, arguments, .. } => {
                write!(f, "the outcome of `{name}` {arguments}, which is unknown")
            }
        }
    }
}
