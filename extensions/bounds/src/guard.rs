//! The contracts, the envelope and the ledger as one guard.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use amphi_core::hook::Protected;
use amphi_core::{
    Action, Error, ErrorKind, Guard, ProviderTool, Result, RunContext, StepPath, ToolOutput,
    Verdict,
};
use tokio::sync::OwnedMutexGuard;

use crate::ledger::Tally;
use crate::{ActionSet, Envelope, Halt, Ledger, Period, Permit, Record, Status, blocking};

type Listener = dyn Fn(&Record) + Send + Sync;

/// Bounds every call of an agent, whoever chose it: `agent.guard(bounds)`.
///
/// A call must be allowed by the [`ActionSet`] and then by the [`Envelope`]. An action is counted
/// and its intent written to the [`Ledger`] before it runs, and the end of every call is written
/// after. If the ledger or the notifier fails, so does the run.
///
/// Clones are cheap, and count a call once even if an agent and one nested in it both have one.
#[derive(Clone)]
pub struct Bounds(Arc<Parts>);

#[derive(Clone)]
struct Parts {
    actions: Option<ActionSet>,
    envelope: Envelope,
    ledger: Ledger,
    period: Arc<dyn Fn() -> Result<Period> + Send + Sync>,
    listeners: Vec<Arc<Listener>>,
    _protected: [Protected; 2],
}

impl Bounds {
    /// Joins the three parts. Each day in UTC is a period.
    pub fn new(actions: ActionSet, envelope: Envelope, ledger: Ledger) -> Self {
        Self::without_contracts(envelope, ledger).set(|parts| parts.actions = Some(actions))
    }

    /// Bounds that allow any of the agent's tools, within the envelope.
    pub fn without_contracts(envelope: Envelope, ledger: Ledger) -> Self {
        let period = Arc::new(|| Ok(Period::today()));
        let _protected = [
            Protected::new([ledger.folder().join("")]),
            Protected::switch(envelope.kill_switch().into()),
        ];
        Self(Arc::new(Parts {
            actions: None,
            envelope,
            ledger,
            period,
            listeners: Vec::new(),
            _protected,
        }))
    }

    /// Asks `current` for the period of each call.
    #[must_use]
    pub fn period(self, current: impl Fn() -> Result<Period> + Send + Sync + 'static) -> Self {
        self.set(|parts| parts.period = Arc::new(current))
    }

    /// Calls `listener` with each record once it is on the disk, armed or not.
    #[must_use]
    pub fn on_record(self, listener: impl Fn(&Record) + Send + Sync + 'static) -> Self {
        self.set(|parts| parts.listeners.push(Arc::new(listener)))
    }

    fn set(mut self, change: impl FnOnce(&mut Parts)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Waits for any write about the same call that a cancellation left under way.
    async fn progress(&self, cx: &RunContext, action: &Action) -> OwnedMutexGuard<Progress> {
        let key = (Arc::as_ptr(&self.0).addr(), action.step.clone());
        let calls = cx.shared_data::<Calls>();
        let lock = || calls.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let call = lock().entry(key).or_default().clone();
        call.lock_owned().await
    }

    /// Writes a record, and then reports it. Each is tried whatever becomes of the other.
    async fn publish(&self, period: Period, record: Record) -> Result<()> {
        let write = |record: Record| {
            let (parts, period) = (self.0.clone(), period.clone());
            blocking(move || parts.write(&period, &record))
        };
        let written = write(record.clone()).await;
        let mut told = Ok(());
        if record.status.is_reported()
            && let Err(why) = self.0.envelope.notify(&record).await
        {
            let noted = write(record.with(Status::NotifyFailed, why.message())).await;
            told = noted.and(Err(why.with_context("the notifier failed")));
        }
        let context = |error: Error| error.with_context(format_args!("after `{record}`"));
        written.and(told).map_err(context)
    }
}

/// The address of the bounds that judge a call, and its step.
type CallKey = (usize, StepPath);

/// The calls of one run.
#[derive(Default)]
struct Calls {
    progress: Mutex<HashMap<CallKey, Arc<tokio::sync::Mutex<Progress>>>>,
    queue: tokio::sync::Mutex<()>,
}

/// Does file work in the order that a run asks for it, so that of parallel calls the first ones
/// get what is left under a cap.
async fn in_turn<T: Send + 'static>(
    cx: &RunContext,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let calls = cx.shared_data::<Calls>();
    let _turn = calls.queue.lock().await;
    blocking(work).await
}

#[derive(Default)]
struct Progress {
    stage: Stage,
    contract: Option<String>,
    halt: Option<Halt>,
    /// The period of its intent, where its outcome belongs too.
    period: Option<Period>,
}

/// The last method that has seen the call. A clone that comes second has nothing left to do.
#[derive(Default, PartialEq, PartialOrd)]
enum Stage {
    #[default]
    New,
    Checked,
    Begun,
    Finished,
}

impl Progress {
    /// False if the call has been at `stage` before.
    fn reach(&mut self, stage: Stage) -> bool {
        let is_new = self.stage < stage;
        if is_new {
            self.stage = stage;
        }
        is_new
    }

    fn record(&self, cx: &RunContext, action: &Action) -> Record {
        Record { contract: self.contract.clone(), ..Record::new(cx.run_id(), action) }
    }

    fn verdict_or(&self, otherwise: Verdict) -> Verdict {
        let stop = |halt| Verdict::Refuse(format!("{halt}; only a person can lift this"));
        self.halt.as_ref().map_or(otherwise, stop)
    }
}

impl Parts {
    fn write(&self, period: &Period, record: &Record) -> Result<()> {
        self.ledger.append_blocking(period, Record::KIND, serde_json::to_value(record)?)?;
        self.listeners.iter().for_each(|listener| listener(record));
        Ok(())
    }

    /// Why the envelope stops a call now. Only an action has a tally.
    fn halt(&self, tally: Option<&Tally>) -> Result<Option<Halt>> {
        match (self.envelope.halt(tally.is_none()), tally) {
            (None, Some(tally)) => {
                tally.counts().map(|(run, period)| self.envelope.over_cap(run, period))
            }
            (halt, _) => Ok(halt),
        }
    }

    fn tally(&self, period: &Period, intent: &Record, action: &Action) -> Option<Tally> {
        let policy = action.policy;
        (!policy.read_only).then(|| {
            Tally::new(&self.ledger, period, intent, policy.idempotent || policy.resumable)
        })
    }

    /// Counts an action and writes its intent, unless the envelope stops it.
    fn start(&self, period: &Period, intent: &Record, tally: &Tally) -> Result<Option<Halt>> {
        let counting = tally.lock()?;
        if let Some(halt) = self.halt(Some(tally))? {
            return Ok(Some(halt));
        }
        tally.add()?;
        drop(counting);
        self.write(period, intent).map(|()| None)
    }
}

impl Guard for Bounds {
    async fn admit(&self, cx: &RunContext, tool: &ProviderTool) -> Result<Verdict> {
        let Some(actions) = &self.0.actions else {
            return Ok(Verdict::Refuse(
                "bounds cannot see its calls, so it needs a contract".into(),
            ));
        };
        let (verdict, parts) = (actions.admit(cx, tool).await?, self.0.clone());
        if tool.is_read_only() {
            return Ok(verdict);
        }
        let halt = in_turn(cx, move || parts.halt(None)).await?;
        Ok(halt.map_or(verdict, |halt| Verdict::Refuse(halt.to_string())))
    }

    async fn check(&self, cx: &RunContext, action: &Action) -> Result<Verdict> {
        let mut progress = self.progress(cx, action).await;
        if !progress.reach(Stage::Checked) {
            return Ok(Verdict::Allow);
        }
        let permit = match self.0.actions.as_ref().map(|set| set.judge_action(action)).transpose() {
            Ok(permit) => permit,
            Err(why) => return Ok(Verdict::Refuse(why)),
        };
        let verdict = permit.as_ref().map_or(Verdict::Allow, Permit::verdict);
        progress.contract = permit.map(|permit| permit.contract);
        if action.policy.read_only {
            return Ok(verdict);
        }

        let (period, intent) = ((self.0.period)()?, progress.record(cx, action));
        if let Verdict::Ask(why) = &verdict
            && !action.was_asked
        {
            self.publish(period.clone(), intent.with(Status::Proposed, why)).await?;
        }
        // Nobody should be asked to approve what would then be halted.
        let (parts, tally) = (self.0.clone(), self.0.tally(&period, &intent, action));
        progress.halt = in_turn(cx, move || parts.halt(tally.as_ref())).await?;
        Ok(progress.verdict_or(verdict))
    }

    async fn begin(&self, cx: &RunContext, action: &Action) -> Result<Verdict> {
        let mut progress = self.progress(cx, action).await;
        if !progress.reach(Stage::Begun) {
            return Ok(Verdict::Allow);
        }
        let (period, intent) = ((self.0.period)()?, progress.record(cx, action));
        let (parts, tally) = (self.0.clone(), self.0.tally(&period, &intent, action));
        let begun = in_turn(cx, move || {
            progress.halt = match &tally {
                Some(tally) => parts.start(&period, &intent, tally)?,
                None => parts.halt(None)?,
            };
            progress.period = Some(period);
            Ok(progress.verdict_or(Verdict::Allow))
        });
        let context = format!("`{}` did not run", action.call.name);
        begun.await.map_err(|error| error.with_context(context))
    }

    async fn finish(
        &self,
        cx: &RunContext,
        action: &Action,
        result: &Result<ToolOutput>,
    ) -> Result<()> {
        let mut progress = self.progress(cx, action).await;
        if !progress.reach(Stage::Finished) {
            return Ok(());
        }
        let (status, detail) = match &progress.halt {
            Some(halt) => (Status::Halted, halt.to_string()),
            None => ending(action, result),
        };
        let period = progress.period.take().map_or_else(|| (self.0.period)(), Ok)?;
        self.publish(period, progress.record(cx, action).with(status, &detail)).await
    }
}

fn ending(action: &Action, result: &Result<ToolOutput>) -> (Status, String) {
    let has_observed = action.ran && action.policy.read_only;
    let error = match result {
        // What was read may be large or secret, and changed nothing.
        Ok(_) if has_observed => return (Status::Observed, String::new()),
        Ok(output) if action.ran => return (Status::ExecutedOk, output.to_string()),
        Ok(_) => return (Status::NotRun, "a hook answered in its place".into()),
        Err(error) => error,
    };
    let is_cut_off = matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::Cancelled);
    match (action.ran, is_cut_off) {
        _ if has_observed => (Status::Observed, format!("failed: {error}")),
        (true, true) => (Status::OutcomeUnknown, error.to_string()),
        (true, false) => (Status::ExecutedFailed, error.to_string()),
        (false, true) => (Status::NotRun, "the run ended before it began".into()),
        _ if error.kind() == ErrorKind::Denied => (Status::Denied, error.to_string()),
        _ => (Status::Refused, error.to_string()),
    }
}

impl fmt::Debug for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bounds")
            .field("actions", &self.0.actions)
            .field("envelope", &self.0.envelope)
            .field("ledger", &self.0.ledger)
            .finish_non_exhaustive()
    }
}
