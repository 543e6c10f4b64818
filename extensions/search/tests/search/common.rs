//! What the tests share.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use amphi_core::embedding::{EmbeddingProvider, Embeddings, TextKind};
pub use amphi_core::prelude::*;
pub use amphi_core::testing::{Reply, ScriptedModel};
pub use amphi_core::{Error, ErrorKind, Result};
use amphi_search::conformance::Topics;
pub use amphi_search::{Document, Filter, Index};
pub use serde_json::json;
use tokio::sync::Notify;

/// An embedder that notes its texts, and can be made to fail or to hang.
#[derive(Clone, Default)]
pub struct Watched {
    texts: Arc<Mutex<Vec<String>>>,
    /// The call that fails, counted down from now. With 0, none does.
    pub fails_at: Arc<AtomicUsize>,
    pub hangs_at: Arc<AtomicUsize>,
    pub is_hanging: Arc<Notify>,
}

impl Watched {
    pub fn index() -> (Index, Self) {
        let embedder = Self::default();
        (Index::builder().embedder(embedder.clone()).in_memory(), embedder)
    }

    /// What it has embedded since this was last asked.
    pub fn texts(&self) -> Vec<String> {
        std::mem::take(&mut self.texts.lock().unwrap())
    }
}

impl EmbeddingProvider for Watched {
    fn name(&self) -> &str {
        "watched"
    }

    async fn embed(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
        let is_now =
            |at: &AtomicUsize| at.fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1)) == Ok(1);
        if is_now(&self.fails_at) {
            return Err(Error::new(ErrorKind::RateLimit, "slow down"));
        }
        if is_now(&self.hangs_at) {
            self.is_hanging.notify_one();
            std::future::pending::<()>().await;
        }
        self.texts.lock().unwrap().extend(texts.iter().map(|text| text.to_string()));
        Topics("").embed(texts, kind).await
    }
}

pub async fn shop() -> Index {
    let index = Index::in_memory();
    let refunds =
        Document::markdown("refunds", "# Refunds\nRefunds take 14 days. Write to ann@example.com.");
    let shipping = Document::text("shipping", "Parcels are shipped by boat on Mondays.");
    index.add([refunds.titled("Terms").url("https://example.com/terms"), shipping]).await.unwrap();
    index
}

pub fn search(query: &str) -> Reply {
    Reply::call("search_documents", json!({"query": query}))
}

pub fn results(messages: &[Message]) -> Vec<String> {
    messages.iter().flat_map(Message::tool_results).map(|result| result.text().into()).collect()
}

/// Those of the last message, as `supports <- title`.
pub fn cited(messages: &[Message]) -> Vec<String> {
    let citations = messages.last().unwrap().citations();
    citations.map(|it| format!("{} <- {}", it.supports, it.title.as_ref().unwrap())).collect()
}
