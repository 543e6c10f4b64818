//! An evaluation's results, and their summary.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::case::Case;
use crate::stats::{Estimate, pass_rate};
use crate::trial::{Spend, Trial};

/// What came of an evaluation. `Display` prints its summary and the cases that failed.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use = "failed cases fail no test until the report is checked"]
pub struct Report {
    /// The evaluation's name.
    pub name: String,
    /// How often each case was to run.
    pub repeats: u32,
    /// In the order in which they were given.
    pub cases: Vec<CaseResult>,
    /// All that was used: by judges, by trials that were cut short, and before an interruption too.
    pub spend: Spend,
    /// Why some trials did not run.
    pub stopped: Option<Stop>,
    /// How many trials come from before an interruption.
    pub resumed: usize,
    pub(crate) setup: Setup,
}

/// What the results depend on, besides the cases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Setup {
    /// Each scorer's settings, by its name.
    pub scorers: BTreeMap<String, String>,
    /// The agent's version, or else a hash of what can be seen of it.
    pub agent: String,
}

/// Why an evaluation stopped early.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stop {
    /// It reached its [token limit](crate::Eval::token_limit).
    TokenLimit,
    /// It reached its [cost limit](crate::Eval::cost_limit).
    CostLimit,
    /// It has a cost limit, and used tokens that have no price.
    UnknownCost,
    /// It was [cancelled](crate::Eval::cancel_on), or its file ends early.
    Interrupted,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TokenLimit => "it reached its token limit",
            Self::CostLimit => "it reached its cost limit",
            Self::UnknownCost => "it has a cost limit, and used tokens that have no price",
            Self::Interrupted => "it was interrupted",
        })
    }
}

/// A case and its trials.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// The case, as JSON.
    pub case: Case<Value, Value>,
    /// The trials that ended, by repeat.
    pub trials: Vec<Trial>,
}

impl CaseResult {
    /// How many trials passed.
    pub fn passes(&self) -> usize {
        self.trials.iter().filter(|trial| trial.passed()).count()
    }
}

/// A report in figures. A rate is `None` if it has no trial to rest on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many trials ended.
    pub trials: usize,
    /// How many of them passed.
    pub passed: usize,
    /// How many ended in an error. They count as failed.
    pub errors: usize,
    /// The mean of the cases' pass rates.
    pub pass_rate: Option<Estimate>,
    /// Of the cases that had all their repeats, the share that passed every one.
    pub every_repeat: Option<Estimate>,
    /// By name.
    pub scorers: Vec<ScorerSummary>,
    /// The median time of a run.
    pub median_ms: u64,
    /// The time of the slowest run.
    pub slowest_ms: u64,
}

/// One scorer's results, over the trials that it scored.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScorerSummary {
    /// The scorer's name.
    pub name: String,
    /// How many cases it scored.
    pub cases: usize,
    /// The mean of those cases' pass rates.
    pub pass_rate: Option<Estimate>,
    /// The mean of their [values](crate::Score::value).
    pub mean: Option<f64>,
}

impl Report {
    /// Every trial, case by case.
    pub fn trials(&self) -> impl Iterator<Item = &Trial> {
        self.cases.iter().flat_map(|case| &case.trials)
    }

    /// Whether every case had all its repeats.
    pub fn is_complete(&self) -> bool {
        self.cases.iter().all(|case| self.has_all_repeats(case))
    }

    /// Pass rates, counts and times.
    pub fn summary(&self) -> Summary {
        let whole = self.cases.iter().filter(|case| self.has_all_repeats(case));
        let mut times: Vec<_> = self.trials().map(|trial| trial.duration_ms).collect();
        times.sort_unstable();
        let time = |index: usize| times.get(index).copied().unwrap_or_default();
        Summary {
            trials: times.len(),
            passed: self.cases.iter().map(CaseResult::passes).sum(),
            errors: self.trials().filter(|trial| trial.error.is_some()).count(),
            pass_rate: pass_rate(self.cases.iter().map(|case| (case.passes(), case.trials.len()))),
            every_repeat: pass_rate(whole.map(|case| (self.always_passed(case).into(), 1))),
            scorers: self.setup.scorers.keys().map(|name| self.summary_of(name)).collect(),
            median_ms: time(times.len().saturating_sub(1) / 2).midpoint(time(times.len() / 2)),
            slowest_ms: times.last().copied().unwrap_or_default(),
        }
    }

    fn summary_of(&self, scorer: &str) -> ScorerSummary {
        let (mut counts, mut sum) = (Vec::new(), 0.0);
        for case in &self.cases {
            let scores: Vec<_> = case.trials.iter().filter_map(|t| t.scores.get(scorer)).collect();
            if !scores.is_empty() {
                counts.push((scores.iter().filter(|score| score.passed).count(), scores.len()));
                sum += scores.iter().map(|score| score.value).sum::<f64>() / scores.len() as f64;
            }
        }
        let cases = counts.len();
        let (pass_rate, mean) = (pass_rate(counts.into_iter()), sum / cases as f64);
        ScorerSummary { name: scorer.to_owned(), cases, pass_rate, mean: pass_rate.map(|_| mean) }
    }

    pub(crate) fn has_all_repeats(&self, case: &CaseResult) -> bool {
        case.trials.len() == self.repeats as usize
    }

    pub(crate) fn always_passed(&self, case: &CaseResult) -> bool {
        case.passes() == self.repeats as usize
    }

    /// How far it got, if that is not to the end.
    pub(crate) fn shortfall(&self) -> Option<String> {
        let (ended, all) = (self.trials().count(), self.cases.len() * self.repeats as usize);
        let why = self.stopped.as_ref().unwrap_or(&Stop::Interrupted);
        (!self.is_complete()).then(|| format!("only {ended} of {all} trials ran: {why}"))
    }
}
