//! Looking at runs, answering them and clearing them away, from any process.

use std::collections::HashMap;
use std::time::Duration;

use amphi_core::journal::{Entries, Entry};
use amphi_core::{Error, ErrorKind, Resolution, Result, RunId, Wait};
use amphi_store::{RunFilter, RunInfo, Status};
use rusqlite::{Connection, OptionalExtension, params};

use crate::journal::{decode, rows_of};
use crate::{Attempt, Store, now};

const UNFINISHED: &str = "status IN ('running', 'suspended')";

impl amphi_store::Store for Store {
    async fn list_runs(&self, filter: RunFilter) -> Result<Vec<RunInfo>> {
        let id = filter.id.map_or("true".into(), |id| format!("id = '{id}'"));
        let status = if filter.only_unfinished { UNFINISHED } else { "true" };
        let mut runs = self.select(format!("{id} AND {status}")).await?;
        runs.retain(|run| filter.matches(run));
        Ok(runs)
    }

    async fn steps_of(&self, run: RunId) -> Result<Entries> {
        self.steps(run).await
    }

    async fn resolve_wait(&self, id: &str, resolution: Resolution) -> Result<Wait> {
        self.resolve(id, resolution).await
    }

    async fn remove_run(&self, run: RunId) -> Result<bool> {
        self.remove(run).await
    }
}

impl Store {
    /// Every run, oldest first.
    pub async fn runs(&self) -> Result<Vec<RunInfo>> {
        self.select("true".into()).await
    }

    /// The runs that have not finished, oldest first.
    pub async fn unfinished(&self) -> Result<Vec<RunInfo>> {
        self.select(UNFINISHED.into()).await
    }

    /// The run of this id, if there is one.
    pub async fn run(&self, id: RunId) -> Result<Option<RunInfo>> {
        Ok(self.select(format!("id = '{id}'")).await?.pop())
    }

    /// What the journal holds of a run's steps.
    pub async fn steps(&self, id: RunId) -> Result<Entries> {
        decode(id, self.0.read(move |db| rows_of(db, &id.to_string())).await?)
    }

    /// All that the unfinished runs wait for, oldest first.
    pub async fn waits(&self) -> Result<Vec<Wait>> {
        self.0.read(|db| waits(db, UNFINISHED)).await
    }

    /// Answers a wait, and gives it back. The run goes on when it is resumed.
    ///
    /// # Errors
    /// [`ErrorKind::Conflict`] if nothing waits under this id, as when somebody answered first.
    pub async fn resolve(&self, id: &str, resolution: impl Into<Resolution>) -> Result<Wait> {
        let (id, resolution) = (id.to_owned(), resolution.into());
        let resolved = self.0.write(move |db| {
            let open = "SELECT key, entry FROM steps JOIN runs ON run = key
                        WHERE wait = ? AND status NOT IN ('done', 'cancelled')";
            let found = db.query_row(open, [&id], |row| row.try_into()).optional()?;
            let (run, entry): (i64, String) = found.ok_or_else(|| Wait::not_open(&id))?;
            let mut entry: Entry = serde_json::from_str(&entry)?;
            let wait = entry.wait().cloned().ok_or_else(|| Wait::not_open(&id))?;
            entry.resolve(&id, resolution)?;
            let entry = serde_json::to_string(&entry)?;
            db.execute("UPDATE steps SET wait = NULL, entry = ? WHERE wait = ?", [entry, id])?;
            db.execute("UPDATE runs SET updated_ms = ? WHERE key = ?", [now(), run])?;
            Ok(wait)
        });
        resolved.await
    }

    /// Takes a run from a worker that is alive and stuck. That worker can write no more, so it
    /// stops before its next side effect. A call that it has begun is of unknown outcome.
    pub async fn evict(&self, id: RunId) -> Result<()> {
        let evict = "UPDATE runs SET owner = NULL, claim = NULL WHERE id = ?";
        match self.0.write(move |db| Ok(db.execute(evict, [id.to_string()])?)).await? {
            0 => Err(Error::new(ErrorKind::Journal, format!("run {id} is not in the journal"))),
            _ => Ok(()),
        }
    }

    /// Deletes the runs that finished at least this long ago, and gives their number. Sessions stay.
    pub async fn prune(&self, age: Duration) -> Result<usize> {
        let before = now().saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX));
        self.delete(format!("NOT {UNFINISHED} AND updated_ms <= {before}")).await
    }

    /// Deletes a run wherever it stands. False if it is running, or there is none.
    pub async fn remove(&self, id: RunId) -> Result<bool> {
        Ok(self.delete(format!("id = '{id}'")).await? > 0)
    }

    async fn delete(&self, condition: String) -> Result<usize> {
        let owners = self.0.owners.clone();
        let deleted = self.0.write(move |db| {
            let mut found =
                db.prepare(&format!("SELECT key, owner, claim FROM runs WHERE {condition}"))?;
            let found: Vec<(i64, _, _)> =
                found.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?;
            let (mut delete, mut count) = (db.prepare("DELETE FROM runs WHERE key = ?")?, 0);
            for (key, owner, claim) in found {
                if !owners.is_alive(owner, claim)? {
                    count += delete.execute(params![key])?;
                }
            }
            Ok(count)
        });
        deleted.await
    }

    /// `condition` is SQL, and holds nothing but this file's own text, numbers and run ids.
    async fn select(&self, condition: String) -> Result<Vec<RunInfo>> {
        let owners = self.0.owners.clone();
        let selected = self.0.read(move |db| {
            let mut open: HashMap<RunId, Vec<Wait>> = HashMap::new();
            for wait in waits(db, &format!("status NOT IN ('done', 'cancelled') AND {condition}"))?
            {
                open.entry(wait.run).or_default().push(wait);
            }
            let mut select = db.prepare(&format!(
                "SELECT id, status, detail, started_ms, updated_ms, owner, claim, entry
                 FROM runs CROSS JOIN steps ON run = key AND path = '[]'
                 WHERE {condition} ORDER BY key"
            ))?;
            let (mut rows, mut runs) = (select.query([])?, Vec::new());
            while let Some(row) = rows.next()? {
                let id: RunId = row.get_ref("id")?.as_str()?.parse()?;
                let waits = open.remove(&id).unwrap_or_default();
                let status = match row.get_ref("status")?.as_str()? {
                    _ if owners.is_alive(row.get("owner")?, row.get("claim")?)? => Status::Running,
                    "suspended" if waits.is_empty() => Status::Ready,
                    "suspended" => Status::Waiting,
                    "done" => Status::Done,
                    "failed" => Status::Failed,
                    "cancelled" => Status::Cancelled,
                    _ => Status::Interrupted,
                };
                let entry: Entry = serde_json::from_str(row.get_ref("entry")?.as_str()?)?;
                let mut run = RunInfo::new(id, &entry, status)?;
                (run.detail, run.waits) = (row.get("detail")?, waits);
                run.started_ms = row.get::<_, i64>("started_ms")?.cast_unsigned();
                run.updated_ms = row.get::<_, i64>("updated_ms")?.cast_unsigned();
                runs.push(run);
            }
            Ok(runs)
        });
        selected.await
    }
}

fn waits(db: &Connection, condition: &str) -> Attempt<Vec<Wait>> {
    let mut select = db.prepare(&format!(
        "SELECT entry FROM steps INDEXED BY waits CROSS JOIN runs ON run = key
         WHERE wait IS NOT NULL AND {condition} ORDER BY steps.rowid"
    ))?;
    let (mut rows, mut waits) = (select.query([])?, Vec::new());
    while let Some(row) = rows.next()? {
        waits.extend(serde_json::from_str::<Entry>(row.get_ref(0)?.as_str()?)?.wait().cloned());
    }
    Ok(waits)
}
