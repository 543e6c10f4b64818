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

// A table that was just filled has no statistics, and a free join of it can take quadratic time.
// So `OFFSET 0` and subqueries fix the order of these.

/// A filter's test of `fields`.
const PASSES: &str = "jsonb_path_match(fields, (SELECT $4::text::jsonpath))";

const BY_KEYWORDS: &str = "
WITH whole AS MATERIALIZED (
    SELECT sum(passages)::float8 AS passages, sum(length)::float8 / nullif(sum(passages), 0) AS usual
    FROM {schema}.index_documents WHERE space = $1
), found AS (
    SELECT posting.* FROM unnest($2::text[]) AS term, LATERAL (
        SELECT *, count(*) OVER ()::float8 AS spread FROM (
            SELECT document, place, length, (counts -> term)::float8 AS times
            FROM {schema}.index_terms WHERE counts ?& ARRAY[$1, term] OFFSET 0
        ) AS narrow
    ) AS posting
), ranked AS (
    SELECT document, place, sum(
        ln((passages + 1) / (spread + 0.5)) * times * 2.2 / (times + 1.2 * (0.25 + 0.75 * length / usual))
    )::real AS score
    FROM whole, found GROUP BY document, place ORDER BY score DESC, document, place OFFSET 0
)
SELECT * FROM ranked WHERE (SELECT {passes} FROM {schema}.index_documents WHERE key = document)
ORDER BY score DESC, document, place LIMIT $3";

const BY_VECTOR: &str = "
SELECT document, place, {pgvector}.inner_product(vector, (SELECT $2::real[]::{pgvector}.halfvec))::real AS score
FROM {vectors} ORDER BY score DESC, document, place LIMIT $3";

const ALL_VECTORS: &str = "{schema}.index_vectors WHERE space = $1";

const PASSING_VECTORS: &str = "{schema}.index_documents, LATERAL (
    SELECT document, place, vector FROM {schema}.index_vectors WHERE document = key OFFSET 0
) AS own WHERE space = $1 AND {passes}";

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
                let vectors = if search.filter.is_some() { PASSING_VECTORS } else { ALL_VECTORS };
                let sql = BY_VECTOR
                    .replace("{vectors}", vectors)
                    .replace("{pgvector}", self.pgvector().await?);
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
            None => ("true", &[&space, wanted, &most]),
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
