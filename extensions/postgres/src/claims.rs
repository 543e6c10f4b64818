//! Claiming a run by its id, or those that are due.
//!
//! Entries are read by a second statement. The one that claims sees the steps as they were when it
//! began, and could miss the former owner's last write.

use std::collections::HashMap;
use std::time::Duration;

use amphi_core::journal::Entries;
use amphi_core::{Error, ErrorKind, Journal, Result, RunId};
use amphi_store::{Due, Taken};
use uuid::Uuid;

use crate::Store;
use crate::database::column;
use crate::hold::{Hold, interrupt};
use crate::row::{self, COLUMNS, Row, signed};
use crate::text::escape;

/// `has_input` is cleared as in `RunState::claimed`. Only a new run has its claim for a version.
const CLAIM: &str = "
INSERT INTO {schema}.runs (id, claim, version, lease_ms, started_ms, updated_ms)
VALUES ($1, $2, $2, {now} + $3, {now}, {now})
ON CONFLICT (id) DO UPDATE SET claim = $2, version = gen_random_uuid(), lease_ms = excluded.lease_ms,
    written = 0, has_input = false
WHERE runs.claim IS NULL OR runs.lease_ms <= {cutoff}";

/// A run is due at its time if it is free, and otherwise when its lease lapses. This store does
/// not take over from itself, since it is alive.
///
/// A value in a subquery is hidden from the planner. It then walks the index in order, where it
/// might sort a whole backlog, and does not plan again for each call. So is a condition in a
/// `CASE`: until it has analysed the table, the planner would expect a single run to meet it, and
/// sort every sleeping run to find that one.
const CLAIM_DUE: &str = "
WITH due AS (
    SELECT found.* FROM unnest((SELECT $1::text[])) AS wanted, LATERAL (
        SELECT key, coalesce(lease_ms, due_ms) AS since FROM {schema}.runs
        WHERE left(agent, 200) = left(wanted, 200) AND coalesce(lease_ms, due_ms) <= {now}
            AND CASE WHEN agent = wanted AND id <> ALL($2)
                THEN claim IS NULL OR lease_ms <= {cutoff} AND claim <> ALL($5) END
        ORDER BY coalesce(lease_ms, due_ms) LIMIT (SELECT $3::bigint) FOR NO KEY UPDATE SKIP LOCKED
    ) AS found ORDER BY since, key LIMIT (SELECT $3::bigint)
), taken AS (
    UPDATE {schema}.runs SET claim = gen_random_uuid(), version = gen_random_uuid(),
        lease_ms = {now} + $4, written = 0, has_input = false
    WHERE key = ANY(ARRAY(SELECT key FROM due)) RETURNING *
), next AS (
    SELECT min(at) - {now} AS next_ms FROM unnest((SELECT $1::text[])) AS wanted, LATERAL (
        SELECT coalesce(lease_ms, due_ms) AS at FROM {schema}.runs
        WHERE left(agent, 200) = left(wanted, 200) AND coalesce(lease_ms, due_ms) IS NOT NULL
            AND CASE WHEN agent = wanted AND id <> ALL($2)
                THEN claim IS NULL AND key NOT IN (SELECT key FROM due) END
        ORDER BY coalesce(lease_ms, due_ms) LIMIT 1
    ) AS first
)";

impl Journal for Store {
    type Claim = Hold;

    async fn claim(&self, run: RunId) -> Result<(Hold, Entries)> {
        // If the caller has gone, the claim is dropped and so freed, where it would otherwise lapse.
        self.0.db.detach(self.clone().take(run)).await
    }
}

impl Store {
    async fn take(self, run: RunId) -> Result<(Hold, Entries)> {
        let (db, token, sql) = (&self.0.db, Uuid::new_v4(), format!("{CLAIM} RETURNING {COLUMNS}"));
        let taken = db.query(&sql, &[&run.to_string(), &token, &self.0.leases.length_ms()]).await?;
        let row = match taken.first() {
            Some(row) => Some(Row::read(row)?),
            // The statement may have run twice, and done its work the first time.
            None => Row::find(db, run).await?.filter(|row| row.claim == Some(token)),
        };
        let row = row.ok_or_else(|| {
            let why = format!("run {run} is under way in another task or process");
            Error::new(ErrorKind::Conflict, why)
        })?;
        let claim = Hold::new(&self, &row, token);
        let is_new = row.version == token;
        let entries = if is_new { Entries::new() } else { self.steps(run).await? };
        Ok((claim, entries))
    }

    pub(crate) fn take_due(
        &self,
        agents: &[String],
        except: &[RunId],
        most: usize,
    ) -> impl Future<Output = Result<Due<Hold>>> + use<> {
        let agents: Vec<_> = agents.iter().map(|agent| escape(agent)).collect();
        let except: Vec<_> = except.iter().map(RunId::to_string).collect();
        let store = self.clone();
        self.0.db.detach(async move {
            let (db, leases) = (&store.0.db, &store.0.leases);
            let sql = format!(
                "{CLAIM_DUE} SELECT next_ms, {COLUMNS} FROM next
                 LEFT JOIN (taken AS runs JOIN due USING (key)) ON true ORDER BY since, runs.key"
            );
            let (most, lease, own) = (signed(most), leases.length_ms(), leases.tokens());
            let found = db.query(&sql, &[&agents, &except, &most, &lease, &own]).await?;
            let (mut taken, mut next) = (Vec::new(), None);
            for row in &found {
                next = column::<Option<i64>>(row, "next_ms")?;
                if let Some(token) = column(row, "claim")? {
                    let row = Row::read(row)?;
                    let claim = Hold::new(&store, &row, token);
                    taken.extend(is_due(&row).then_some((row, claim)));
                }
            }
            let next = next.map(|ms| Duration::from_millis(ms.try_into().unwrap_or(0)));
            Ok(Due { runs: store.with_entries(taken).await?, next })
        })
    }

    async fn with_entries(&self, taken: Vec<(Row, Hold)>) -> Result<Vec<Taken<Hold>>> {
        let mut steps = HashMap::<i64, Vec<_>>::new();
        if !taken.is_empty() {
            let keys: Vec<_> = taken.iter().map(|(row, _)| row.key).collect();
            let sql = "SELECT run, path, entry FROM {schema}.steps WHERE run = ANY($1)";
            for step in self.0.db.query(sql, &[&keys]).await? {
                steps.entry(column(&step, "run")?).or_default().push(step);
            }
        }
        let runs = taken.into_iter().map(|(Row { key, id, agent, state, .. }, claim)| {
            let entries = row::entries(id, &steps.remove(&key).unwrap_or_default());
            Taken { id, agent: agent.unwrap_or_default(), state, claim, entries }
        });
        Ok(runs.collect())
    }
}

/// A run whose owner died before it wrote anything stays as it was, and may not be due at all.
fn is_due(row: &Row) -> bool {
    let mut state = row.state.clone();
    interrupt(&mut state, row.now_ms);
    state.due_ms.is_some_and(|due| due <= row.now_ms)
}
