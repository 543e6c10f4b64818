//! Listing runs, with their waits.

use amphi_core::Result;
use amphi_core::journal::Entry;
use amphi_store::{RunFilter, RunInfo, Status};
use tokio_postgres::types::ToSql;

use crate::database::{Database, column};
use crate::row::{COLUMNS, Row, signed, unsigned};
use crate::text::escape;

const MOST_AT_ONCE: usize = 1000;
const WAITS: &str = "SELECT entry FROM {schema}.steps WHERE run = key AND wait IS NOT NULL";

/// The query narrows the search, and the filter has the last word.
pub async fn list(db: &Database, filter: &RunFilter) -> Result<Vec<RunInfo>> {
    let (conditions, texts) = conditions(filter);
    let sql = format!(
        "SELECT {COLUMNS}, started_ms, updated_ms, (lease_ms > {{cutoff}}) IS TRUE AS has_owner,
             (SELECT entry FROM {{schema}}.steps WHERE run = key AND path = '[]') AS start,
             ARRAY({WAITS}) AS waits
         FROM {{schema}}.runs WHERE key > $1 AND agent IS NOT NULL{conditions} ORDER BY key LIMIT $2"
    );
    let (most, mut after) = (filter.limit.unwrap_or(usize::MAX), signed(filter.after.unwrap_or(0)));
    let (mut runs, mut size) = (Vec::new(), most.min(MOST_AT_ONCE));
    loop {
        let limit = signed(size);
        let mut values: Vec<&(dyn ToSql + Sync)> = vec![&after, &limit];
        values.extend(texts.iter().map(|text| text as &(dyn ToSql + Sync)));
        let rows = db.query(&sql, &values).await?;
        for row in &rows {
            let run = info(row)?;
            after = signed(run.number);
            runs.extend(filter.matches(&run).then_some(run));
        }
        if rows.len() < size || runs.len() >= most {
            runs.truncate(most);
            return Ok(runs);
        }
        size = (size * 2).min(MOST_AT_ONCE);
    }
}

/// The conditions, and the values of their parameters from `$3` on.
fn conditions(filter: &RunFilter) -> (String, Vec<String>) {
    let (mut sql, mut texts) = (String::new(), Vec::new());
    if let Some(id) = filter.id {
        sql += " AND id = $3";
        texts.push(id.to_string());
    }
    let names =
        [("agent", &filter.agent), ("session", &filter.session), ("tenant", &filter.tenant)];
    for (column, name) in names {
        if let Some(name) = name {
            let place = texts.len() + 3;
            sql +=
                &format!(" AND left({column}, 199) = left(${place}, 199) AND {column} = ${place}");
            texts.push(escape(name));
        }
    }
    if filter.only_unfinished || filter.status.is_some() {
        let phases: Vec<_> = filter.phases().map(|phase| phase.name()).collect();
        sql += &format!(" AND (status = ANY('{{{}}}')", phases.join(","));
        let may_be_running = filter.status.is_none_or(|status| status == Status::Running);
        sql += if may_be_running { " OR claim IS NOT NULL)" } else { ")" };
    }
    if filter.status == Some(Status::Ready) {
        sql += &format!(" AND (due_ms <= {{now}} OR NOT EXISTS ({WAITS}))");
    }
    if filter.only_with_waits {
        sql += &format!(" AND EXISTS ({WAITS})");
    }
    (sql, texts)
}

fn info(found: &tokio_postgres::Row) -> Result<RunInfo> {
    let (row, start) = (Row::read(found)?, serde_json::from_str(column(found, "start")?)?);
    let mut waits = Vec::new();
    for json in column::<Vec<&str>>(found, "waits")? {
        waits.extend(serde_json::from_str::<Entry>(json)?.wait().cloned());
    }
    let has_owner = column(found, "has_owner")?;
    let mut run = RunInfo::new(row.id, &start, row.state, waits, has_owner, row.now_ms)?;
    run.number = row.key.cast_unsigned();
    run.started_ms = unsigned(found, "started_ms")?;
    run.updated_ms = unsigned(found, "updated_ms")?;
    Ok(run)
}
