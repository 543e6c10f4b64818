//! What all the trials of an evaluation share: the spending, the progress file and the reason to stop.

use std::fs::File;
use std::io::Write;
use std::sync::{Arc, Mutex};

use amphi_core::{Error, Result, Usage};

use crate::format::{Line, line};
use crate::report::Stop;
use crate::trial::Spend;
use crate::{invalid, lock};

type Prices = dyn Fn(&str, &Usage) -> Option<f64> + Send + Sync;

#[derive(Clone, Default)]
pub(crate) struct Limits {
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
    pub prices: Option<Arc<Prices>>,
}

pub(crate) struct Budget {
    limits: Limits,
    state: Mutex<State>,
}

struct State {
    spent: Spend,
    file: Option<File>,
    /// What ends the evaluation with no report.
    failure: Option<Error>,
}

impl Budget {
    pub fn new(limits: Limits, spent: Spend, file: Option<File>) -> Self {
        Self { limits, state: Mutex::new(State { spent, file, failure: None }) }
    }

    fn price(&self, model: &str, usage: &Usage) -> Option<f64> {
        self.limits.prices.as_ref()?(model, usage).filter(|cost| cost.is_finite() && *cost >= 0.0)
    }

    /// Counts tokens at once, in the file too, so that a crash loses none from the cap.
    pub fn charge(&self, model: &str, usage: Usage) -> Spend {
        let spend = Spend { usage, cost: self.price(model, &usage) };
        lock(&self.state).spent += spend;
        self.record(&Line::Spend(spend));
        spend
    }

    pub fn record(&self, record: &Line<'_>) {
        let mut state = lock(&self.state);
        let Some(file) = &mut state.file else { return };
        if let Err(error) = line(record).and_then(|line| Ok(file.write_all(&line)?)) {
            // A later line must not follow half of this one.
            state.file = None;
            state.failure.get_or_insert(error.with_context("writing progress.jsonl"));
        }
    }

    pub fn fail(&self, error: Error) {
        lock(&self.state).failure.get_or_insert(error);
    }

    pub fn spent(&self) -> Spend {
        lock(&self.state).spent
    }

    /// Why nothing more may be spent, if that is so.
    pub fn stop(&self) -> Result<Option<Stop>> {
        let state = lock(&self.state);
        state.failure.clone().map_or(Ok(()), Err)?;
        Ok(match (self.limits.cost, state.spent.cost) {
            _ if self.limits.tokens.is_some_and(|limit| state.spent.usage.total() >= limit) => {
                Some(Stop::TokenLimit)
            }
            (Some(limit), Some(cost)) if cost >= limit => Some(Stop::CostLimit),
            (Some(_), None) => Some(Stop::UnknownCost),
            _ => None,
        })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.stop(), Ok(None))
    }

    /// Whether a request may go to this model.
    pub fn admits(&self, model: &str) -> bool {
        if self.limits.cost.is_some() && self.price(model, &Usage::default()).is_none() {
            self.fail(invalid(format!("there is a cost limit, and no price for {model:?}")));
        }
        self.is_open()
    }
}
