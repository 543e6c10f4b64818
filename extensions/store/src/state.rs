//! What a store keeps of a run beside its entries, and the rules by which that changes. Every
//! store uses these, so that they all agree on what is due.

use amphi_core::journal::{Ending, News};

/// A run's row in a store. Times are milliseconds since the Unix epoch, on the store's clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunState {
    /// How its last attempt left it.
    pub phase: Phase,
    /// The answer, the error or the reason for cancelling.
    pub detail: Option<String>,
    /// When a worker should take it, if nobody has it then.
    pub due_ms: Option<u64>,
    /// Whether an answer or a signal has come since it was last claimed.
    pub has_input: bool,
    /// The reason for a cancellation that no attempt has carried out yet.
    pub cancel: Option<String>,
    /// How many attempts in a row have failed without getting further.
    pub failures: u32,
    /// How many entries it had at the last of those.
    pub progress: u64,
}

/// How a run's last attempt left it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Phase {
    /// Only its start is stored.
    Queued,
    /// It wrote something, and has not ended.
    #[default]
    Running,
    /// It waits.
    Suspended,
    /// It failed, and a worker will try again.
    Retrying,
    /// It kept failing, and waits for somebody to look.
    Parked,
    /// With an answer.
    Done,
    /// With an error.
    Failed,
    /// For good.
    Cancelled,
}

const NAMES: [(Phase, &str); 8] = [
    (Phase::Queued, "queued"),
    (Phase::Running, "running"),
    (Phase::Suspended, "suspended"),
    (Phase::Retrying, "retrying"),
    (Phase::Parked, "parked"),
    (Phase::Done, "done"),
    (Phase::Failed, "failed"),
    (Phase::Cancelled, "cancelled"),
];

impl Phase {
    /// Every phase.
    pub fn all() -> impl Iterator<Item = Self> {
        NAMES.into_iter().map(|(phase, _)| phase)
    }

    /// The word that stores keep.
    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(phase, _)| *phase == self).map_or("", |(_, name)| name)
    }

    /// The phase of this word.
    pub fn named(word: &str) -> Option<Self> {
        Self::all().find(|phase| phase.name() == word)
    }

    /// Whether it is done, failed or cancelled.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }

    /// Whether nothing can take it further, so that its waits are over. A failed run can be resumed.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Cancelled)
    }
}

impl RunState {
    /// An attempt has claimed the run, and so has all its entries.
    pub fn claimed(&mut self) {
        self.has_input = false;
    }

    /// The attempt has written an entry.
    pub fn written(&mut self) {
        if self.cancel.is_none() {
            (self.phase, self.detail) = (Phase::Running, None);
        }
    }

    /// The attempt has ended.
    pub fn ended(&mut self, ending: &Ending, now_ms: u64) {
        let (phase, detail, due_ms) = match ending {
            Ending::Done(answer) => (Phase::Done, Some(answer.clone()), None),
            Ending::Cancelled(reason) => (Phase::Cancelled, Some(reason.clone()), None),
            _ if self.cancel.is_some() => return,
            Ending::Failed(error) => (Phase::Failed, Some(error.to_string()), None),
            Ending::Suspended { .. } if self.has_input => (Phase::Suspended, None, Some(now_ms)),
            Ending::Suspended { due_ms } => (Phase::Suspended, None, *due_ms),
            Ending::Queued => (Phase::Queued, None, Some(now_ms)),
            _ if self.phase == Phase::Running => return self.make_due(now_ms),
            _ => return,
        };
        *self = Self { phase, detail, due_ms, ..Self::default() };
    }

    /// A wait was answered, or a signal came.
    pub fn got_input(&mut self, now_ms: u64) {
        self.has_input = true;
        if self.phase == Phase::Suspended {
            self.make_due(now_ms);
        }
    }

    /// Cancels the run, unless it is done or cancelled. One more attempt is due, which takes no
    /// step, but saves the run's session and tells its hooks.
    pub fn cancel(&mut self, reason: &str, now_ms: u64) {
        if !self.phase.is_final() {
            (self.phase, self.detail, self.cancel) =
                (Phase::Cancelled, Some(reason.into()), Some(reason.into()));
            self.make_due(now_ms);
        }
    }

    /// Makes a run due that has failed, is parked or waits for its next try.
    pub fn retry(&mut self, now_ms: u64) {
        if matches!(self.phase, Phase::Failed | Phase::Parked | Phase::Retrying) {
            (self.phase, self.due_ms, self.failures) = (Phase::Retrying, Some(now_ms), 0);
        }
    }

    /// What the attempt that has the run must be told.
    pub fn news(&self) -> Option<News> {
        self.cancel.clone().map(News::Cancelled).or(self.has_input.then_some(News::Input))
    }

    fn make_due(&mut self, now_ms: u64) {
        self.due_ms = Some(self.due_ms.unwrap_or(now_ms).min(now_ms));
    }
}
