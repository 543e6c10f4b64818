//! Collections as documents in a store.

use amphi_core::session::SessionLocks;
use amphi_core::{Error, ErrorKind, Result, RunId};
use amphi_store::{Document, DocumentStore};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::collection::Collection;

const PREFIX: &str = "recipes/";
const FORMAT: u64 = 2;

/// How often a change may lose to another process's.
const MOST_TRIES: usize = 100;

pub struct Storage<S> {
    pub store: S,
    /// Runs of one process queue up, where they would otherwise spoil each other's swaps.
    locks: SessionLocks,
}

/// The key is a hash, so the store does not learn who the tenant is.
pub fn key(agent: &str, tool: &str, scope: Value) -> String {
    let mut owner = json!([agent, tool, scope]);
    owner.sort_all_objects();
    format!("{PREFIX}{}", RunId::from(owner.to_string()))
}

pub fn is_newer(document: &Document) -> bool {
    document.body["format"].as_u64().is_some_and(|format| format > FORMAT)
}

pub fn decode(document: &Document) -> Result<Collection> {
    let Document { key, body, .. } = document;
    let decoded = match is_newer(document) {
        true => Err(format!(
            "this is format version {}, and this release of Amphi reads up to version {FORMAT}",
            body["format"]
        )),
        false => Collection::deserialize(body).map_err(|why| why.to_string()),
    };
    decoded.map_err(|why| Error::other(format!("reading `{key}`: {why}")))
}

/// An empty collection needs no document.
fn encode(collection: &Collection) -> Option<Value> {
    let mut body = json!(collection);
    body["format"] = FORMAT.into();
    Some(body).filter(|_| !collection.entries.is_empty())
}

impl<S: DocumentStore> Storage<S> {
    pub fn new(store: S) -> Self {
        Self { store, locks: SessionLocks::default() }
    }

    pub async fn all(&self) -> Result<Vec<Document>> {
        self.store.documents(PREFIX).await
    }

    /// The collection, and the version that it is stored at.
    pub async fn load(&self, key: &str) -> Result<(Collection, Option<u64>)> {
        match self.store.document(key).await? {
            Some(document) => Ok((decode(&document)?, Some(document.version))),
            None => Ok(Default::default()),
        }
    }

    pub async fn update<T>(&self, key: &str, change: impl Fn(&mut Collection) -> T) -> Result<T> {
        let _turn = self.locks.lock(key).await;
        for _ in 0..MOST_TRIES {
            let (mut collection, version) = self.load(key).await?;
            let before = encode(&collection);
            let (returned, after) = (change(&mut collection), encode(&collection));
            if after == before || self.store.swap_document(key, version, after).await? {
                return Ok(returned);
            }
        }
        Err(Error::new(ErrorKind::Conflict, format!("others keep changing `{key}`")))
    }
}
