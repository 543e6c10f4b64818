//! A claim on a run: writing its steps, and freeing it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use amphi_core::journal::{Ending, Entry, News};
use amphi_core::{Claim, Result, StepPath};
use amphi_store::{Change, NewsFeed, RunState};
use uuid::Uuid;

use crate::Store;
use crate::leases::Lease;
use crate::row::{Row, With};
use crate::writer::Author;

/// What resuming an id that never was leaves behind.
const DELETE_IF_EMPTY: &str = "
DELETE FROM {schema}.runs WHERE id = $1 AND claim IS NULL AND agent IS NULL
    AND NOT EXISTS (SELECT FROM {schema}.steps WHERE run = key)";

/// The right to write one run of a [`Store`].
pub struct Hold {
    store: Store,
    author: Arc<Author>,
    lease: Arc<Lease>,
    news: NewsFeed,
    is_freed: AtomicBool,
}

pub fn interrupt(state: &mut RunState, now_ms: u64) {
    state.ended(&Ending::Interrupted, now_ms);
}

impl Hold {
    /// For a row that was just claimed with `token`.
    pub(crate) fn new(store: &Store, row: &Row, token: Uuid) -> Self {
        let news = store.0.watchers.listen(row.id);
        store.0.watchers.tell(row.id, row.state.news());
        Self {
            store: store.clone(),
            author: Arc::new(Author::new(row.id, row.key, token)),
            lease: Arc::new(store.0.leases.hold(token, Some(row.id))),
            news,
            is_freed: false.into(),
        }
    }

    /// It begins at once, and the future only tells how it went.
    pub(crate) fn free(&self, change: Change) -> impl Future<Output = Result<()>> + use<> {
        let (store, author, lease) = (self.store.clone(), self.author.clone(), self.lease.clone());
        self.is_freed.store(true, Relaxed);
        self.store.0.db.detach(async move {
            author.settled().await;
            let has_start = AtomicBool::new(true);
            let is_own = |row: &Row| {
                has_start.store(row.agent.is_some(), Relaxed);
                row.claim == Some(lease.token)
            };
            let freed = store.change(author.id, is_own, change, With::Release).await?;
            freed.ok_or_else(|| author.lost())?;
            if !has_start.into_inner() {
                store.0.db.query(DELETE_IF_EMPTY, &[&author.id.to_string()]).await?;
            }
            Ok(())
        })
    }
}

impl Claim for Hold {
    fn record(&self, path: StepPath, entry: Entry) -> impl Future<Output = Result<()>> {
        self.store.0.writer.write(&self.author, path, &entry)
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        self.free(Box::new(move |state, now| state.ended(&ending, now))).await
    }

    async fn news(&self) -> News {
        self.news.next().await
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if !*self.is_freed.get_mut() {
            drop(self.free(Box::new(interrupt)));
        }
    }
}
