//! The files that an agent must not be able to change, such as its own journal.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};

use super::sync::lock;

static ALL: Mutex<Vec<Weak<Held>>> = Mutex::new(Vec::new());

#[derive(Debug)]
struct Held {
    paths: Vec<PathBuf>,
    is_switch: bool,
}

/// Keeps the tools of every agent in this process from changing some files or folders, for as
/// long as it or a clone lives. A store or a guard holds one for its own files.
#[derive(Clone, Debug)]
pub struct Protected(#[expect(dead_code, reason = "it keeps the list's entry alive")] Arc<Held>);

impl Protected {
    /// Protects these paths. While a confined shell runs, an empty file holds the place of one that
    /// is missing, or an empty folder if the path ends with a separator.
    pub fn new(paths: impl IntoIterator<Item = PathBuf>) -> Self {
        Self::hold(Held { paths: paths.into_iter().collect(), is_switch: false })
    }

    /// Protects a path at which anything at all is a signal, so that nothing may hold its place.
    pub fn switch(path: PathBuf) -> Self {
        Self::hold(Held { paths: vec![path], is_switch: true })
    }

    fn hold(held: Held) -> Self {
        let (held, mut all) = (Arc::new(held), lock(&ALL));
        all.retain(|held| held.strong_count() > 0);
        all.push(Arc::downgrade(&held));
        Self(held)
    }

    /// Every path that is protected now. A tool that writes files must leave them alone.
    pub fn paths() -> Vec<PathBuf> {
        Self::list(|_| true)
    }

    /// Those of them that are [switches](Self::switch).
    pub fn switches() -> Vec<PathBuf> {
        Self::list(|held| held.is_switch)
    }

    fn list(keep: fn(&Held) -> bool) -> Vec<PathBuf> {
        let all = lock(&ALL);
        let kept = all.iter().filter_map(Weak::upgrade).filter(|held| keep(held));
        kept.flat_map(|held| held.paths.clone()).collect()
    }
}
