//! Telling the workers, followers and attempts of one process what has changed in a store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use amphi_core::RunId;
use amphi_core::journal::News;
use tokio::sync::{Notify, broadcast};

/// Who listens to one handle of a store. Clones share them.
#[derive(Clone)]
pub struct Watchers {
    changes: broadcast::Sender<Option<RunId>>,
    attempts: Arc<Mutex<HashMap<RunId, Arc<Slot>>>>,
}

#[derive(Default)]
struct Slot {
    news: Mutex<Option<News>>,
    arrived: Notify,
}

impl Default for Watchers {
    fn default() -> Self {
        Self { changes: broadcast::Sender::new(1024), attempts: Arc::default() }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watchers {
    /// The changes from now on.
    pub fn subscribe(&self) -> Changes {
        Changes(self.changes.subscribe())
    }

    /// Says that this run's state has changed, or with `None` that any may have.
    pub fn changed(&self, run: Option<RunId>) {
        let _ = self.changes.send(run);
    }

    /// The news for an attempt that has claimed `run`, in place of any earlier attempt.
    pub fn listen(&self, run: RunId) -> NewsFeed {
        let slot = Arc::<Slot>::default();
        lock(&self.attempts).insert(run, slot.clone());
        NewsFeed { watchers: self.clone(), run, slot }
    }

    /// Passes news on to the attempt that has `run`, if one of this handle's does. A repeat does no harm.
    pub fn tell(&self, run: RunId, news: Option<News>) {
        if let Some((slot, news)) = lock(&self.attempts).get(&run).zip(news) {
            *lock(&slot.news) = Some(news);
            slot.arrived.notify_one();
        }
    }

    /// Whether anybody listens.
    pub fn is_heard(&self) -> bool {
        self.changes.receiver_count() > 0 || !lock(&self.attempts).is_empty()
    }
}

/// What [`Store::changes`](crate::Store::changes) gives.
pub struct Changes(broadcast::Receiver<Option<RunId>>);

impl Changes {
    /// Waits until a run may have changed since the last call: this one, or with `None` any.
    pub async fn wait_for(&mut self, run: Option<RunId>) {
        loop {
            match self.0.recv().await {
                Ok(Some(changed)) if run.is_some_and(|run| run != changed) => {}
                Err(broadcast::error::RecvError::Closed) => std::future::pending().await,
                // The caller now looks at the store, which covers all that is still queued here.
                _ => return self.0 = self.0.resubscribe(),
            }
        }
    }
}

/// What a claim answers [`Claim::news`](amphi_core::Claim::news) from.
pub struct NewsFeed {
    watchers: Watchers,
    run: RunId,
    slot: Arc<Slot>,
}

impl NewsFeed {
    /// The next news. It is ready at once if there is any.
    pub async fn next(&self) -> News {
        loop {
            if let Some(news) = lock(&self.slot.news).take() {
                return news;
            }
            self.slot.arrived.notified().await;
        }
    }
}

impl Drop for NewsFeed {
    fn drop(&mut self) {
        let mut attempts = lock(&self.watchers.attempts);
        if attempts.get(&self.run).is_some_and(|slot| Arc::ptr_eq(slot, &self.slot)) {
            attempts.remove(&self.run);
        }
    }
}
