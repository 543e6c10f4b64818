//! Adding to a turn's log. Only the holder of the run's claim does.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use amphi_core::{Error, ErrorKind, Result};
use amphi_store::DocumentStore;

use super::chunk::Chunk;
use super::cursor::Position;
use super::feed::Feed;
use super::format::swap;

pub struct Writer {
    feed: Arc<Feed>,
    /// How far the log is stored.
    saved: Position,
    /// What readers see only once it is stored.
    staged: Vec<Chunk>,
}

impl Writer {
    pub async fn open(store: &impl DocumentStore, feed: Arc<Feed>) -> Result<Self> {
        let mut stored = feed.stored.lock().await;
        if feed.is_written_here() {
            let why = format!("an earlier attempt at run {} is still ending", feed.run);
            return Err(Error::new(ErrorKind::Conflict, why));
        }
        feed.catch_up(store, &mut stored).await?;
        feed.is_written_here.store(true, SeqCst);
        stored.is_dirty = true;
        drop(stored);
        let saved = feed.log().tail();
        Ok(Self { feed, saved, staged: Vec::new() })
    }

    pub fn push(&mut self, chunk: Chunk) {
        if self.staged.is_empty() && chunk.is_volatile() {
            self.feed.log().push(chunk);
            self.feed.changed.notify_waiters();
        } else {
            self.staged.push(chunk);
        }
    }

    pub fn staged(&self) -> usize {
        self.staged.len()
    }

    /// Stores all that was pushed, and then shows it.
    pub async fn flush(&mut self, store: &impl DocumentStore) -> Result<()> {
        self.store(store).await.map(|()| self.show())
    }

    /// Stores all that was pushed. [`show`](Self::show) must follow.
    pub async fn store(&mut self, store: &impl DocumentStore) -> Result<()> {
        let shown: Vec<_> = {
            let log = self.feed.log();
            log.between(self.saved, log.tail()).map(|(_, chunk)| chunk).collect()
        };
        let segment: Vec<_> = shown.iter().chain(&self.staged).collect();
        if segment.is_empty() {
            return Ok(());
        }
        let mut stored = self.feed.stored.lock().await;
        if !swap(store, &self.feed.key(stored.segments), None, &segment).await? {
            let why = format!("another process has taken over run {}", self.feed.run);
            return Err(Error::new(ErrorKind::Conflict, why));
        }
        stored.segments += 1;
        Ok(())
    }

    pub fn show(&mut self) {
        let mut log = self.feed.log();
        self.staged.drain(..).for_each(|chunk| log.push(chunk));
        self.saved = log.tail();
        self.feed.changed.notify_waiters();
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if let Ok(mut stored) = self.feed.stored.try_lock() {
            stored.is_dirty = !self.staged.is_empty() || self.saved != self.feed.log().tail();
        }
        self.feed.is_written_here.store(false, SeqCst);
    }
}
