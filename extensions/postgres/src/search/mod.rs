//! An index in Postgres, with pgvector for its vectors.

mod finding;
mod path;
mod tables;
mod writing;

use std::collections::HashMap;
use std::fmt;

use amphi_core::{Error, ErrorKind, Result};
use amphi_search::store::{Digest, Entry, Search, Selection, Setup, Storage, async_trait};
use amphi_search::{DocumentInfo, Passage};
use deadpool_postgres::Pool;

use crate::builder::Builder;
use tables::Tables;

/// The tables of one [`Index`](amphi_search::Index), in a schema that may hold a
/// [`Store`](crate::Store) too. An index with an embedder needs pgvector 0.7 or later. Clones are cheap.
///
/// ```no_run
/// # async fn example(url: &str) -> amphi_core::Result<()> {
/// let index = amphi_search::Index::open(amphi_postgres::SearchStore::connect(url).await?).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[cfg(feature = "search")] // As on its module. Only here does it reach the documentation of `amphi`.
pub struct SearchStore(Tables);

impl SearchStore {
    /// Connects to a `postgres://` URL, and creates or upgrades its tables in the schema `amphi`.
    /// For other settings, see [`Builder::connect_search`].
    ///
    /// # Errors
    /// If the server cannot be reached. A newer release's tables are refused and left as they are.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Builder::default().connect_search(url).await
    }
}

impl Builder {
    /// Like [`connect`](Self::connect), for an index.
    ///
    /// # Errors
    /// As [`SearchStore::connect`], or if a setting makes no sense.
    pub async fn connect_search(self, url: impl AsRef<str>) -> Result<SearchStore> {
        let pool = self.pool(&self.address(url.as_ref())?)?;
        self.search_with_pool(pool).await
    }

    /// Like [`with_pool`](Self::with_pool), for an index.
    ///
    /// # Errors
    /// As [`connect_search`](Self::connect_search).
    pub async fn search_with_pool(self, pool: Pool) -> Result<SearchStore> {
        let db = self.open(pool, &tables::INDEX).await.map_err(not_journal)?;
        Ok(SearchStore(Tables::new(db)))
    }
}

/// A run would take that kind for a failure of its own journal.
fn not_journal(error: Error) -> Error {
    if error.kind() == ErrorKind::Journal { error.with_kind(ErrorKind::Other) } else { error }
}

#[async_trait]
impl Storage for SearchStore {
    async fn setup(&self) -> Result<Option<Setup>> {
        self.0.setup().await.map_err(not_journal)
    }

    async fn bind(&self, setup: &Setup) -> Result<Setup> {
        self.0.bind(setup).await.map_err(not_journal)
    }

    async fn put(&self, space: &str, entries: Vec<Entry>) -> Result<()> {
        self.0.put(space, entries).await.map_err(not_journal)
    }

    async fn remove(&self, space: &str, ids: &[String]) -> Result<usize> {
        self.0.remove(space, ids).await.map_err(not_journal)
    }

    async fn erase(&self, start: &str) -> Result<usize> {
        self.0.erase(start).await.map_err(not_journal)
    }

    async fn documents(&self, space: &str, selection: Selection) -> Result<Vec<DocumentInfo>> {
        self.0.documents(space, &selection).await.map_err(not_journal)
    }

    async fn vectors(&self, space: &str, digests: &[Digest]) -> Result<HashMap<Digest, Vec<f32>>> {
        self.0.vectors(space, digests).await.map_err(not_journal)
    }

    async fn search(&self, space: &str, search: Search) -> Result<Vec<Passage>> {
        self.0.search(space, &search).await.map_err(not_journal)
    }
}

impl fmt::Debug for SearchStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SearchStore").field("schema", &self.0.db.schema()).finish_non_exhaustive()
    }
}
