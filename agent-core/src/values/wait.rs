//! What a suspended run waits for, and the answers that let it go on.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::approval::{ApprovalRequest, Decision, Ruling};
use super::error::{Error, ErrorKind, Result};
use super::id::{RunId, StepPath};
use super::schema::Validator;
use super::signal::Signal;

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
    /// When the run goes on without an answer, in milliseconds since the Unix epoch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub due_ms: Option<u64>,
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
    /// Only that time passes, until the wait's `due_ms`.
    Time,
    /// A [`Signal`].
    Signal {
        /// Its name.
        name: String,
        /// The JSON Schema of its value.
        schema: Value,
        /// Why one that came early was passed over, if one was.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        passed_over: Option<String>,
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
    /// Lets a call go ahead or stops it, and says who decided.
    Ruling(Ruling),
}

impl From<Ruling> for Resolution {
    fn from(ruling: Ruling) -> Self {
        Self::Ruling(ruling)
    }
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

    /// Fails if its deadline has passed, after which no answer counts.
    pub fn check_in_time(&self, now_ms: u64) -> Result<()> {
        let late =
            || Error::new(ErrorKind::Conflict, format!("the deadline of `{}` has passed", self.id));
        self.due_ms.filter(|due| *due <= now_ms).map_or(Ok(()), |_| Err(late()))
    }

    /// Fails if `waits` ask for a signal of this name, and none of them for such a value.
    pub fn check_signal(waits: &[Self], signal: &Signal) -> Result<()> {
        let checks = waits.iter().filter_map(|wait| match &wait.need {
            Need::Signal { name, schema, .. } if *name == signal.name => {
                Some(fitted(signal.value.clone(), Some(schema)).map(drop))
            }
            _ => None,
        });
        let checked = checks.reduce(Result::or).unwrap_or(Ok(()));
        checked.map_err(|why| {
            why.with_context(format_args!("the run waits for another kind of `{}`", signal.name))
        })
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
            Self::Time => f.write_str("a point in time"),
            Self::Signal { name, passed_over: None, .. } => write!(f, "the signal `{name}`"),
            Self::Signal { name, passed_over: Some(why), .. } => {
                write!(f, "the signal `{name}` (one did not fit: {why})")
            }
        }
    }
}

/// The value as `schema` takes it. One that a workflow could not read is refused before it is stored.
pub(crate) fn fitted(value: Value, schema: Option<&Value>) -> Result<Value> {
    // Validators take objects. Inside one, a reference to the root would mean something else.
    let holder = schema.filter(|schema| !schema.to_string().contains(r##""$ref":"#""##)).map(|schema| {
        let definitions = schema.get("$defs").cloned().unwrap_or(json!({}));
        json!({"type": "object", "properties": { "value": schema }, "required": ["value"], "$defs": definitions})
    });
    let mut held = json!({ "value": value });
    if let Some(Ok(validator)) = holder.as_ref().map(Validator::for_object) {
        validator.check(&mut held).map_err(|why| Error::new(ErrorKind::Config, why))?;
    }
    Ok(held["value"].take())
}
