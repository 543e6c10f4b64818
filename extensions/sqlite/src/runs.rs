//! Answering runs, steering them and clearing them away, from any process.

use std::time::Duration;

use amphi_core::journal::{Entries, Entry, Signal};
use amphi_core::{Resolution, Result, RunId, Wait};
use amphi_store::{Change, Changes, Due, RunFilter, RunInfo, RunState};
use rusqlite::OptionalExtension;
use rusqlite::types::Value;

use crate::journal::{Hold, decode, interrupt, put_entry, rows_of};
use crate::row::{self, Row, now};
use crate::{Store, listing};

impl amphi_store::Store for Store {
    async fn list_runs(&self, filter: RunFilter) -> Result<Vec<RunInfo>> {
        let owners = self.0.owners.clone();
        self.0.read(move |db| listing::list(db, &owners, &filter)).await
    }

    async fn steps_of(&self, run: RunId) -> Result<Entries> {
        decode(run, self.0.read(move |db| rows_of(db, &run.to_string())).await?)
    }

    async fn resolve_wait(&self, id: &str, resolution: Resolution) -> Result<Wait> {
        let (id, watchers) = (id.to_owned(), self.0.watchers.clone());
        let resolved = self.0.write(move |db| {
            let found = db
                .prepare_cached("SELECT entry FROM steps WHERE wait = ?")?
                .query_row([&id], |row| row.get::<_, String>(0));
            let mut entry: Entry =
                serde_json::from_str(&found.optional()?.ok_or_else(|| Wait::not_open(&id))?)?;
            let wait = entry.wait().cloned().ok_or_else(|| Wait::not_open(&id))?;
            let run = Row::find(db, wait.run)?.filter(|run| !run.state.phase.is_final());
            let mut run = run.ok_or_else(|| Wait::not_open(&id))?;
            wait.check_in_time(now().cast_unsigned())?;
            entry.resolve(&id, resolution)?;
            put_entry(db, run.key, &wait.step, &entry)?;
            run.update(db, &watchers, RunState::got_input).map(|_| wait)
        });
        resolved.await
    }

    async fn add_signal(&self, run: RunId, signal: Signal) -> Result<bool> {
        let watchers = self.0.watchers.clone();
        let added = self.0.write(move |db| {
            let Some(mut run) = Row::find(db, run)?.filter(|run| !run.state.phase.is_final())
            else {
                return Ok(false);
            };
            put_entry(db, run.key, &signal.path, &Entry::of_signal(&signal)?)?;
            run.update(db, &watchers, RunState::got_input).map(|_| true)
        });
        added.await
    }

    async fn update_run(&self, run: RunId, change: Change) -> Result<bool> {
        let watchers = self.0.watchers.clone();
        self.0
            .write(move |db| {
                Row::find(db, run)?.map_or(Ok(false), |mut run| run.update(db, &watchers, change))
            })
            .await
    }

    async fn claim_due(
        &self,
        agents: &[String],
        except: &[RunId],
        most: usize,
    ) -> Result<Due<Hold>> {
        self.take_due(agents, except, most.min(u32::MAX as usize)).await
    }

    async fn release_run(&self, claim: &Hold, change: Change) -> Result<()> {
        claim.free(change).await
    }

    async fn evict_run(&self, run: RunId) -> Result<bool> {
        let watchers = self.0.watchers.clone();
        self.0
            .write(move |db| {
                Ok(Row::find(db, run)?
                    .map(|run| run.free(db, &watchers, interrupt))
                    .transpose()?
                    .is_some())
            })
            .await
    }

    async fn remove_run(&self, run: RunId) -> Result<bool> {
        Ok(self.delete("WHERE id = ?", run.to_string().into()).await? > 0)
    }

    async fn prune_runs(&self, age: Duration) -> Result<usize> {
        let before = now().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        self.delete(
            "WHERE status IN ('done', 'failed', 'cancelled') AND updated_ms <= ?",
            before.into(),
        )
        .await
    }

    fn changes(&self) -> Changes {
        let changes = self.0.watchers.subscribe();
        // The store's thread looks out for other processes only from its next job on.
        drop(self.0.read(|_| Ok(())));
        changes
    }
}

impl Store {
    async fn delete(&self, condition: &'static str, value: Value) -> Result<usize> {
        let (owners, watchers) = (self.0.owners.clone(), self.0.watchers.clone());
        let deleted = self.0.write(move |db| {
            let (mut delete, mut count) = (db.prepare_cached("DELETE FROM runs WHERE key = ?")?, 0);
            for run in row::select(db, condition, [value])? {
                if !owners.is_alive(&run)? {
                    count += delete.execute([run.key])?;
                }
            }
            watchers.changed(None);
            Ok(count)
        });
        deleted.await
    }
}
