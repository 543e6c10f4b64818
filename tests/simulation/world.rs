//! All that is outside the run, and so outlives its processes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use amphi::store::Store;
use amphi::{Error, MemoryJournal, Result};
use fastrand::Rng;

use crate::case::Case;

pub const RUN: &str = "the run";

pub struct World {
    pub case: Case,
    pub store: MemoryJournal,
    facts: Mutex<Facts>,
}

#[derive(Default)]
pub struct Facts {
    rng: Option<Rng>,
    /// What happened, for a failure's report.
    pub story: Vec<String>,
    /// For each call that took effect, the key of each time that it did.
    pub effects: BTreeMap<u32, Vec<String>>,
    pub reads: BTreeMap<u32, u32>,
    pub approved: BTreeSet<u32>,
    /// How many signals the store has taken. Each carries its number.
    pub signals: u32,
    pub model_calls: u64,
    pub fails_next_request: bool,
    pub has_failed_request: bool,
    /// Whether the next write fails, and if so whether it is stored all the same.
    pub fails_next_write: Option<bool>,
    pub failed_writes: u32,
    pub loaded_states: i32,
    /// What must never happen, and did.
    pub violations: Vec<String>,
}

impl World {
    pub fn new(case: Case) -> Arc<Self> {
        let facts = Facts { rng: Some(Rng::with_seed(case.seed)), ..Facts::default() };
        Arc::new(Self { case, store: MemoryJournal::new(), facts: Mutex::new(facts) })
    }

    pub fn facts(&self) -> MutexGuard<'_, Facts> {
        self.facts.lock().unwrap()
    }

    pub fn tell(&self, what: impl Into<String>) {
        self.facts().story.push(what.into());
    }

    pub async fn send_signal(&self) {
        let number = self.facts().signals + 1;
        if self.store.signal_run(RUN.into(), "count", number).await.is_ok() {
            self.facts().signals = number;
            self.tell(format!("signal {number} is sent"));
        }
    }

    pub fn random(&self, below: u64) -> u64 {
        self.facts().rng.as_mut().unwrap().u64(..below)
    }
}

/// One process that works on the run. Once it has crashed, nothing that it does reaches the world.
#[derive(Clone)]
pub struct Process {
    pub world: Arc<World>,
    has_crashed: Arc<AtomicBool>,
}

impl Process {
    pub fn start(world: &Arc<World>) -> Self {
        Self { world: world.clone(), has_crashed: Arc::default() }
    }

    pub fn crash(&self) {
        self.has_crashed.store(true, Relaxed);
    }

    pub fn has_crashed(&self) -> bool {
        self.has_crashed.load(Relaxed)
    }

    /// A trip to the outside or back, which takes a while.
    pub async fn travel(&self) -> Result<()> {
        match self.world.random(4) {
            0 => tokio::task::yield_now().await,
            millis => tokio::time::sleep(Duration::from_millis(millis)).await,
        }
        if self.has_crashed() { Err(Error::other("the process is dead")) } else { Ok(()) }
    }
}
