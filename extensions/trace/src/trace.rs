//! A run as people read it.

use amphi_core::{Error, Finish, RunId, State, Usage};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use crate::request::{Requests, Sent};

/// What happened in one run. `Display` prints it as a [tree](Self::tree).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Trace {
    /// The run.
    pub run_id: RunId,
    /// The first attempt, and then one for each time that the run was resumed.
    pub attempts: Vec<Attempt>,
}

impl Trace {
    /// The steps of all attempts.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.attempts.iter().flat_map(|attempt| &attempt.steps)
    }
}

impl Serialize for Trace {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Trace", 6)?;
        fields.serialize_field("run_id", &self.run_id)?;
        fields.serialize_field("status", &self.status())?;
        fields.serialize_field("usage", &self.usage())?;
        fields.serialize_field("cost", &self.usage().cost())?;
        fields.serialize_field("duration_ms", &self.duration_ms())?;
        fields.serialize_field("attempts", &self.attempts)?;
        fields.end()
    }
}

/// One pass over a run's body.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// When it began, in milliseconds since the Unix epoch.
    pub started_ms: u64,
    /// The agent's state machine as Mermaid, unless a bare [listener](crate::Recorder::listener) recorded it.
    pub diagram: Option<String>,
    /// The tokens and calls of this attempt alone, without those that it replayed.
    pub usage: Usage,
    /// Whether it failed before it did anything, because another worker had the run or the journal
    /// refused it. Such an attempt says nothing about the run.
    pub is_turned_away: bool,
    /// The run itself, and then its steps. Each is followed by the steps inside it.
    pub steps: Vec<Step>,
    /// The usage of the whole run, as this attempt's ending gave it.
    #[serde(skip)]
    pub(crate) total: Option<Usage>,
    #[serde(flatten)]
    pub(crate) requests: Requests,
}

impl Attempt {
    /// How it ended.
    pub fn status(&self) -> Status {
        self.steps.first().map_or(Status::Unfinished, |run| run.status)
    }

    /// All that one of its model calls was sent, in order. It is `None` for other steps, for calls
    /// that asked no model, and in a trace of format version 1.
    pub fn request(&self, step: &Step) -> Option<Vec<Sent<'_>>> {
        step.request.map(|number| self.requests.whole(number))
    }
}

/// One row of a trace.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Step {
    /// Its position in the run, such as `2.0`. A [`Kind::Moment`] has its agent's.
    pub path: String,
    /// How many steps it is inside.
    pub depth: usize,
    /// What sort of step it is.
    pub kind: Kind,
    /// The agent's, model's, tool's or channel's name.
    pub name: String,
    /// How it ended.
    pub status: Status,
    /// False if it was refused or still waits for approval, or if its result came from the journal or a hook.
    pub ran: bool,
    /// Whether a resumed run took its result from the journal.
    pub replayed: bool,
    /// Milliseconds from the attempt's start.
    pub start_ms: u64,
    /// How long it took or, if it is unfinished, was seen to go on. It includes `waited_ms`.
    pub duration_ms: u64,
    /// How long a call waited for its approval before it ran.
    pub waited_ms: u64,
    /// How long a model took to send the first piece of its reply.
    pub first_token_ms: Option<u64>,
    /// The input, prompt, arguments or question.
    pub input: String,
    /// The answer or result.
    pub output: String,
    /// Why it failed.
    pub error: Option<Error>,
    /// The tokens and cost of a model call, with its tries that broke off, or of a delegate.
    pub usage: Option<Usage>,
    /// The model that answered. After a fallback it is not the one that was asked.
    pub answered_by: Option<String>,
    /// Who approved, denied or refused it, where that is known.
    pub decided_by: Option<String>,
    /// What stands out about it, such as `cut off`, `retried` or `hook`.
    pub marks: Vec<&'static str>,
    /// Why a model's reply ended.
    pub finish: Option<Finish>,
    /// An agent's moves between states.
    pub transitions: Vec<Transition>,
    /// Reasoning, retries, progress, hooks and the like.
    pub notes: Vec<Note>,
    /// The number of a model call's request in its attempt.
    pub(crate) request: Option<usize>,
    /// How many of the attempt's steps began before it.
    #[serde(skip)]
    pub(crate) number: usize,
}

/// What sort of thing a [`Step`] is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// The run itself, or a nested agent.
    #[default]
    Agent,
    /// A request to a model.
    Model,
    /// A call of a tool.
    Tool,
    /// The wait for a decision on a call.
    Approval,
    /// A question to a person.
    Human,
    /// An agent's search for the result of a failed step.
    Recovery,
    /// The summarising of older messages.
    Compaction,
    /// Something that takes no time: a takeover, a handoff, a change of control or an incoming message.
    Moment,
}

impl Kind {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Agent => "agent",
            Self::Model => "model",
            Self::Tool => "tool",
            Self::Approval => "approval",
            Self::Human => "human",
            Self::Recovery => "recovery",
            Self::Compaction => "compaction",
            Self::Moment => "moment",
        }
    }
}

/// How a [`Step`] ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It gave a result.
    Done,
    /// It gave an error.
    Failed,
    /// A person or a guard said no.
    Denied,
    /// The run was cancelled.
    Cancelled,
    /// The run waits in its journal, and can be resumed.
    Suspended,
    /// No ending was recorded: it is still going on, or was cut short.
    #[default]
    Unfinished,
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.label())
    }
}

impl Status {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Denied => "denied",
            Self::Cancelled => "cancelled",
            Self::Suspended => "suspended",
            Self::Unfinished => "unfinished",
        }
    }

    /// The status of a step with no ending of its own, inside one that ended like this.
    pub(crate) fn of_unended_step(self) -> Self {
        if matches!(self, Self::Cancelled | Self::Suspended) { self } else { Self::Unfinished }
    }

    pub(crate) fn of(error: &Error) -> Self {
        use amphi_core::ErrorKind;
        match error.kind() {
            ErrorKind::Cancelled => Self::Cancelled,
            ErrorKind::Suspended => Self::Suspended,
            ErrorKind::Denied | ErrorKind::Refused => Self::Denied,
            _ => Self::Failed,
        }
    }
}

/// A move of an agent's state machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Transition {
    /// Milliseconds from the attempt's start.
    pub at_ms: u64,
    /// The state before.
    pub from: State,
    /// The state after.
    pub to: State,
    /// The step that it led to, as an index into the attempt's steps. An ending leads to its agent.
    pub step: usize,
}

/// A detail of a [`Step`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Note {
    /// Milliseconds from the attempt's start.
    pub at_ms: u64,
    /// What it is, such as `retry` or `reasoning`.
    pub label: String,
    /// The detail itself.
    pub text: String,
}
