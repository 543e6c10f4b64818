//! What one agent may spend, and has spent.

use std::sync::Mutex;
use std::time::Duration;

use super::cost_budget::CostBudget;
use crate::values::{Error, ErrorKind, Instant, Result, Usage, lock};

pub(crate) struct Budget {
    usage: Mutex<Usage>,
    token_limit: Option<u64>,
    /// The run's own limit on money, and a budget that it shares.
    money: [Option<CostBudget>; 2],
    /// The agent's branches wait for money in turn, or each call that ends would wake them all.
    pub reserving: tokio::sync::Mutex<()>,
    /// The name of the model that last answered.
    pub answerer: Mutex<Option<String>>,
    /// The time limit, and when it is reached.
    deadline: Option<(Duration, Instant)>,
}

impl Budget {
    /// `worked` is the time that earlier attempts took.
    pub fn new(token_limit: Option<u64>, time_limit: Option<Duration>, worked: Duration) -> Self {
        let deadline = |limit: Duration| Instant::now().checked_add(limit.saturating_sub(worked));
        let deadline = time_limit.and_then(|limit| Some((limit, deadline(limit)?)));
        let (usage, money, reserving, answerer) = Default::default();
        Self { usage, token_limit, money, reserving, answerer, deadline }
    }

    pub fn with_money(self, limit: Option<f64>, shared: Option<CostBudget>) -> Self {
        Self { money: [limit.map(CostBudget::new), shared], ..self }
    }

    /// Each limit on money, and whether it is the run's own.
    pub fn money(&self) -> impl Iterator<Item = (&CostBudget, bool)> {
        self.money
            .iter()
            .zip([true, false])
            .filter_map(|(budget, own)| Some((budget.as_ref()?, own)))
    }

    pub fn usage(&self) -> Usage {
        *lock(&self.usage)
    }

    pub fn spend(&self, usage: Usage) {
        *lock(&self.usage) += usage;
        self.money[0].iter().for_each(|own| own.charge(usage.nanodollars));
    }

    pub fn check_tokens(&self) -> Result<()> {
        let Some(limit) = self.token_limit else { return Ok(()) };
        let used = self.usage().total();
        let why = || format!("the run has used {used} tokens, and its limit is {limit}");
        if used < limit { Ok(()) } else { Err(Error::new(ErrorKind::TokenLimit, why())) }
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|(_, end)| end.saturating_duration_since(Instant::now()))
    }

    pub fn out_of_time(&self) -> Error {
        let limit = self.deadline.map(|(limit, _)| limit).unwrap_or_default();
        Error::new(ErrorKind::TimeLimit, format!("the run passed its time limit of {limit:?}"))
    }
}
