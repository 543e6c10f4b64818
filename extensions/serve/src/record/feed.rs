//! A turn's log, shared by all in this process who read or write it. In the store it is a row of
//! numbered segments, each written once.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::time::Duration;

use amphi_core::{Result, RunId};
use amphi_store::DocumentStore;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::chunk::Chunk;
use super::format::load;
use super::log::Log;
use crate::shared::lock;

pub struct Feed {
    pub run: RunId,
    log: Mutex<Log>,
    pub changed: Notify,
    /// Asks the writer to store its text, for a reader in another process.
    pub wanted: Notify,
    pub(super) is_written_here: AtomicBool,
    pub(super) stored: tokio::sync::Mutex<Stored>,
}

/// How much of the store's copy the log has.
#[derive(Default)]
pub(super) struct Stored {
    pub segments: usize,
    pub read_at: Option<Instant>,
    /// Whether the log has more, from a writer that broke off.
    pub is_dirty: bool,
}

impl Feed {
    pub fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    pub fn is_written_here(&self) -> bool {
        self.is_written_here.load(SeqCst)
    }

    pub(super) fn key(&self, segment: usize) -> String {
        format!("amphi-serve/turn/{}/{segment}", self.run)
    }

    /// Reads what other processes have stored, unless somebody has looked within `age`.
    pub async fn refresh(&self, store: &impl DocumentStore, age: Duration) -> Result<()> {
        if self.is_written_here() {
            return Ok(());
        }
        let mut stored = self.stored.lock().await;
        if self.is_written_here() || stored.read_at.is_some_and(|at| at.elapsed() < age) {
            return Ok(());
        }
        self.catch_up(store, &mut stored).await
    }

    pub(super) async fn catch_up(
        &self,
        store: &impl DocumentStore,
        stored: &mut Stored,
    ) -> Result<()> {
        let (mut next, mut new) = (if stored.is_dirty { 0 } else { stored.segments }, Vec::new());
        while let Some((chunks, _)) = load::<Vec<Chunk>>(store, &self.key(next)).await? {
            new.extend(chunks);
            next += 1;
        }
        if stored.is_dirty || !new.is_empty() {
            let mut log = self.log();
            if stored.is_dirty {
                *log = Log::default();
            }
            new.into_iter().for_each(|chunk| log.push(chunk));
            self.changed.notify_waiters();
        }
        *stored = Stored { segments: next, read_at: Some(Instant::now()), is_dirty: false };
        Ok(())
    }

    /// Removes the store's copy.
    pub async fn erase(&self, store: &impl DocumentStore) -> Result<()> {
        let mut stored = self.stored.lock().await;
        self.catch_up(store, &mut stored).await?;
        stored.is_dirty = true;
        // From the end, so that what a failure leaves can still be found.
        for key in (0..stored.segments).rev().map(|segment| self.key(segment)) {
            if let Some(document) = store.document(&key).await? {
                store.swap_document(&key, Some(document.version), None).await?;
            }
        }
        Ok(())
    }
}

/// The feeds that are in use.
#[derive(Default)]
pub struct Feeds(Mutex<HashMap<RunId, Weak<Feed>>>);

impl Feeds {
    pub fn get(&self, run: RunId) -> Option<Arc<Feed>> {
        lock(&self.0).get(&run)?.upgrade()
    }

    /// The feed of this run. A new one is empty until it is refreshed.
    pub fn open(&self, run: RunId) -> Arc<Feed> {
        let mut feeds = lock(&self.0);
        feeds.get(&run).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (log, changed, wanted, is_written_here, stored) = Default::default();
            let feed = Arc::new(Feed { run, log, changed, wanted, is_written_here, stored });
            feeds.insert(run, Arc::downgrade(&feed));
            feed
        })
    }

    /// The feed of this run, with all that is stored.
    pub async fn load(&self, store: &impl DocumentStore, run: RunId) -> Result<Arc<Feed>> {
        let feed = self.open(run);
        feed.refresh(store, Duration::ZERO).await.map(|()| feed)
    }

    pub fn forget_unused(&self) {
        lock(&self.0).retain(|_, feed| feed.strong_count() > 0);
    }
}
