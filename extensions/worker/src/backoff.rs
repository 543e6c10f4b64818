//! How long a run that has failed waits, and when it is parked.

use std::time::Duration;

use amphi_core::{Error, ErrorKind};
use amphi_store::{Phase, RunState};

const LONGEST_DELAY: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Backoff {
    pub retries: u32,
    pub first_delay: Duration,
}

impl Backoff {
    /// The wait after this many failures in a row. Runs that failed together come back apart.
    pub fn delay(self, failures: u32) -> Duration {
        let doubled = self.first_delay.saturating_mul(1 << failures.saturating_sub(1).min(31));
        let delay = doubled.min(LONGEST_DELAY.max(self.first_delay));
        delay.saturating_add(delay / 1024 * fastrand::u32(..256))
    }

    /// The number of failures in a row, with one more for a run that has this many entries.
    pub fn count(state: &RunState, progress: u64) -> u32 {
        if progress > state.progress { 1 } else { state.failures.saturating_add(1) }
    }
}

/// Whether the cause may go away by itself. A refusal, a limit or the workflow's own error does not.
pub fn may_pass(error: &Error) -> bool {
    use ErrorKind::*;
    matches!(
        error.kind(),
        RateLimit | Server | Transport | InvalidReply | Tool | Conflict | Panic | Journal
    )
}

/// One more failure of a run. Without a delay it is parked.
#[derive(Clone)]
pub struct Failure {
    pub error: Error,
    pub count: u32,
    pub progress: u64,
    pub delay: Option<Duration>,
}

impl Failure {
    pub fn apply(&self, state: &mut RunState, now_ms: u64) {
        (state.failures, state.progress) = (self.count, self.progress);
        state.due_ms = self.delay.map(|delay| later(now_ms, delay));
        if !state.phase.is_final() {
            state.phase = if self.delay.is_some() { Phase::Retrying } else { Phase::Parked };
            state.detail = Some(self.error.to_string());
        }
    }
}

pub fn later(now_ms: u64, delay: Duration) -> u64 {
    (u128::from(now_ms) + delay.as_millis()).min(i64::MAX as u128) as u64
}
