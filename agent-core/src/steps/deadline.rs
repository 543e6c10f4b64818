//! A part of a workflow that must end by a time, with a verdict that every attempt shares.

use std::pin::pin;
use std::time::Duration;

use super::recorded::{RecordedStep, record};
use super::wait::from_now;
use crate::engine::{Deadline, Logged, Recall, Scope, run_step};
use crate::values::platform::until;
use crate::values::{Error, ErrorKind, Identity, Result, StepKind};

/// Runs `work` in a scope of its own, and gives `None` if `limit` passes first.
pub(crate) async fn with_deadline<T, F>(
    scope: &Scope,
    limit: Duration,
    work: impl FnOnce(Scope) -> F,
) -> Result<Option<T>>
where
    F: Future<Output = Result<T>>,
{
    let (start, at, in_time) = (scope.child(), scope.child(), scope.child());
    let until_ms = from_now(limit);
    let deadline = Deadline::new(record(&start, "deadline", async { Ok(until_ms) }).await?);
    // Work that was late has a result at `at`, which stands for all the steps inside it.
    let mut logged = None;
    if let Some(log) = at.run.log() {
        let identity =
            Identity { is_repeatable: false, ..Identity::new(StepKind::Timer, "deadline", 0, "") };
        match Logged::enter(&at, log, identity).await {
            (entered, Recall::Finished(json, _)) => {
                return entered.read::<Result<()>>(json.get()).await.map(|()| None);
            }
            (entered, Recall::Abandoned(worked, _)) => return entered.stay_pending(worked).await,
            (entered, _) => logged = Some(entered),
        }
    }
    let ended = if scope.earlier(&in_time.path).is_some() {
        Ok(work(at.clone()).await)
    } else {
        let inside = at.with_rules(|rules| rules.deadlines.push(deadline.clone()));
        let (timer, work) = (pin!(time_is_up(&at, &deadline)), pin!(work(inside)));
        let ended = deadline.stop.watch(pin!(until(timer, work))).await.ok().flatten();
        ended.ok_or_else(|| {
            deadline.open_effect().or_else(|| at.run.log()?.earlier().unknown_within(&at.path))
        })
    };
    let result = match ended {
        Ok(result) => result,
        Err(cut_off) => {
            let late = cut_off.map_or(Ok(()), |name| {
                let why = format!(
                    "the deadline passed during `{name}`; it may or may not have taken effect"
                );
                Err(Error::new(ErrorKind::OutcomeUnknown, why))
            });
            if let Some(logged) = &mut logged {
                logged.log.cut_off(&at.path);
                at.proceed().await;
                at.run.go_live();
                logged.record_result(&late, false).await;
                logged.is_open = false;
            }
            return late.map(|()| None);
        }
    };
    logged.iter_mut().for_each(|logged| logged.is_open = false);
    drop(logged);
    // A failure is noted as one, so that a resume can try it again along with its cause.
    let verdict = result.as_ref().map(drop).map_err(Error::clone);
    let _ = run_step(
        &in_time,
        RecordedStep { kind: StepKind::Timer, label: "in time", work: Some(async { verdict }) },
    )
    .await;
    result.map(Some)
}

/// Returns when this attempt may rule that the work at `at` is late.
async fn time_is_up(at: &Scope, deadline: &Deadline) {
    deadline.reach().await;
    // The store may have had an answer in time, which only a new attempt can read.
    if at.run.log().is_some_and(|log| log.is_idle(&at.path)) {
        at.run.root().handle.suspend();
        std::future::pending().await
    }
}
