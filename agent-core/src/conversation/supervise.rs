//! Running an agent's body until it ends, is stopped, runs out of time or can only wait.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;
use std::time::Duration;

use crate::engine::{RunContext, StepLog, StopReason};
use crate::values::platform::{clock_millis, sleep, timeout};
use crate::values::{Need, News, Result, StepPath, Wait, maybe_send};

/// Polls `work` until it ends or the agent is stopped, and says which. The caller must drop `work`
/// afterwards, when the steps inside it can see why.
pub(crate) async fn supervise(
    run: &RunContext,
    mut work: Pin<&mut maybe_send!(Future<Output = ()> + '_)>,
) -> Result<(), StopReason> {
    let (frame, stop) = (&*run.frame, &run.handle().0.stop);
    let root_log = run.log().filter(|_| frame.parent.is_none());
    let mut timer = frame.budget.time_left().map(|left| Box::pin(time_runs_out(run, left)));
    let mut news = root_log.map(|log| Box::pin(hear_news(run, log)));
    let watched = poll_fn(|cx| {
        // First, so that a run that was cancelled in its store begins nothing.
        news.iter_mut().for_each(|news| _ = news.as_mut().poll(cx));
        if work.as_mut().poll(cx).is_ready() {
            return Poll::Ready(());
        }
        let _ = frame.cleanup.poll(cx);
        if timer.as_mut().is_some_and(|timer| timer.as_mut().poll(cx).is_ready()) {
            frame.handle.fail(frame.budget.out_of_time());
        } else if let Some(Poll::Ready(mut waits)) = root_log.map(|log| log.poll_idle(cx)) {
            waits.extend(frame.handle.0.is_suspending.load(Relaxed).then(|| due_now(run)));
            if !waits.is_empty() {
                stop.request(StopReason::Suspended(waits));
            }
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

async fn hear_news(run: &RunContext, log: &dyn StepLog) {
    loop {
        if let News::Cancelled(reason) = log.news().await {
            run.handle().cancel(reason);
        }
    }
}

/// What a run waits for that was told to suspend. No journal holds it.
fn due_now(run: &RunContext) -> Wait {
    Wait {
        id: String::new(),
        run: run.run_id(),
        step: StepPath::default(),
        need: Need::Time,
        due_ms: Some(clock_millis()),
    }
}

async fn time_runs_out(run: &RunContext, left: Duration) {
    const REPLAY_CHECKS: u32 = 500;
    sleep(left).await;
    // Steps that an earlier attempt finished in time are not cut off now.
    for _ in (0..REPLAY_CHECKS).take_while(|_| run.is_replaying()) {
        sleep(Duration::from_millis(10)).await;
    }
}
