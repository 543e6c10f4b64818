//! Trying a failed call again. Each failure is recorded, so that a resume keeps the count and the delay.

use std::time::Duration;

use super::recorded::record;
use super::wait::{from_now, wait_until};
use crate::engine::{RETRY_SLOT, Scope};
use crate::values::{Error, ErrorKind, Event, Policy, Result};

/// The delay stops doubling here, unless the first one is longer.
const LONGEST_DELAY: Duration = Duration::from_secs(3600);

/// The tries of the call at `at`.
pub(super) struct Tries<'a> {
    at: &'a Scope,
    policy: Policy,
    /// How many have failed, in this attempt and earlier ones.
    failed: u32,
}

impl<'a> Tries<'a> {
    /// Goes over the failures of earlier attempts, and waits out what is left of the last delay.
    pub async fn resume(at: &'a Scope, policy: Policy) -> Result<Self> {
        let mut tries = Self { at, policy, failed: 0 };
        while at.earlier(&tries.position(0).path).is_some() {
            tries.note_failure(Duration::ZERO).await?;
        }
        Ok(tries)
    }

    /// Where the next try takes steps of its own. `None` is the call's own position.
    pub fn scope(&self) -> Option<Scope> {
        (self.failed > 0).then(|| self.position(2))
    }

    /// Waits until the next try is due, or gives `error` back if there is none.
    pub async fn after(&mut self, error: Error) -> Result<()> {
        let may_pass = error.kind().is_recoverable() || error.kind() == ErrorKind::OutcomeUnknown;
        if !may_pass || error.kind() == ErrorKind::InvalidArguments {
            return Err(error);
        }
        // A resume of a run that the last try has failed begins another round of them.
        let used = self.failed % self.policy.retries.saturating_add(1);
        if used == self.policy.retries {
            return self.note_failure(Duration::ZERO).await.and(Err(error));
        }
        let backoff = self.policy.backoff;
        let delay = backoff.saturating_mul(1 << used.min(31)).min(LONGEST_DELAY.max(backoff));
        // Calls that failed together must not all come back together.
        let spread = delay / 1024 * u32::from(uuid::Uuid::new_v4().as_bytes()[0]);
        let delay = delay.saturating_add(spread).max(error.retry_after().unwrap_or_default());
        let (attempt, delay_ms) = (used + 1, delay.as_millis().try_into().unwrap_or(u64::MAX));
        self.at.emit(|meta| Event::Retry { meta, attempt, delay_ms, error });
        self.note_failure(delay).await
    }

    async fn note_failure(&mut self, delay: Duration) -> Result<()> {
        let until_ms = from_now(delay);
        let until_ms = record(&self.position(0), "retry", async { Ok(until_ms) }).await?;
        wait_until(&self.position(1), until_ms).await.map(|()| self.failed += 1)
    }

    fn position(&self, offset: u32) -> Scope {
        self.at.inside(RETRY_SLOT + 3 * self.failed + offset)
    }
}
