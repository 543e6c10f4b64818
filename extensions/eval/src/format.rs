//! The one stored format, of progress files and baselines: a header, the cases, and then trials and
//! spending as they came, one to a line.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use amphi_core::Result;
use amphi_trace::Trace;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::case::JsonCase;
use crate::files::{self, at};
use crate::invalid;
use crate::report::{CaseResult, Report, Setup, Stop};
use crate::trial::{Spend, Trial};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    amphi_eval: u32,
    name: String,
    cases: usize,
    repeats: u32,
    #[serde(flatten)]
    setup: Setup,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Line<'a> {
    Case(Cow<'a, JsonCase>),
    Trial(Box<Cow<'a, Trial>>),
    Spend(Spend),
}

pub(crate) fn line(record: &impl Serialize) -> Result<Vec<u8>> {
    let mut line = serde_json::to_vec(record)?;
    line.push(b'\n');
    Ok(line)
}

impl Report {
    /// Reads a baseline, or a file in an evaluation's [folder](crate::Eval::dir) with its traces.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let mut report = Self::decode(&std::fs::read(path).map_err(at(path))?).map_err(at(path))?;
        report.load_traces(path.parent().unwrap_or(path));
        Ok(report)
    }

    /// A trace that is gone costs its trial nothing but the link on the page.
    pub(crate) fn load_traces(&mut self, dir: &Path) {
        for trial in self.cases.iter_mut().flat_map(|case| &mut case.trials) {
            let folder = trial.run_id.map(|id| dir.join("runs").join(id.to_string()));
            trial.trace = folder.and_then(|folder| Trace::read(folder).ok());
        }
    }

    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        let (name, setup) = (self.name.clone(), self.setup.clone());
        let (cases, repeats) = (self.cases.len(), self.repeats);
        let mut bytes = line(&Header { amphi_eval: VERSION, name, cases, repeats, setup })?;
        let cases = self.cases.iter().map(|result| Line::Case(Cow::Borrowed(&result.case)));
        let trials = self.trials().map(|trial| Line::Trial(Box::new(Cow::Borrowed(trial))));
        for record in cases.chain(trials).chain([Line::Spend(self.spend)]) {
            bytes.extend(line(&record)?);
        }
        Ok(bytes)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let Header { name, cases: count, repeats, setup, .. } = header(bytes)?;
        let (mut cases, mut rows, mut spend) = (Vec::new(), HashMap::new(), Spend::default());
        let mut records = files::records::<Value>(without_torn_line(bytes))?.skip(1);
        while let Some((number, record)) = records.next().transpose()? {
            let damaged = |why: &str| invalid(format!("line {number}: {why}"));
            match serde_json::from_value(record).map_err(|why| damaged(&why.to_string()))? {
                Line::Case(case) => {
                    if rows.insert(case.id.clone(), cases.len()).is_some() {
                        return Err(damaged("this case is there twice"));
                    }
                    cases.push(CaseResult { case: case.into_owned(), trials: Vec::new() });
                }
                Line::Trial(trial) => {
                    let row = rows.get(&trial.case).filter(|_| trial.repeat < repeats);
                    let row = row.ok_or_else(|| damaged("no such case or repeat was planned"))?;
                    if !cases[*row].add(trial.into_owned()) {
                        return Err(damaged("this trial is there twice"));
                    }
                }
                Line::Spend(more) => spend += more,
            }
        }
        if cases.len() != count || count == 0 || repeats == 0 {
            return Err(invalid(format!("it is damaged: it has {} of {count} cases", cases.len())));
        }
        let mut report = Self { name, repeats, cases, spend, stopped: None, resumed: 0, setup };
        report.stopped = (!report.is_complete()).then_some(Stop::Interrupted);
        Ok(report)
    }
}

impl CaseResult {
    /// False if that repeat is there already.
    pub(crate) fn add(&mut self, trial: Trial) -> bool {
        self.find(trial.repeat).map_err(|index| self.trials.insert(index, trial)).is_err()
    }

    pub(crate) fn find(&self, repeat: u32) -> Result<usize, usize> {
        self.trials.binary_search_by_key(&repeat, |trial| trial.repeat)
    }
}

fn header(bytes: &[u8]) -> Result<Header> {
    let first = files::records::<Value>(bytes)?.next().transpose()?;
    let (number, first) = first.unwrap_or_default();
    match &first["amphi_eval"] {
        Value::Null => Err(invalid("this is not the report of an Amphi evaluation")),
        version if *version != VERSION => Err(invalid(format!(
            "it has format version {version}, and this release of Amphi reads version {VERSION}"
        ))),
        _ => serde_json::from_value(first).map_err(|why| invalid(format!("line {number}: {why}"))),
    }
}

/// Without a last line that a crash cut off.
fn without_torn_line(bytes: &[u8]) -> &[u8] {
    let (whole, last) =
        bytes.split_at(bytes.iter().rposition(|&b| b == b'\n').map_or(0, |n| n + 1));
    let is_torn = serde_json::from_slice::<Value>(last).is_err_and(|error| error.is_eof());
    if is_torn { whole } else { bytes }
}
