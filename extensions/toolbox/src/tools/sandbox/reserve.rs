//! Protecting what no mount can: a path that does not exist yet, and a symbolic link.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::{Child, Command};

/// Waits on a pipe whose only other end is ours, and then removes what is still a placeholder.
const JANITOR: &str = r#"read _; sleep 0.2; for path; do
    if [ -d "$path" ]; then rmdir "$path"; else case $(head -c 9 "$path") in ''|.) rm "$path"; esac; fi
done"#;

/// What holds the place of a missing path, for a mount to go on.
#[derive(Clone, Copy, PartialEq)]
pub enum Placeholder {
    Folder,
    File(&'static str),
    /// Anything at the path would mean something.
    Forbidden,
}

/// Dropping it takes the placeholders away, and puts the links back.
#[derive(Default)]
pub struct Reservations {
    made: Vec<(PathBuf, Placeholder)>,
    links: Vec<(PathBuf, PathBuf)>,
    janitor: Option<Child>,
}

impl Reservations {
    /// Makes `path`, below the folder `existing`. False if the file system lets nobody do that.
    pub fn hold(&mut self, existing: &Path, path: &Path, kind: Placeholder) -> io::Result<bool> {
        let missing: Vec<_> = path.ancestors().take_while(|folder| *folder != existing).collect();
        for step in missing.into_iter().rev() {
            let kind = if step == path { kind } else { Placeholder::Folder };
            let made = match kind {
                Placeholder::File(text) => {
                    File::create_new(step).and_then(|mut file| file.write_all(text.as_bytes()))
                }
                _ => fs::create_dir(step),
            };
            match made {
                Ok(()) => self.made.push((step.to_owned(), kind)),
                Err(why) if why.kind() == ErrorKind::AlreadyExists => {}
                Err(why) if why.kind() == ErrorKind::ReadOnlyFilesystem => return Ok(false),
                Err(why) => {
                    let what = format!("the place of `{}` cannot be held: {why}", path.display());
                    return Err(io::Error::other(what));
                }
            }
        }
        Ok(true)
    }

    pub fn keep_link(&mut self, link: PathBuf) -> io::Result<()> {
        self.links.push((fs::read_link(&link)?, link));
        Ok(())
    }

    /// Has the placeholders removed even if this process dies without dropping anything.
    pub fn outlive_us(&mut self) -> io::Result<()> {
        if !self.made.is_empty() {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", JANITOR, "sh"]).args(self.made.iter().rev().map(|(path, _)| path));
            shell.env_clear().current_dir("/").process_group(0).kill_on_drop(true);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            self.janitor = Some(shell.spawn()?);
        }
        Ok(())
    }
}

impl Drop for Reservations {
    fn drop(&mut self) {
        // What its owner has filled meanwhile stays.
        for (path, kind) in self.made.iter().rev() {
            _ = match kind {
                Placeholder::File(text) if holds(path, text) => fs::remove_file(path),
                _ => fs::remove_dir(path),
            };
        }
        for (target, link) in &self.links {
            if fs::read_link(link).ok().as_ref() != Some(target) {
                set_aside(link);
                _ = symlink(target, link);
            }
        }
    }
}

/// An empty one is not opened, since closing a file ends this process's POSIX locks on it.
fn holds(path: &Path, text: &str) -> bool {
    path.symlink_metadata().is_ok_and(|file| file.len() == text.len() as u64)
        && (text.is_empty() || fs::read(path).is_ok_and(|content| content == text.as_bytes()))
}

/// It is kept, since it may have been a person who put it there.
fn set_aside(path: &Path) {
    let mut names = (1..).map(|number| path.with_added_extension(format!("refused-{number}")));
    _ = names.find(|name| name.symlink_metadata().is_err()).map(|name| fs::rename(path, name));
}
