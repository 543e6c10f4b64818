//! Claiming a run, and writing its steps.

use amphi_core::journal::{Ending, Entries, Entry, Stage, StepKind};
use amphi_core::{Claim, Error, ErrorKind, Journal, Result, RunId, StepPath};
use rusqlite::{Connection, OptionalExtension, params};

use crate::{Attempt, Store, now};

impl Journal for Store {
    type Claim = Hold;

    async fn claim(&self, run: RunId) -> Result<(Hold, Entries)> {
        let (id, token) = (run.to_string(), RunId::random().to_string());
        let owners = self.0.owners.clone();
        owners.claims().insert(token.clone());
        // Made first, so that the run is freed even if this future is dropped.
        let claim = Hold { store: self.clone(), id: id.clone(), token: token.clone() };
        let rows = self.0.write(move |db| {
            let held = db
                .prepare_cached("SELECT owner, claim FROM runs WHERE id = ?")?
                .query_row([&id], |row| row.try_into())
                .optional()?;
            let (owner, other) = held.unwrap_or_default();
            if owners.is_alive(owner, other)? {
                let why = format!("run {id} is under way in another task or process");
                return Err(Error::new(ErrorKind::Conflict, why).into());
            }
            db.prepare_cached(
                "INSERT INTO runs (id, status, started_ms, updated_ms, owner, claim)
                     VALUES (?1, 'running', ?2, ?2, ?3, ?4)
                     ON CONFLICT (id) DO UPDATE SET owner = ?3, claim = ?4",
            )?
            .execute(params![id, now(), owners.join()?, token])?;
            rows_of(db, &id)
        });
        let entries = decode(run, rows.await?)?;
        Ok((claim, entries))
    }
}

/// The paths and entries of a run, as JSON.
pub fn rows_of(db: &Connection, run: &str) -> Attempt<Vec<(String, String)>> {
    let mut steps =
        db.prepare_cached("SELECT path, entry FROM steps JOIN runs ON run = key WHERE id = ?")?;
    Ok(steps.query_map([run], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

pub fn decode(run: RunId, rows: Vec<(String, String)>) -> Result<Entries> {
    let decode = |(path, entry): (String, String)| {
        let read = serde_json::from_str(&path)
            .and_then(|path| serde_json::from_str(&entry).map(|entry| (path, entry)));
        read.map_err(|why| {
            Error::new(
                ErrorKind::Journal,
                format!("step {path} of run {run} cannot be read: {why}"),
            )
        })
    };
    rows.into_iter().map(decode).collect()
}

/// The right to write one run of a [`Store`].
pub struct Hold {
    store: Store,
    id: String,
    token: String,
}

impl Hold {
    /// The job is queued at once, and the future only tells how it went.
    fn free(&self, ending: Ending) -> impl Future<Output = Result<()>> + use<> {
        let (status, detail) = match ending {
            Ending::Done(answer) => (Some("done"), Some(answer)),
            Ending::Failed(error) => (Some("failed"), Some(error.to_string())),
            Ending::Cancelled(reason) => (Some("cancelled"), Some(reason)),
            Ending::Suspended => (Some("suspended"), None),
            _ => (None, None),
        };
        let (id, token) = (self.id.clone(), self.token.clone());
        self.store.0.write(move |db| {
            if status.is_some() {
                db.prepare_cached(
                    "UPDATE runs SET status = ?3, detail = ?4, updated_ms = ?5
                     WHERE id = ?1 AND claim = ?2",
                )?
                .execute(params![id, token, status, detail, now()])?;
            }
            // As after resuming an id that never was.
            db.prepare_cached(
                "DELETE FROM runs WHERE id = ? AND claim = ?
                 AND NOT EXISTS (SELECT 1 FROM steps WHERE run = key)",
            )?
            .execute([&id, &token])?;
            db.prepare_cached(
                "UPDATE runs SET owner = NULL, claim = NULL WHERE id = ? AND claim = ?",
            )?
            .execute([&id, &token])?;
            Ok(())
        })
    }

    /// True the first time.
    fn give_up(&self) -> bool {
        self.store.0.owners.claims().remove(&self.token)
    }
}

impl Claim for Hold {
    fn record(&self, path: StepPath, entry: Entry) -> impl Future<Output = Result<()>> {
        let (id, token) = (self.id.clone(), self.token.clone());
        self.store.0.write(move |db| {
            let key: Option<i64> = db
                .prepare_cached(
                    "UPDATE runs SET status = 'running', detail = NULL, updated_ms = ?
                     WHERE id = ? AND claim = ? RETURNING key",
                )?
                .query_row(params![now(), id, token], |row| row.get(0))
                .optional()?;
            let key = key.ok_or_else(|| format!("this worker no longer owns run {id}"))?;
            let wait = entry.wait().map(|wait| &wait.id);
            let (path, json) = (serde_json::to_string(&path)?, serde_json::to_string(&entry)?);
            db.prepare_cached(
                "INSERT INTO steps (run, path, wait, entry) VALUES (?1, ?2, ?3, ?4)
                 ON CONFLICT (run, path) DO UPDATE SET wait = ?3, entry = ?4",
            )?
            .execute(params![key, path, wait, json])?;
            if matches!(entry.stage, Stage::Finished(_) | Stage::Abandoned)
                && entry.signature.kind != StepKind::Agent
            {
                // A step can end without the answer that it waited for, as when a guard now refuses it.
                db.prepare_cached(
                    "UPDATE steps SET wait = NULL
                     WHERE run = ?1 AND path > ?2 || ',' AND path < ?2 || '-' AND wait IS NOT NULL",
                )?
                .execute(params![key, path.trim_end_matches(']')])?;
            }
            Ok(())
        })
    }

    async fn release(&self, ending: Ending) -> Result<()> {
        let freed = self.free(ending).await;
        self.give_up();
        freed
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.give_up() {
            drop(self.free(Ending::Interrupted));
        }
    }
}
