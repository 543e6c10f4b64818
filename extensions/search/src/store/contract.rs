//! What a store is asked.

use std::collections::HashMap;
use std::hash::Hash;

use amphi_core::Result;
use amphi_core::ranking::{Hit, fuse, terms};
use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::chunking::Chunk;
use crate::document::{DocumentInfo, Passage};
use crate::filter::Filter;
use crate::rules::Digest;

/// Keeps documents, and searches in them.
///
/// A *space* is a tenant's documents or one user's memories. Nothing that is done in one space
/// reads or changes another. No text holds a NUL, and all vectors have the length that the
/// [`Setup`] says, and a norm of 1 or 0. Any future may be dropped.
#[async_trait]
pub trait Storage: Send + Sync + 'static {
    /// What [`bind`](Self::bind) stored.
    async fn setup(&self) -> Result<Option<Setup>>;

    /// Stores `setup` unless there is one, and gives the one that holds. It comes before any `put`.
    async fn bind(&self, setup: &Setup) -> Result<Setup>;

    /// Replaces the documents of these ids, which all differ. A search sees each whole, old or new.
    async fn put(&self, space: &str, entries: Vec<Entry>) -> Result<()>;

    /// Removes documents, and says how many of them there were.
    async fn remove(&self, space: &str, ids: &[String]) -> Result<usize>;

    /// Removes every space whose name starts so, [scrubs](Self::scrub), and says how many
    /// documents they had.
    async fn erase(&self, start: &str) -> Result<usize>;

    /// Leaves as little trace as the store allows of what was removed.
    async fn scrub(&self) -> Result<()> {
        Ok(())
    }

    /// Some documents, in any order.
    async fn documents(&self, space: &str, selection: Selection) -> Result<Vec<DocumentInfo>>;

    /// The vectors that the space has for any of these digests.
    async fn vectors(&self, space: &str, digests: &[Digest]) -> Result<HashMap<Digest, Vec<f32>>>;

    /// Finds [`Search::candidates`] by keywords and as many by vector, among the documents that
    /// pass the filter, and gives those that [`Search::rank`] picks.
    async fn search(&self, space: &str, search: Search) -> Result<Vec<Passage>>;
}

/// How an index's terms and vectors were made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Setup {
    /// The embedder's name, if there is one.
    pub embedder: Option<String>,
    /// The length of its vectors, or 0.
    pub dimensions: usize,
    /// The [version](amphi_core::ranking::TERMS_VERSION) of its terms.
    pub terms: u32,
}

/// Which documents of a space.
#[derive(Clone, Debug)]
pub enum Selection {
    /// All of them.
    All,
    /// Those that came from the folder of this name.
    Folder(String),
    /// Those of these ids, which all differ.
    Ids(Vec<String>),
}

/// A document, ready to store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entry {
    /// What describes it.
    pub info: DocumentInfo,
    /// Its passages, in order. There may be none.
    pub pieces: Vec<Piece>,
}

/// A passage, ready to store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Piece {
    /// Its words and its place.
    pub chunk: Chunk,
    /// Stands for the text that was embedded.
    pub digest: Digest,
    /// It is empty if the index has no embedder.
    pub vector: Vec<f32>,
}

impl Piece {
    /// The text that keywords are looked for in.
    pub fn words(&self, document: &DocumentInfo) -> String {
        let title = document.title.as_deref().unwrap_or_default();
        format!("{title}\n{}\n{}", self.chunk.heading, self.chunk.text)
    }
}

/// One search.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Search {
    /// The words to look for.
    pub text: String,
    /// Their vector, if the index has an embedder.
    pub vector: Option<Vec<f32>>,
    /// Which documents to look in.
    pub filter: Option<Filter>,
    pub(crate) limit: usize,
    pub(crate) min_similarity: f32,
}

impl Search {
    /// Each of the text's terms, once.
    pub fn terms(&self) -> Vec<String> {
        let mut terms = terms(&self.text);
        terms.sort_unstable();
        terms.dedup();
        terms
    }

    /// How many passages to find in each way.
    pub fn candidates(&self) -> usize {
        (4 * self.limit).max(50)
    }

    /// The passages to give, from the best by BM25 and the best by cosine.
    pub fn rank<K: Clone + Eq + Hash>(
        &self,
        keywords: &[Hit<K>],
        mut similar: Vec<Hit<K>>,
    ) -> Vec<Hit<K>> {
        similar.retain(|hit| hit.score > self.min_similarity);
        fuse(keywords, &similar, self.limit)
    }
}
