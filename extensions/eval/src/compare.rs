//! Two reports, case by case.

use std::collections::HashMap;

use amphi_core::Result;
use serde::Serialize;

use crate::invalid;
use crate::report::{CaseResult, Report};
use crate::stats::{Estimate, mean_change, p_value};
use crate::text::some_of;

/// A difference with a smaller p-value is more than noise.
pub(crate) const SIGNIFICANCE: f64 = 0.05;

/// How a report differs from a baseline on the cases that they share. `Display` prints it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Comparison<'a> {
    /// The report to compare with.
    pub baseline: &'a Report,
    /// The report that is judged.
    pub current: &'a Report,
    /// The mean change in a case's pass rate.
    pub difference: Estimate,
    /// The chance of a difference this large, either way, if neither agent were better.
    pub p_value: f64,
    /// Whether the difference is more than noise.
    pub verdict: Verdict,
    /// The cases whose pass rate changed, with the worst fall first.
    pub changes: Vec<Change<'a>>,
    /// The ids of the cases that the baseline lacks. They are left out.
    pub added: Vec<&'a str>,
}

/// What a [`Comparison`] shows, at the 5% level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The pass rate rose by more than noise.
    Better,
    /// The pass rate fell by more than noise.
    Worse,
    /// Any difference could be noise. That does not show that the two are equal.
    Inconclusive,
}

/// A case whose pass rate changed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change<'a> {
    /// In the baseline.
    pub before: &'a CaseResult,
    /// In the current report.
    pub after: &'a CaseResult,
    /// The rise in its pass rate, from -1 to 1.
    pub difference: f64,
}

impl Report {
    /// Compares each case with itself in `baseline`. The two may have different repeats.
    ///
    /// # Errors
    /// If either is incomplete, their scorers differ, or a case of the baseline was edited or removed.
    pub fn compare<'a>(&'a self, baseline: &'a Self) -> Result<Comparison<'a>> {
        self.check_complete()?;
        baseline.check_complete()?;
        let unlike = |what| invalid(format!("the reports cannot be compared, because {what}"));
        let Pairing { pairs, added } = Pairing::of(self, baseline).map_err(unlike)?;

        // In whole numbers, so that equal rates are equal whatever the repeats.
        let (now_of, then_of) = (i64::from(self.repeats), i64::from(baseline.repeats));
        let unit = now_of as f64 * then_of as f64;
        let (mut rises, mut changes) = (Vec::new(), Vec::new());
        for (now, then) in pairs {
            let (after, before) = (&self.cases[now], &baseline.cases[then]);
            let rise = after.passes() as i64 * then_of - before.passes() as i64 * now_of;
            rises.push(rise);
            changes.extend((rise != 0).then(|| Change {
                before,
                after,
                difference: rise as f64 / unit,
            }));
        }
        changes.sort_by(|a, b| a.difference.total_cmp(&b.difference));
        let (difference, p_value) = (mean_change(&rises, unit), p_value(&rises));
        let verdict = match difference.value > 0.0 {
            _ if p_value >= SIGNIFICANCE => Verdict::Inconclusive,
            true => Verdict::Better,
            false => Verdict::Worse,
        };
        let added = added.into_iter().map(|row| &*self.cases[row].case.id).collect();
        Ok(Comparison { baseline, current: self, difference, p_value, verdict, changes, added })
    }
}

/// Where each case of a report is in an earlier one.
pub(crate) struct Pairing {
    /// Its row now, and its row then.
    pub pairs: Vec<(usize, usize)>,
    pub added: Vec<usize>,
}

impl Pairing {
    /// The error says why the earlier results do not hold for these cases.
    pub fn of(now: &Report, then: &Report) -> Result<Self, String> {
        let (new, old) = (&now.setup.scorers, &then.setup.scorers);
        let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
        if let Some(names) = some_of(names.filter(|name| new.get(*name) != old.get(*name))) {
            return Err(format!("scorers were added, changed or removed: {names}"));
        }
        if let Some(ids) = now.lacks(then) {
            return Err(format!("cases were removed: {ids}"));
        }
        let rows = then.rows();
        let (mut pairs, mut added, mut edited) = (Vec::new(), Vec::new(), Vec::new());
        for (row, CaseResult { case, .. }) in now.cases.iter().enumerate() {
            match rows.get(&*case.id) {
                Some(&earlier) if then.cases[earlier].case == *case => pairs.push((row, earlier)),
                Some(_) => edited.push(&case.id),
                None => added.push(row),
            }
        }
        some_of(edited)
            .map_or(Ok(Self { pairs, added }), |ids| Err(format!("cases were edited: {ids}")))
    }
}

impl Report {
    /// Each case's position, by its id.
    pub(crate) fn rows(&self) -> HashMap<&str, usize> {
        self.cases.iter().enumerate().map(|(row, result)| (&*result.case.id, row)).collect()
    }

    /// Names the cases of `other` that are not in this one.
    pub(crate) fn lacks(&self, other: &Self) -> Option<String> {
        let rows = self.rows();
        some_of(other.cases.iter().map(|c| &*c.case.id).filter(|id| !rows.contains_key(id)))
    }
}
