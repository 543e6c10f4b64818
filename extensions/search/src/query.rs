//! Searching.

use std::pin::Pin;

use amphi_core::Result;
use amphi_core::embedding::TextKind;

use crate::document::Passage;
use crate::filter::Filter;
use crate::index::Index;
use crate::rules::misuse;
use crate::store::Search;

const MOST_PASSAGES: usize = 1000;
const MOST_BYTES: usize = 16 << 10;

/// A search. Await it for the passages, the best first.
#[derive(Clone, Debug)]
#[must_use = "a search does nothing until it is awaited"]
pub struct Query {
    pub(crate) index: Index,
    pub(crate) search: Search,
}

impl Index {
    /// Looks for the passages that fit `text`, which is plain words with no syntax.
    pub fn search(&self, text: impl Into<String>) -> Query {
        let search =
            Search { text: text.into(), vector: None, filter: None, limit: 5, min_similarity: 0.0 };
        Query { index: self.clone(), search }
    }
}

impl Query {
    /// The most passages to give, up to 1,000. The default is 5.
    pub fn limit(mut self, passages: usize) -> Self {
        self.search.limit = passages;
        self
    }

    /// Looks only in the documents that pass this filter, and any earlier one.
    pub fn filter(mut self, filter: Filter) -> Self {
        self.search.filter = Some(match self.search.filter {
            Some(earlier) => earlier.and(filter),
            None => filter,
        });
        self
    }

    /// A passage with none of the keywords is found only if its cosine is above this. The default is 0.
    pub fn min_similarity(mut self, cosine: f32) -> Self {
        self.search.min_similarity = cosine;
        self
    }

    async fn run(self) -> Result<Vec<Passage>> {
        let Self { index, mut search } = self;
        let space = index.space()?;
        if search.limit > MOST_PASSAGES || search.text.len() > MOST_BYTES {
            return Err(misuse(
                "a search takes at most 16 KiB of text, and gives at most 1,000 passages",
            ));
        }
        if !(-1.0..=1.0).contains(&search.min_similarity) {
            return Err(misuse("`min_similarity` is a cosine, from -1 to 1"));
        }
        search
            .filter
            .iter()
            .try_for_each(Filter::check)
            .map_err(|why| why.with_context("the filter"))?;
        search.text = search.text.replace('\0', " ");
        if search.limit == 0 || search.text.trim().is_empty() || index.setup().await?.is_none() {
            return Ok(Vec::new());
        }
        search.vector = index.embed(&[&search.text], TextKind::Query).await?.vectors.pop();
        index.store().search(&space, search).await
    }
}

impl IntoFuture for Query {
    type Output = Result<Vec<Passage>>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}
