//! Listening to runs, and keeping their records.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use amphi_core::hook::Protected;
use amphi_core::{Agent, Definition, Error, ErrorKind, Event, Result, RunId, Subscription};

use crate::Trace;
use crate::file::{self, Writer};
use crate::open::{Open, lock};
use crate::record::Log;
use crate::translate::Translator;

const MOST_RUNS_IN_MEMORY: usize = 1000;

/// Keeps a [`Trace`] of each run that it hears of. Clones share their traces.
#[derive(Clone)]
pub struct Recorder(Arc<Shared>);

struct Shared {
    store: Store,
    open: Open<(Translator, Destination)>,
    error: Mutex<Option<Error>>,
}

enum Store {
    Memory(Mutex<Memory>),
    Disk { runs: PathBuf, _protected: Protected },
}

#[derive(Default)]
struct Memory {
    attempts: HashMap<RunId, Vec<Arc<Mutex<Log>>>>,
    oldest_first: VecDeque<RunId>,
}

enum Destination {
    Memory(Arc<Mutex<Log>>),
    File(Writer),
    /// A write failed. What the file holds so far stays readable.
    Lost,
}

impl Recorder {
    /// Keeps the latest 1,000 runs in memory.
    pub fn in_memory() -> Self {
        Self::new(Store::Memory(Mutex::default()))
    }

    /// Writes each run to `<workdir>/runs/<run id>/trace.json` as it goes. On Unix only the owner
    /// can read the files, and no file tool of this process can change them while the recorder
    /// lives. It fails if the folder cannot be made.
    pub fn in_dir(workdir: impl AsRef<Path>) -> Result<Self> {
        let runs = std::path::absolute(workdir.as_ref().join(file::RUNS))?;
        std::fs::create_dir_all(&runs).map_err(file::at(&runs))?;
        let _protected = Protected::new([runs.join("")]);
        Ok(Self::new(Store::Disk { runs, _protected }))
    }

    fn new(store: Store) -> Self {
        Self(Arc::new(Shared { store, open: Open::default(), error: Mutex::default() }))
    }

    /// Records every run that `agent` and its clones begin from now on.
    pub fn watch<A: Definition>(&self, agent: &Agent<A>) -> Subscription {
        let (this, diagram) = (self.clone(), agent.diagram());
        agent.subscribe(move |event| this.hear(event, Some(&diagram)))
    }

    /// A listener for [`Run::on_event`](amphi_core::Run::on_event), to record that run alone.
    pub fn listener(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let this = self.clone();
        move |event| this.hear(event, None)
    }

    /// A run's trace so far.
    pub fn trace(&self, run_id: RunId) -> Result<Trace> {
        let memory = match &self.0.store {
            Store::Disk { runs, .. } => return Trace::read(runs.join(run_id.to_string())),
            Store::Memory(memory) => memory,
        };
        let logs = lock(memory).attempts.get(&run_id).cloned().ok_or_else(|| {
            let why = format!("run {run_id} is not among the last {MOST_RUNS_IN_MEMORY} recorded");
            Error::new(ErrorKind::Config, why)
        })?;
        let attempts = logs.iter().map(|log| lock(log).clone()).map(Log::assemble).collect();
        Ok(Trace { run_id, attempts })
    }

    /// The latest failure to write since this was last called. Such a failure ends its attempt's
    /// trace and is logged through `tracing`, but never fails the run.
    pub fn take_error(&self) -> Option<Error> {
        lock(&self.0.error).take()
    }

    fn hear(&self, event: &Event, diagram: Option<&str>) {
        let begin = || (Translator::default(), self.begin(event.meta().run_id, diagram));
        let Some(attempt) = self.0.open.find(event, begin) else { return };
        let (translator, destination) = &mut *lock(&attempt);
        let records = translator.translate(event);
        match destination {
            _ if records.is_empty() => {}
            Destination::Memory(log) => lock(log).records.extend(records),
            Destination::File(writer) => {
                if let Err(error) = writer.append(&records) {
                    *destination = self.lose(error);
                }
            }
            Destination::Lost => {}
        }
    }

    fn begin(&self, run_id: RunId, diagram: Option<&str>) -> Destination {
        match &self.0.store {
            Store::Disk { runs, .. } => Writer::create(runs, run_id, diagram)
                .map_or_else(|error| self.lose(error), Destination::File),
            Store::Memory(memory) => {
                let log = Log { run_id, diagram: diagram.map(str::to_owned), records: Vec::new() };
                Destination::Memory(lock(memory).add(log))
            }
        }
    }

    fn lose(&self, error: Error) -> Destination {
        tracing::error!(target: "amphi", %error, "a trace could not be written");
        *lock(&self.0.error) = Some(error);
        Destination::Lost
    }
}

impl Memory {
    fn add(&mut self, log: Log) -> Arc<Mutex<Log>> {
        let (run_id, log) = (log.run_id, Arc::new(Mutex::new(log)));
        if self.attempts.contains_key(&run_id) {
            self.oldest_first.retain(|&other| other != run_id);
        }
        self.attempts.entry(run_id).or_default().push(log.clone());
        self.oldest_first.push_back(run_id);
        if self.oldest_first.len() > MOST_RUNS_IN_MEMORY
            && let Some(oldest) = self.oldest_first.pop_front()
        {
            self.attempts.remove(&oldest);
        }
        log
    }
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.store {
            Store::Memory(_) => f.write_str("Recorder(in memory)"),
            Store::Disk { runs, .. } => write!(f, "Recorder({runs:?})"),
        }
    }
}
