//! A run's row: reading it, and writing back a change if nobody has made another.

use amphi_core::journal::{Entries, Entry};
use amphi_core::{Result, RunId, StepPath};
use amphi_store::{Phase, RunState};
use uuid::Uuid;

use crate::Store;
use crate::database::{Database, Values, column, failure};
use crate::text::{escape, unescape};

/// What [`Row::read`] needs.
pub const COLUMNS: &str = "runs.key, id, agent, version, claim, status, detail, due_ms, has_input, \
                           cancel, failures, progress, {now} AS now_ms";

/// The run is locked before its step, as in the writer. `$10` says whether it is freed, and `$12`
/// to `$14` are a step's path, its new entry and the entry that it must still have.
const SAVE: &str = "
WITH current AS (
    SELECT key FROM {schema}.runs WHERE key = $1 AND version = $2 FOR NO KEY UPDATE
), answered AS (
    UPDATE {schema}.steps SET wait = NULL, entry = $13
    WHERE run = (SELECT key FROM current) AND path = $12 AND wait IS NOT NULL AND entry = $14
    RETURNING run
), added AS (
    INSERT INTO {schema}.steps (run, path, entry)
    SELECT key, $12, $13 FROM current WHERE $12 IS NOT NULL AND $14 IS NULL
    ON CONFLICT DO NOTHING
)
UPDATE {schema}.runs SET version = $3, status = $4, detail = $5, due_ms = $6, has_input = $7,
    cancel = $8, failures = $9, progress = $15, updated_ms = coalesce($11, updated_ms),
    claim = CASE WHEN NOT $10 THEN claim END, lease_ms = CASE WHEN NOT $10 THEN lease_ms END
WHERE key = (SELECT key FROM current) AND ($14 IS NULL OR EXISTS (SELECT FROM answered))
RETURNING key";

pub struct Row {
    pub key: i64,
    pub id: RunId,
    /// There is none until its start is stored.
    pub agent: Option<String>,
    pub version: Uuid,
    pub claim: Option<Uuid>,
    pub state: RunState,
    /// The database's time when the row was read.
    pub now_ms: u64,
}

/// What is stored together with a change of state.
pub enum With {
    Nothing,
    /// The run loses its owner.
    Release,
    /// A new entry.
    Signal(StepPath, Entry),
    /// An entry in place of the waiting one that has this JSON.
    Answer(StepPath, Entry, String),
}

pub fn unsigned(row: &tokio_postgres::Row, name: &str) -> Result<u64> {
    column(row, name).map(i64::cast_unsigned)
}

/// A number too great for a column is as good as the greatest.
pub fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Row {
    pub fn read(row: &tokio_postgres::Row) -> Result<Self> {
        let text = |name| column::<Option<&str>>(row, name).map(|text| text.map(unescape));
        let status = column(row, "status")?;
        let state = RunState {
            phase: Phase::named(status)
                .ok_or_else(|| failure(format!("a run has the unknown status `{status}`")))?,
            detail: text("detail")?,
            due_ms: column::<Option<i64>>(row, "due_ms")?.map(i64::cast_unsigned),
            has_input: column(row, "has_input")?,
            cancel: text("cancel")?,
            failures: unsigned(row, "failures")?.try_into().unwrap_or(u32::MAX),
            progress: unsigned(row, "progress")?,
        };
        Ok(Self {
            key: column(row, "key")?,
            id: column::<&str>(row, "id")?.parse()?,
            agent: text("agent")?,
            version: column(row, "version")?,
            claim: column(row, "claim")?,
            state,
            now_ms: unsigned(row, "now_ms")?,
        })
    }

    pub async fn find(db: &Database, id: RunId) -> Result<Option<Self>> {
        let sql = format!("SELECT {COLUMNS} FROM {{schema}}.runs WHERE id = $1");
        db.query(&sql, &[&id.to_string()]).await?.first().map(Self::read).transpose()
    }
}

impl Store {
    /// Makes `change` to a run that `applies`, and says whether its state then differs. It gives
    /// `None` if there is no such run.
    pub(crate) async fn change(
        &self,
        id: RunId,
        applies: impl Fn(&Row) -> bool,
        change: impl Fn(&mut RunState, u64),
        with: With,
    ) -> Result<Option<bool>> {
        while let Some(row) = Row::find(&self.0.db, id).await?.filter(&applies) {
            let mut state = row.state.clone();
            change(&mut state, row.now_ms);
            let differs = state != row.state;
            if !differs && matches!(with, With::Nothing) || self.save(&row, &state, &with).await? {
                return Ok(Some(differs));
            }
        }
        Ok(None)
    }

    /// Stores `state` if the run is still as `row` has it, and says whether it was.
    pub(crate) async fn save(&self, row: &Row, state: &RunState, with: &With) -> Result<bool> {
        let (db, version) = (&self.0.db, Uuid::new_v4());
        let RunState { phase, detail, due_ms, has_input, cancel, failures, progress } = state;
        let (step, replaced) = match with {
            With::Signal(path, entry) => (Some((path, entry)), None),
            With::Answer(path, entry, replaced) => (Some((path, entry)), Some(replaced)),
            With::Nothing | With::Release => (None, None),
        };
        let values: Values = &[
            &row.key,
            &row.version,
            &version,
            &phase.name(),
            &detail.as_deref().map(escape),
            &due_ms.map(signed),
            has_input,
            &cancel.as_deref().map(escape),
            &i64::from(*failures),
            &matches!(with, With::Release),
            &(*state != row.state).then(|| signed(row.now_ms)),
            &step.map(|(path, _)| serde_json::to_string(path)).transpose()?,
            &step.map(|(_, entry)| serde_json::to_string(entry)).transpose()?,
            &replaced,
            &signed(*progress),
        ];
        // The statement may have run twice, and done its work the first time.
        let is_saved = !db.query(SAVE, values).await?.is_empty()
            || Row::find(db, row.id).await?.is_some_and(|now| now.version == version);
        if is_saved {
            if !matches!(with, With::Release) {
                self.0.leases.ask_news(Some(row.id));
            }
            self.announce(Some(row.id)).await;
        }
        Ok(is_saved)
    }

    /// Tells every process that this run has changed, or with `None` that any may have.
    pub(crate) async fn announce(&self, run: Option<RunId>) {
        self.0.watchers.changed(run);
        self.0.notifier.notify(run).await;
    }
}

/// The entries of one run, from rows with a `path` and an `entry`.
pub fn entries(run: RunId, rows: &[tokio_postgres::Row]) -> Result<Entries> {
    let decode = |row| {
        let (path, entry) = (column(row, "path")?, column(row, "entry")?);
        serde_json::from_str(path)
            .and_then(|path| serde_json::from_str(entry).map(|entry| (path, entry)))
            .map_err(|why| failure(format!("step {path} of run {run} cannot be read: {why}")))
    };
    rows.iter().map(decode).collect()
}
