//! Which files a model has seen, and in which state.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use amphi_core::RunContext;
use amphi_core::serde_json::json;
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
    /// All that comes before this was shown.
    up_to: Place,
}

/// A line of a file and a character of that line, both counted from 0.
pub(crate) type Place = (usize, usize);

#[cfg_attr(not(feature = "tools"), expect(dead_code))]
impl FilesRead {
    /// Notes that this part of the file was shown.
    pub(crate) fn note(run: &RunContext, path: &Path, content: &[u8], shown: Range<Place>) {
        let (shared, hash) = (run.shared_data::<Self>(), stable_hash(content));
        let mut files = shared.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = find(&files, run, path).filter(|seen| seen.hash == hash);
        let before = earlier.map_or((0, 0), |seen| seen.up_to);
        let up_to = if shown.start <= before { before.max(shown.end) } else { before };
        files.insert(path.to_owned(), Seen { hash, up_to });
        let note = match up_to {
            (lines, 0) => json!([hash, lines]),
            (lines, column) => json!([hash, lines, column]),
        };
        run.set_note(&note_key(path), note);
    }

    /// How far the file was seen from its start, or why it must be read before it is changed.
    pub(crate) fn seen_up_to(
        run: &RunContext,
        path: &Path,
        content: &[u8],
    ) -> Result<Place, &'static str> {
        let shared = run.shared_data::<Self>();
        match find(&shared.0.lock().unwrap_or_else(PoisonError::into_inner), run, path) {
            Some(seen) if seen.hash == stable_hash(content) => Ok(seen.up_to),
            Some(_) => Err("has changed since it was read: call read_file again"),
            None => Err("has not been read yet: call read_file first"),
        }
    }
}

/// What this process knows of the file, or else what an earlier attempt at the run noted.
fn find(files: &HashMap<PathBuf, Seen>, run: &RunContext, path: &Path) -> Option<Seen> {
    let noted = || {
        let note = run.note(&note_key(path));
        let number = |index: usize| usize::try_from(note[index].as_u64()?).ok();
        Some(Seen { hash: note[0].as_u64()?, up_to: (number(1)?, number(2).unwrap_or(0)) })
    };
    files.get(path).copied().or_else(noted)
}

fn note_key(path: &Path) -> String {
    format!("amphi.file_read {path:?}")
}
