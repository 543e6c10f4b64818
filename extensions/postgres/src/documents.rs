//! Documents. Their versions come from a sequence, which gives none twice.

use amphi_core::Result;
use amphi_store::{Document, DocumentStore};
use serde_json::Value;

use crate::Store;
use crate::database::{Values, column};
use crate::row::{signed, unsigned};
use crate::text::{escape, unescape};

const CREATE: &str =
    "INSERT INTO {schema}.documents (hash, key, body) VALUES ({hash of $1}, $1, $2)
                      ON CONFLICT DO NOTHING RETURNING version";
const REPLACE: &str = "UPDATE {schema}.documents SET version = DEFAULT, body = $3
                       WHERE hash = {hash of $1} AND version = $2 RETURNING version";
const REMOVE: &str =
    "DELETE FROM {schema}.documents WHERE hash = {hash of $1} AND version = $2 RETURNING version";

impl DocumentStore for Store {
    async fn document(&self, key: &str) -> Result<Option<Document>> {
        Ok(self.select("hash = {hash of $1}", key).await?.pop())
    }

    async fn documents(&self, prefix: &str) -> Result<Vec<Document>> {
        let condition = "starts_with(left(key, 200), left($1, 200)) AND starts_with(key, $1)";
        let mut documents = self.select(condition, prefix).await?;
        // Escaped keys sort otherwise.
        documents.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(documents)
    }

    async fn swap_document(
        &self,
        key: &str,
        version: Option<u64>,
        body: Option<Value>,
    ) -> Result<bool> {
        let (name, version, body) =
            (escape(key), version.map(signed), body.map(|it| it.to_string()));
        let (sql, values): (_, Values) = match (&version, &body) {
            (None, None) => return Ok(self.document(key).await?.is_none()),
            (None, Some(_)) => (CREATE, &[&name, &body]),
            (Some(_), Some(_)) => (REPLACE, &[&name, &version, &body]),
            (Some(_), None) => (REMOVE, &[&name, &version]),
        };
        Ok(!self.0.db.query_once(sql, values).await?.is_empty())
    }
}

impl Store {
    async fn select(&self, condition: &str, text: &str) -> Result<Vec<Document>> {
        let sql = format!("SELECT key, version, body FROM {{schema}}.documents WHERE {condition}");
        let read = |row| {
            Ok(Document {
                key: unescape(column(row, "key")?),
                version: unsigned(row, "version")?,
                body: serde_json::from_str(column(row, "body")?)?,
            })
        };
        self.0.db.query(&sql, &[&escape(text)]).await?.iter().map(read).collect()
    }
}
