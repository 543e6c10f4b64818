//! Listing runs, with their waits.

use amphi_core::Wait;
use amphi_core::journal::Entry;
use amphi_store::{RunFilter, RunInfo};
use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use crate::Attempt;
use crate::owners::Owners;
use crate::row::{COLUMNS, Row, now};

/// The query narrows the search, and the filter has the last word, since no column says who is alive.
pub fn list(db: &Connection, owners: &Owners, filter: &RunFilter) -> Attempt<Vec<RunInfo>> {
    let (mut conditions, mut values) =
        (String::new(), vec![Value::from(filter.after.map_or(0, u64::cast_signed))]);
    let id = filter.id.map(|id| id.to_string());
    for (column, value) in [
        ("id", &id),
        ("agent", &filter.agent),
        ("session", &filter.session),
        ("tenant", &filter.tenant),
    ] {
        if let Some(value) = value {
            conditions += &format!(" AND {column} = ?");
            values.push(value.clone().into());
        }
    }
    if filter.only_unfinished || filter.status.is_some() {
        let phases: Vec<_> = filter.phases().map(|phase| format!("'{}'", phase.name())).collect();
        conditions += &format!(" AND (status IN ({}) OR owner IS NOT NULL)", phases.join(", "));
    }
    if filter.only_with_waits {
        conditions += " AND EXISTS (SELECT 1 FROM steps AS own INDEXED BY waits_by_run WHERE own.run = key AND own.wait IS NOT NULL)";
    }
    let mut select = db.prepare_cached(&format!(
        "SELECT {COLUMNS}, started_ms, updated_ms, entry FROM runs CROSS JOIN steps ON run = key AND path = '[]'
         WHERE key > ?{conditions} ORDER BY key"
    ))?;
    let (mut rows, mut runs) = (select.query(params_from_iter(values))?, Vec::new());
    while filter.limit != Some(runs.len())
        && let Some(found) = rows.next()?
    {
        let (row, start): (_, Entry) =
            (Row::read(found)?, serde_json::from_str(found.get_ref("entry")?.as_str()?)?);
        let (has_owner, waits) = (owners.is_alive(&row)?, waits(db, row.key)?);
        let mut run =
            RunInfo::new(row.id, &start, row.state, waits, has_owner, now().cast_unsigned())?;
        run.number = row.key.cast_unsigned();
        run.started_ms = found.get::<_, i64>("started_ms")?.cast_unsigned();
        run.updated_ms = found.get::<_, i64>("updated_ms")?.cast_unsigned();
        runs.extend(filter.matches(&run).then_some(run));
    }
    Ok(runs)
}

fn waits(db: &Connection, run: i64) -> Attempt<Vec<Wait>> {
    let mut select = db.prepare_cached(
        "SELECT entry FROM steps INDEXED BY waits_by_run WHERE run = ? AND wait IS NOT NULL",
    )?;
    let (mut rows, mut waits) = (select.query([run])?, Vec::new());
    while let Some(row) = rows.next()? {
        waits.extend(serde_json::from_str::<Entry>(row.get_ref(0)?.as_str()?)?.wait().cloned());
    }
    Ok(waits)
}
