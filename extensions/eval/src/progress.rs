//! An evaluation's folder: `progress.jsonl` while it is unfinished, `report-N.jsonl` afterwards.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use amphi_core::hook::Protected;
use amphi_core::{Error, ErrorKind, Result};

use crate::compare::Pairing;
use crate::files::{self, at};
use crate::invalid;
use crate::report::Report;

pub(crate) struct Progress {
    path: PathBuf,
    _lock: File,
    _protected: Protected,
}

impl Progress {
    /// Takes the folder, and adds to `report` what an interrupted evaluation left there. The file is
    /// for appending more.
    pub fn open(dir: &Path, report: &mut Report) -> Result<(Self, File)> {
        fs::create_dir_all(dir).map_err(at(dir))?;
        let lock = File::create(dir.join("progress.lock")).map_err(at(dir))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => at(dir)(error),
            TryLockError::WouldBlock => {
                at(dir)(Error::new(ErrorKind::Conflict, "another evaluation is using this folder"))
            }
        })?;
        let path = std::path::absolute(dir.join("progress.jsonl"))?;
        if let Some(bytes) = files::read_if_there(&path)? {
            Report::decode(&bytes)
                .and_then(|earlier| resume(report, earlier))
                .map_err(at(&path))?;
            report.load_traces(dir);
        }
        // Writing it anew also drops a line that a crash cut off.
        files::replace(&path, &report.encode()?)?;
        let file = File::options().append(true).open(&path).map_err(at(&path))?;
        let _protected = Protected::new([path.clone()]);
        Ok((Self { path, _lock: lock, _protected }, file))
    }

    /// Puts the file aside, so that the next evaluation measures again.
    pub fn finish(self) -> Result<()> {
        let numbered = |number: u64| self.path.with_file_name(format!("report-{number}.jsonl"));
        let mut number = 1;
        while numbered(number).exists() {
            number += 1;
        }
        fs::rename(&self.path, numbered(number)).map_err(at(&self.path))
    }
}

/// The error for results that belong to another evaluation.
pub(crate) fn stale(what: &str) -> Error {
    invalid(format!(
        "an interrupted evaluation cannot go on, because {what}. Undo that, or delete its progress.jsonl to start again"
    ))
}

fn resume(report: &mut Report, earlier: Report) -> Result<()> {
    report.spend = earlier.spend;
    // With no result there is nothing to mix up.
    if earlier.trials().next().is_none() {
        return Ok(());
    }
    let pairing = Pairing::of(report, &earlier).map_err(|what| stale(&what))?;
    if earlier.setup.agent != report.setup.agent {
        return Err(stale("the agent's version, model or tools have changed"));
    }
    if earlier.repeats > report.repeats {
        return Err(stale(&format!("it had {} repeats", earlier.repeats)));
    }
    let mut earlier = earlier.cases;
    for (now, then) in pairing.pairs {
        report.cases[now].trials = std::mem::take(&mut earlier[then].trials);
    }
    report.resumed = report.trials().count();
    Ok(())
}
