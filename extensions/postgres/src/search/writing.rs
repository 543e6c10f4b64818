//! Changing an index, each change in one statement.

use std::collections::BTreeMap;

use amphi_core::Result;
use amphi_core::ranking::terms;
use amphi_search::store::{Entry, blocking};
use tokio_postgres::Row;

use super::tables::{HASH, Tables};
use crate::database::Values;
use crate::row::unsigned;

/// The count makes the insert wait for the delete.
const PUT: &str = "
WITH given AS (
    SELECT {hash} AS hash, * FROM unnest($2::text[], $3::text[], $4::text[], $5::text[], $6::int[], $7::bigint[])
    WITH ORDINALITY AS given (id, folder, fields, info, passages, total, number)
), gone AS (
    DELETE FROM {schema}.index_documents WHERE hash = ANY (ARRAY(SELECT hash FROM given)) RETURNING key
), made AS (
    INSERT INTO {schema}.index_documents (hash, space, folder, fields, info, passages, length)
    SELECT hash, $1, folder, fields::jsonb, info, passages, total FROM given
    WHERE (SELECT count(*) FROM gone) >= 0 ORDER BY hash RETURNING key, hash
), pieces AS (
    SELECT key, piece.*
    FROM unnest($8::bigint[], $9::int[], $10::bigint[], $11::text[], $12::text[], $13::int[], $14::text[], $15::bytea[])
    WITH ORDINALITY AS piece (number, place, line, heading, text, length, counts, digest, nth)
    JOIN given USING (number) JOIN made USING (hash)
), {vectors} passages AS (
    INSERT INTO {schema}.index_passages SELECT key, place, line, heading, text FROM pieces
)
INSERT INTO {schema}.index_terms SELECT key, place, length, counts::jsonb FROM pieces";

const VECTORS: &str = "
vectors AS (
    INSERT INTO {schema}.index_vectors
    SELECT key, place, $1, digest, ($16::real[])[(nth - 1) * $17::int + 1 : nth * $17]::{pgvector}.halfvec FROM pieces
),";

/// Entries as the arrays that [`PUT`] takes.
#[derive(Default)]
struct Columns {
    ids: Vec<String>,
    folders: Vec<Option<String>>,
    fields: Vec<String>,
    infos: Vec<String>,
    passages: Vec<i32>,
    totals: Vec<i64>,
    numbers: Vec<i64>,
    places: Vec<i32>,
    lines: Vec<i64>,
    headings: Vec<String>,
    texts: Vec<String>,
    lengths: Vec<i32>,
    counts: Vec<String>,
    digests: Vec<Vec<u8>>,
    vectors: Vec<f32>,
    dimensions: i32,
}

impl Columns {
    fn of(space: &str, entries: Vec<Entry>) -> Result<Self> {
        let mut all = Self::default();
        for (number, Entry { info, pieces, .. }) in (1..).zip(entries) {
            all.passages.push(pieces.len() as i32);
            let mut total = 0;
            for (place, piece) in (0..).zip(pieces) {
                let (terms, mut counts) =
                    (terms(&piece.words(&info)), BTreeMap::from([(space, 0)]));
                terms.iter().for_each(|term| *counts.entry(term).or_insert(0_u32) += 1);
                total += terms.len() as i64;
                all.numbers.push(number);
                all.places.push(place);
                all.lines.push(piece.chunk.line.into());
                all.headings.push(piece.chunk.heading);
                all.texts.push(piece.chunk.text);
                all.lengths.push(terms.len() as i32);
                all.counts.push(serde_json::to_string(&counts)?);
                all.digests.push(piece.digest.into());
                all.dimensions = piece.vector.len() as i32;
                all.vectors.extend(piece.vector);
            }
            all.totals.push(total);
            all.fields.push(serde_json::to_string(&info.fields)?);
            all.infos.push(serde_json::to_string(&info)?);
            all.ids.push(info.id);
            all.folders.push(info.folder);
        }
        Ok(all)
    }
}

impl Tables {
    pub async fn put(&self, space: &str, entries: Vec<Entry>) -> Result<()> {
        let name = space.to_owned();
        let it = blocking(move || Columns::of(&name, entries)).await?;
        let documents: Values =
            &[&it.ids, &it.folders, &it.fields, &it.infos, &it.passages, &it.totals];
        let places: Values = &[&it.numbers, &it.places, &it.lines];
        let words: Values = &[&it.headings, &it.texts, &it.lengths, &it.counts, &it.digests];
        let mut values = [&[&space as _], documents, places, words].concat();
        let mut vectors = String::new();
        if it.dimensions > 0 {
            values.extend_from_slice(&[&it.vectors, &it.dimensions]);
            vectors = VECTORS.replace("{pgvector}", self.pgvector().await?);
        }
        self.db
            .replace(&PUT.replace("{hash}", HASH).replace("{vectors}", &vectors), &values)
            .await?;
        Ok(())
    }

    pub async fn remove(&self, space: &str, ids: &[String]) -> Result<usize> {
        let sql =
            deletion(&format!("hash = ANY (ARRAY(SELECT {HASH} FROM unnest($2::text[]) AS id))"));
        count(&self.db.query(&sql, &[&space, &ids]).await?)
    }

    pub async fn erase(&self, start: &str) -> Result<usize> {
        count(&self.db.query(&deletion("starts_with(space, $1)"), &[&start]).await?)
    }
}

fn deletion(condition: &str) -> String {
    format!(
        "WITH gone AS (DELETE FROM {{schema}}.index_documents WHERE {condition} RETURNING key) SELECT count(*) FROM gone"
    )
}

fn count(rows: &[Row]) -> Result<usize> {
    rows.iter().map(|row| Ok(unsigned(row, "count")? as usize)).sum()
}
