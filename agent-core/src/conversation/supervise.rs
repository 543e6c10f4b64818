//! Running an agent's body until it ends, is stopped, runs out of time or can only wait.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use crate::engine::{RunContext, StopReason};
use crate::values::platform::{sleep, timeout};
use crate::values::{Result, maybe_send};

/// Polls `work` until it ends or the agent is stopped, and says which. The caller must drop `work`
/// afterwards, when the steps inside it can see why.
pub(crate) async fn supervise(
    run: &RunContext,
    mut work: Pin<&mut maybe_send!(Future<Output = ()> + '_)>,
) -> Result<(), StopReason> {
    let (frame, stop) = (&*run.frame, &run.handle().0.stop);
    let root_log = run.log().filter(|_| frame.parent.is_none());
    let mut timer = frame.budget.time_left().map(|left| Box::pin(time_runs_out(run, left)));
    let watched = poll_fn(|cx| {
        if work.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let _ = frame.cleanup.poll(cx);
        if timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            frame.handle.fail(frame.budget.out_of_time());
        } else if let Some(Poll::Ready(waits)) = root_log.map(|log| log.poll_idle(cx))
            && !waits.is_empty()
        {
            stop.request(StopReason::Suspended(waits));
        }
        Poll::Pending
    });
    let Err(reason) = stop.watch(pin!(watched)).await else {
        return run.stop_reason().cloned().map_or(Ok(()), Err);
    };
    if let Some(log) = root_log.filter(|_| reason.is_cancellation() && run.is_replaying()) {
        // There will be no later attempt, so the replay goes on until the history has every
        // finished call. No live step gets past the stop.
        let replay = poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Pending => log.poll_idle(cx).map(drop),
            Poll::Ready(()) => Poll::Ready(()),
        });
        Box::pin(timeout(Duration::from_secs(5), replay)).await.inspect(|()| run.go_live());
    }
    Err(reason)
}

async fn time_runs_out(run: &RunContext, left: Duration) {
    const REPLAY_CHECKS: u32 = 500;
    sleep(left).await;
    // Steps that an earlier attempt finished in time are not cut off now.
    for _ in (0..REPLAY_CHECKS).take_while(|_| run.is_replaying()) {
        sleep(Duration::from_millis(10)).await;
    }
}
