//! Limits on money, which calls that run side by side cannot slip past together.

use std::pin::pin;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::values::{Error, ErrorKind, Result, lock, nanodollars};

/// An amount that the runs of one or more agents may spend between them. Clones share it. It is
/// kept in memory.
///
/// ```
/// # use amphi_core::{Agent, CostBudget, testing::ScriptedModel};
/// let today = CostBudget::new(25.0);
/// let agent = Agent::new(ScriptedModel::default()).cost_budget(&today).cost_limit(0.50);
/// assert_eq!(today.spent(), 0.0);
/// ```
#[derive(Clone, Debug)]
pub struct CostBudget(Arc<Account>);

#[derive(Debug)]
struct Account {
    dollars: f64,
    sums: Mutex<Sums>,
    released: Notify,
}

/// In billionths of a dollar.
#[derive(Debug, Default)]
struct Sums {
    spent: u64,
    /// What the calls under way may yet cost.
    reserved: u64,
    dearest_call: u64,
}

impl CostBudget {
    /// One of this many US dollars.
    pub fn new(dollars: f64) -> Self {
        Self(Arc::new(Account { dollars, sums: Mutex::default(), released: Notify::new() }))
    }

    /// The US dollars that are gone, with an estimate for each call that was cancelled.
    pub fn spent(&self) -> f64 {
        lock(&self.0.sums).spent as f64 / 1e9
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn charge(&self, amount: u64) {
        let sums = &mut *lock(&self.0.sums);
        sums.spent = sums.spent.saturating_add(amount);
    }

    /// Sets aside what a call may cost, or gives `None` if it must wait for those under way.
    fn try_reserve(&self, Estimate { input, whole }: Estimate) -> Result<Option<u64>> {
        let (limit, sums) = (nanodollars(self.0.dollars), &mut *lock(&self.0.sums));
        if sums.spent.saturating_add(input.max(1)) > limit {
            let (spent, limit) = (sums.spent as f64 / 1e9, self.0.dollars);
            let why = format!(
                "${spent:.4} of ${limit} is spent, and the rest does not pay for the next request"
            );
            return Err(Error::new(ErrorKind::CostLimit, why));
        }
        let amount = whole.max(sums.dearest_call);
        let fits = sums.reserved == 0
            || sums.spent.saturating_add(sums.reserved).saturating_add(amount) <= limit;
        Ok(fits.then(|| (sums.reserved = sums.reserved.saturating_add(amount), amount).1))
    }
}

/// What a request costs before any reply, and with a long one.
#[derive(Clone, Copy)]
pub(crate) struct Estimate {
    pub input: u64,
    pub whole: u64,
}

/// One call's share of each budget over it.
pub(crate) struct Reservation {
    shares: Vec<Share>,
    /// What has been charged through a run's usage.
    paid: u64,
    /// What the call is taken to have cost if it ends unreported.
    pub at_least: u64,
    pub estimate: Estimate,
}

struct Share {
    budget: CostBudget,
    /// A run's own limit hears of what is paid through its usage, as it must on a resume too.
    is_runs_own: bool,
    amount: u64,
}

impl Reservation {
    /// Takes a share of all the budgets or of none, so that no two calls wait for each other.
    pub async fn of(budgets: &[(CostBudget, bool)], estimate: Estimate) -> Result<Self> {
        'again: loop {
            let mut taken = Self { shares: Vec::new(), paid: 0, at_least: 0, estimate };
            for (budget, is_runs_own) in budgets {
                let released = pin!(budget.0.released.notified());
                let Some(amount) = budget.try_reserve(estimate)? else {
                    drop(taken);
                    released.await;
                    continue 'again;
                };
                taken.shares.push(Share {
                    budget: budget.clone(),
                    is_runs_own: *is_runs_own,
                    amount,
                });
            }
            return Ok(taken);
        }
    }

    pub fn pay(&mut self, amount: u64) {
        self.paid = self.paid.saturating_add(amount);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let cost = self.paid.max(self.at_least);
        for Share { budget, is_runs_own, amount } in &self.shares {
            budget.charge(if *is_runs_own { cost - self.paid } else { cost });
            let sums = &mut *lock(&budget.0.sums);
            (sums.reserved, sums.dearest_call) =
                (sums.reserved.saturating_sub(*amount), sums.dearest_call.max(cost));
            budget.0.released.notify_waiters();
        }
    }
}
