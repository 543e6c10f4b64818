//! A command's file system, as options for bubblewrap.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::guards::Guards;

/// bubblewrap takes 9,000, and the command's own are among them.
const MOST_ARGUMENTS: usize = 8900;

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    ReadOnly,
    Writable,
    /// Something that cannot be opened stands in its place.
    Hidden,
    /// It is a symbolic link to this.
    Link(PathBuf),
    /// This private folder stands in its place.
    Private(PathBuf),
}

/// A path that a command sees.
#[derive(Clone, Debug)]
pub struct Share {
    pub path: PathBuf,
    pub access: Access,
}

impl Share {
    pub fn read_only(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), access: Access::ReadOnly }
    }

    pub fn writable(path: impl Into<PathBuf>) -> Self {
        Self { path: path.into(), access: Access::Writable }
    }

    pub fn lets_write(&self, path: &Path) -> bool {
        self.access == Access::Writable && path.starts_with(&self.path)
    }
}

/// Options, each ended by a NUL.
#[derive(Default)]
pub struct Arguments {
    bytes: Vec<u8>,
    count: usize,
}

impl Arguments {
    pub fn extend(&mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) {
        for argument in arguments {
            self.bytes.extend(argument.as_ref().as_bytes().iter().chain(&[0]));
            self.count += 1;
        }
    }

    fn bind(&mut self, option: &str, source: &Path, path: &Path) {
        self.extend([option.as_ref(), source, path]);
    }

    /// Mounts each of `shares`, with the inner ones on top.
    pub fn share(&mut self, mut shares: Vec<Share>, pinned: &BTreeSet<PathBuf>) {
        self.extend(["--proc", "/proc", "--dev", "/dev"]);
        shares.sort_by(|left, right| left.path.cmp(&right.path));
        for Share { path, access } in &shares {
            match access {
                Access::ReadOnly => self.bind("--ro-bind-try", path, path),
                Access::Hidden if path.is_dir() => self.hide_folder(path),
                Access::Hidden if path.exists() => {
                    self.bind("--ro-bind", "/dev/null".as_ref(), path)
                }
                Access::Hidden => {}
                Access::Link(target) => self.bind("--symlink", target, path),
                Access::Private(folder) => self.bind("--bind", folder, path),
                Access::Writable => {
                    self.bind("--bind", path, path);
                    self.pin(path, pinned);
                }
            }
        }
    }

    /// A mount point cannot be renamed or removed, even once it is covered. Covered, it is no
    /// border either, across which files could not be renamed.
    fn pin(&mut self, top: &Path, pinned: &BTreeSet<PathBuf>) {
        let inside: Vec<_> = pinned.iter().filter(|path| path.starts_with(top)).collect();
        // The deepest first, since each covers what is in it.
        for path in inside.iter().rev() {
            match path.is_dir() {
                true => self.extend(["--tmpfs".as_ref(), path.as_path()]),
                false => self.bind("--ro-bind", path, path),
            }
        }
        if !inside.is_empty() {
            self.bind("--bind", top, top);
        }
    }

    /// Mounts the guards on top of the shares. The files that stand in for others go in `folder`.
    pub fn guard(&mut self, guards: &Guards, folder: &Path) -> io::Result<()> {
        for (number, (path, access)) in guards.paths.iter().enumerate() {
            match access {
                Access::Writable => self.bind("--bind-try", path, path),
                Access::Hidden => match path.symlink_metadata() {
                    Ok(real) if real.is_dir() => self.hide_folder(path),
                    Ok(real) => {
                        let stand_in = folder.join(number.to_string());
                        imitate(&real, &stand_in)?;
                        self.bind("--ro-bind", &stand_in, path);
                    }
                    Err(why) if why.kind() == io::ErrorKind::NotFound => {}
                    Err(why) => return Err(why),
                },
                _ => self.bind("--ro-bind", path, path),
            }
        }
        Ok(())
    }

    /// It lists as empty, and a name in it is refused, so git does not take its files for deleted.
    fn hide_folder(&mut self, path: &Path) {
        self.extend(["--perms".as_ref(), "0444".as_ref(), "--tmpfs".as_ref(), path]);
        self.extend(["--remount-ro".as_ref(), path]);
    }

    /// Adds the files of `settings`, and makes a write to any other place fail.
    pub fn close(mut self, settings: &[(PathBuf, &str)]) -> io::Result<Vec<u8>> {
        for (source, path) in settings {
            self.bind("--ro-bind", source, path.as_ref());
        }
        self.extend(["--remount-ro", "/"]);
        if self.count > MOST_ARGUMENTS {
            return Err(io::Error::other(
                "there are too many secret and protected paths to keep from it; open the folders \
                 of harmless ones, such as test keys, with `Toolbox::allow_secrets`",
            ));
        }
        if self.bytes.iter().filter(|byte| **byte == 0).count() != self.count {
            return Err(io::Error::other("a variable holds a NUL character"));
        }
        Ok(self.bytes)
    }
}

/// Makes an unreadable file of the same size and age, which git takes for the real one, unchanged.
fn imitate(real: &fs::Metadata, path: &Path) -> io::Result<()> {
    let file = File::create(path)?;
    file.set_len(real.len())?;
    file.set_modified(real.modified()?)?;
    file.set_permissions(Permissions::from_mode(real.permissions().mode() & 0o100))
}
