//! Steps that wait for something outside the run, such as a person or a point in time.

use std::pin::pin;
use std::time::Duration;

use super::recorded::record;
use crate::engine::{Scope, Step, run_step, sleep_until, suspend};
use crate::values::platform::{clock_millis, until};
use crate::values::{Identity, Need, Result, StepKind};

/// A journaled run waits for less than this in its own task, since a resume would cost more.
const LONG_WAIT_MS: u64 = 5000;

/// Suspends the run until `need` is met, if the step at `at` should wait in the log. It should if
/// nothing in this process can meet the need. Otherwise this returns, and the step waits by itself.
pub(super) async fn suspend_unless(
    at: &Scope,
    can_wait_here: bool,
    need: impl FnOnce() -> Need,
    announce: impl FnOnce(),
) {
    if let Some(log) = at.run.log()
        && (!can_wait_here || at.rules.always_suspends)
        && log.unrepeatable_around(&at.path).is_none()
    {
        Box::pin(suspend(at, log, (need(), None), announce)).await
    }
}

/// Waits for `event`. Meanwhile the run can suspend, if it has a log and nothing else to do.
pub(super) async fn suspend_until(at: &Scope, need: (Need, Option<u64>), event: impl Future) {
    match at.run.log().filter(|log| log.unrepeatable_around(&at.path).is_none()) {
        Some(log) => {
            until(pin!(event), Box::pin(suspend::<()>(at, log, need, || ()))).await;
            log.park(&at.path, false);
        }
        None => drop(event.await),
    }
}

/// The time that is `duration` from now, in milliseconds since the Unix epoch.
pub(crate) fn from_now(duration: Duration) -> u64 {
    // Stores hold it as a signed number.
    u128::min(
        u128::from(clock_millis()) + duration.as_nanos().div_ceil(1_000_000),
        i64::MAX as u128,
    ) as u64
}

/// Waits until the time that the first attempt gave here.
pub(crate) async fn wait_for_time(scope: &Scope, until_ms: u64) -> Result<()> {
    let until_ms = record(&scope.child(), "sleep", async { Ok(until_ms) }).await?;
    wait_until(&scope.child(), until_ms).await
}

pub(super) async fn wait_until(at: &Scope, until_ms: u64) -> Result<()> {
    run_step(at, TimerStep { until_ms }).await
}

struct TimerStep {
    until_ms: u64,
}

impl Step for TimerStep {
    type Output = ();

    fn identity(&self) -> Identity {
        Identity::new(StepKind::Timer, "", self.until_ms, "")
    }

    fn only_waits(&self) -> bool {
        true
    }

    async fn execute(&mut self, at: &Scope) -> Result<()> {
        let until_ms = self.until_ms;
        if at.due_ms().is_some_and(|due| due < until_ms) {
            at.stop_if_late().await;
        }
        match until_ms.saturating_sub(clock_millis()) {
            ..LONG_WAIT_MS => sleep_until(until_ms).await,
            _ => suspend_until(at, (Need::Time, Some(until_ms)), sleep_until(until_ms)).await,
        }
        Ok(())
    }
}
