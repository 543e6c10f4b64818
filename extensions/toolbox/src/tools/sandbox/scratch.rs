//! The private `/tmp` and home folder that the commands of one run share.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{env, io};

use tempfile::TempDir;

use super::mounts::{Access, Share};

/// A run's scratch for each root.
#[derive(Default)]
pub struct OfRun(Mutex<HashMap<PathBuf, Arc<Scratch>>>);

impl OfRun {
    pub fn for_root(&self, root: &Path) -> Arc<Scratch> {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.entry(root.to_owned()).or_default().clone()
    }
}

#[derive(Default)]
pub struct Scratch {
    folder: OnceLock<TempDir>,
    /// Those that were there before the run's first command. One that it made is its own to change.
    pub repositories: OnceLock<BTreeSet<PathBuf>>,
}

impl Scratch {
    /// `/tmp` and `home`, ready for the `others` that lie in them to be mounted there.
    pub fn shares(&self, home: &Path, others: &[Share]) -> io::Result<Vec<Share>> {
        let folder = match self.folder.get() {
            Some(folder) => folder,
            None => private_folder().map(|made| self.folder.get_or_init(|| made))?,
        };
        let mut shares = Vec::new();
        for (path, name) in [(Path::new("/tmp"), "tmp"), (home, "home")] {
            if others.iter().any(|other| other.lets_write(path)) {
                continue;
            }
            let private = folder.path().join(name);
            fs::create_dir_all(&private)?;
            let mount_points = others.iter().map(|other| &*other.path).chain([home]);
            for below in mount_points.filter_map(|other| other.strip_prefix(path).ok()) {
                clear_way(&private, below)?;
            }
            shares.push(Share { path: path.to_owned(), access: Access::Private(private) });
        }
        Ok(shares)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Go's module cache, for one, is made of read-only folders.
        let mut folders = Vec::from_iter(self.folder.get().map(|it| it.path().to_owned()));
        while let Some(folder) = folders.pop() {
            _ = fs::set_permissions(&folder, Permissions::from_mode(0o700));
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let inner = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(inner.map(|entry| entry.path()));
        }
    }
}

/// Removes a link that an earlier command left on the way to a mount point, which bubblewrap would
/// follow while it still sees the whole machine.
fn clear_way(private: &Path, below: &Path) -> io::Result<()> {
    let mut path = private.to_owned();
    for name in below {
        path.push(name);
        if path.is_symlink() {
            return fs::remove_file(path);
        }
    }
    Ok(())
}

pub fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("amphi-shell-").permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(env::temp_dir().canonicalize()?)
}
