//! Charging runs to the budget, and stopping them when it is used up.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use amphi_core::{Definition, Event, Outcome, Result, Run, RunHandle, StepPath, Usage};

use crate::budget::Budget;
use crate::lock;
use crate::trial::Spend;

/// Follows the runs of one trial: the agent's, and then its scorers'.
pub(crate) struct Meter {
    budget: Arc<Budget>,
    spent: Mutex<Spend>,
    is_cut_short: AtomicBool,
}

/// What one run's events have shown so far.
#[derive(Default)]
struct Seen {
    spend: Spend,
    /// The models whose replies are not complete.
    asked: HashMap<StepPath, String>,
}

impl Meter {
    pub fn new(budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { budget, spent: Mutex::default(), is_cut_short: false.into() })
    }

    /// What the runs that have ended used.
    pub fn spent(&self) -> Spend {
        *lock(&self.spent)
    }

    /// Whether a run was stopped for the evaluation's sake, which says nothing about the agent.
    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short.load(Relaxed)
    }

    pub async fn watch<A: Definition>(self: &Arc<Self>, run: Run<A>) -> Result<Outcome<A::Output>> {
        /// A journaled run that is only dropped would stay open, for a worker to resume.
        struct CancelOnDrop(RunHandle);
        impl Drop for CancelOnDrop {
            fn drop(&mut self) {
                self.0.cancel("the evaluation was interrupted");
            }
        }

        let (this, handle, seen) = (self.clone(), run.handle(), Mutex::default());
        let cancel = run.handle();
        let mut work = run.on_event(move |e| this.hear(e, &mut lock(&seen), &handle)).into_future();
        let _before_work_is_dropped = CancelOnDrop(cancel);
        (&mut work).await
    }

    fn hear(&self, event: &Event, seen: &mut Seen, handle: &RunHandle) {
        match event {
            // The run waits for its listeners, so this is in time to stop the request.
            Event::ModelStarted { model, meta, .. } => {
                if !self.budget.admits(model) {
                    self.is_cut_short.store(true, Relaxed);
                    return handle.cancel("the evaluation has stopped");
                }
                seen.asked.insert(meta.step.clone(), model.clone());
            }
            // A reply with no model is a hook's, and free.
            Event::ModelCompleted { response, meta, .. } => {
                let asked = seen.asked.remove(&meta.step);
                if let Some(model) =
                    Some(&response.model).filter(|m| !m.is_empty()).or(asked.as_ref())
                {
                    seen.spend += self.budget.charge(model, response.usage);
                }
            }
            Event::RunCompleted { usage, .. }
            | Event::RunFailed { usage, .. }
            | Event::RunCancelled { usage, .. }
            | Event::RunSuspended { usage, .. }
            | Event::RunInterrupted { usage, .. } => {
                // Only the total has the tokens of a reply that broke off, or of a delegate.
                let rest = tokens_beyond(usage, &seen.spend.usage);
                if rest.total() > 0 {
                    let model = seen.asked.values().min().map_or("", String::as_str);
                    seen.spend += self.budget.charge(model, rest);
                }
                *lock(&self.spent) += Spend { usage: *usage, cost: seen.spend.cost };
            }
            _ => {}
        }
    }
}

fn tokens_beyond(total: &Usage, part: &Usage) -> Usage {
    let beyond = |field: fn(&Usage) -> u64| field(total).saturating_sub(field(part));
    let mut rest = Usage::tokens(beyond(|usage| usage.input), beyond(|usage| usage.output));
    rest.cache_read = beyond(|usage| usage.cache_read);
    rest.cache_write = beyond(|usage| usage.cache_write);
    rest.reasoning = beyond(|usage| usage.reasoning);
    rest
}
