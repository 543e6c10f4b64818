//! Documents, in a table that the first write makes. A file is of the same version with or without it.

use amphi_core::Result;
use amphi_store::{Document, DocumentStore};
use rusqlite::Connection;
use serde_json::Value;

use crate::{Attempt, Store};

/// `AUTOINCREMENT` gives no version twice, even after a removal.
const TABLE: &str = "
CREATE TABLE IF NOT EXISTS documents (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
) STRICT";

impl DocumentStore for Store {
    async fn document(&self, key: &str) -> Result<Option<Document>> {
        let key = key.to_owned();
        self.0.read(move |db| Ok(select(db, "key = ?1", &key)?.pop())).await
    }

    async fn documents(&self, prefix: &str) -> Result<Vec<Document>> {
        let prefix = prefix.to_owned();
        self.0.read(move |db| select(db, "substr(key, 1, length(?1)) = ?1", &prefix)).await
    }

    async fn swap_document(
        &self,
        key: &str,
        version: Option<u64>,
        body: Option<Value>,
    ) -> Result<bool> {
        let key = key.to_owned();
        let swapped = self.0.write(move |db| {
            db.prepare_cached(TABLE)?.execute([])?;
            if select(db, "key = ?1", &key)?.pop().map(|document| document.version) != version {
                return Ok(false);
            }
            db.prepare_cached("DELETE FROM documents WHERE key = ?")?.execute([&key])?;
            if let Some(body) = body {
                db.prepare_cached("INSERT INTO documents (key, body) VALUES (?, ?)")?
                    .execute([key, body.to_string()])?;
            }
            Ok(true)
        });
        swapped.await
    }
}

fn select(db: &Connection, condition: &str, text: &str) -> Attempt<Vec<Document>> {
    if !db.prepare_cached("SELECT 1 FROM sqlite_schema WHERE name = 'documents'")?.exists([])? {
        return Ok(Vec::new());
    }
    let query = format!("SELECT key, version, body FROM documents WHERE {condition} ORDER BY key");
    let mut query = db.prepare_cached(&query)?;
    let rows = query.query_map([text], |row| <(String, i64, String)>::try_from(row))?;
    rows.map(|row| {
        let (key, version, body) = row?;
        Ok(Document { key, version: version.cast_unsigned(), body: serde_json::from_str(&body)? })
    })
    .collect()
}
