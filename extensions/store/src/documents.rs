//! Small JSON documents that any number of processes may change.

use amphi_core::Result;
use amphi_core::platform::{MaybeSend, MaybeSync};
use amphi_core::serde_json::Value;

/// A JSON value under a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// Its name. Keys are compared byte for byte.
    pub key: String,
    /// It changes with every write. A key never has the same one twice, even after a removal.
    pub version: u64,
    /// What was stored.
    pub body: Value,
}

/// Keeps what outlives runs and sessions, such as recipes.
pub trait DocumentStore: MaybeSend + MaybeSync + 'static {
    /// The document of this key, if there is one.
    fn document(&self, key: &str) -> impl Future<Output = Result<Option<Document>>> + MaybeSend;

    /// The documents whose keys start with `prefix`, in the order of their keys.
    fn documents(&self, prefix: &str) -> impl Future<Output = Result<Vec<Document>>> + MaybeSend;

    /// Compare-and-swap: stores `body` if the key is still at `version`, and says whether it was.
    /// `None` stands for no document, so it creates as a version and removes as a body.
    fn swap_document(
        &self,
        key: &str,
        version: Option<u64>,
        body: Option<Value>,
    ) -> impl Future<Output = Result<bool>> + MaybeSend;
}
