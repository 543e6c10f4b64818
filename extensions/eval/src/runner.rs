//! Running and scoring one trial.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use amphi_core::platform::{Instant, timeout};
use amphi_core::text::stable_hash;
use amphi_core::{Definition, Error, ErrorKind, Event, Result, Run};
use amphi_trace::Recorder;
use futures_util::FutureExt;
use serde::Serialize;
use serde_json::Value;

use crate::budget::Budget;
use crate::call::CallLog;
use crate::case::Case;
use crate::meter::Meter;
use crate::progress::stale;
use crate::scorer::{Sample, Score, Scorer};
use crate::trial::Trial;
use crate::{invalid, lock};

pub(crate) type Start<'a, I, O, A> = dyn Fn(&Case<I, O>) -> Result<Run<A>> + Sync + 'a;

pub(crate) struct Runner<'a, I, O, A: Definition> {
    pub scorers: &'a [Scorer<I, O>],
    pub start: &'a Start<'a, I, O, A>,
    pub timeout: Option<Duration>,
    pub budget: Arc<Budget>,
    /// The folder's, if there is one.
    pub recorder: Option<Recorder>,
    /// What each run must begin with, to be of the agent whose evaluation was interrupted.
    pub prompt_hash: Option<u64>,
}

impl<I: 'static, O: Serialize + 'static, A: Definition<Output = O>> Runner<'_, I, O, A> {
    /// `None` if the evaluation stopped before it had a result.
    pub async fn trial(&self, case: &Arc<Case<I, O>>, repeat: u32) -> Option<Trial> {
        let meter = Meter::new(self.budget.clone());
        let mut trial = Trial { case: case.id.clone(), repeat, ..Trial::default() };
        match caught(self.sample(case, &meter, &mut trial)).await {
            Ok(sample) => self.score(sample, &mut trial).await,
            Err(error) => trial.error = Some(bare(&error)),
        }
        // A full disk is not the agent's failure.
        if let Some(error) = self.recorder.as_ref().and_then(Recorder::take_error) {
            self.budget.fail(error);
        }
        (!meter.is_cut_short() && self.budget.stop().is_ok()).then_some(trial)
    }

    async fn sample(
        &self,
        case: &Arc<Case<I, O>>,
        meter: &Arc<Meter>,
        trial: &mut Trial,
    ) -> Result<Sample<I, O>> {
        let run = (self.start)(case)?;
        let (id, handle, began) = (run.id(), run.handle(), Instant::now());
        let recorder = self.recorder.clone().unwrap_or_else(Recorder::in_memory);
        let (calls, prompt_hash) = (Arc::<Mutex<CallLog>>::default(), Arc::default());
        let log = calls.clone();
        let run = run
            .on_event(recorder.listener())
            .on_event(move |event| lock(&log).hear(event))
            .on_event(self.prompt_check(Arc::clone(&prompt_hash)));

        let mut work = pin!(meter.watch(run));
        let ended = match self.in_time(&mut work).await {
            Ok(ended) => ended,
            Err(late) => {
                handle.cancel(late.message());
                // Its ending has its last tokens, but its hooks may stall too.
                let _ = self.in_time(work).await;
                Err(late)
            }
        };
        let (duration, spend) = (began.elapsed(), meter.spent());
        let calls = std::mem::take(&mut *lock(&calls)).finish();
        let trace = recorder.trace(id).map(|mut trace| {
            let diagram = A::outline().diagram();
            trace.attempts.iter_mut().for_each(|attempt| attempt.diagram = Some(diagram.clone()));
            trace
        });
        trial.duration_ms = duration.as_millis().try_into().unwrap_or(u64::MAX);
        (trial.run_id, trial.prompt_hash) = (Some(id), prompt_hash.get().copied());
        (trial.spend, trial.calls, trial.trace) = (spend, calls.clone(), trace.clone().ok());
        trial.calls.iter_mut().for_each(|call| call.arguments = storable(call.arguments.take()));

        let (output, trace) = (ended?.output, trace?);
        if trace.steps().any(|step| step.replayed) {
            return Err(invalid("the journal answered for the agent: give each run a new id"));
        }
        trial.output = storable(serde_json::to_value(&output)?);
        Ok(Sample {
            case: case.clone(),
            output,
            calls,
            spend,
            duration,
            trace,
            meter: meter.clone(),
        })
    }

    /// Notes the first request's model and system prompt, and fails the evaluation if they are new.
    fn prompt_check(&self, first: Arc<OnceLock<u64>>) -> impl Fn(&Event) + use<I, O, A> {
        let (earlier, budget) = (self.prompt_hash, self.budget.clone());
        move |event| {
            let Event::ModelStarted { model, system, .. } = event else { return };
            let system = system.as_ref().map(|system| system.text()).unwrap_or_default();
            let hash = first.get_or_init(|| stable_hash(format!("{model}\n{system}").as_bytes()));
            if earlier.is_some_and(|earlier| earlier != *hash) {
                budget.fail(stale(
                    "the agent's model or system prompt has changed (if it varies by design, set `Eval::version`)",
                ));
            }
        }
    }

    async fn score(&self, sample: Sample<I, O>, trial: &mut Trial) {
        for scorer in self.scorers {
            let scored = self.in_time(caught(async { (scorer.score)(&sample).await })).await;
            match scored.flatten().and_then(|score| score.map(finite).transpose()) {
                Ok(score) => trial.scores.extend(score.map(|score| (scorer.name.clone(), score))),
                Err(error) => {
                    let context = format!("the scorer {}", scorer.name);
                    trial.error.get_or_insert(bare(&error).with_context(context));
                }
            }
        }
        if trial.scores.is_empty() {
            trial.error.get_or_insert(invalid("no scorer applies to this case"));
        }
    }

    async fn in_time<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        let Some(limit) = self.timeout else { return Ok(work.await) };
        let late = || Error::new(ErrorKind::TimeLimit, format!("it took longer than {limit:?}"));
        timeout(limit, work).await.ok_or_else(late)
    }
}

/// As text if it is so deep that, inside a report, it would pass serde_json's limit of 128 levels.
fn storable(value: Value) -> Value {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or_default(),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or_default(),
            _ => 0,
        }
    }
    if depth(&value) > 100 { value.to_string().into() } else { value }
}

/// JSON has no other numbers, and one would spoil the mean.
fn finite(score: Score) -> Result<Score> {
    if score.value.is_finite() {
        Ok(score)
    } else {
        Err(invalid(format!("it gave {}", score.value)))
    }
}

/// Without the run's history, which a report would otherwise keep for every error.
fn bare(error: &Error) -> Error {
    Error::new(error.kind(), error.message())
}

async fn caught<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    AssertUnwindSafe(work).catch_unwind().await.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(Error::new(ErrorKind::Panic, format!("panicked: {text}")))
    })
}
