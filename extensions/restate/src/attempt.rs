//! One attempt at a run, and the journal that hands its writes to Restate.
//!
//! Restate replays a handler in strict order, and parallel calls end in any order. So the agent
//! runs beside the handler, which only ever asks for the next batch of writes. A replay gives those
//! batches back without the agent, and the agent then resumes from them as from any journal.

use std::time::Duration;

use amphi_core::journal::{Ending, Entries, Entry};
use amphi_core::{
    Claim, Error, Journal, MemoryStore, Result, RunId, Session, SessionStore, StepPath, Wait,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

/// What Restate stores, in the format of this version.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    V1(Batch),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Batch {
    /// With no steps, this is a heartbeat.
    Steps(Vec<(StepPath, Entry)>),
    Suspended(Vec<Wait>),
    Ended {
        result: Result<Value>,
        session: Option<Session>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub input: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<(String, Session)>,
}

pub struct Launch {
    pub id: RunId,
    pub input: Value,
    pub journal: Relay,
    pub session: Option<(String, MemoryStore)>,
    /// A cancelled attempt goes over the finished steps, and runs nothing.
    pub is_cancelled: bool,
}

pub type Launcher = dyn Fn(Launch) -> Result<JoinHandle<Result<Value>>> + Send + Sync;

type Write = (StepPath, Entry, oneshot::Sender<()>);

/// Restate runs one attempt at a time, and takes no write from an earlier one.
pub struct Relay {
    entries: Entries,
    writer: Writer,
}

#[derive(Clone)]
pub struct Writer(mpsc::UnboundedSender<Write>);

impl Journal for Relay {
    type Claim = Writer;

    async fn claim(&self, _: RunId) -> Result<(Writer, Entries)> {
        Ok((self.writer.clone(), self.entries.clone()))
    }
}

impl Claim for Writer {
    async fn record(&self, path: StepPath, entry: Entry) -> Result<()> {
        let (stored, receipt) = oneshot::channel();
        let _ = self.0.send((path, entry, stored));
        receipt.await.map_err(|_| Error::other("Restate took the run away"))
    }

    async fn release(&self, _: Ending) -> Result<()> {
        Ok(())
    }
}

pub struct Attempt {
    task: JoinHandle<Result<Value>>,
    writes: mpsc::UnboundedReceiver<Write>,
    /// The writers of the last batch.
    unconfirmed: Vec<oneshot::Sender<()>>,
    session: Option<(String, MemoryStore)>,
}

impl Attempt {
    pub async fn launch(
        launcher: &Launcher,
        id: RunId,
        request: &Request,
        entries: Entries,
        is_cancelled: bool,
    ) -> Result<Self> {
        let mut session = None;
        if let Some((id, mut history)) = request.session.clone() {
            let store = MemoryStore::new();
            history.version = 0;
            store.save(&id, history, 0).await?;
            session = Some((id, store));
        }
        let (writer, writes) = mpsc::unbounded_channel();
        let (input, journal) = (request.input.clone(), Relay { entries, writer: Writer(writer) });
        let task = launcher(Launch { id, input, journal, session: session.clone(), is_cancelled })?;
        Ok(Self { task, writes, unconfirmed: Vec::new(), session })
    }

    /// Waits for writes or for the end, and no longer than `heartbeat`.
    pub async fn next(&mut self, heartbeat: Duration) -> Batch {
        let mut writes = Vec::new();
        tokio::select! {
            biased;
            1.. = self.writes.recv_many(&mut writes, 64) => {}
            ended = &mut self.task => return self.ending(ended.map_err(Error::other).flatten()),
            () = tokio::time::sleep(heartbeat) => {}
        }
        let (steps, receipts) =
            writes.into_iter().map(|(path, entry, stored)| ((path, entry), stored)).unzip();
        self.unconfirmed = receipts;
        Batch::Steps(steps)
    }

    /// Takes a cancelled attempt to its end, and gives the session as it leaves it. Its writes are
    /// not stored, since the run never goes on.
    pub async fn wind_down(mut self, heartbeat: Duration) -> Option<Session> {
        loop {
            match self.next(heartbeat).await {
                Batch::Steps(_) => self.confirm(),
                Batch::Suspended(_) => return None,
                Batch::Ended { session, .. } => return session,
            }
        }
    }

    /// Lets the steps of the last batch go on, now that Restate has it.
    pub fn confirm(&mut self) {
        self.unconfirmed.drain(..).for_each(|stored| _ = stored.send(()));
    }

    fn ending(&self, result: Result<Value>) -> Batch {
        match result {
            Err(error) if !error.waits().is_empty() => Batch::Suspended(error.waits().to_vec()),
            result => {
                let session = self.session.as_ref().and_then(|(id, store)| store.get(id));
                Batch::Ended { result, session }
            }
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[cfg(test)]
mod tests {
    use super::Stored;

    #[test]
    fn batches_of_version_1_read_back_unchanged() {
        for line in include_str!("../tests/fixtures/batches-v1.jsonl").lines() {
            let batch: Stored = serde_json::from_str(line).unwrap();
            assert_eq!(serde_json::to_string(&batch).unwrap(), line);
            assert!(serde_json::from_str::<Stored>(&line.replacen("v1", "v2", 1)).is_err());
        }
    }
}
