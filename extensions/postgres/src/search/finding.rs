//! Reading an index.

use std::collections::HashMap;

use amphi_core::Result;
use amphi_core::ranking::Hit;
use amphi_search::store::{Digest, Search, Selection};
use amphi_search::{Chunk, DocumentInfo, Passage};
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::path::path;
use super::tables::{HASH, Tables};
use crate::database::{Values, column};

/// A document's key, and a passage's place in it.
type Key = (i64, i32);

/// How often a search starts over because what it found was replaced meanwhile.
const MOST_TRIES: usize = 5;

const PASSES: &str = "AND document IN (
    SELECT key FROM {schema}.index_documents WHERE space = $1 AND jsonb_path_match(fields, $4::text::jsonpath))";

const BY_KEYWORDS: &str = "
WITH whole AS MATERIALIZED (
    SELECT count(*)::float8 AS passages, avg(length)::float8 AS usual FROM {schema}.index_terms WHERE space = $1
), found AS (
    SELECT document, place, length, (counts -> term)::float8 AS times, count(*) OVER (PARTITION BY term)::float8 AS spread
    FROM unnest($2::text[]) AS term JOIN {schema}.index_terms ON space = $1 AND counts ? term
)
SELECT document, place, sum(
    ln(1 + (passages - spread + 0.5) / (spread + 0.5)) * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * length / usual))
)::real AS score
FROM found, whole WHERE true {passes} GROUP BY document, place ORDER BY score DESC, document, place LIMIT $3";

const BY_VECTOR: &str = "
SELECT document, place, {pgvector}.inner_product(vector, (SELECT $2::real[]::{pgvector}.halfvec))::real AS score
FROM {schema}.index_vectors WHERE space = $1 {passes} ORDER BY score DESC, document, place LIMIT $3";

const PASSAGES: &str = "
SELECT info, heading, line, text, score
FROM unnest($1::bigint[], $2::int[], $3::real[]) WITH ORDINALITY AS hit (document, place, score, rank)
JOIN {schema}.index_passages USING (document, place) JOIN {schema}.index_documents ON key = document ORDER BY rank";

fn info(row: &Row) -> Result<DocumentInfo> {
    Ok(serde_json::from_str(column(row, "info")?)?)
}

impl Tables {
    pub async fn documents(&self, space: &str, selection: &Selection) -> Result<Vec<DocumentInfo>> {
        let (condition, values): (String, Values) = match selection {
            Selection::All => ("space = $1".into(), &[&space]),
            Selection::Folder(name) => ("space = $1 AND folder = $2".into(), &[&space, name]),
            Selection::Ids(ids) => (
                format!("hash = ANY (ARRAY(SELECT {HASH} FROM unnest($2::text[]) AS id))"),
                &[&space, ids],
            ),
        };
        let sql = format!("SELECT info FROM {{schema}}.index_documents WHERE {condition}");
        self.db.query(&sql, values).await?.iter().map(info).collect()
    }

    pub async fn vectors(
        &self,
        space: &str,
        digests: &[Digest],
    ) -> Result<HashMap<Digest, Vec<f32>>> {
        let sql = "SELECT nth, vector::real[] FROM unnest($2::bytea[]) WITH ORDINALITY AS wanted (digest, nth),
                   LATERAL (SELECT vector FROM {schema}.index_vectors WHERE space = $1 AND digest = wanted.digest LIMIT 1) AS known";
        let wanted: Vec<&[u8]> = digests.iter().map(|digest| &digest[..]).collect();
        let read =
            |row| Ok((digests[column::<i64>(row, "nth")? as usize - 1], column(row, "vector")?));
        self.db.query(sql, &[&space, &wanted]).await?.iter().map(read).collect()
    }

    pub async fn search(&self, space: &str, search: &Search) -> Result<Vec<Passage>> {
        let mut found = Vec::new();
        for _ in 0..MOST_TRIES {
            let terms = search.terms();
            let by_vector = async {
                let Some(vector) = &search.vector else { return Ok(Vec::new()) };
                let sql = BY_VECTOR.replace("{pgvector}", self.pgvector().await?);
                self.candidates(&sql, space, vector, search).await
            };
            let (keywords, similar) =
                tokio::try_join!(self.candidates(BY_KEYWORDS, space, &terms, search), by_vector)?;
            let hits = search.rank(&keywords, similar);
            found = self.passages(&hits).await?;
            if found.len() == hits.len() {
                break;
            }
        }
        Ok(found)
    }

    async fn candidates(
        &self,
        sql: &str,
        space: &str,
        wanted: &(dyn ToSql + Sync),
        search: &Search,
    ) -> Result<Vec<Hit<Key>>> {
        let (most, path) =
            (search.candidates() as i64, search.filter.as_ref().map(path).transpose()?);
        let (passes, values): (_, Values) = match &path {
            Some(path) => (PASSES, &[&space, wanted, &most, path]),
            None => ("", &[&space, wanted, &most]),
        };
        let hit = |row| {
            Ok(Hit {
                key: (column(row, "document")?, column(row, "place")?),
                score: column(row, "score")?,
            })
        };
        self.db.query(&sql.replace("{passes}", passes), values).await?.iter().map(hit).collect()
    }

    async fn passages(&self, hits: &[Hit<Key>]) -> Result<Vec<Passage>> {
        let (documents, places, scores): (Vec<_>, Vec<_>, Vec<_>) =
            hits.iter().map(|hit| (hit.key.0, hit.key.1, hit.score)).collect();
        let read = |row| {
            let line = column::<i64>(row, "line")? as u32;
            let chunk =
                Chunk { heading: column(row, "heading")?, line, text: column(row, "text")? };
            Ok(Passage::new(info(row)?, chunk, column(row, "score")?))
        };
        self.db.query(PASSAGES, &[&documents, &places, &scores]).await?.iter().map(read).collect()
    }
}
