//! Finding runs in a work directory.

use std::fs;
use std::path::{Path, PathBuf};

use amphi_core::{Result, RunId};

use crate::Trace;
use crate::file::{FIRST, RUNS, at, attempt_name, invalid};

const SHORTEST_ID: usize = 4;

impl Trace {
    /// Reads a run's trace with all its attempts, even while it is being written.
    ///
    /// `path` is a trace file or a run's folder. A work directory, or its `runs` folder, stands for
    /// the run that was written to last. A file that was cut off gives what it still holds.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if !path.is_dir() {
            return Self::read_attempts(path);
        }
        let none = || invalid(format!("there is no {FIRST} here, and none under {RUNS}/<run id>/"));
        let latest = Self::list(path)?.into_iter().next().ok_or_else(none).map_err(at(path))?;
        Self::read_attempts(&latest.join(FIRST))
    }

    /// The folders of the runs in a work directory, for [`read`](Self::read). The one that was
    /// written to last comes first.
    pub fn list(workdir: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
        if workdir.as_ref().join(FIRST).exists() {
            return Ok(vec![workdir.as_ref().to_owned()]);
        }
        let runs = runs_in(workdir.as_ref());
        let written = |run: PathBuf| {
            let modified = |n| fs::metadata(run.join(attempt_name(n))).ok()?.modified().ok();
            Some(((1..).map_while(modified).max()?, run))
        };
        let entries = fs::read_dir(&runs).map_err(at(&runs))?;
        let mut found: Vec<_> = entries.filter_map(|entry| written(entry.ok()?.path())).collect();
        found.sort();
        Ok(found.into_iter().rev().map(|(_, run)| run).collect())
    }

    /// Reads the run in a work directory that `id` names: by its id, by the first four characters
    /// of that or more, or by the text that the id was made from.
    pub fn find(workdir: impl AsRef<Path>, id: &str) -> Result<Self> {
        let runs = runs_in(workdir.as_ref());
        let exact = runs.join(RunId::from(id).to_string());
        if exact.is_dir() {
            return Self::read(exact);
        }
        let (start, mut named) = (id.trim().to_lowercase(), Self::list(&runs)?);
        let name = |run: &PathBuf| run.file_name().unwrap_or_default().display().to_string();
        named.retain(|run| start.len() >= SHORTEST_ID && name(run).starts_with(&start));
        let why = match &named[..] {
            [run] => return Self::read(run),
            [] => format!("no run has the id {id:?}"),
            several => {
                let ids: Vec<_> = several.iter().take(10).map(name).collect();
                format!("several runs have such an id: {}", ids.join(", "))
            }
        };
        Err(at(&runs)(invalid(why)))
    }
}

fn runs_in(folder: &Path) -> PathBuf {
    Some(folder.join(RUNS)).filter(|runs| runs.is_dir()).unwrap_or(folder.to_owned())
}
