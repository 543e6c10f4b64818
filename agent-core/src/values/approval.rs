//! A request for approval, and its answer.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::decider::Decider;
use super::error::{Error, ErrorKind, Result};

/// Why approval is asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Question {
    /// A line for the person who decides.
    pub reason: String,
    /// Anything that helps them decide, such as a diff. It is null by default.
    pub data: Value,
}

impl Question {
    /// A question with more to show than its reason.
    pub fn with_data(reason: impl Into<String>, data: impl Into<Value>) -> Self {
        Self { reason: reason.into(), data: data.into() }
    }
}

impl<T: Into<String>> From<T> for Question {
    fn from(reason: T) -> Self {
        Self::with_data(reason, Value::Null)
    }
}

/// A call that waits for a [`Decision`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ApprovalRequest {
    /// Names this request among all runs, and again if its run is resumed.
    pub id: String,
    /// The call's id.
    pub call_id: String,
    /// The tool's name.
    pub tool: String,
    /// The arguments, as the tool gets them.
    pub arguments: Value,
    /// Why it is asked.
    #[serde(flatten)]
    pub question: Question,
}

/// The answer to an [`ApprovalRequest`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    /// The call may go ahead.
    Approve {
        /// A value for a tool that asked from inside.
        value: Option<Value>,
    },
    /// It may not.
    Deny {
        /// What the model is told.
        reason: String,
    },
}

impl Decision {
    /// Lets the call go ahead.
    pub fn approve() -> Self {
        Self::Approve { value: None }
    }

    /// Lets it go ahead, with a value for [`request_approval`](crate::ToolContext::request_approval).
    pub fn approve_with(value: impl Into<Value>) -> Self {
        Self::Approve { value: Some(value.into()) }
    }

    /// Stops the call, with a reason that the model sees.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self::Deny { reason: reason.into() }
    }

    /// Whether the call may go ahead.
    pub fn is_approved(&self) -> bool {
        matches!(self, Self::Approve { .. })
    }

    /// Says who decided, for events, traces and the journal. The model is not told.
    pub fn by(self, decider: impl Into<Decider>) -> Ruling {
        Ruling { decision: self, by: Some(decider.into()) }
    }
}

/// A [`Decision`], and who made it. [`Decision::by`] gives one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ruling {
    /// The answer.
    #[serde(flatten)]
    pub decision: Decision,
    /// Who gave it. A journal from an earlier release does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<Decider>,
}

impl Ruling {
    pub(crate) fn into_result(self) -> Result<Option<Value>> {
        match self.decision {
            Decision::Approve { value } => Ok(value),
            Decision::Deny { reason } => {
                let why = format!("the call was denied: {reason}");
                Err(Error::new(ErrorKind::Denied, why).with_decider(self.by))
            }
        }
    }
}
