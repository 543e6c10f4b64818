//! Failing a test on a threshold or a baseline.

use std::path::Path;

use amphi_core::{Error, Result};

use crate::compare::{Comparison, SIGNIFICANCE, Verdict};
use crate::files::{self, at};
use crate::invalid;
use crate::report::Report;
use crate::stats::p_value;

/// So that rounding does not fail a rate that is just on its limit.
const ROUNDING: f64 = 1e-9;

/// How much worse than its baseline a report may be.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Tolerance {
    /// No case's pass rate may fall. For scripts, recordings and workflows, which do not vary.
    Strict,
    /// The pass rate may fall by this much, where 0.05 is five points.
    Drop(f64),
    /// The pass rate may fall by no more than noise. For a live model.
    Noise,
}

impl Report {
    /// Fails unless the report is complete and its pass rate is at least `least`, from 0 to 1. The
    /// error has the report.
    pub fn check_pass_rate(&self, least: f64) -> Result<()> {
        check_share(least)?;
        self.check_complete()?;
        if self.summary().pass_rate.is_some_and(|rate| rate.value >= least - ROUNDING) {
            return Ok(());
        }
        Err(Error::other(format!("the pass rate is below {least}\n{self}")))
    }

    /// Fails if the report is worse than the baseline in this file, cannot be
    /// [compared](Self::compare) with it, or there is no such file.
    pub fn check_baseline(&self, path: impl AsRef<Path>, tolerance: Tolerance) -> Result<()> {
        let path = path.as_ref();
        let missing = || invalid("there is no baseline: write one with `save_baseline`");
        let bytes = files::read_if_there(path)?.ok_or_else(missing);
        bytes
            .and_then(|bytes| self.compare(&Self::decode(&bytes)?)?.check(tolerance))
            .map_err(at(path))
    }

    /// Writes the cases and results, without traces, to a file that you can commit.
    ///
    /// # Errors
    /// If the report is incomplete, or the file is no baseline, or has more cases, repeats or
    /// scorers. Delete the file if that is meant.
    pub fn save_baseline(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        self.check_complete()?;
        if let Some(bytes) = files::read_if_there(path)? {
            let old = Self::decode(&bytes).map_err(at(path))?;
            let repeats = (old.repeats > self.repeats).then(|| format!("{} repeats", old.repeats));
            let cases = self.lacks(&old).map(|ids| format!("more cases ({ids})"));
            let scorers =
                (old.setup.scorers.len() > self.setup.scorers.len()).then(|| "more scorers".into());
            if let Some(more) = cases.or(repeats).or(scorers) {
                let why = format!("the baseline has {more}; delete it to save one with less");
                return Err(at(path)(invalid(why)));
            }
        }
        files::replace(path, &self.encode()?)
    }

    pub(crate) fn check_complete(&self) -> Result<()> {
        let incomplete = |how| Error::other(format!("{:?} is incomplete: {how}", self.name));
        self.shortfall().map(incomplete).map_or(Ok(()), Err)
    }
}

impl Comparison<'_> {
    /// Fails if the current report is worse than `tolerance` allows. The error has the comparison.
    /// [`Tolerance::Noise`] also fails if the baseline is too small to ever show a fall.
    pub fn check(&self, tolerance: Tolerance) -> Result<()> {
        let is_worse = match tolerance {
            Tolerance::Strict => self.changes.iter().any(|change| change.difference < 0.0),
            Tolerance::Drop(most) => {
                check_share(most)?;
                -self.difference.value > most + ROUNDING
            }
            Tolerance::Noise => {
                let all_lost: Vec<_> =
                    self.baseline.cases.iter().map(|c| c.passes() as i64).collect();
                if p_value(&all_lost) >= SIGNIFICANCE {
                    return Err(invalid(
                        "fewer than 6 cases ever pass in the baseline, so no fall could be told from noise: add cases, or use another `Tolerance`",
                    ));
                }
                self.verdict == Verdict::Worse
            }
        };
        if is_worse {
            Err(Error::other(format!("it is worse than the baseline\n{self}")))
        } else {
            Ok(())
        }
    }
}

fn check_share(share: f64) -> Result<()> {
    let wrong = || invalid(format!("{share} is not a rate from 0 to 1"));
    (0.0..=1.0).contains(&share).then_some(()).ok_or_else(wrong)
}
