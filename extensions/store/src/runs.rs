//! Runs as a store lists them.

use std::fmt;

use amphi_core::journal::{Entry, Start};
use amphi_core::serde_json::Value;
use amphi_core::{Error, ErrorKind, Message, Result, RunId, Wait};
use serde::Serialize;

/// A run in a [`Store`](crate::Store).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunInfo {
    /// What to give [`Agent::resume`](amphi_core::Agent::resume).
    pub id: RunId,
    /// The agent's name.
    pub agent: String,
    /// The input, as a message.
    pub input: Message,
    /// The id of its session.
    pub session: Option<String>,
    /// What [`Run::context`](amphi_core::Run::context) was given, or null.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub context: Value,
    /// Where it stands.
    pub status: Status,
    /// The answer, the error or the reason for cancelling.
    pub detail: Option<String>,
    /// What it waits for.
    pub waits: Vec<Wait>,
    /// When it began, in milliseconds since the Unix epoch.
    pub started_ms: u64,
    /// When it last changed.
    pub updated_ms: u64,
}

impl RunInfo {
    /// A run whose entry at the empty path is `start`. The store fills in the other fields.
    pub fn new(id: RunId, start: &Entry, status: Status) -> Result<Self> {
        let unreadable = || Error::new(ErrorKind::Journal, format!("run {id} cannot be read"));
        let Start { input, session, context, .. } = start.start().ok_or_else(unreadable)?;
        let (agent, (detail, waits, started_ms, updated_ms)) =
            (start.signature.name.clone(), Default::default());
        Ok(Self {
            id,
            agent,
            input,
            session,
            context,
            status,
            detail,
            waits,
            started_ms,
            updated_ms,
        })
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// A live process has it.
    Running,
    /// It is suspended until a person answers.
    Waiting,
    /// It has its answers, and can be resumed.
    Ready,
    /// Its process died or dropped it. It can be resumed.
    Interrupted,
    /// It ended with an answer.
    Done,
    /// It ended with an error. A resume tries the last step again, where that is safe.
    Failed,
    /// It was cancelled, and cannot be resumed.
    Cancelled,
}

impl Status {
    /// Whether the run only needs a process to [resume](amphi_core::Agent::resume) it.
    pub fn is_due(self) -> bool {
        matches!(self, Self::Ready | Self::Interrupted)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

/// Which runs to list. The default is all of them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunFilter {
    /// Only the run of this id.
    pub id: Option<RunId>,
    /// Only those of the agent of this name.
    pub agent: Option<String>,
    /// Only those on this session.
    pub session: Option<String>,
    /// Only those that are not done, failed or cancelled.
    pub only_unfinished: bool,
}

impl RunFilter {
    /// The run of this id.
    pub fn id(id: RunId) -> Self {
        Self { id: Some(id), ..Self::default() }
    }

    /// The runs that have not ended.
    pub fn unfinished() -> Self {
        Self { only_unfinished: true, ..Self::default() }
    }

    /// Of these, the runs of the agent with this [name](amphi_core::Agent::journal_name).
    pub fn of_agent(self, name: impl Into<String>) -> Self {
        Self { agent: Some(name.into()), ..self }
    }

    /// Whether `run` is one of those asked for.
    pub fn matches(&self, run: &RunInfo) -> bool {
        let has_ended = matches!(run.status, Status::Done | Status::Failed | Status::Cancelled);
        self.id.is_none_or(|id| id == run.id)
            && self.agent.as_ref().is_none_or(|agent| *agent == run.agent)
            && (self.session.is_none() || self.session == run.session)
            && !(self.only_unfinished && has_ended)
    }
}
