//! The envelope of every document that the server stores.

use amphi_core::{Error, ErrorKind, Result};
use amphi_store::{Document, DocumentStore};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const FORMAT: u64 = 1;

/// The document of this key and its version, if there is one.
pub async fn load<T: DeserializeOwned>(
    store: &impl DocumentStore,
    key: &str,
) -> Result<Option<(T, u64)>> {
    let Some(Document { version, mut body, .. }) = store.document(key).await? else {
        return Ok(None);
    };
    let unreadable = |why| Error::new(ErrorKind::Journal, format!("`{key}` cannot be read: {why}"));
    if body["format"] != FORMAT {
        let why = format!("its format is {}, and this release reads {FORMAT}", body["format"]);
        return Err(unreadable(why));
    }
    let content = serde_json::from_value(body["content"].take());
    Ok(Some((content.map_err(|why| unreadable(why.to_string()))?, version)))
}

/// Stores `content` if the key is still at `version`, and says whether it was.
pub async fn swap(
    store: &impl DocumentStore,
    key: &str,
    version: Option<u64>,
    content: &impl Serialize,
) -> Result<bool> {
    let fields =
        [("format".into(), FORMAT.into()), ("content".into(), serde_json::to_value(content)?)];
    store.swap_document(key, version, Some(Value::Object(Map::from_iter(fields)))).await
}

/// Changes a document in one step, and gives it back. `change` says whether it changed anything.
pub async fn update<T, E>(
    store: &impl DocumentStore,
    key: &str,
    mut change: impl FnMut(&mut T) -> Result<bool, E>,
) -> Result<T, E>
where
    T: Default + Serialize + DeserializeOwned,
    E: From<Error>,
{
    loop {
        let (content, version) = load(store, key).await?.unzip();
        let mut content = content.unwrap_or_default();
        if !change(&mut content)? || swap(store, key, version, &content).await? {
            return Ok(content);
        }
    }
}
