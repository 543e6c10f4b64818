//! A run's row: reading it, and writing back what has changed.

use amphi_core::RunId;
use amphi_core::platform::unix_millis;
use amphi_store::{Phase, RunState, Watchers};
use rusqlite::{Connection, OptionalExtension, params};

use crate::Attempt;

pub const COLUMNS: &str =
    "key, id, owner, claim, status, detail, due_ms, has_input, cancel, failures, progress";

pub struct Row {
    pub key: i64,
    pub id: RunId,
    pub owner: Option<String>,
    pub claim: Option<String>,
    pub state: RunState,
}

/// The time in milliseconds, as SQLite holds numbers.
pub fn now() -> i64 {
    unix_millis().cast_signed()
}

impl Row {
    /// From a query that begins with [`COLUMNS`].
    pub fn read(row: &rusqlite::Row) -> Attempt<Self> {
        let status = row.get_ref(4)?.as_str()?;
        let state = RunState {
            phase: Phase::named(status)
                .ok_or_else(|| format!("a run has the unknown status `{status}`"))?,
            detail: row.get(5)?,
            due_ms: row.get::<_, Option<i64>>(6)?.map(i64::cast_unsigned),
            has_input: row.get(7)?,
            cancel: row.get(8)?,
            failures: row.get(9)?,
            progress: row.get::<_, i64>(10)?.cast_unsigned(),
        };
        Ok(Self {
            key: row.get(0)?,
            id: row.get_ref(1)?.as_str()?.parse()?,
            owner: row.get(2)?,
            claim: row.get(3)?,
            state,
        })
    }

    pub fn find(db: &Connection, id: RunId) -> Attempt<Option<Self>> {
        let mut select = db.prepare_cached(&format!("SELECT {COLUMNS} FROM runs WHERE id = ?"))?;
        select.query_row([id.to_string()], |row| Ok(Self::read(row))).optional()?.transpose()
    }

    /// Stores the row with `change` made to its state, and says whether that changed anything.
    pub fn save(
        &mut self,
        db: &Connection,
        change: impl FnOnce(&mut RunState, u64),
    ) -> Attempt<bool> {
        let before = self.state.clone();
        change(&mut self.state, unix_millis());
        let RunState { phase, detail, due_ms, has_input, cancel, failures, progress } = &self.state;
        let (due_ms, updated_ms) = (due_ms.map(u64::cast_signed), (self.state != before).then(now));
        db.prepare_cached(
            "UPDATE runs SET owner = ?, claim = ?, status = ?, detail = ?, due_ms = ?, has_input = ?, cancel = ?,
                 failures = ?, progress = ?, updated_ms = coalesce(?, updated_ms) WHERE key = ?",
        )?
        .execute(params![self.owner, self.claim, phase.name(), detail, due_ms, has_input, cancel, failures, progress.cast_signed(), updated_ms, self.key])?;
        Ok(updated_ms.is_some())
    }

    /// Like [`Self::save`], and tells this process. Whoever hears looks through the same thread,
    /// and so only after this job.
    pub fn update(
        &mut self,
        db: &Connection,
        watchers: &Watchers,
        change: impl FnOnce(&mut RunState, u64),
    ) -> Attempt<bool> {
        let has_changed = self.save(db, change)?;
        watchers.tell(self.id, self.state.news());
        watchers.changed(Some(self.id));
        Ok(has_changed)
    }

    /// Takes the run from its owner. One that has no entries, as after resuming an id that never was, is deleted.
    pub fn free(
        mut self,
        db: &Connection,
        watchers: &Watchers,
        change: impl FnOnce(&mut RunState, u64),
    ) -> Attempt<()> {
        (self.owner, self.claim) = (None, None);
        self.update(db, watchers, change)?;
        db.prepare_cached(
            "DELETE FROM runs WHERE key = ? AND NOT EXISTS (SELECT 1 FROM steps WHERE run = key)",
        )?
        .execute([self.key])?;
        Ok(())
    }
}

/// The rows that a query of [`COLUMNS`] gives.
pub fn select(db: &Connection, rest: &str, values: impl rusqlite::Params) -> Attempt<Vec<Row>> {
    let mut select = db.prepare_cached(&format!("SELECT {COLUMNS} FROM runs {rest}"))?;
    select.query_map(values, |row| Ok(Row::read(row)))?.map(|row| row?).collect()
}
