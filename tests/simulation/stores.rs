//! The world's store as one process reaches it: slowly, and not always.

use amphi::journal::{Ending, Entries, Entry, News};
use amphi::session::SessionLock;
use amphi::store::MemoryClaim;
use amphi::{Claim, Error, Journal, Result, RunId, Session, SessionStore, StepPath};

use crate::world::Process;

impl Process {
    async fn write<T>(&self, what: String, write: impl Future<Output = Result<T>>) -> Result<T> {
        self.travel().await?;
        let failure = self.world.facts().fails_next_write.take();
        self.world.facts().failed_writes += u32::from(failure.is_some());
        let written = if failure == Some(false) { None } else { Some(write.await) };
        self.world.tell(format!("{what}{}", if written.is_some() { "" } else { " is lost" }));
        self.travel().await?;
        written.filter(|_| failure.is_none()).unwrap_or(Err(Error::other("the disk failed")))
    }
}

/// The lock keeps writes in the order of their calls, as a claim must.
pub struct SlowClaim(Process, MemoryClaim, tokio::sync::Mutex<()>);

impl Journal for Process {
    type Claim = SlowClaim;

    async fn claim(&self, run: RunId) -> Result<(SlowClaim, Entries)> {
        self.travel().await?;
        let (claim, entries) = self.world.store.claim(run).await?;
        Ok((SlowClaim(self.clone(), claim, Default::default()), entries))
    }
}

impl Claim for SlowClaim {
    async fn record(&self, path: StepPath, entry: Entry) -> Result<()> {
        let stage: String = format!("{:?}", entry.stage).chars().take(9).collect();
        let what =
            format!("writes {path} {:?} {} {stage}", entry.signature.kind, entry.signature.name);
        let _turn = self.2.lock().await;
        self.0.write(what, self.1.record(path, entry)).await
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        self.0.write("releases".into(), self.1.release(ending)).await
    }

    async fn news(&self) -> News {
        self.1.news().await
    }
}

impl SessionStore for Process {
    async fn load(&self, id: &str) -> Result<Session> {
        self.travel().await?;
        self.world.store.load(id).await
    }

    async fn save(&self, id: &str, session: Session, unchanged: usize) -> Result<bool> {
        self.write(format!("saves {id}"), self.world.store.save(id, session, unchanged)).await
    }

    async fn lock(&self, id: &str) -> Result<SessionLock> {
        self.world.store.lock(id).await
    }
}
