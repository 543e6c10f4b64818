//! `search PASSAGES STORE`, where a store is `memory`, `sqlite` or the URL of an empty database.

mod corpus;

use std::time::Instant;

use amphi::embedding::{EmbeddingProvider, Embeddings, TextKind};
use amphi::search::{Document, Filter, Index};
use anyhow::{Context, Result};

use corpus::{LIMIT, PROBE, nearest, passage, time_queries, vector};

const PASSAGES_A_DOCUMENT: usize = 10;

struct Seeded;

impl EmbeddingProvider for Seeded {
    fn name(&self) -> &str {
        "seeded"
    }

    async fn embed(&self, texts: &[&str], _: TextKind) -> amphi::Result<Embeddings> {
        Ok(Embeddings::new(texts.iter().map(|text| vector(text)).collect(), Default::default()))
    }
}

fn document(number: usize, first_passage: usize) -> Document {
    let passages: Vec<_> = (first_passage..).take(PASSAGES_A_DOCUMENT).map(passage).collect();
    Document::text(number.to_string(), passages.join("\n\n")).with("tenth", number % 10)
}

async fn seconds<T>(work: impl IntoFuture<Output = amphi::Result<T>>) -> Result<(T, f64)> {
    let began = Instant::now();
    Ok((work.await?, began.elapsed().as_secs_f64()))
}

#[tokio::main]
async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let (size, store) = arguments.next().zip(arguments.next()).context("search PASSAGES STORE")?;
    let (size, folder): (usize, _) = (size.parse()?, tempfile::tempdir()?);
    let builder = Index::builder().embedder(Seeded);
    let index = match &*store {
        "memory" => builder.in_memory(),
        "sqlite" => {
            builder.open(amphi::sqlite::SearchStore::open(folder.path().join("index.db"))?).await?
        }
        url => builder.open(amphi::postgres::SearchStore::connect(url).await?).await?,
    };
    let count = size / PASSAGES_A_DOCUMENT;
    let documents: Vec<_> = (0..count).map(|n| document(n, n * PASSAGES_A_DOCUMENT)).collect();

    let (added, add) = seconds(index.add(documents.clone())).await?;
    assert_eq!(added.embedded, size);
    let (added, again) = seconds(index.add(documents)).await?;
    assert_eq!(added.unchanged, count);
    let query =
        time_queries(async |text| index.search(text).limit(LIMIT).await.unwrap().len()).await;
    let filtered = |text| index.search(text).limit(LIMIT).filter(Filter::is("tenth", 3));
    let filtered = time_queries(async |text| filtered(text).await.unwrap().len()).await;
    let nearest = nearest(index.search(PROBE).limit(LIMIT).await?.into_iter().map(|it| it.text));
    let changed = (0..100).map(|n| document(n, size + n * PASSAGES_A_DOCUMENT));
    let (_, change) = seconds(index.add(changed)).await?;
    let (_, remove) = seconds(index.remove((100..200).map(|n| n.to_string()))).await?;
    index.memories("user").remember("A fact.").await?;
    let (_, erase) = seconds(index.memories("user").erase()).await?;

    let name = store.split(':').next().unwrap_or_default();
    println!(
        "{name:10} {size:7}  query {query:6.2} ms  filtered {filtered:6.2} ms  add {add:5.2} s  again {again:4.2} s  \
         replace 1,000 {change:4.2} s  remove 1,000 {remove:4.2} s  erase {erase:4.2} s  nearest {nearest}"
    );
    Ok(())
}
