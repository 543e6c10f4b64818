//! What one command must not read or change, among the paths that it is given.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use amphi_core::hook::Protected;

use super::git;
use super::mounts::{Access, Share};
use super::reserve::{Placeholder, Reservations};
use super::scratch::Scratch;
use super::survey::{Survey, other_names};
use crate::tools::Toolbox;
use crate::tools::root::{links_on_the_way, resolve};

#[derive(Default)]
pub struct Guards {
    /// The outer ones come first.
    pub paths: BTreeMap<PathBuf, Access>,
    /// The folders around those, which must keep their names for the guards to mean anything.
    pub pinned: BTreeSet<PathBuf>,
    /// The paths that git is to pass over, since they are not what they seem.
    pub unreal: Vec<PathBuf>,
}

struct Finder<'a> {
    guards: Guards,
    granted: &'a [Share],
    machine: &'a [Share],
    /// What `allow_writes` names.
    opened: Vec<PathBuf>,
    reserved: &'a mut Reservations,
}

impl Guards {
    pub fn find(
        toolbox: &Toolbox,
        granted: &[Share],
        machine: &[Share],
        scratch: &Scratch,
        reserved: &mut Reservations,
    ) -> io::Result<Self> {
        let mut survey = Survey::default();
        granted.iter().for_each(|share| survey.add(toolbox, &share.path));
        let opened =
            toolbox.allowed.iter().filter(|path| resolve(path).is_ok_and(|it| it == **path));
        let opened = opened.cloned().collect();
        let mut finder = Finder { guards: Self::default(), granted, machine, opened, reserved };

        for path in &toolbox.protected {
            // An empty folder is nothing to git.
            finder.protect(path, path, Placeholder::Folder, Access::ReadOnly)?;
        }
        let earlier = scratch.repositories.get_or_init(|| survey.repositories.clone());
        for repository in survey.repositories.intersection(earlier) {
            let whole =
                repository.ancestors().find(|it| it.ends_with(".git")).unwrap_or(repository);
            for (path, placeholder) in git::controls(repository) {
                finder.protect(&path, whole, placeholder, Access::ReadOnly)?;
            }
        }
        let switches = Protected::switches();
        for path in Protected::paths() {
            let real = resolve(&path)?;
            let is_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
            let placeholder = match is_folder {
                _ if switches.contains(&path) => Placeholder::Forbidden,
                true => Placeholder::Folder,
                false => Placeholder::File(""),
            };
            // Stores and traces hold other people's conversations.
            let is_open = toolbox.allows_secret(&real) || toolbox.allows_secret_in(&real);
            let access = if is_open { Access::ReadOnly } else { Access::Hidden };
            finder.protect(&path, &path, placeholder, access)?;
        }
        survey.hidden.into_iter().for_each(|path| finder.add(path, Access::Hidden));
        Ok(finder.finish())
    }
}

impl Finder<'_> {
    fn is_writable(&self, path: &Path) -> bool {
        let holders = self.granted.iter().filter(|share| path.starts_with(&share.path));
        holders.max_by_key(|share| &share.path).is_some_and(|share| share.lets_write(path))
    }

    /// Of two guards for one path, the stricter stays.
    fn add(&mut self, path: PathBuf, access: Access) {
        let holds = |share: &Share| path.starts_with(&share.path);
        let is_on_machine = || {
            self.machine.iter().filter(|it| holds(it)).all(|it| it.access == Access::ReadOnly)
                && self.machine.iter().any(holds)
        };
        if self.granted.iter().any(holds) || (access == Access::Hidden && is_on_machine()) {
            let kept = self.guards.paths.entry(path).or_insert(access.clone());
            if access == Access::Hidden || *kept == Access::Writable {
                *kept = access;
            }
        }
    }

    /// Guards `given`, which is a part of the protected path `whole`.
    fn protect(
        &mut self,
        given: &Path,
        whole: &Path,
        placeholder: Placeholder,
        mut access: Access,
    ) -> io::Result<()> {
        let (path, whole) = (resolve(given)?, resolve(whole)?);
        if self.opened.iter().any(|open| path.starts_with(open) && open.starts_with(&whole)) {
            return Ok(());
        }
        for link in links_on_the_way(given)? {
            if self.is_writable(&link) {
                self.pin_around(&link);
                self.reserved.keep_link(link)?;
            }
        }
        for open in self.opened.clone() {
            if open.starts_with(&path) && self.is_writable(&open) {
                access = Access::ReadOnly;
                self.add(open, Access::Writable);
            }
        }
        let tops = self.granted.iter().map(|share| share.path.clone());
        for top in tops.filter(|top| top.starts_with(&path)) {
            access = Access::ReadOnly;
            self.add(top, Access::ReadOnly);
        }

        let Some(existing) = path.ancestors().find(|it| it.symlink_metadata().is_ok()) else {
            return Ok(());
        };
        if existing == path {
            self.add(path, access);
        } else if self.is_writable(existing) {
            if !existing.is_dir() {
                // While this file stays, the path cannot be made.
                self.pin_around(&existing.join("any"));
            } else if placeholder == Placeholder::Forbidden {
                self.seal(existing, &path)?;
            } else if self.reserved.hold(existing, &path, placeholder)? {
                self.guards.unreal.push(path.clone());
                self.add(path, access);
            }
        }
        Ok(())
    }

    /// Lets nothing be made in `folder` or removed from it, for the sake of a kill switch.
    fn seal(&mut self, folder: &Path, switch: &Path) -> io::Result<()> {
        if self.granted.iter().any(|share| share.path == folder) {
            return Err(io::Error::other(format!(
                "it could set or remove the kill switch `{}`; give that a folder of its own, or \
                 keep it outside the root",
                switch.display()
            )));
        }
        self.add(folder.to_owned(), Access::ReadOnly);
        Ok(())
    }

    fn pin_around(&mut self, path: &Path) {
        let is_top = |folder: &Path| self.granted.iter().any(|share| share.path == folder);
        let around = path.ancestors().skip(1).filter(|it| self.is_writable(it) && !is_top(it));
        let around: Vec<_> = around.filter(|it| it.exists()).map(Path::to_owned).collect();
        self.guards.pinned.extend(around);
    }

    fn finish(mut self) -> Guards {
        let tops: Vec<_> = self.granted.iter().map(|share| &*share.path).collect();
        for access in [Access::ReadOnly, Access::Hidden] {
            let guarded = self.guards.paths.iter().filter(|(_, it)| **it == access);
            for name in other_names(guarded.map(|(path, _)| &**path), &tops) {
                self.add(name, access.clone());
            }
        }
        let mut hidden: Option<PathBuf> = None;
        self.guards.paths.retain(|path, access| {
            let is_covered = hidden.as_ref().is_some_and(|folder| path.starts_with(folder));
            if !is_covered && *access == Access::Hidden {
                hidden = Some(path.clone());
                self.guards.unreal.push(path.clone());
            }
            !is_covered
        });
        for path in Vec::from_iter(self.guards.paths.keys().cloned()) {
            self.pin_around(&path);
        }
        self.guards
    }
}
