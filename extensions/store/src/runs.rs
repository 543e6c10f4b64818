//! Runs as a store lists them.

use std::fmt;

use amphi_core::journal::{Entry, Start};
use amphi_core::serde_json::Value;
use amphi_core::{Error, ErrorKind, Message, Result, RunId, Wait};
use serde::{Deserialize, Serialize};

use crate::state::{Phase, RunState};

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
    /// What [`Run::tenant`](amphi_core::Run::tenant) was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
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
    /// When a worker will take it, if that needs no answer.
    pub due_ms: Option<u64>,
    /// Its place in the store's order, for [`RunFilter::after`].
    pub number: u64,
}

impl RunInfo {
    /// A run whose entry at the empty path is `start`, with the waits that its entries hold open.
    /// The store fills in its number, and when it began and changed.
    pub fn new(
        id: RunId,
        start: &Entry,
        state: RunState,
        mut waits: Vec<Wait>,
        has_owner: bool,
        now_ms: u64,
    ) -> Result<Self> {
        let unreadable = || Error::new(ErrorKind::Journal, format!("run {id} cannot be read"));
        let Start { input, session, context, tenant, .. } = start.start().ok_or_else(unreadable)?;
        let RunState { phase, detail, due_ms, .. } = state;
        waits.retain(|_| !phase.is_final());
        waits.sort_by(|a, b| a.step.cmp(&b.step));
        let status = match phase {
            _ if has_owner => Status::Running,
            Phase::Suspended if waits.is_empty() || due_ms.is_some_and(|due| due <= now_ms) => {
                Status::Ready
            }
            Phase::Suspended => Status::Waiting,
            Phase::Queued => Status::Queued,
            Phase::Running => Status::Interrupted,
            Phase::Retrying => Status::Retrying,
            Phase::Parked => Status::Parked,
            Phase::Done => Status::Done,
            Phase::Failed => Status::Failed,
            Phase::Cancelled => Status::Cancelled,
        };
        let due_ms = due_ms.filter(|_| !has_owner && !phase.is_finished());
        let (agent, (started_ms, updated_ms, number)) =
            (start.signature.name.clone(), Default::default());
        Ok(Self {
            id,
            agent,
            input,
            session,
            context,
            tenant,
            status,
            detail,
            waits,
            started_ms,
            updated_ms,
            due_ms,
            number,
        })
    }

    /// The error for a run that a store does not have.
    pub fn not_found(id: RunId) -> Error {
        Error::new(ErrorKind::Journal, format!("run {id} is not in the journal"))
    }
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It has not begun.
    Queued,
    /// A live process has it.
    Running,
    /// It is suspended until a person answers, a signal comes or its time is up.
    Waiting,
    /// It has got something that it waited for, and can be resumed.
    Ready,
    /// Its process died or dropped it. It can be resumed.
    Interrupted,
    /// It failed, and a worker will try again.
    Retrying,
    /// It kept failing, so no worker takes it until it is [retried](crate::Store::retry_run).
    Parked,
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
        matches!(self, Self::Queued | Self::Ready | Self::Interrupted)
    }

    /// Whether it is done, failed or cancelled.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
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
    /// Only those of this tenant.
    pub tenant: Option<String>,
    /// Only those that stand so.
    pub status: Option<Status>,
    /// Only those that wait for something.
    pub only_with_waits: bool,
    /// Only those after the run of this [number](RunInfo::number).
    pub after: Option<u64>,
    /// At most this many.
    pub limit: Option<usize>,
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

    /// Of these, the runs on this session.
    pub fn on_session(self, id: impl Into<String>) -> Self {
        Self { session: Some(id.into()), ..self }
    }

    /// Of these, the runs of this [tenant](amphi_core::Run::tenant).
    pub fn of_tenant(self, id: impl Into<String>) -> Self {
        Self { tenant: Some(id.into()), ..self }
    }

    /// Of these, the runs that stand so.
    pub fn with_status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Of these, the runs that wait for something.
    pub fn with_waits(self) -> Self {
        Self { only_with_waits: true, ..self }
    }

    /// The first `size` of these.
    pub fn limit(self, size: usize) -> Self {
        Self { limit: Some(size), ..self }
    }

    /// Of these, the runs after the one of this [number](RunInfo::number): the next page.
    pub fn after(self, number: u64) -> Self {
        Self { after: Some(number), ..self }
    }

    /// The phases that a run without an owner can be in, if it matches. A store can narrow its search by them.
    pub fn phases(&self) -> impl Iterator<Item = Phase> {
        Phase::all().filter(|phase| {
            let fits = |status| match status {
                Status::Running => false,
                Status::Waiting | Status::Ready => *phase == Phase::Suspended,
                Status::Interrupted => *phase == Phase::Running,
                status => status.to_string() == phase.name(),
            };
            self.status.is_none_or(fits) && !(self.only_unfinished && phase.is_finished())
        })
    }

    /// Whether `run` is one of those asked for, the limit aside.
    pub fn matches(&self, run: &RunInfo) -> bool {
        self.id.is_none_or(|id| id == run.id)
            && self.agent.as_ref().is_none_or(|agent| *agent == run.agent)
            && (self.session.is_none() || self.session == run.session)
            && (self.tenant.is_none() || self.tenant == run.tenant)
            && self.status.is_none_or(|status| status == run.status)
            && self.after.is_none_or(|number| number < run.number)
            && !(self.only_with_waits && run.waits.is_empty())
            && !(self.only_unfinished && run.status.is_finished())
    }
}
