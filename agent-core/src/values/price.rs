//! What a model's use costs.

use std::sync::Arc;

use super::platform::{MaybeSend, MaybeSync};
use super::response::Usage;

/// Knows what one reply costs. [`Price`] does, and so does a closure.
pub trait Prices: MaybeSend + MaybeSync + 'static {
    /// In US dollars, or `None` if any of this usage has no known price.
    fn cost(&self, usage: &Usage) -> Option<f64>;
}

impl<F: Fn(&Usage) -> Option<f64> + MaybeSend + MaybeSync + 'static> Prices for F {
    fn cost(&self, usage: &Usage) -> Option<f64> {
        self(usage)
    }
}

pub(crate) type SharedPrices = Option<Arc<dyn Prices>>;

/// What `prices` ask for this usage, if that is an amount of money.
pub(crate) fn cost(prices: &SharedPrices, usage: &Usage) -> Option<f64> {
    prices.as_ref()?.cost(usage).filter(|dollars| dollars.is_finite() && *dollars >= 0.0)
}

/// The usage of one reply, with its cost if that is known.
pub(crate) fn priced(prices: &SharedPrices, usage: Usage) -> Usage {
    match cost(prices, &usage).filter(|_| usage.priced_calls == 0) {
        Some(dollars) => Usage { nanodollars: nanodollars(dollars), priced_calls: 1, ..usage },
        None => usage,
    }
}

pub(crate) fn nanodollars(dollars: f64) -> u64 {
    (dollars * 1e9).round() as u64
}

/// A model's prices, in US dollars.
///
/// ```
/// # use amphi_core::{Price, Usage, provider::Prices};
/// let price = Price::per_million(3.0, 15.0).cached(0.3, 3.75);
/// assert_eq!(price.cost(&Usage::tokens(1_000_000, 200_000)), Some(6.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Price {
    /// For a million tokens: in, out, read from the cache and written to it.
    tokens: [f64; 4],
    /// For one search, and for one run of code.
    uses: [Option<f64>; 2],
}

impl Price {
    /// For a million tokens in, and a million out. Reasoning is output.
    pub fn per_million(input: f64, output: f64) -> Self {
        Self { tokens: [input, output, input, input], uses: [None; 2] }
    }

    /// For a million tokens read from the cache, and written to it. By default they cost as any input.
    pub fn cached(self, read: f64, write: f64) -> Self {
        Self { tokens: [self.tokens[0], self.tokens[1], read, write], ..self }
    }

    /// For each of the provider's own searches.
    pub fn web_search(self, each: f64) -> Self {
        Self { uses: [Some(each), self.uses[1]], ..self }
    }

    /// For each time that the provider runs code.
    pub fn code_execution(self, each: f64) -> Self {
        Self { uses: [self.uses[0], Some(each)], ..self }
    }
}

impl Prices for Price {
    fn cost(&self, usage: &Usage) -> Option<f64> {
        let uncached =
            usage.input.saturating_sub(usage.cache_read).saturating_sub(usage.cache_write);
        let tokens = [uncached, usage.output, usage.cache_read, usage.cache_write]
            .into_iter()
            .zip(self.tokens);
        let mut total = tokens.map(|(count, price)| count as f64 * price).sum::<f64>() / 1e6;
        for (count, price) in [usage.web_searches, usage.code_executions].into_iter().zip(self.uses)
        {
            total += if count == 0 { 0.0 } else { count as f64 * price? };
        }
        Some(total)
    }
}
