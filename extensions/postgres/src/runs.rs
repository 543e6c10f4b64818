//! Answering runs, steering them and clearing them away, from any process.

use std::time::Duration;

use amphi_core::journal::{Entries, Entry, Signal};
use amphi_core::{Resolution, Result, RunId, Wait};
use amphi_store::{Change, Changes, Due, RunFilter, RunInfo, RunState};
use tokio_postgres::types::ToSql;

use crate::database::column;
use crate::hold::{Hold, interrupt};
use crate::row::{self, COLUMNS, Row, With, signed};
use crate::text::escape;
use crate::{Store, listing};

impl amphi_store::Store for Store {
    async fn list_runs(&self, filter: RunFilter) -> Result<Vec<RunInfo>> {
        listing::list(&self.0.db, &filter).await
    }

    async fn steps_of(&self, run: RunId) -> Result<Entries> {
        let sql = "SELECT path, entry FROM {schema}.steps
                   WHERE run = (SELECT key FROM {schema}.runs WHERE id = $1)";
        row::entries(run, &self.0.db.query(sql, &[&run.to_string()]).await?)
    }

    async fn resolve_wait(&self, id: &str, resolution: Resolution) -> Result<Wait> {
        let sql = format!(
            "SELECT {COLUMNS}, entry FROM {{schema}}.steps JOIN {{schema}}.runs ON key = run WHERE wait = $1"
        );
        while let Some(found) = self.0.db.query(&sql, &[&escape(id)]).await?.pop() {
            let (row, json) = (Row::read(&found)?, column::<String>(&found, "entry")?);
            let mut entry: Entry = serde_json::from_str(&json)?;
            let Some(wait) = entry.wait().filter(|_| !row.state.phase.is_final()).cloned() else {
                break;
            };
            wait.check_in_time(row.now_ms)?;
            entry.resolve(id, resolution.clone())?;
            let mut state = row.state.clone();
            state.got_input(row.now_ms);
            if self.save(&row, &state, &With::Answer(wait.step.clone(), entry, json)).await? {
                return Ok(wait);
            }
        }
        Err(Wait::not_open(id))
    }

    async fn add_signal(&self, run: RunId, signal: Signal) -> Result<bool> {
        let with = With::Signal(signal.path.clone(), Entry::of_signal(&signal)?);
        let is_open = |row: &Row| !row.state.phase.is_final();
        Ok(self.change(run, is_open, RunState::got_input, with).await?.is_some())
    }

    async fn update_run(&self, run: RunId, change: Change) -> Result<bool> {
        Ok(self.change(run, |_| true, change, With::Nothing).await? == Some(true))
    }

    async fn claim_due(
        &self,
        agents: &[String],
        except: &[RunId],
        most: usize,
    ) -> Result<Due<Hold>> {
        self.take_due(agents, except, most).await
    }

    async fn release_run(&self, claim: &Hold, change: Change) -> Result<()> {
        claim.free(change).await
    }

    async fn evict_run(&self, run: RunId) -> Result<bool> {
        Ok(self.change(run, |_| true, interrupt, With::Release).await?.is_some())
    }

    async fn remove_run(&self, run: RunId) -> Result<bool> {
        Ok(self.delete("id = $1", &run.to_string()).await? > 0)
    }

    async fn prune_runs(&self, age: Duration) -> Result<usize> {
        // A run has no agent if its process died before it stored the start.
        let old = "(status IN ('done', 'failed', 'cancelled') OR agent IS NULL) AND updated_ms <= {now} - $1";
        let (age, mut count) = (signed(age.as_millis()), 0);
        loop {
            match self.delete(old, &age).await? {
                0 => return Ok(count),
                deleted => count += deleted,
            }
        }
    }

    fn changes(&self) -> Changes {
        self.0.watchers.subscribe()
    }
}

impl Store {
    /// Deletes runs that have no owner, and few enough that no transaction is long.
    async fn delete(&self, condition: &str, value: &(dyn ToSql + Sync)) -> Result<usize> {
        let sql = format!(
            "DELETE FROM {{schema}}.runs WHERE key = ANY(ARRAY(
                 SELECT key FROM {{schema}}.runs
                 WHERE {condition} AND (claim IS NULL OR lease_ms <= {{cutoff}}) LIMIT 1000 FOR UPDATE
             )) RETURNING key"
        );
        let count = self.0.db.query_once(&sql, &[value]).await?.len();
        self.announce(None).await;
        Ok(count)
    }
}
