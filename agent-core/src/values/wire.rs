//! The cache behind encode-once requests.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::OnceLock;

use bytes::Bytes;

use super::error::Result;

/// Names one way of encoding. Providers that would write different bytes need different keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WireKey(u64);

impl WireKey {
    /// A key for everything that the encoding depends on.
    pub fn new(settings: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        settings.hash(&mut hasher);
        Self(hasher.finish())
    }
}

/// The encodings of one immutable value, one for each wire format that has asked.
#[derive(Default)]
pub struct WireCache(OnceLock<Box<(WireKey, Bytes, WireCache)>>);

impl WireCache {
    /// The bytes stored under `key`, written by `encode` the first time.
    pub fn get_or_encode(
        &self,
        key: WireKey,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<Bytes> {
        let mut last = self;
        while let Some((known, bytes, others)) = last.0.get().map(Box::as_ref) {
            if *known == key {
                return Ok(bytes.clone());
            }
            last = others;
        }
        let mut buffer = Vec::with_capacity(256);
        encode(&mut buffer)?;
        let bytes = Bytes::from(buffer.into_boxed_slice());
        // If another thread took this place meanwhile, the value is encoded once more next time.
        let _ = last.0.set(Box::new((key, bytes.clone(), Self::default())));
        Ok(bytes)
    }
}
