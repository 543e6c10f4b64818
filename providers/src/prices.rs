//! List prices, from the `genai-prices` table.

use std::sync::Arc;

use amphi_core::provider::Prices;
use amphi_core::{Result, Usage};
use genai_prices::{Calculator, PriceRequest, UsageKey};

use crate::error::misconfigured;

/// The list prices of hosted models. A model that Amphi builds has the bundled ones already.
///
/// ```
/// # use amphi_core::{Usage, provider::Prices};
/// let prices = amphi_providers::PriceTable::bundled().of("anthropic:claude-haiku-4-5");
/// assert_eq!(prices.cost(&Usage::tokens(100_000, 0)), Some(0.1));
/// ```
#[derive(Clone)]
pub struct PriceTable(Option<Arc<Calculator>>);

impl PriceTable {
    /// The table that this build has. It is read when it is first needed.
    pub fn bundled() -> Self {
        Self(None)
    }

    /// A newer table, as the `genai-prices` project publishes it.
    ///
    /// # Errors
    /// If it is no such table.
    pub fn from_json(json: &str) -> Result<Self> {
        let table = Calculator::from_json(json)
            .map_err(|why| misconfigured(format!("the price table is not valid: {why}")))?;
        Ok(Self(Some(Arc::new(table))))
    }

    /// The prices of `PROVIDER:MODEL`, which are unknown if the table lacks it.
    pub fn of(&self, spec: &str) -> impl Prices + use<> {
        let (prefix, model) = spec.split_once(':').unwrap_or_default();
        let provider = match prefix {
            "openai-chat" => "openai",
            "gemini" | "vertex" => "google",
            "bedrock" => "aws",
            "xai" => "x-ai",
            "moonshot" => "moonshotai",
            same => same,
        };
        let (table, provider, model) = (self.clone(), provider.to_owned(), model.to_owned());
        move |usage: &Usage| table.cost(&provider, &model, usage)
    }

    fn cost(&self, provider: &str, model: &str, usage: &Usage) -> Option<f64> {
        let calculator = self.0.as_deref().unwrap_or_else(|| Calculator::bundled());
        let cost = |searches: u64, executions: u64| {
            let counts = [
                (UsageKey::INPUT_TOKENS, usage.input),
                (UsageKey::OUTPUT_TOKENS, usage.output),
                (UsageKey::CACHE_READ_TOKENS, usage.cache_read),
                (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write),
                (UsageKey::OUTPUT_REASONING_TOKENS, usage.reasoning),
                (UsageKey::WEB_SEARCHES, searches),
                (UsageKey::CODE_EXECUTIONS, executions),
            ];
            let counts = genai_prices::Usage::from(counts.map(|(key, count)| (key, count as f64)));
            let request = PriceRequest::new(model, &counts).with_provider_id(provider);
            calculator.calculate(&request).ok().map(|price| price.total_price)
        };
        let (searches, executions) = (usage.web_searches, usage.code_executions);
        let total = cost(searches, executions)?;
        // The table takes what it has no price for as free.
        let is_unpriced = (searches > 0 && cost(0, executions)? == total)
            || (executions > 0 && cost(searches, 0)? == total);
        (!is_unpriced).then_some(total)
    }
}
