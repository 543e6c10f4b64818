//! A report or a comparison as one page that needs no server and loads nothing.

mod traces;

use std::path::Path;

use amphi_core::Result;
use serde::Serialize;

use self::traces::Traces;
use crate::compare::{Comparison, Verdict};
use crate::files;
use crate::report::{CaseResult, Report, Summary};
use crate::trial::Spend;

#[derive(Serialize)]
struct Page<'a> {
    /// The baseline, if there is one, and then the current report.
    sides: Vec<Side<'a>>,
    conclusion: Option<(Verdict, String)>,
    traces: Traces,
}

#[derive(Serialize)]
struct Side<'a> {
    name: &'a str,
    repeats: u32,
    summary: Summary,
    spend: Spend,
    shortfall: Option<String>,
    cases: &'a [CaseResult],
}

impl Report {
    /// Writes a self-contained page with plots, every case and every trace. Nothing in their
    /// content is read as markup. On Unix only the owner can read a new file.
    pub fn write_html(&self, path: impl AsRef<Path>) -> Result<()> {
        write(path.as_ref(), &[self], None)
    }
}

impl Comparison<'_> {
    /// Like [`Report::write_html`], with the two reports side by side.
    pub fn write_html(&self, path: impl AsRef<Path>) -> Result<()> {
        write(
            path.as_ref(),
            &[self.baseline, self.current],
            Some((self.verdict, self.conclusion())),
        )
    }
}

fn write(path: &Path, reports: &[&Report], conclusion: Option<(Verdict, String)>) -> Result<()> {
    let sides = reports.iter().map(|report| Side {
        name: &report.name,
        repeats: report.repeats,
        summary: report.summary(),
        spend: report.spend,
        shortfall: report.shortfall(),
        cases: &report.cases,
    });
    let trials = reports.iter().flat_map(|report| report.trials());
    let traces = Traces::of(&trials.filter_map(|trial| trial.trace.as_ref()).collect::<Vec<_>>());
    let data = serde_json::to_string(&Page { sides: sides.collect(), conclusion, traces })?;
    let page = format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        // Only `<` can end a script element or begin a comment in it.
        data = data.replace('<', "\\u003c"),
        script = concat!(
            include_str!("format.js"),
            include_str!("plots.js"),
            include_str!("cases.js"),
            include_str!("page.js")
        ),
    );
    files::replace(path, page.as_bytes())
}
