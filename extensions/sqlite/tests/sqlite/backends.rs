//! The conformance suite on the journals that live in the application's own process.

use amphi_core::{Agent, Journal, Outcome, Resolution, Result, RunId, Wait};
use amphi_sqlite::Store;
use amphi_store::MemoryJournal;
use tempfile::TempDir;
use tokio::task::JoinHandle;

use crate::conformance::{Backend, Errand, Stand};

trait Embedded: Journal + Clone {
    fn open(folder: &TempDir) -> Self;

    /// The journal as a new process would find it.
    fn reopen(&self, folder: &TempDir) -> Self;

    async fn answer(&self, wait: &Wait, resolution: Resolution) -> bool;
}

impl Embedded for MemoryJournal {
    fn open(_: &TempDir) -> Self {
        Self::new()
    }

    fn reopen(&self, _: &TempDir) -> Self {
        self.clone()
    }

    async fn answer(&self, wait: &Wait, resolution: Resolution) -> bool {
        self.resolve(wait, resolution).is_ok()
    }
}

impl Embedded for Store {
    fn open(folder: &TempDir) -> Self {
        Store::open(folder.path().join("runs.db")).unwrap()
    }

    fn reopen(&self, folder: &TempDir) -> Self {
        Embedded::open(folder)
    }

    async fn answer(&self, wait: &Wait, resolution: Resolution) -> bool {
        self.resolve(&wait.id, resolution).await.is_ok()
    }
}

struct Local<J> {
    agent: Agent<Errand>,
    journal: J,
    id: RunId,
    attempt: Option<JoinHandle<Result<Outcome>>>,
    folder: TempDir,
}

impl<J: Embedded> Backend for Local<J> {
    async fn start(agent: Agent<Errand>, input: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let journal = J::open(&folder);
        let run = agent.run(input).journal(journal.clone());
        let (id, attempt) = (run.id(), Some(tokio::spawn(run.into_future())));
        Self { agent, journal, id, attempt, folder }
    }

    async fn restart(&mut self, agent: Agent<Errand>) {
        if let Some(attempt) = self.attempt.take() {
            attempt.abort();
            attempt.await.unwrap_err();
        }
        (self.agent, self.journal) = (agent, self.journal.reopen(&self.folder));
    }

    async fn look(&mut self) -> Stand {
        let result = match self.attempt.take() {
            Some(attempt) => attempt.await.unwrap(),
            None => self.agent.resume(self.id).journal(self.journal.clone()).await,
        };
        match result {
            Ok(outcome) => Stand::Done(outcome.output),
            // The dropped attempt is still closing.
            Err(error) if error.kind() == amphi_core::ErrorKind::Conflict => Stand::Running,
            Err(error) if error.waits().is_empty() => Stand::Failed(error.to_string()),
            Err(error) => Stand::Waiting(error.waits().to_vec()),
        }
    }

    async fn resolve(&mut self, wait: &Wait, resolution: Resolution) -> bool {
        self.journal.answer(wait, resolution).await
    }
}

mod memory {
    conformance!(super::Local<amphi_store::MemoryJournal>);
}

mod sqlite {
    conformance!(super::Local<amphi_sqlite::Store>);
}

#[tokio::test]
async fn sqlite_keeps_the_contract_of_a_store() {
    let folder = TempDir::new().unwrap();
    amphi_store::conformance::check(async || {
        let path = folder.path().join(RunId::random().to_string());
        (Store::open(&path).unwrap(), Store::open(&path).unwrap())
    })
    .await;
}
