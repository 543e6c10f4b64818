//! The folder that the file tools are confined to, and what they may change in it.

use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use amphi_core::hook::Protected;
use amphi_core::{Error, ErrorKind, Result};
use cap_std::fs::Dir;

use super::{Toolbox, about, mistake};

/// The limits of Linux.
const MOST_LINKS: usize = 40;
const MOST_PATH_BYTES: usize = 4096;

#[derive(Debug)]
pub struct Root {
    path: PathBuf,
    dir: Dir,
    writing: Mutex<()>,
}

/// A path in the root, with no links or `..` left in it. It need not exist.
pub struct Located {
    pub absolute: PathBuf,
    pub relative: PathBuf,
    /// What the path was before each link in it was followed.
    pub aliases: Vec<PathBuf>,
}

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = path.canonicalize()?;
        let dir = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        Ok(Self { path, dir, writing: Mutex::default() })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Every file is opened through this, so a link that appears after [`locate`](Self::locate)
    /// cannot lead outside either.
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Held from reading a file to replacing it, so that concurrent runs lose no edits.
    pub fn lock(&self) -> MutexGuard<'_, ()> {
        self.writing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Where a path that the application opens leads now. Were it followed later, a command could
    /// have made it a link to what is closed.
    pub fn fix(&self, path: &Path) -> PathBuf {
        let path = self.path.join(path);
        resolve(&path).unwrap_or(path)
    }

    /// Where a path that a model gave leads, unless that is outside.
    pub fn locate(&self, given: &str) -> Result<Located> {
        if given.len() > MOST_PATH_BYTES {
            return Err(mistake(format!("the path is longer than {MOST_PATH_BYTES} bytes")));
        }
        let (absolute, links) = follow(&self.path.join(given)).map_err(about(given))?;
        let aliases = links.into_iter().map(|(link, rest)| link.join(rest)).collect();
        let Ok(relative) = absolute.strip_prefix(&self.path) else {
            let why = format!("`{given}` leads outside the project, `{}`", self.path.display());
            return Err(Error::new(ErrorKind::Refused, why));
        };
        Ok(Located { relative: Path::new(".").join(relative), absolute, aliases })
    }
}

impl Toolbox {
    /// Where a path leads, unless that is outside, secret or protected.
    pub(super) fn locate_to_write(&self, given: &str) -> Result<Located> {
        let file = self.root.locate(given)?;
        self.refuse_secret(given, &file)?;
        let is_git =
            |path: &&Path| path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".git"));
        // As it was given too, since `.git` may be a link to a folder of another name.
        let as_given = self.root.path.join(given);
        let gits = (file.absolute.ancestors().chain(as_given.ancestors()))
            .filter(|path| path.starts_with(&self.root.path))
            .filter(is_git)
            .map(Path::to_owned);
        let protected = gits
            .chain([self.root.path.join(".git")])
            .chain(self.protected.iter().cloned())
            .chain(Protected::paths());

        let comparable = |path: &Path| resolve(path).map(fold_case).map_err(about(path.display()));
        let target = fold_case(file.absolute.clone());
        let allowed: Vec<_> = self.allowed.iter().cloned().map(fold_case).collect();
        for path in protected {
            let guarded = comparable(&path)?;
            let is_allowed =
                |open: &PathBuf| target.starts_with(open) && open.starts_with(&guarded);
            // A file in the place of its folder would keep a protected path from being made.
            let blocks = guarded.starts_with(&target) && !file.absolute.is_dir();
            if (target.starts_with(&guarded) || blocks) && !allowed.iter().any(is_allowed) {
                let why = format!("`{given}` is protected, and must not be changed");
                return Err(Error::new(ErrorKind::Refused, why));
            }
        }
        Ok(file)
    }
}

/// Many file systems ignore case.
fn fold_case(path: PathBuf) -> PathBuf {
    path.to_string_lossy().to_lowercase().into()
}

/// Like `canonicalize`, for a path whose end, or whose link's target, may not exist yet.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    follow(path).map(|(resolved, _)| resolved)
}

/// The symbolic links that resolving a path follows.
#[cfg(target_os = "linux")]
pub fn links_on_the_way(path: &Path) -> io::Result<Vec<PathBuf>> {
    follow(path).map(|(_, links)| links.into_iter().map(|(link, _)| link).collect())
}

/// Resolves a path, and also gives each link on the way, with what was left of the path there.
fn follow(path: &Path) -> io::Result<(PathBuf, Vec<(PathBuf, PathBuf)>)> {
    let (mut resolved, mut rest) = (PathBuf::new(), std::path::absolute(path)?);
    let mut links = Vec::new();
    'restart: loop {
        let mut parts = rest.components();
        while let Some(part) = parts.next() {
            match part {
                Component::CurDir => continue,
                Component::ParentDir => _ = resolved.pop(),
                _ => resolved.push(part),
            }
            let Ok(target) = fs::read_link(&resolved) else { continue };
            links.push((resolved.clone(), parts.as_path().to_owned()));
            if links.len() > MOST_LINKS {
                return Err(io::Error::other("too many levels of symbolic links"));
            }
            resolved.pop();
            rest = target.join(parts.as_path());
            continue 'restart;
        }
        return Ok((resolved, links));
    }
}
