//! Reading an index.

use std::collections::HashMap;
use std::ops::Range;

use amphi_core::ranking::{Hit, best};
use amphi_search::store::packed::{cosine, pack, unpack};
use amphi_search::store::{Digest, Search, Selection, Setup};
use amphi_search::{Chunk, DocumentInfo, Filter, Passage};
use rusqlite::{Connection, OptionalExtension, Params, Row, params};

use super::tables::{from_blob, keys_of, space};
use crate::Attempt;

fn each(
    db: &Connection,
    sql: &str,
    values: impl Params,
    mut read: impl FnMut(&Row) -> Attempt<()>,
) -> Attempt<()> {
    let mut statement = db.prepare_cached(sql)?;
    let mut rows = statement.query(values)?;
    while let Some(row) = rows.next()? {
        read(row)?;
    }
    Ok(())
}

/// From a row that starts with `info` and `fields`.
fn info(row: &Row) -> Attempt<DocumentInfo> {
    let mut info: DocumentInfo = serde_json::from_str(row.get_ref(0)?.as_str()?)?;
    info.fields = serde_json::from_str(row.get_ref(1)?.as_str()?)?;
    Ok(info)
}

pub fn setup(db: &Connection) -> Attempt<Option<Setup>> {
    let body: Option<String> =
        db.query_row("SELECT body FROM setup", [], |row| row.get(0)).optional()?;
    Ok(body.as_deref().map(serde_json::from_str).transpose()?)
}

pub fn documents(db: &Connection, name: &str, selection: &Selection) -> Attempt<Vec<DocumentInfo>> {
    let Some(space) = space(db, name)? else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    let mut select = |condition: &str, value: &str| {
        let sql = format!("SELECT info, fields FROM documents WHERE space = ? AND {condition}");
        each(db, &sql, params![space, value], |row| info(row).map(|info| found.push(info)))
    };
    match selection {
        Selection::All => select("id > ?", "")?,
        Selection::Folder(folder) => select("info ->> 'folder' = ?", folder)?,
        Selection::Ids(ids) => ids.iter().try_for_each(|id| select("id = ?", id))?,
    }
    Ok(found)
}

pub fn vectors(
    db: &Connection,
    name: &str,
    digests: &[Digest],
) -> Attempt<HashMap<Digest, Vec<f32>>> {
    let mut found = HashMap::new();
    let Some(keys) = space(db, name)?.map(keys_of) else { return Ok(found) };
    let sql = "SELECT vector FROM vectors INDEXED BY vectors_by_digest WHERE digest = ? AND key >= ? AND key < ? LIMIT 1";
    for digest in digests {
        each(db, sql, params![digest, keys.start, keys.end], |row| {
            found.insert(*digest, unpack(from_blob(row.get_ref(0)?.as_blob()?)));
            Ok(())
        })?;
    }
    Ok(found)
}

pub fn search(db: &Connection, name: &str, search: &Search) -> Attempt<Vec<Passage>> {
    let Some(keys) = space(db, name)?.map(keys_of) else { return Ok(Vec::new()) };
    let open = match &search.filter {
        Some(filter) => passing(db, keys, filter)?,
        None => vec![keys],
    };
    let keywords = best(by_keywords(db, &open, &search.terms())?, search.candidates());
    let similar = search.vector.as_ref().map(|vector| by_vector(db, &open, vector)).transpose()?;
    let sql = "SELECT info, fields, heading, line, text FROM passages
               JOIN documents ON documents.key = document WHERE passages.key = ?";
    let mut found = Vec::new();
    for hit in search.rank(&keywords, best(similar.unwrap_or_default(), search.candidates())) {
        each(db, sql, [hit.key], |row| {
            let chunk = Chunk { heading: row.get(2)?, line: row.get(3)?, text: row.get(4)? };
            found.push(Passage::new(info(row)?, chunk, hit.score));
            Ok(())
        })?;
    }
    Ok(found)
}

/// The keys of the passages that may be found, in order.
fn passing(db: &Connection, keys: Range<i64>, filter: &Filter) -> Attempt<Vec<Range<i64>>> {
    let (mut open, mut is_after_open): (Vec<Range<i64>>, _) = (Vec::new(), false);
    let sql =
        "SELECT key, key + passages, fields FROM documents WHERE key >= ? AND key < ? ORDER BY key";
    each(db, sql, [keys.start, keys.end], |row| {
        let passes = filter.matches(&serde_json::from_str(row.get_ref(2)?.as_str()?)?);
        match open.last_mut() {
            Some(last) if passes && is_after_open => last.end = row.get(1)?,
            _ if passes => open.push(row.get(0)?..row.get(1)?),
            _ => {}
        }
        is_after_open = passes;
        Ok(())
    })?;
    Ok(open)
}

fn by_keywords(db: &Connection, open: &[Range<i64>], terms: &[String]) -> Attempt<Vec<Hit<i64>>> {
    let mut hits = Vec::new();
    let (Some(first), Some(last), false) = (open.first(), open.last(), terms.is_empty()) else {
        return Ok(hits);
    };
    let quoted: Vec<_> =
        terms.iter().map(|term| format!("\"{}\"", term.replace('"', "\"\""))).collect();
    let sql =
        "SELECT rowid, -bm25(words) FROM words WHERE words MATCH ? AND rowid >= ? AND rowid < ?";
    each(db, sql, params![quoted.join(" OR "), first.start, last.end], |row| {
        let key = row.get(0)?;
        if open
            .get(open.partition_point(|keys| keys.end <= key))
            .is_some_and(|keys| keys.contains(&key))
        {
            hits.push(Hit { key, score: row.get(1)? });
        }
        Ok(())
    })?;
    Ok(hits)
}

fn by_vector(db: &Connection, open: &[Range<i64>], vector: &[f32]) -> Attempt<Vec<Hit<i64>>> {
    let (query, mut hits) = (pack(vector).collect::<Vec<_>>(), Vec::new());
    for keys in open {
        each(
            db,
            "SELECT key, vector FROM vectors WHERE key >= ? AND key < ?",
            [keys.start, keys.end],
            |row| {
                hits.push(Hit {
                    key: row.get(0)?,
                    score: cosine(&query, from_blob(row.get_ref(1)?.as_blob()?)),
                });
                Ok(())
            },
        )?;
    }
    Ok(hits)
}
