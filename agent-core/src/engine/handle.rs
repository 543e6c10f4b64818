//! Reaching a run from outside.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::Serialize;

use super::inbox::Inbox;
use super::stop::Stop;
use crate::values::{Error, ErrorKind, Message, Result, Signal, Wait};

/// Cancels or suspends a run, or sends it a message or a signal. Clones are cheap, and work from any task.
///
/// ```
/// # fn example(agent: amphi_core::Agent) {
/// let run = agent.run("Plan a trip.");
/// let handle = run.handle();
/// handle.send("Make it a cheap one.");
/// handle.cancel("the user has left");
/// # }
/// ```
#[derive(Clone, Default)]
pub struct RunHandle(pub(crate) Arc<Control>);

#[derive(Default)]
pub(crate) struct Control {
    pub stop: Stop<StopReason>,
    pub inbox: Inbox,
    /// Whether the run is to suspend in place of beginning another step.
    pub is_suspending: AtomicBool,
}

/// Why an agent's body does not get to its end.
#[derive(Clone)]
pub(crate) enum StopReason {
    /// It ends with this error, which may be a cancellation.
    Error(Error),
    /// All that is left of it waits for these.
    Suspended(Vec<Wait>),
    /// Its future or stream was dropped.
    Dropped,
}

impl StopReason {
    pub fn is_cancellation(&self) -> bool {
        matches!(self, Self::Error(error) if error.kind() == ErrorKind::Cancelled)
    }
}

impl RunHandle {
    /// Stops the run at once and for good: a stalled reply, async tools and open approvals are
    /// dropped. Its ending hooks still run, and its history stays valid.
    pub fn cancel(&self, reason: impl Into<String>) {
        self.fail(Error::new(ErrorKind::Cancelled, reason));
    }

    /// Adds a message to the conversation before the model's next turn. If no turn follows, the
    /// message ends the run's history unanswered. False if the run has already ended.
    pub fn send(&self, message: impl Into<Message>) -> bool {
        self.0.inbox.accept(message.into())
    }

    /// Sends a value to the workflow's [`signal`](crate::Record::signal) of this name. It is kept
    /// until the workflow asks for it.
    ///
    /// # Errors
    /// [`ErrorKind::Conflict`] if the run has ended or is suspended. A store can signal a suspended run.
    pub fn signal(&self, name: &str, value: impl Serialize) -> Result<()> {
        let is_accepted = self.0.inbox.accept_signal(Signal::new(name, value)?);
        is_accepted
            .then_some(())
            .ok_or_else(|| Error::new(ErrorKind::Conflict, "the run is no longer under way"))
    }

    /// Lets the steps under way finish, and then suspends the run, which can be resumed at once. A
    /// run without a journal goes on.
    pub fn suspend(&self) {
        self.0.is_suspending.store(true, Relaxed);
    }

    pub(crate) fn fail(&self, error: Error) {
        self.0.stop.request(StopReason::Error(error));
    }
}
