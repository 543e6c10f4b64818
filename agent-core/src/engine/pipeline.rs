//! The one step pipeline. Whatever a run does to the outside goes through [`run_step`].

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::deadline::{Doing, tell};
use super::log::{Recall, StepLog};
use super::logged::{Logged, suspend, yield_to_suspension};
use super::scope::Scope;
use crate::values::platform::never_bare;
use crate::values::{Error, Identity, Need, Result};

/// What running a step does to the world.
pub(crate) enum Effect {
    None,
    /// Running it again, at the same position, changes nothing more.
    Repeatable,
    /// It must never begin twice.
    Once,
}

/// One kind of step. The methods stand in the order that the pipeline calls them.
pub(crate) trait Step {
    type Output: Serialize + DeserializeOwned;

    fn identity(&self) -> Identity;

    fn effect(&self) -> Effect {
        Effect::None
    }

    /// Whether dropping it part way leaves the world in an unknown state.
    fn may_be_half_done(&self) -> bool {
        matches!(self.effect(), Effect::Once)
    }

    /// Whether it only waits. What it waits for may have come in time, so no deadline keeps it from looking.
    fn only_waits(&self) -> bool {
        false
    }

    /// What a person needs to know, to find out what became of an attempt that was cut off.
    fn unknown_outcome(&self, at: &Scope) -> Need {
        let (name, arguments) = (self.identity().signature.name, serde_json::Value::Null);
        Need::Outcome { name, arguments, idempotency_key: at.key(), result_schema: None }
    }

    /// Accounts for a result that came from the log.
    fn replayed(&mut self, _at: &Scope, _result: &Result<Self::Output>) {}

    /// May change the step, or answer in its place.
    async fn before_hooks(&mut self, _at: &Scope) -> Option<Self::Output> {
        None
    }

    fn validate(&mut self, _at: &Scope) -> Result<()> {
        Ok(())
    }

    /// Asks the guards, and then for any approval that is needed.
    async fn authorise(&mut self, _at: &Scope) -> Result<()> {
        Ok(())
    }

    fn announce(&mut self, _at: &Scope) {}

    async fn execute(&mut self, at: &Scope) -> Result<Self::Output>;

    async fn after_hooks(&mut self, _at: &Scope, _result: &mut Result<Self::Output>) {}

    fn report(&mut self, _at: &Scope, _result: &Result<Self::Output>) {}
}

/// Runs `step` at `at`. Its `Err` is the step's own failure, which the caller may handle. An error
/// of a hook or of the log never comes back: it halts the run, which drops this future.
pub(crate) async fn run_step<S: Step>(at: &Scope, mut step: S) -> Result<S::Output> {
    let mut logged = None;
    if let Some(log) = at.run.log() {
        let (entered, recalled) = Box::pin(never_bare(recall(at, log, &mut step))).await;
        if let Some(result) = recalled {
            step.replayed(at, &result);
            step.report(at, &result);
            return result;
        }
        at.run.go_live();
        logged = Some(entered);
    }
    at.proceed().await;
    if !step.only_waits() {
        at.stop_if_late().await;
        if let Some(Logged { log, .. }) = &logged {
            never_bare(yield_to_suspension(at, *log)).await;
        }
    }

    let mut result = match step.before_hooks(at).await {
        Some(supplied) => Ok(supplied),
        None => attempt(at, &mut step, logged.as_ref()).await,
    };
    let _finishing = tell(&at.rules.deadlines, &at.path, || Doing::Finishing);
    let may_retry = logged.is_some() && !matches!(step.effect(), Effect::Once);
    if may_retry && result.is_err() && at.run.stop_reason().is_some() {
        // The failure is only the run's stop, seen from inside, and must not be recorded.
        at.proceed().await;
    }
    step.after_hooks(at, &mut result).await;
    if let Some(logged) = &mut logged {
        result = result.map_err(Error::into_journaled);
        never_bare(logged.record_result(&result, may_retry && result.is_err())).await;
        logged.is_open = false;
    }
    step.report(at, &result);
    result
}

/// Gives the result that an earlier attempt had, if any. It does so without yielding, or a timeout
/// that the step once beat could drop it now.
async fn recall<'a, S: Step>(
    at: &'a Scope,
    log: &'a dyn StepLog,
    step: &mut S,
) -> (Logged<'a>, Option<Result<S::Output>>) {
    let is_repeatable = !matches!(step.effect(), Effect::Once);
    let (logged, recall) =
        Logged::enter(at, log, Identity { is_repeatable, ..step.identity() }).await;
    let result = match recall {
        Recall::Nothing => None,
        Recall::Finished(json, _) => Some(logged.read(json.get()).await),
        Recall::Unknown => {
            let _effect = tell(&at.rules.deadlines, &at.path, || {
                Doing::Effect(step.identity().signature.name)
            });
            suspend(at, log, (step.unknown_outcome(at), None), || ()).await
        }
        Recall::Abandoned(worked, _) => logged.stay_pending(worked).await,
    };
    (logged, result)
}

async fn attempt<S: Step>(
    at: &Scope,
    step: &mut S,
    logged: Option<&Logged<'_>>,
) -> Result<S::Output> {
    step.validate(at)?;
    let logged = logged.filter(|_| !matches!(step.effect(), Effect::None));
    if let Some(logged) = logged {
        at.run.or_halt(logged.log.verify_reached(&at.path)).await;
    }
    step.authorise(at).await?;
    if logged.is_some() {
        at.run.or_halt(at.run.require_data(|_| true)).await;
    }
    step.announce(at);
    at.proceed().await;
    if let Some(logged) = logged.filter(|_| matches!(step.effect(), Effect::Once)) {
        Box::pin(never_bare(logged.record_intent())).await;
    }
    let deadlines = if step.may_be_half_done() { &at.rules.deadlines[..] } else { &[] };
    let _effect = tell(deadlines, &at.path, || Doing::Effect(step.identity().signature.name));
    step.execute(at).await
}
