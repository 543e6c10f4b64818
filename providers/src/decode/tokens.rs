//! Token counts, as both of OpenAI's protocols report them.

use amphi_core::Usage;
use serde::Deserialize;

#[derive(Deserialize)]
pub(crate) struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl Tokens {
    /// Counts are cumulative, so each one that is reported replaces the last.
    pub fn update(&self, usage: &mut Usage) {
        let input = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let output = self.completion_tokens_details.or(self.output_tokens_details);
        for (count, reported) in [
            (&mut usage.input, self.prompt_tokens.or(self.input_tokens)),
            (&mut usage.output, self.completion_tokens.or(self.output_tokens)),
            (&mut usage.cache_read, input.cached_tokens.or(self.prompt_cache_hit_tokens)),
            (&mut usage.cache_write, input.cache_write_tokens),
            (&mut usage.reasoning, output.and_then(|details| details.reasoning_tokens)),
        ] {
            *count = reported.unwrap_or(*count);
        }
    }
}
