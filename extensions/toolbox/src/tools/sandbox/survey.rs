//! Looking through the root for secrets, sockets and repositories, before each command.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, DirEntry};
use std::io::ErrorKind::NotFound;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::secret_names::has_secret_name;
use crate::tools::Toolbox;

/// A folder of this many secrets and nothing else, such as old traces, is hidden with one mount.
const MANY: usize = 16;
/// These parts of a repository are large, and a branch may be named `fix.env`.
const HISTORY: [&str; 3] = ["objects", "refs", "logs"];

#[derive(Default)]
pub struct Survey {
    pub hidden: Vec<PathBuf>,
    /// Each `.git`, and the repositories of submodules and linked work trees in them.
    pub repositories: BTreeSet<PathBuf>,
}

impl Survey {
    pub fn add(&mut self, toolbox: &Toolbox, top: &Path) {
        if top.is_dir() {
            self.folder(toolbox, top);
        } else if is_closed(toolbox, top) {
            self.hidden.push(top.to_owned());
        }
    }

    /// Whether all that is in the folder is hidden.
    fn folder(&mut self, toolbox: &Toolbox, folder: &Path) -> bool {
        let entries = match list(folder) {
            Ok(entries) => entries,
            Err(why) if why.kind() == NotFound => return false,
            // A command may have closed it, to open it again once it has been passed over.
            Err(_) => return self.hide(folder),
        };
        // A command may have moved `HEAD` aside, but not the others.
        let is_sign =
            |path: &Path| ["HEAD", "config", "commondir"].iter().any(|it| path.ends_with(it));
        let is_repository = folder.iter().any(|name| name == ".git")
            && entries.iter().any(|(path, kind)| is_sign(path) && !kind.is_dir());
        if is_repository {
            self.repositories.insert(folder.to_owned());
        }
        let (before, mut closed) = (self.hidden.len(), 0);
        for (path, kind) in &entries {
            if path.ends_with(".git") && !kind.is_dir() {
                self.repositories.insert(path.clone());
            }
            closed += usize::from(if kind.is_dir() {
                if is_repository && HISTORY.iter().any(|name| path.ends_with(name)) {
                    false
                } else if is_closed_folder(toolbox, path) {
                    self.hide(path)
                } else {
                    self.folder(toolbox, path)
                }
            } else if kind.is_symlink() {
                self.link(toolbox, path);
                false
            } else {
                // A socket or a pipe leads to a program outside.
                (!kind.is_file() || is_closed(toolbox, path)) && self.hide(path)
            });
        }
        let is_all_closed = closed > 0 && closed == entries.len();
        if is_all_closed && closed >= MANY && folder != toolbox.root.path() {
            self.hidden.truncate(before);
            self.hide(folder);
        }
        is_all_closed
    }

    /// As for the file tools, what a link of a secret's name leads to is secret too.
    fn link(&mut self, toolbox: &Toolbox, link: &Path) {
        if !has_secret_name(link) && !has_secret_name(&link.join("any")) {
            return;
        }
        let Ok(target) = link.canonicalize() else { return };
        let is_secret =
            has_secret_name(&if target.is_dir() { link.join("any") } else { link.into() });
        if is_secret && !toolbox.allows_secret(&target) && !toolbox.root.path().starts_with(&target)
        {
            self.hide(&target);
        }
    }

    fn hide(&mut self, path: &Path) -> bool {
        self.hidden.push(path.to_owned());
        true
    }
}

fn is_closed(toolbox: &Toolbox, file: &Path) -> bool {
    has_secret_name(file) && !toolbox.allows_secret(file)
}

fn is_closed_folder(toolbox: &Toolbox, folder: &Path) -> bool {
    is_closed(toolbox, &folder.join("any")) && !toolbox.allows_secret_in(folder)
}

fn list(folder: &Path) -> std::io::Result<Vec<(PathBuf, fs::FileType)>> {
    // Names can be read in a folder that cannot be entered.
    folder.join(".").symlink_metadata()?;
    let describe = |entry: DirEntry| Ok((entry.path(), entry.file_type()?));
    fs::read_dir(folder)?.map(|entry| describe(entry?)).collect()
}

/// The hard links below `tops` to any of `files`, or to a file in one that is a folder.
pub fn other_names<'a>(files: impl Iterator<Item = &'a Path>, tops: &[&Path]) -> Vec<PathBuf> {
    let mut linked = HashSet::new();
    let mut note = |file: fs::Metadata| {
        if file.is_file() && file.nlink() > 1 {
            linked.insert((file.dev(), file.ino()));
        }
    };
    let files: Vec<_> = files.collect();
    for file in &files {
        _ = file.symlink_metadata().map(&mut note);
        walk(file, |entry| _ = entry.metadata().map(&mut note));
    }
    let numbers: HashSet<_> = linked.iter().map(|(_, number)| *number).collect();
    let mut names = Vec::new();
    for top in tops.iter().filter(|_| !linked.is_empty()) {
        walk(top, |entry| {
            let is_same = |it: fs::Metadata| linked.contains(&(it.dev(), it.ino()));
            if numbers.contains(&entry.ino()) && entry.metadata().is_ok_and(is_same) {
                names.push(entry.path());
            }
        });
    }
    names.retain(|name| !files.iter().any(|file| name.starts_with(file)));
    names
}

fn walk(top: &Path, mut visit: impl FnMut(&DirEntry)) {
    let mut folders = vec![top.to_owned()];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_dir() => folders.push(entry.path()),
                _ => visit(&entry),
            }
        }
    }
}
