//! Scorers of cost and time.

use std::time::Duration;

use amphi_core::Result;

use crate::invalid;
use crate::scorer::{Score, Scorer};

/// The run used at most this many tokens, input and output.
pub fn max_tokens<I: 'static, O: 'static>(limit: u64) -> Scorer<I, O> {
    Scorer::sync(format!("max_tokens({limit})"), move |sample| {
        let used = sample.spend.usage.total();
        Score::check(used <= limit, || format!("it used {used} tokens"))
    })
}

/// The run cost at most this much, at the evaluation's [prices](crate::Eval::prices). An unknown
/// cost is an error.
pub fn max_cost<I: 'static, O: 'static>(limit: f64) -> Scorer<I, O> {
    Scorer::sync(format!("max_cost({limit})"), move |sample| -> Result<_> {
        let unknown = || invalid("the cost is unknown: `Eval::prices` must price every model");
        let cost = sample.spend.cost.ok_or_else(unknown)?;
        Ok(Score::check(cost <= limit, || format!("it cost {cost}")))
    })
}

/// The run took at most this long. To stop a slow run, set [`Eval::timeout`](crate::Eval::timeout).
pub fn max_time<I: 'static, O: 'static>(limit: Duration) -> Scorer<I, O> {
    Scorer::sync(format!("max_time({limit:?})"), move |sample| {
        Score::check(sample.duration <= limit, || format!("it took {:.1?}", sample.duration))
    })
}
