//! The tables of an index.
//!
//! A row's key starts with its space's, so a space is one range of every table, FTS5's included.
//! A document's passages have the keys from its own on.

use std::ops::Range;

use rusqlite::{Connection, OptionalExtension};

use crate::file::Format;

pub const INDEX: Format = Format { mark: *b"Ampi", name: "an index", migrations: &[TABLES] };

const TABLES: &str = "
CREATE TABLE setup (only INTEGER PRIMARY KEY CHECK (only = 1), body TEXT NOT NULL) STRICT;
CREATE TABLE spaces (key INTEGER PRIMARY KEY CHECK (key < 1 << 26), name TEXT NOT NULL UNIQUE) STRICT;
CREATE TABLE documents (
    key INTEGER PRIMARY KEY,
    space INTEGER NOT NULL,
    id TEXT NOT NULL,
    passages INTEGER NOT NULL,
    fields TEXT NOT NULL,
    info TEXT NOT NULL,
    UNIQUE (space, id),
    CHECK ((key + passages) >> 36 = space)
) STRICT;
CREATE TABLE passages (
    key INTEGER PRIMARY KEY,
    document INTEGER NOT NULL,
    line INTEGER NOT NULL,
    heading TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE TABLE vectors (key INTEGER PRIMARY KEY, digest BLOB NOT NULL, vector BLOB NOT NULL) STRICT;
CREATE INDEX vectors_by_digest ON vectors (digest);
CREATE VIRTUAL TABLE words USING fts5(terms, tokenize = 'ascii');";

/// How many of a key's bits count within its space.
const SPACE_BITS: u32 = 36;

pub fn keys_of(space: i64) -> Range<i64> {
    space << SPACE_BITS..(space + 1) << SPACE_BITS
}

pub fn space(db: &Connection, name: &str) -> rusqlite::Result<Option<i64>> {
    db.prepare_cached("SELECT key FROM spaces WHERE name = ?")?
        .query_row([name], |row| row.get(0))
        .optional()
}

/// A vector's packed values are stored with the low byte first.
pub fn to_blob(values: impl Iterator<Item = i16>) -> Vec<u8> {
    values.flat_map(i16::to_le_bytes).collect()
}

pub fn from_blob(blob: &[u8]) -> impl Iterator<Item = i16> {
    blob.as_chunks().0.iter().copied().map(i16::from_le_bytes)
}
