//! Reports as text, and the progress bar.

use std::fmt;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::compare::{Change, Comparison, Verdict};
use crate::report::{CaseResult, Report};
use crate::stats::Estimate;
use crate::text::{brief, some_of};
use crate::trial::{Spend, Trial};

/// The page and JUnit have them all.
const MOST_CASES_LISTED: usize = 20;

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn time(ms: u64) -> String {
    if ms < 1000 { format!("{ms} ms") } else { format!("{:.1} s", ms as f64 / 1000.0) }
}

fn name(text: &str) -> String {
    brief(text, 60)
}

/// As a rate: `75.0% (59.8% to 85.8%)`.
impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [value, low, high] = [self.value, self.low, self.high].map(|share| share * 100.0);
        f.pad(&format!("{value:.1}% ({low:.1}% to {high:.1}%)"))
    }
}

impl fmt::Display for Spend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} tokens in, {} out", self.usage.input, self.usage.output)?;
        self.cost.filter(|&cost| cost > 0.0).map_or(Ok(()), |cost| write!(f, ", cost {cost:.4}"))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = self.summary();
        let (cases, repeats) = (self.cases.len(), self.repeats as usize);
        write!(
            f,
            "{}: {}, {}",
            name(&self.name),
            counted(cases, "case"),
            counted(repeats, "repeat")
        )?;
        if let Some(shortfall) = self.shortfall() {
            write!(f, "\nINCOMPLETE: {shortfall}")?;
        }
        if self.resumed > 0 {
            write!(f, "\nresumed after {}", counted(self.resumed, "trial"))?;
        }

        let errors = counted(summary.errors, "error");
        let passed = format!("{} of {} trials, {errors}", summary.passed, summary.trials);
        let mut rows = vec![("pass rate".to_owned(), summary.pass_rate, passed)];
        if repeats > 1 {
            let always = self.cases.iter().filter(|case| self.always_passed(case)).count();
            rows.push(("pass every repeat".into(), summary.every_repeat, counted(always, "case")));
        }
        for scorer in &summary.scorers {
            let graded =
                scorer.mean.filter(|&mean| Some(mean) != scorer.pass_rate.map(|r| r.value));
            let mean = graded.map(|mean| format!(", mean {mean:.3}")).unwrap_or_default();
            let label = format!("  {}", name(&scorer.name));
            rows.push((label, scorer.pass_rate, counted(scorer.cases, "case") + &mean));
        }
        let width = rows.iter().map(|(label, ..)| label.chars().count()).max().unwrap_or_default();
        write!(f, "\n  {:width$}  rate (95% interval)", "")?;
        for (label, rate, note) in rows {
            let rate = rate.map_or("-".to_owned(), |rate| rate.to_string());
            write!(f, "\n  {label:width$}  {rate:24}  {note}")?;
        }
        let [median, slowest] = [summary.median_ms, summary.slowest_ms].map(time);
        write!(f, "\n  {}; median run {median}, slowest {slowest}", self.spend)?;

        let failed = self.cases.iter().filter(|case| case.passes() < case.trials.len());
        list(f, "failed", failed.map(|case| format!("{}{}", tally(case), named_fault(case))))
    }
}

impl Comparison<'_> {
    /// The difference, and what to make of it.
    pub(crate) fn conclusion(&self) -> String {
        let Estimate { value, low, high } = self.difference;
        let [value, low, high] = [value, low, high].map(|share| share * 100.0);
        let verdict = match self.verdict {
            Verdict::Better => "better, by more than noise",
            Verdict::Worse => "worse, by more than noise",
            Verdict::Inconclusive => "no difference beyond noise",
        };
        let p =
            if self.p_value < 0.001 { "< 0.001".into() } else { format!("= {:.3}", self.p_value) };
        format!("{verdict}: {value:+.1} points (95% interval {low:+.1} to {high:+.1}), p {p}")
    }
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (current, baseline) = (name(&self.current.name), name(&self.baseline.name));
        let cases = counted(self.baseline.cases.len(), "case");
        write!(f, "{current} against {baseline}, on {cases}\n  {}", self.conclusion())?;
        if let Some(ids) = some_of(&self.added) {
            write!(f, "\n  not in the baseline, and left out: {ids}")?;
        }
        let (worse, better) =
            self.changes.split_at(self.changes.partition_point(|c| c.difference < 0.0));
        let row = |change: &Change<'_>| {
            format!(
                "{} -> {}{}",
                tally(change.before),
                tally(change.after),
                named_fault(change.after)
            )
        };
        list(f, "worse", worse.iter().map(row))?;
        list(f, "better", better.iter().rev().map(row))
    }
}

fn tally(case: &CaseResult) -> String {
    format!("{}/{}", case.passes(), case.trials.len())
}

fn named_fault(result: &CaseResult) -> String {
    let fault = result.trials.iter().flat_map(Trial::faults).next();
    let fault = fault.map(|fault| format!("  {}", brief(&fault, 160))).unwrap_or_default();
    format!("  {}{fault}", name(&result.case.id))
}

fn list(
    f: &mut fmt::Formatter<'_>,
    title: &str,
    mut rows: impl Iterator<Item = String>,
) -> fmt::Result {
    let first: Vec<_> = rows.by_ref().take(MOST_CASES_LISTED).collect();
    if !first.is_empty() {
        write!(f, "\n{title}:\n  {}", first.join("\n  "))?;
    }
    match rows.count() {
        0 => Ok(()),
        more => write!(f, "\n  and {more} more"),
    }
}

/// Clears itself when it is dropped.
pub(crate) struct Bar {
    bar: ProgressBar,
    passed: usize,
}

impl Bar {
    pub fn new(report: &Report, is_shown: bool) -> Self {
        let all = report.cases.len() as u64 * u64::from(report.repeats);
        let bar = if is_shown { ProgressBar::new(all) } else { ProgressBar::hidden() };
        let style =
            ProgressStyle::with_template("{prefix} {bar:24} {pos}/{len} {elapsed} {wide_msg}");
        let bar = bar
            .with_style(style.expect("the template is valid"))
            .with_prefix(brief(&report.name, 24))
            .with_position(report.resumed as u64)
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(250));
        }
        Self { bar, passed: report.cases.iter().map(CaseResult::passes).sum() }
    }

    pub fn advance(&mut self, passed: bool, spent: Spend) {
        self.passed += usize::from(passed);
        self.bar.set_message(format!("{} passed; {spent}", self.passed));
        self.bar.inc(1);
    }
}
