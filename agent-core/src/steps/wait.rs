//! Steps that wait for something outside the run, such as a person or a point in time.

use std::time::Duration;

use super::recorded::record;
use crate::engine::{Scope, Step, run_step, suspend};
use crate::values::platform::{sleep, unix_millis};
use crate::values::{Identity, Need, Result, StepKind};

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
        Box::pin(suspend(at, log, need(), announce)).await
    }
}

/// Waits until `duration` after the first attempt came here.
pub(crate) async fn wait_for_time(scope: &Scope, duration: Duration) -> Result<()> {
    let millis = duration.as_millis().try_into().unwrap_or(u64::MAX);
    let deadline = async { Ok(unix_millis().saturating_add(millis)) };
    let until_ms = record(&scope.child(), "sleep", deadline).await?;
    run_step(&scope.child(), TimerStep { until_ms }).await
}

struct TimerStep {
    until_ms: u64,
}

impl Step for TimerStep {
    type Output = ();

    fn identity(&self) -> Identity {
        Identity::new(StepKind::Timer, "", self.until_ms, "")
    }

    async fn execute(&mut self, _: &Scope) -> Result<()> {
        sleep(Duration::from_millis(self.until_ms.saturating_sub(unix_millis()))).await;
        Ok(())
    }
}
