//! The documents of the store in memory.

use std::collections::BTreeMap;
use std::sync::{MutexGuard, PoisonError};

use amphi_core::Result;
use amphi_core::serde_json::Value;

use crate::documents::{Document, DocumentStore};
use crate::memory::MemoryJournal;

#[derive(Default)]
pub(crate) struct Documents {
    by_key: BTreeMap<String, Document>,
    writes: u64,
}

impl MemoryJournal {
    fn locked_documents(&self) -> MutexGuard<'_, Documents> {
        self.documents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DocumentStore for MemoryJournal {
    async fn document(&self, key: &str) -> Result<Option<Document>> {
        Ok(self.locked_documents().by_key.get(key).cloned())
    }

    async fn documents(&self, prefix: &str) -> Result<Vec<Document>> {
        let all = &self.locked_documents().by_key;
        Ok(all.values().filter(|document| document.key.starts_with(prefix)).cloned().collect())
    }

    async fn swap_document(
        &self,
        key: &str,
        version: Option<u64>,
        body: Option<Value>,
    ) -> Result<bool> {
        let Documents { by_key, writes } = &mut *self.locked_documents();
        if by_key.get(key).map(|document| document.version) != version {
            return Ok(false);
        }
        *writes += 1;
        match body {
            Some(body) => {
                by_key.insert(key.into(), Document { key: key.into(), version: *writes, body })
            }
            None => by_key.remove(key),
        };
        Ok(true)
    }
}
