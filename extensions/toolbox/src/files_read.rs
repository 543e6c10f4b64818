//! Which files a model has seen, and in which state.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use amphi_core::RunContext;
use amphi_core::serde_json::{from_value, json};
use amphi_core::text::stable_hash;

/// The files that `read_file` has shown, which are the ones that may be changed.
///
/// Each run has its own, which a journal keeps across resumes. To carry it over the runs of one
/// conversation, give each of them a clone with `Run::data`.
#[derive(Clone, Debug, Default)]
pub struct FilesRead(Arc<Mutex<HashMap<PathBuf, Seen>>>);

#[derive(Clone, Copy, Debug)]
struct Seen {
    /// Of the content, because a modification time misses quick changes and reports harmless ones.
    hash: u64,
    /// How many lines from the first were shown in full.
    lines: usize,
}

#[cfg_attr(not(feature = "tools"), expect(dead_code))]
impl FilesRead {
    /// Notes that these lines, counted from 0, were shown in full.
    pub(crate) fn note(run: &RunContext, path: &Path, content: &[u8], shown: Range<usize>) {
        let (shared, hash) = (run.shared_data::<Self>(), stable_hash(content));
        let mut files = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before =
            find(&files, run, path).filter(|seen| seen.hash == hash).map_or(0, |seen| seen.lines);
        let lines = if shown.start <= before { before.max(shown.end) } else { before };
        files.insert(path.to_owned(), Seen { hash, lines });
        run.set_note(&note_key(path), json!([hash, lines]));
    }

    /// How many of the file's first lines were seen, or why it must be read before it is changed.
    pub(crate) fn lines_seen(
        run: &RunContext,
        path: &Path,
        content: &[u8],
    ) -> Result<usize, &'static str> {
        let shared = run.shared_data::<Self>();
        match find(&shared.0.lock().unwrap_or_else(PoisonError::into_inner), run, path) {
            Some(seen) if seen.hash == stable_hash(content) => Ok(seen.lines),
            Some(_) => Err("has changed since it was read: call read_file again"),
            None => Err("has not been read yet: call read_file first"),
        }
    }
}

/// What this process knows of the file, or else what an earlier attempt at the run noted.
fn find(files: &HashMap<PathBuf, Seen>, run: &RunContext, path: &Path) -> Option<Seen> {
    let noted =
        || from_value(run.note(&note_key(path))).ok().map(|(hash, lines)| Seen { hash, lines });
    files.get(path).copied().or_else(noted)
}

fn note_key(path: &Path) -> String {
    format!("amphi.file_read {path:?}")
}
