//! Tools that note when they run, and bounds around them in a fresh folder.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use amphi_bounds::{ActionSet, Book, Bounds, Envelope, Gate, Ledger, Period, Record, Status};
use amphi_core::prelude::*;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Result, ToolCall};
use serde_json::json;
use tempfile::TempDir;

/// `ghost` has no tool, and the tool `wipe` has no contract.
pub const BOOK: &str = "
contracts:
  - {name: worker, status: active, scope: shop, tier: act, allows: [restart, ghost, helper]}
  - {name: cache, status: active, scope: shop, tier: propose, allows: [flush]}
  - {name: watch, status: active, scope: shop, tier: observe, allows: [probe, broken, tune]}
";

/// The tools that ran, in order. Runs get it as their data.
#[derive(Clone, Default)]
pub struct Ran(Arc<Mutex<Vec<String>>>);

pub fn note(cx: &ToolContext, name: &str) {
    cx.data::<Ran>().unwrap().0.lock().unwrap().push(name.into());
}

/// Restart the worker.
#[tool]
pub async fn restart(cx: &ToolContext) -> String {
    note(cx, "restart");
    "restarted".into()
}

/// Delete everything.
#[tool]
pub async fn wipe(cx: &ToolContext) {
    note(cx, "wipe");
}

/// Empty the cache.
#[tool]
pub async fn flush(cx: &ToolContext) {
    note(cx, "flush");
}

/// Change a setting.
#[tool]
pub async fn tune(cx: &ToolContext) {
    note(cx, "tune");
}

/// Look at the worker.
#[tool(read_only)]
pub async fn probe(cx: &ToolContext) -> String {
    note(cx, "probe");
    "a private reading".into()
}

/// Fail to look.
#[tool(read_only)]
pub async fn broken() -> Result<String> {
    Err(amphi_core::Error::other("the signal now reads `fine`"))
}

pub fn all_tools() -> ToolSet {
    tools![restart, wipe, flush, tune, probe, broken]
}

pub fn call(name: &str) -> ToolCall {
    ToolCall::new(name, json!({}))
}

/// One reply that makes all these calls.
pub fn calls(names: &[&str]) -> Reply {
    names.iter().fold(Reply::default(), |reply, name| reply.and(call(name)))
}

/// A model that makes these calls in one turn, and then answers.
pub fn asking(names: &[&str]) -> ScriptedModel {
    ScriptedModel::new([calls(names), Reply::text("Done.")])
}

pub fn period() -> Period {
    Period::new("test").unwrap()
}

pub struct World {
    pub folder: TempDir,
    pub ledger: Ledger,
    pub ran: Ran,
    reports: Arc<Mutex<Vec<Record>>>,
}

impl World {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::fs::write(folder.path().join("book.yaml"), BOOK).unwrap();
        let ledger = Ledger::open(folder.path().join("ledger")).unwrap();
        Self { folder, ledger, ran: Ran::default(), reports: Arc::default() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn disarmed(&self) -> Envelope {
        Envelope::new(self.path("STOP"))
    }

    pub fn armed(&self) -> Envelope {
        let reports = self.reports.clone();
        self.disarmed().arm(move |record| {
            reports.lock().unwrap().push(record);
            async { Ok(()) }
        })
    }

    pub fn bounds(&self, envelope: Envelope) -> Bounds {
        let actions =
            ActionSet::new(Book::load(self.path("book.yaml")).unwrap(), Gate::scope("shop"));
        Bounds::new(actions, envelope, self.ledger.clone()).period(|| Ok(period()))
    }

    pub fn agent(&self, model: impl Into<Model>, envelope: Envelope) -> Agent {
        Agent::new(model).tools(all_tools()).guard(self.bounds(envelope))
    }

    pub async fn run<A>(&self, agent: &Agent<A>) -> Result<Outcome<A::Output>>
    where
        A: amphi_core::Definition<Input: From<&'static str>>,
    {
        agent.run("Go.").data(self.ran.clone()).await
    }

    pub fn ran(&self) -> Vec<String> {
        self.ran.0.lock().unwrap().clone()
    }

    pub fn reports(&self) -> Vec<String> {
        self.reports.lock().unwrap().iter().map(brief).collect()
    }

    pub async fn records(&self) -> Vec<Record> {
        self.ledger.read(&period()).await.unwrap().records().unwrap()
    }

    /// Each record as `tool status`, with the first word of a halt's reason.
    pub async fn story(&self) -> Vec<String> {
        self.records().await.iter().map(brief).collect()
    }

    /// The story of parallel calls, whose order is open.
    pub async fn sorted_story(&self) -> Vec<String> {
        let mut story = self.story().await;
        story.sort();
        story
    }
}

fn brief(Record { tool, status, detail, .. }: &Record) -> String {
    match status {
        Status::Halted => format!("{tool} halted {}", detail.split(' ').next().unwrap()),
        _ => format!("{tool} {status}"),
    }
}
