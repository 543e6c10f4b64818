//! The checks and the hash that the other files share.

use amphi_core::{Error, ErrorKind, Result};
use sha2::{Digest as _, Sha256};

/// Stands for a text. Nobody can make two texts that share one.
pub type Digest = [u8; 16];

pub fn digest(parts: &[&str]) -> Digest {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u64).to_le_bytes());
        hash.update(part);
    }
    let hash = hash.finalize();
    std::array::from_fn(|place| hash[place])
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn misuse(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, why)
}

/// For a name that a store keeps as it is. Postgres cannot hold a NUL.
pub fn check_name(what: &str, name: &str, most_bytes: usize) -> Result<()> {
    if name.trim().is_empty() || name.len() > most_bytes || name.contains('\0') {
        return Err(misuse(format!(
            "{what} must have 1 to {most_bytes} bytes, and no NUL, and not be blank"
        )));
    }
    Ok(())
}

/// At most the first `bytes` of `text`.
pub fn start_of(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Does `work` on a thread that may block. It goes on if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::other)?
}
