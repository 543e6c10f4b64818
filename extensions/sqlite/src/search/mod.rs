//! An index in a file of its own, with FTS5 for keywords.

mod connections;
mod finding;
mod tables;
mod writing;

use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use amphi_core::{Error, Result};
use amphi_search::store::{Digest, Entry, Search, Selection, Setup, Storage, async_trait};
use amphi_search::{DocumentInfo, Passage};

use connections::Connections;

/// One file that holds an [`Index`](amphi_search::Index). Any number of processes on one machine
/// may have it open. Clones are cheap.
///
/// ```no_run
/// # async fn example() -> amphi_core::Result<()> {
/// let index = amphi_search::Index::open(amphi_sqlite::SearchStore::open("index.db")?).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[cfg(feature = "search")] // As on its module. Only here does it reach the documentation of `amphi`.
pub struct SearchStore(Arc<Connections>);

impl SearchStore {
    /// Opens the file, or makes one that only its owner can read.
    ///
    /// # Errors
    /// A file that is not an index, or is a newer release's, is refused and left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let opened = Connections::open(path, &tables::INDEX).map(|opened| Self(Arc::new(opened)));
        opened.map_err(|why| {
            Error::other(why).with_context(format_args!("opening {}", path.display()))
        })
    }

    /// The file's full path.
    pub fn path(&self) -> &Path {
        &self.0.path
    }
}

#[async_trait]
impl Storage for SearchStore {
    async fn setup(&self) -> Result<Option<Setup>> {
        self.0.read(finding::setup).await
    }

    async fn bind(&self, setup: &Setup) -> Result<Setup> {
        let setup = setup.clone();
        self.0.write(move |db| writing::bind(db, &setup)).await
    }

    async fn put(&self, space: &str, entries: Vec<Entry>) -> Result<()> {
        let space = space.to_owned();
        self.0.write(move |db| writing::put(db, &space, &entries)).await
    }

    async fn remove(&self, space: &str, ids: &[String]) -> Result<usize> {
        let (space, ids) = (space.to_owned(), ids.to_vec());
        let removed = self.0.write(move |db| writing::remove(db, &space, &ids)).await?;
        if removed > 0 {
            self.0.alone(writing::empty_log).await?;
        }
        Ok(removed)
    }

    async fn erase(&self, start: &str) -> Result<usize> {
        let start = start.to_owned();
        let erased = self.0.write(move |db| writing::erase(db, &start)).await?;
        self.scrub().await.map(|()| erased)
    }

    async fn scrub(&self) -> Result<()> {
        self.0.alone(writing::scrub).await
    }

    async fn documents(&self, space: &str, selection: Selection) -> Result<Vec<DocumentInfo>> {
        let space = space.to_owned();
        self.0.read(move |db| finding::documents(db, &space, &selection)).await
    }

    async fn vectors(&self, space: &str, digests: &[Digest]) -> Result<HashMap<Digest, Vec<f32>>> {
        let (space, digests) = (space.to_owned(), digests.to_vec());
        self.0.read(move |db| finding::vectors(db, &space, &digests)).await
    }

    async fn search(&self, space: &str, search: Search) -> Result<Vec<Passage>> {
        let space = space.to_owned();
        self.0.read(move |db| finding::search(db, &space, &search)).await
    }
}

impl fmt::Debug for SearchStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SearchStore").field(&self.path()).finish()
    }
}
