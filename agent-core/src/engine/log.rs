//! What the engine asks of a log of steps. The `replay` layer answers it from a journal.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use serde_json::value::RawValue;

use super::data::{DataCopy, Note};
use crate::values::{
    BoxFuture, Ending, Error, ErrorKind, Identity, MaybeSend, MaybeSync, Message, Need, News,
    Result, RunId, Signal, Start, StepPath, StepSignature, Usage, Wait,
};

/// The name of the entries that hold the messages that a turn has read.
pub(crate) const MAIL: &str = "messages";
/// The name of the entry that says that the body dropped the work around it.
pub(crate) const ABANDONED: &str = "abandoned";

/// Gives an attempt its log, and makes it the run's one owner.
pub(crate) trait LogSource: MaybeSend + MaybeSync {
    fn claim(&self, run: RunId) -> BoxFuture<'_, Result<Arc<dyn StepLog>>>;
}

/// The steps of one run, as one attempt sees them. An error of any method ends the attempt.
pub(crate) trait StepLog: MaybeSend + MaybeSync {
    /// What earlier attempts left that this one has not reached.
    fn earlier(&self) -> &dyn Earlier;

    /// Says that the steps at these positions, and those inside them, run side by side.
    fn fork(&self, branches: &[StepPath]);

    /// A workflow's branch is under way from this call until [`Self::leave`].
    fn enter_branch(&self, path: &StepPath);

    /// Fails if the body has come to `path` by another way than before, and left steps unreached.
    fn verify_reached(&self, path: &StepPath) -> Result<()>;

    /// A step is under way from this call until [`Self::leave`].
    fn enter(&self, path: &StepPath, asked: Identity) -> Result<Recall>;

    /// Stores how far a step that is under way has got.
    fn record<'a>(&'a self, path: &'a StepPath, record: Record) -> BoxFuture<'a, Result<()>>;

    /// `is_abandoned` says that the body dropped the step before its end, and goes on.
    fn leave(&self, path: &StepPath, is_abandoned: bool);

    /// Says that an answer rests on what failed or was abandoned inside `path`, so that no resume
    /// tries those steps again.
    fn settle<'a>(&'a self, path: &'a StepPath) -> BoxFuture<'a, Result<()>>;

    /// Stores what a step waits for. False if an earlier attempt already has.
    fn open_wait<'a>(
        &'a self,
        path: &'a StepPath,
        need: Need,
        due_ms: Option<u64>,
    ) -> BoxFuture<'a, Result<bool>>;

    /// A deadline drops the work at `path`. Its verdict will stand for that work, and until it is
    /// stored a resume must find each step as it was.
    fn cut_off(&self, path: &StepPath);

    fn keep_signal(&self, signal: Signal) -> BoxFuture<'_, Result<()>>;

    /// Waits for the store's next word about the run.
    fn news(&self) -> BoxFuture<'_, News>;

    /// Whether a step waits that the store may have an answer for, which only a new attempt can read.
    fn has_stale_waits(&self) -> bool;

    /// Is ready while the branch at `path` [is idle](Self::is_idle).
    fn poll_branch_idle(&self, path: &StepPath, cx: &mut Context<'_>) -> Poll<()>;

    /// The step around `path` that could not be entered again after a suspension, if there is one.
    fn unrepeatable_around(&self, path: &StepPath) -> Option<String>;

    /// Sets whether a step can do nothing more by itself.
    fn park(&self, path: &StepPath, is_parked: bool);

    /// Whether every step under way at `path` and inside it is parked.
    fn is_idle(&self, path: &StepPath) -> bool;

    /// Is ready, with what they wait for, once every step under way is parked.
    fn poll_idle(&self, cx: &mut Context<'_>) -> Poll<Vec<Wait>>;

    /// Ends the attempt, and frees the run.
    fn release(&self, ending: Ending) -> BoxFuture<'_, Result<()>>;
}

/// The entries of earlier attempts that this one has not reached.
pub(crate) trait Earlier {
    fn signature(&self, path: &StepPath) -> Option<StepSignature>;

    fn start(&self, path: &StepPath) -> Option<Start>;

    /// Whether there is one at `path` or inside it.
    fn has_within(&self, path: &StepPath) -> bool;

    /// How long earlier attempts worked at `path` and inside it.
    fn worked(&self, path: &StepPath) -> Duration;

    fn notes(&self) -> Vec<Note>;

    /// Takes the signals that no step has read.
    fn take_signals(&self) -> Vec<Signal>;

    /// The latest copy of the session's data at `path` or inside it.
    fn data_within(&self, path: &StepPath) -> Option<DataCopy>;

    /// The name of a call inside `path` that began, and has no result.
    fn unknown_within(&self, path: &StepPath) -> Option<String>;

    /// Fails if another step is at `path`. Otherwise gives any session data that the step stored.
    fn verify(&self, path: &StepPath, asked: &Identity) -> Result<Option<DataCopy>>;

    /// From now on a model's reply stands even if the conversation before it has changed.
    fn accept_other_history(&self);
}

/// What earlier attempts did with a step.
pub(crate) enum Recall {
    /// Nothing that keeps it from running now.
    Nothing,
    /// It began, must not begin again, and has no result.
    Unknown,
    /// It ended with this result.
    Finished(Box<RawValue>, Traces),
    /// The body stopped waiting for it, when the run had worked this long.
    Abandoned(Duration, Traces),
}

/// What a step that is not run again left in its run.
#[derive(Default)]
pub(crate) struct Traces {
    /// What the steps inside it spent.
    pub usage: Usage,
    /// The messages that were read inside it from the inbox of the agent around it.
    pub mail: Vec<Message>,
    pub data: Option<DataCopy>,
}

impl Traces {
    pub fn add_data(&mut self, copy: Option<DataCopy>) {
        self.data = self.data.take().into_iter().chain(copy).max_by_key(|(edits, _)| *edits);
    }
}

/// How far a step has got.
pub(crate) struct Record {
    /// `None` says that it is about to begin, and must not begin twice.
    pub result: Option<Box<RawValue>>,
    /// Whether the result is a failure that a later attempt could try again.
    pub may_retry: bool,
    pub data: Option<DataCopy>,
    pub notes: Vec<Note>,
}

/// Makes `error` one of the journal's, which leaves the run as it was.
pub(crate) fn journal_error(path: &StepPath, error: Error) -> Error {
    let place =
        if path.segments().is_empty() { "the start".into() } else { format!("step {path}") };
    error.with_context(format_args!("the journal, at {place}")).with_kind(ErrorKind::Journal)
}
