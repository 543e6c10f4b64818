//! How far a run got before the error that ended it.

use super::error::Error;
use super::message::Message;
use super::response::Usage;
use super::wait::Wait;

pub(crate) struct Progress {
    pub messages: Vec<Message>,
    pub usage: Usage,
    pub partial_text: String,
    pub waits: Vec<Wait>,
}

impl Error {
    pub(crate) fn with_progress(self, progress: Progress) -> Self {
        self.attach(progress)
    }

    /// The conversation up to the failure. Every call in it has a result.
    pub fn messages(&self) -> &[Message] {
        self.attached::<Progress>().map_or(&[], |progress| &progress.messages)
    }

    /// What the run waits for. It is empty unless the run is suspended.
    pub fn waits(&self) -> &[Wait] {
        self.attached::<Progress>().map_or(&[], |progress| &progress.waits)
    }

    /// What the run used before it failed.
    pub fn usage(&self) -> Usage {
        self.attached::<Progress>().map(|progress| progress.usage).unwrap_or_default()
    }

    /// The text of the reply that was streaming when the run ended.
    pub fn partial_text(&self) -> &str {
        self.attached::<Progress>().map_or("", |progress| &progress.partial_text)
    }
}
