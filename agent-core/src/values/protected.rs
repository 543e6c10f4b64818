//! The files that an agent must not be able to change, such as its own journal.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use super::sync::lock;

static ALL: Mutex<Vec<Weak<[PathBuf]>>> = Mutex::new(Vec::new());

/// Keeps the file tools of every agent in this process from changing some files or folders, for as
/// long as it or a clone lives. A store or a guard holds one for its own files.
#[derive(Clone, Debug)]
pub struct Protected(
    #[expect(dead_code, reason = "it keeps the list's entry alive")] Arc<[PathBuf]>,
);

impl Protected {
    /// Protects these paths.
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        let (paths, mut all): (Arc<[_]>, _) = (paths.into_iter().collect(), lock(&ALL));
        all.retain(|held| held.strong_count() > 0);
        all.push(Arc::downgrade(&paths));
        Self(paths)
    }

    /// Every path that is protected now. A tool that writes files must leave them alone.
    pub fn paths() -> Vec<PathBuf> {
        lock(&ALL).iter().filter_map(Weak::upgrade).flat_map(|paths| paths.to_vec()).collect()
    }
}
