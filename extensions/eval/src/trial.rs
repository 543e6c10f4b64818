//! One run of one case.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use amphi_core::{Error, RunId, Usage};
use amphi_trace::Trace;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::call::Call;
use crate::scorer::Score;

/// One run of one case, and its scores.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// The case's id.
    pub case: String,
    /// Which repeat this is, from 0.
    pub repeat: u32,
    /// The answer, or `null` if there is none.
    pub output: Value,
    /// Why the run or a scorer failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// By scorer's name. A run that gave no answer has none.
    pub scores: BTreeMap<String, Score>,
    /// The calls, in order.
    pub calls: Vec<Call>,
    /// What the run used, without its scorers.
    pub spend: Spend,
    /// How long the run took, without its scorers.
    pub duration_ms: u64,
    /// The run, if it began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    /// The run's trace. A baseline has none.
    #[serde(skip)]
    pub trace: Option<Trace>,
    /// A hash of the model's name and the system prompt in the run's first request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) prompt_hash: Option<u64>,
}

impl Trial {
    /// Whether there was no error, and every scorer that applies passed it.
    pub fn passed(&self) -> bool {
        self.error.is_none() && self.scores.values().all(|score| score.passed)
    }

    /// The error and each failed score, in words.
    pub fn faults(&self) -> impl Iterator<Item = String> {
        let failed = self.scores.iter().filter(|(_, score)| !score.passed);
        let failed = failed.map(|(name, score)| match &*score.reason {
            "" => format!("{name} failed"),
            reason => format!("{name}: {reason}"),
        });
        self.error.iter().map(|error| format!("error: {error}")).chain(failed)
    }
}

/// Tokens and calls, and their price.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spend {
    /// Tokens and calls.
    pub usage: Usage,
    /// At the evaluation's [prices](crate::Eval::prices), or `None` if any part has no price.
    pub cost: Option<f64>,
}

impl Default for Spend {
    fn default() -> Self {
        Self { usage: Usage::default(), cost: Some(0.0) }
    }
}

impl AddAssign for Spend {
    fn add_assign(&mut self, more: Self) {
        self.usage += more.usage;
        self.cost = self.cost.zip(more.cost).map(|(cost, more)| cost + more);
    }
}
