//! The heartbeat, which renews this store's leases and brings back the news of its runs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use amphi_core::{Result, RunId};
use amphi_store::Watchers;
use tokio::sync::Notify;
use tokio::time::timeout;
use uuid::Uuid;

use crate::database::Database;
use crate::row::{COLUMNS, Row, signed};

/// A lease is written only once a quarter of it has passed. Rows are locked in the writer's order.
const RENEW: &str = "
WITH aging AS (
    SELECT key FROM {schema}.runs WHERE claim = ANY($1) AND lease_ms < {now} + $2::bigint * 3 / 4
    ORDER BY key FOR NO KEY UPDATE
), renewed AS (
    UPDATE {schema}.runs SET lease_ms = {now} + $2 WHERE key = ANY(ARRAY(SELECT key FROM aging))
), locks AS (
    UPDATE {schema}.session_locks SET lease_ms = {now} + $2
    WHERE claim = ANY($1) AND lease_ms < {now} + $2 * 3 / 4
)";

pub struct Leases {
    length: Duration,
    /// Each token, and its run unless it locks a session.
    held: Mutex<HashMap<Uuid, Option<RunId>>>,
    news_wanted: Notify,
}

/// A lease that is renewed until this is dropped.
pub struct Lease {
    pub token: Uuid,
    leases: Arc<Leases>,
}

impl Leases {
    pub fn new(length: Duration) -> Self {
        Self { length, held: Mutex::default(), news_wanted: Notify::new() }
    }

    pub fn length_ms(&self) -> i64 {
        signed(self.length.as_millis())
    }

    pub fn tokens(&self) -> Vec<Uuid> {
        self.held().keys().copied().collect()
    }

    pub fn hold(self: &Arc<Self>, token: Uuid, run: Option<RunId>) -> Lease {
        self.held().insert(token, run);
        Lease { token, leases: self.clone() }
    }

    /// Beats at once if this store has `run`, or with `None` in any case.
    pub fn ask_news(&self, run: Option<RunId>) {
        if run.is_none() || self.held().values().any(|held| *held == run) {
            self.news_wanted.notify_one();
        }
    }

    pub async fn keep(self: Arc<Self>, db: Database, watchers: Watchers, poll_every: Duration) {
        loop {
            let _ = timeout(poll_every.min(self.length / 4), self.news_wanted.notified()).await;
            // If the beats keep failing the leases lapse, and the runs' writes say so.
            let _ = self.beat(&db, &watchers).await;
        }
    }

    async fn beat(&self, db: &Database, watchers: &Watchers) -> Result<()> {
        let tokens = self.tokens();
        if tokens.is_empty() {
            return Ok(());
        }
        let sql = format!(
            "{RENEW} SELECT {COLUMNS} FROM {{schema}}.runs
             WHERE claim = ANY($1) AND (has_input OR cancel IS NOT NULL)"
        );
        for row in db.query(&sql, &[&tokens, &self.length_ms()]).await? {
            let row = Row::read(&row)?;
            if row.claim.is_some_and(|token| self.held().contains_key(&token)) {
                watchers.tell(row.id, row.state.news());
            }
        }
        Ok(())
    }

    fn held(&self) -> MutexGuard<'_, HashMap<Uuid, Option<RunId>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leases.held().remove(&self.token);
    }
}
