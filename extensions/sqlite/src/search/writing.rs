//! Changing an index.

use std::ops::Range;

use amphi_core::ranking::terms;
use amphi_search::store::packed::pack;
use amphi_search::store::{Entry, Setup};
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::finding;
use super::tables::{keys_of, space, to_blob};
use crate::Attempt;

fn run(db: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql)?.execute(values)
}

pub fn bind(db: &Connection, setup: &Setup) -> Attempt<Setup> {
    run(db, "INSERT OR IGNORE INTO setup VALUES (1, ?)", [serde_json::to_string(setup)?])?;
    Ok(finding::setup(db)?.ok_or("its setup is missing")?)
}

pub fn put(db: &Connection, name: &str, entries: &[Entry]) -> Attempt<()> {
    remove(db, name, entries.iter().map(|entry| &entry.info.id))?;
    run(db, "INSERT INTO spaces (name) VALUES (?) ON CONFLICT DO NOTHING", [name])?;
    let space = space(db, name)?.ok_or("a space is missing")?;
    let keys = keys_of(space);
    let last = "SELECT key + max(passages, 1) FROM documents WHERE key >= ? AND key < ? ORDER BY key DESC LIMIT 1";
    let next =
        db.prepare_cached(last)?.query_row([keys.start, keys.end], |row| row.get(0)).optional()?;
    let mut first = next.unwrap_or(keys.start);
    for Entry { info, pieces, .. } in entries {
        let (count, fields) = (pieces.len() as i64, serde_json::to_string(&info.fields)?);
        let mut rest = info.clone();
        rest.fields.clear();
        let values = params![first, space, info.id, count, fields, serde_json::to_string(&rest)?];
        run(db, "INSERT INTO documents VALUES (?, ?, ?, ?, ?, ?)", values)?;
        for (key, piece) in (first..).zip(pieces) {
            let values =
                params![key, first, piece.chunk.line, piece.chunk.heading, piece.chunk.text];
            run(db, "INSERT INTO passages VALUES (?, ?, ?, ?, ?)", values)?;
            let terms = terms(&piece.words(info)).join(" ");
            run(db, "INSERT INTO words (rowid, terms) VALUES (?, ?)", params![key, terms])?;
            if !piece.vector.is_empty() {
                let values = params![key, piece.digest, to_blob(pack(&piece.vector))];
                run(db, "INSERT INTO vectors VALUES (?, ?, ?)", values)?;
            }
        }
        first += count.max(1);
    }
    Ok(())
}

pub fn remove<'a>(
    db: &Connection,
    name: &str,
    ids: impl IntoIterator<Item = &'a String>,
) -> Attempt<usize> {
    let Some(space) = space(db, name)? else { return Ok(0) };
    let mut find = db.prepare_cached(
        "SELECT key, key + max(passages, 1) FROM documents WHERE space = ? AND id = ?",
    )?;
    let mut removed = 0;
    for id in ids {
        if let Some(keys) =
            find.query_row(params![space, id], |row| Ok(row.get(0)?..row.get(1)?)).optional()?
        {
            removed += delete(db, keys)?;
        }
    }
    Ok(removed)
}

pub fn erase(db: &Connection, start: &str) -> Attempt<usize> {
    let mut erase =
        db.prepare("DELETE FROM spaces WHERE substr(name, 1, length(?1)) = ?1 RETURNING key")?;
    let spaces: Vec<i64> = erase.query_map([start], |row| row.get(0))?.collect::<Result<_, _>>()?;
    spaces.into_iter().map(|space| delete(db, keys_of(space))).sum()
}

/// Says how many documents there were.
fn delete(db: &Connection, Range { start, end }: Range<i64>) -> Attempt<usize> {
    let from = |table| {
        run(db, &format!("DELETE FROM {table} WHERE rowid >= ? AND rowid < ?"), [start, end])
    };
    for table in ["passages", "vectors", "words"] {
        from(table)?;
    }
    Ok(from("documents")?)
}

/// Removed words linger in FTS5's older segments, in the slack of pages, and in the log.
pub fn scrub(db: &mut Connection) -> Attempt<()> {
    db.execute_batch("INSERT INTO words (words) VALUES ('rebuild'); VACUUM")?;
    if db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0))? {
        return Err(
            "what was erased is still in its log, which another program is reading: try again"
                .into(),
        );
    }
    Ok(())
}
