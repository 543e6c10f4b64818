//! The handle of a model that turns texts into vectors, and the trait behind it.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use tokio::sync::Mutex;

use super::error::{Error, ErrorKind, Result};
use super::platform::{BoxFuture, MaybeSend, MaybeSync};
use super::price::{Prices, SharedPrices, priced};
use super::response::Usage;
use super::sync::object_safe;

/// Which side of a search a text is on. Some models embed the two differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextKind {
    /// What is searched in.
    Document,
    /// What is searched for.
    Query,
}

/// The vectors of some texts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Embeddings {
    /// One for each text, in the texts' order, all of one length.
    pub vectors: Vec<Vec<f32>>,
    /// The tokens read, and their cost if that is known.
    pub usage: Usage,
}

impl Embeddings {
    /// What a provider returns.
    pub fn new(vectors: Vec<Vec<f32>>, usage: Usage) -> Self {
        Self { vectors, usage }
    }
}

/// Something that turns texts into vectors. Implement it to bring an embedding model of your own.
///
/// ```
/// # use amphi_core::embedding::{Embedder, EmbeddingProvider, Embeddings, TextKind};
/// # use amphi_core::{Result, Usage};
/// struct Vowels;
///
/// impl EmbeddingProvider for Vowels {
///     fn name(&self) -> &str { "vowels" }
///
///     async fn embed(&self, texts: &[&str], _: TextKind) -> Result<Embeddings> {
///         let count = |text: &&str| "aeiou".chars().map(|c| text.matches(c).count() as f32).collect();
///         Ok(Embeddings::new(texts.iter().map(count).collect(), Usage::default()))
///     }
/// }
/// let embedder = Embedder::new(Vowels);
/// ```
pub trait EmbeddingProvider: MaybeSend + MaybeSync + 'static {
    /// A name such as `openai:text-embedding-3-small`. Vectors can be compared only if their
    /// providers' names are equal, so an index stores it. It must hold no secret.
    fn name(&self) -> &str;

    /// Embeds any number of texts. The future may be dropped at any point.
    fn embed(
        &self,
        texts: &[&str],
        kind: TextKind,
    ) -> impl Future<Output = Result<Embeddings>> + MaybeSend;
}

object_safe!(DynEmbeddingProvider for EmbeddingProvider with name {
    fn embed(texts: &'a [&'a str], kind: TextKind) -> Result<Embeddings>;
});

/// An embedding model of any provider. Clones are cheap and share their connections.
#[derive(Clone)]
pub struct Embedder {
    provider: Arc<dyn DynEmbeddingProvider>,
    prices: SharedPrices,
    /// The unit vectors of the tools that it has ranked, by their texts.
    pub(crate) tool_vectors: Arc<Mutex<HashMap<String, Vec<f32>>>>,
}

impl Embedder {
    /// Wraps a provider.
    pub fn new(provider: impl EmbeddingProvider) -> Self {
        Self { provider: Arc::new(provider), prices: None, tool_vectors: Arc::default() }
    }

    /// The provider's name for the model.
    pub fn name(&self) -> &str {
        self.provider.name()
    }

    /// The same model at these prices, so that [`Usage::cost`] is known.
    pub fn priced(self, prices: impl Prices) -> Self {
        Self { prices: Some(Arc::new(prices)), ..self }
    }

    /// Embeds any number of texts.
    pub async fn embed(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
        if texts.is_empty() {
            return Ok(Embeddings::default());
        }
        let mut made = self.provider.embed(texts, kind).await?;
        if let Some(fault) = fault(&made.vectors, texts.len()) {
            let message = format!("`{}` gave {fault}", self.name());
            return Err(Error::new(ErrorKind::InvalidReply, message));
        }
        // A server that counted nothing did not work for nothing.
        if made.usage.total() > 0 && made.usage.priced_calls == 0 {
            made.usage = priced(&self.prices, made.usage);
            // The one price covers every request that it took.
            made.usage.priced_calls *= made.usage.model_calls.max(1);
        }
        Ok(made)
    }
}

/// Why these cannot be the vectors of `count` texts.
fn fault(vectors: &[Vec<f32>], count: usize) -> Option<String> {
    if vectors.len() != count {
        Some(format!("{} vectors for {count} texts", vectors.len()))
    } else if vectors.iter().any(|vector| vector.is_empty() || vector.len() != vectors[0].len()) {
        Some("vectors that are empty, or not of one length".into())
    } else if vectors.iter().flatten().any(|value| !value.is_finite()) {
        Some("a vector with a value that is not a finite number".into())
    } else {
        None
    }
}

impl<P: EmbeddingProvider> From<P> for Embedder {
    fn from(provider: P) -> Self {
        Self::new(provider)
    }
}

impl From<&Embedder> for Embedder {
    fn from(embedder: &Embedder) -> Self {
        embedder.clone()
    }
}

impl fmt::Debug for Embedder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Embedder").field(&self.name()).finish()
    }
}
