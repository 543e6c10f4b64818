//! When old results leave a conversation's requests.

use std::sync::Arc;

use crate::values::{Error, ErrorKind, Result, ToolResult, result_bytes};

/// A shorter result costs little more than the notice that would take its place.
const LEAST_RESULT_BYTES: usize = 256;
/// A smaller gain is not worth the loss of the provider's cache.
const LEAST_STEP_BYTES: usize = 8 << 10;

/// Takes old results of tools out of requests, many at a time, so that the provider's cache holds in
/// between. The model can read them again, and the stored history stays whole.
///
/// ```
/// # use amphi_core::{Agent, Clearing, testing::ScriptedModel};
/// let agent = Agent::new(ScriptedModel::default()).clear_results(Clearing::default().keep(8));
/// ```
#[derive(Clone, Debug)]
pub struct Clearing {
    keep: usize,
    every: usize,
    except: Arc<[String]>,
}

impl Default for Clearing {
    fn default() -> Self {
        Self { keep: 4, every: 12, except: Arc::default() }
    }
}

impl Clearing {
    /// How many of the latest rounds of calls keep their results. The default is 4.
    pub fn keep(self, rounds: usize) -> Self {
        Self { keep: rounds, ..self }
    }

    /// The fewest rounds from one step to the next, unless the window is filling. The default is 12.
    pub fn every(self, rounds: usize) -> Self {
        Self { every: rounds, ..self }
    }

    /// Never clears the results of these tools.
    pub fn except<S: Into<String>>(self, tools: impl IntoIterator<Item = S>) -> Self {
        Self { except: tools.into_iter().map(Into::into).collect(), ..self }
    }

    pub(super) fn verify(&self) -> Result<()> {
        if self.keep > 0 && self.every > 0 {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Config, "clearing needs `keep` and `every` of at least 1"))
    }
}

/// Where the results of one reply's calls stand in the record, and the number of the first.
#[derive(Clone, Copy)]
pub(super) struct Round {
    pub position: usize,
    pub first_number: usize,
}

/// Follows one conversation. It goes by the history alone, so every run of a session clears alike.
pub(super) struct Schedule {
    clearing: Clearing,
    /// With this much to gain, a step does not wait for its round.
    urgent_bytes: usize,
    /// The rounds that no step has passed, each with the gain up to and with it.
    waiting: Vec<(Round, usize)>,
}

impl Schedule {
    pub fn new(clearing: &Clearing, urgent_bytes: usize) -> Self {
        Self { clearing: clearing.clone(), urgent_bytes, waiting: Vec::new() }
    }

    pub fn restart(&mut self) {
        self.waiting.clear();
    }

    /// Whether a step takes this result out.
    pub fn clears(&self, result: &ToolResult) -> bool {
        result_bytes(result) >= LEAST_RESULT_BYTES
            && result.found_tools().next().is_none()
            && !self.clearing.except.contains(&result.name)
    }

    /// Hears of a round whose clearing would gain this much. Gives the rounds to clear now.
    pub fn add(&mut self, round: Round, gain: usize) -> Vec<Round> {
        let before = self.waiting.last().map_or(0, |(_, sum)| *sum);
        self.waiting.push((round, before + gain));
        let old = self.waiting.len().saturating_sub(self.clearing.keep);
        let gain = self.waiting[..old].last().map_or(0, |(_, sum)| *sum);
        let is_due = old >= self.clearing.every && gain >= LEAST_STEP_BYTES;
        if !is_due && gain <= self.urgent_bytes {
            return Vec::new();
        }
        self.waiting[old..].iter_mut().for_each(|(_, sum)| *sum -= gain);
        self.waiting.drain(..old).map(|(round, _)| round).collect()
    }
}
