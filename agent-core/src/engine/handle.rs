//! Reaching a run from outside.

use std::sync::Arc;

use super::inbox::Inbox;
use super::stop::Stop;
use crate::values::{Error, ErrorKind, Message, Wait};

/// Cancels a run, or sends it a message. Clones are cheap, and work from any task.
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

    pub(crate) fn fail(&self, error: Error) {
        self.0.stop.request(StopReason::Error(error));
    }
}
