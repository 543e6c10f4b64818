//! The handle of an index: its store, its embedder, and whose documents it sees.

use std::fmt;
use std::sync::{Arc, OnceLock};

use amphi_core::embedding::{Embeddings, TextKind};
use amphi_core::ranking::{TERMS_VERSION, normalize};
use amphi_core::{Embedder, Result};
use serde_json::json;

use crate::chunking::Chunking;
use crate::document::DocumentInfo;
use crate::rules::misuse;
use crate::store::{InMemory, Selection, Setup, Storage};

const MOST_OWNER_BYTES: usize = 512;

/// Documents to search in. Clones are cheap, and share them.
///
/// A handle sees the documents of one [tenant](Self::tenant), or else those of no tenant.
#[derive(Clone)]
pub struct Index {
    shared: Arc<Shared>,
    tenant: Option<String>,
    /// Set in the handle of a user's memories.
    pub(crate) user: Option<String>,
}

struct Shared {
    store: Box<dyn Storage>,
    settings: Builder,
    /// The store's, once it has one and that was found to fit.
    setup: OnceLock<Setup>,
}

/// The settings of an [`Index`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    embedder: Option<Embedder>,
    chunking: Chunking,
}

impl Builder {
    /// Searches by meaning too. From its first document on, the index refuses any other embedder.
    pub fn embedder(self, embedder: impl Into<Embedder>) -> Self {
        Self { embedder: Some(embedder.into()), ..self }
    }

    /// How documents are cut. One that was cut otherwise is cut anew when it is next added.
    pub fn chunking(self, chunking: Chunking) -> Self {
        Self { chunking, ..self }
    }

    /// An empty index that lasts as long as the process.
    pub fn in_memory(self) -> Index {
        self.over(InMemory::default())
    }

    /// The index that `store` holds.
    ///
    /// # Errors
    /// If it was made with another embedder, or with one where this has none, or the reverse.
    pub async fn open(self, store: impl Storage) -> Result<Index> {
        let index = self.over(store);
        index.setup().await?;
        Ok(index)
    }

    fn over(self, store: impl Storage) -> Index {
        let shared = Shared { store: Box::new(store), settings: self, setup: OnceLock::new() };
        Index { shared: Arc::new(shared), tenant: None, user: None }
    }
}

impl Index {
    /// For an embedder, or another way to cut documents.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// An empty index that searches by keywords, and lasts as long as the process.
    pub fn in_memory() -> Self {
        Self::builder().in_memory()
    }

    /// The index that `store` holds, which searches by keywords.
    ///
    /// # Errors
    /// As [`Builder::open`].
    pub async fn open(store: impl Storage) -> Result<Self> {
        Self::builder().open(store).await
    }

    /// A handle that sees and changes this tenant's documents and memories, and nothing else.
    #[must_use]
    pub fn tenant(&self, id: impl Into<String>) -> Self {
        Self { tenant: Some(id.into()), ..self.clone() }
    }

    /// The documents, in the order of their ids.
    pub async fn documents(&self) -> Result<Vec<DocumentInfo>> {
        let mut documents = self.store().documents(&self.space()?, Selection::All).await?;
        documents.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        Ok(documents)
    }

    /// Removes documents, and says how many of them there were.
    pub async fn remove(&self, ids: impl IntoIterator<Item = impl Into<String>>) -> Result<usize> {
        let ids: Vec<String> =
            ids.into_iter().map(Into::into).filter(|id| !id.contains('\0')).collect();
        let (space, mut removed) = (self.space()?, 0);
        for ids in ids.chunks(1000) {
            removed += self.store().remove(&space, ids).await?;
        }
        Ok(removed)
    }

    /// Erases this tenant's documents and its users' memories, and says how many there were.
    /// Without a tenant, it erases those of no tenant.
    pub async fn erase(&self) -> Result<usize> {
        let start = if self.user.is_some() { self.space()? } else { self.tenant_part()? };
        self.store().erase(&start).await
    }

    /// The handle of a run's tenant, which cannot take the place of one that the application fixed.
    pub(crate) fn within(&self, tenant: &str) -> Result<Self> {
        if self.tenant.as_ref().is_some_and(|fixed| fixed != tenant) {
            return Err(misuse("this tool is for another tenant than the run's"));
        }
        Ok(self.tenant(tenant))
    }

    pub(crate) fn store(&self) -> &dyn Storage {
        &*self.shared.store
    }

    pub(crate) fn chunking(&self) -> Chunking {
        self.shared.settings.chunking
    }

    pub(crate) fn embedder(&self) -> Option<&Embedder> {
        self.shared.settings.embedder.as_ref()
    }

    /// Names are quoted, so that no owner's space starts with another's.
    pub(crate) fn space(&self) -> Result<String> {
        let tenant = self.tenant_part()?;
        Ok(match &self.user {
            Some(user) => format!("{tenant}memories of {}", quoted("a user's id", user)?),
            None => format!("{tenant}documents"),
        })
    }

    fn tenant_part(&self) -> Result<String> {
        let tenant = self.tenant.as_ref().map(|tenant| quoted("a tenant's id", tenant));
        Ok(tenant.transpose()?.unwrap_or_default() + "/")
    }

    /// `None` while nothing was ever added. Another process may add the first document at any time.
    pub(crate) async fn setup(&self) -> Result<Option<&Setup>> {
        match self.shared.setup.get() {
            Some(setup) => Ok(Some(setup)),
            None => self.store().setup().await?.map(|stored| self.accept(stored)).transpose(),
        }
    }

    /// Comes before each write, of vectors of this length.
    pub(crate) async fn bind(&self, dimensions: usize) -> Result<()> {
        if self.shared.setup.get().is_none() {
            let embedder = self.embedder().map(|embedder| embedder.name().to_owned());
            let wanted = Setup { embedder, dimensions, terms: TERMS_VERSION };
            self.accept(self.store().bind(&wanted).await?)?;
        }
        self.check_length(dimensions)
    }

    fn accept(&self, stored: Setup) -> Result<&Setup> {
        let (theirs, ours) = (stored.embedder.as_deref(), self.embedder().map(Embedder::name));
        if theirs != ours {
            let [theirs, ours] = [theirs, ours].map(|name| {
                name.map_or("no embedder".into(), |name| format!("the embedder `{name}`"))
            });
            return Err(misuse(format!(
                "the index was made with {theirs}, and is opened with {ours}: open it as it was \
                 made, or add the documents to a new one"
            )));
        }
        if stored.terms != TERMS_VERSION {
            return Err(misuse(format!(
                "the index has keywords of version {}, and this release of Amphi reads version {TERMS_VERSION}",
                stored.terms
            )));
        }
        Ok(self.shared.setup.get_or_init(|| stored))
    }

    fn check_length(&self, length: usize) -> Result<()> {
        match self.shared.setup.get() {
            Some(Setup { dimensions, embedder: Some(name), .. }) if *dimensions != length => {
                Err(misuse(format!(
                    "the index has vectors of {dimensions} values, and `{name}` now gives {length}"
                )))
            }
            _ => Ok(()),
        }
    }

    /// Unit vectors, or none at all if there is no embedder.
    pub(crate) async fn embed(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
        let Some(embedder) = self.embedder() else { return Ok(Embeddings::default()) };
        let mut made = embedder.embed(texts, kind).await?;
        for vector in &mut made.vectors {
            self.check_length(vector.len())?;
            normalize(vector);
        }
        Ok(made)
    }
}

fn quoted(what: &str, id: &str) -> Result<String> {
    if id.trim().is_empty() || id.len() > MOST_OWNER_BYTES || id.contains(char::is_control) {
        return Err(misuse(format!(
            "{what} must have 1 to {MOST_OWNER_BYTES} bytes, and no control character, and not be blank"
        )));
    }
    Ok(json!(id).to_string())
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut index = f.debug_struct("Index");
        index
            .field("embedder", &self.embedder())
            .field("tenant", &self.tenant)
            .finish_non_exhaustive()
    }
}
