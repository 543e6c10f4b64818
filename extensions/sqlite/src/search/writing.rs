//! Changing an index.

use std::ops::Range;

use amphi_core::ranking::terms;
use amphi_search::store::packed::pack;
use amphi_search::store::{Entry, Setup};
use rusqlite::{Connection, OptionalExtension, Params, params};

use super::finding;
use super::tables::{keys_of, space, to_blob};
use crate::Attempt;

/// Up to this many removed passages have their words taken out of FTS5 at once, which is slow.
const MOST_WIPED: i64 = 20;

fn run(db: &Connection, sql: &str, values: impl Params) -> rusqlite::Result<usize> {
    db.prepare_cached(sql)?.execute(values)
}

pub fn bind(db: &Connection, setup: &Setup) -> Attempt<Setup> {
    run(db, "INSERT OR IGNORE INTO setup VALUES (1, ?)", [serde_json::to_string(setup)?])?;
    Ok(finding::setup(db)?.ok_or("its setup is missing")?)
}

pub fn put(db: &Connection, name: &str, entries: &[Entry]) -> Attempt<()> {
    delete(db, keys_of_documents(db, name, entries.iter().map(|entry| &entry.info.id))?)?;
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

pub fn remove(db: &Connection, name: &str, ids: &[String]) -> Attempt<usize> {
    let found = keys_of_documents(db, name, ids)?;
    let is_few = found.iter().map(|keys| keys.end - keys.start).sum::<i64>() <= MOST_WIPED;
    let wipe = |is_on: bool| {
        run(db, "INSERT INTO words (words, rank) VALUES ('secure-delete', ?)", [is_on])
    };
    wipe(is_few)?;
    let removed = delete(db, found)?;
    Ok(wipe(false).map(|_| removed)?)
}

fn keys_of_documents<'a>(
    db: &Connection,
    name: &str,
    ids: impl IntoIterator<Item = &'a String>,
) -> Attempt<Vec<Range<i64>>> {
    let Some(space) = space(db, name)? else { return Ok(Vec::new()) };
    let mut find = db.prepare_cached(
        "SELECT key, key + max(passages, 1) FROM documents WHERE space = ? AND id = ?",
    )?;
    let keys = |id| {
        find.query_row(params![space, id], |row| Ok(row.get(0)?..row.get(1)?))
            .optional()
            .transpose()
    };
    Ok(ids.into_iter().filter_map(keys).collect::<Result<_, _>>()?)
}

pub fn erase(db: &Connection, start: &str) -> Attempt<usize> {
    let mut erase =
        db.prepare("DELETE FROM spaces WHERE substr(name, 1, length(?1)) = ?1 RETURNING key")?;
    let spaces: Vec<i64> = erase.query_map([start], |row| row.get(0))?.collect::<Result<_, _>>()?;
    delete(db, spaces.into_iter().map(keys_of).collect())
}

/// Says how many documents there were.
fn delete(db: &Connection, ranges: Vec<Range<i64>>) -> Attempt<usize> {
    let from = |table| {
        let mut delete =
            db.prepare_cached(&format!("DELETE FROM {table} WHERE rowid >= ? AND rowid < ?"))?;
        ranges
            .iter()
            .map(|keys| delete.execute([keys.start, keys.end]))
            .sum::<rusqlite::Result<usize>>()
    };
    for table in ["passages", "vectors", "words"] {
        from(table)?;
    }
    Ok(from("documents")?)
}

/// Says whether it could. A reader that stays for a minute prevents it.
pub fn empty_log(db: &mut Connection) -> Attempt<bool> {
    Ok(!db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))?)
}

/// Removed words can linger in FTS5's older segments, in the slack of pages, and in the log.
pub fn scrub(db: &mut Connection) -> Attempt<()> {
    db.execute_batch("INSERT INTO words (words) VALUES ('rebuild'); VACUUM")?;
    if !empty_log(db)? {
        return Err(
            "what was erased is still in its log, which another program is reading: try again"
                .into(),
        );
    }
    Ok(())
}
