//! Whether a run's owner is still alive.
//!
//! A store that has claimed a run keeps a file of its own locked. The system frees the lock when
//! the process dies, so a crashed run can be resumed at once, and a slow one is never taken for dead.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use amphi_core::RunId;

use crate::row::Row;

pub const SUFFIX: &str = "-owners";

pub struct Owners {
    folder: PathBuf,
    /// This store's name among the owners.
    name: String,
    lock: OnceLock<File>,
    /// Its claims, since a full disk may keep one from being struck out in the file.
    claims: Mutex<HashSet<String>>,
}

impl Owners {
    pub fn new(folder: PathBuf) -> Self {
        let name = RunId::random().to_string();
        Self { folder, name, lock: OnceLock::new(), claims: Mutex::default() }
    }

    pub fn new_claim(self: &Arc<Self>) -> Token {
        let name = RunId::random().to_string();
        self.claims().insert(name.clone());
        Token { name, owners: self.clone() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn owns(&self, run: &Row) -> bool {
        run.owner.as_ref() == Some(&self.name)
    }

    fn claims(&self) -> MutexGuard<'_, HashSet<String>> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives this store's name. The database must be locked for writing, so that no other store
    /// sweeps the new file away before it is locked.
    pub fn join(&self) -> io::Result<&str> {
        if self.lock.get().is_none() {
            fs::create_dir_all(&self.folder)?;
            for other in fs::read_dir(&self.folder)? {
                let other = other?.path();
                if !is_locked(&other)? {
                    let _ = fs::remove_file(other);
                }
            }
            let file = crate::file::private().create(true).open(self.folder.join(&self.name))?;
            file.lock()?;
            let _ = self.lock.set(file);
        }
        Ok(&self.name)
    }

    pub fn is_alive(&self, run: &Row) -> io::Result<bool> {
        match run.owner.as_ref().zip(run.claim.as_ref()) {
            Some((_, claim)) if self.owns(run) => Ok(self.claims().contains(claim)),
            Some((owner, _)) => is_locked(&self.folder.join(owner)),
            None => Ok(false),
        }
    }
}

/// The name of one claim, which this store counts as alive until it is dropped.
pub struct Token {
    pub name: String,
    owners: Arc<Owners>,
}

impl Drop for Token {
    fn drop(&mut self) {
        self.owners.claims().remove(&self.name);
    }
}

impl Drop for Owners {
    fn drop(&mut self) {
        if self.lock.take().is_some() {
            let _ = fs::remove_file(self.folder.join(&self.name));
        }
    }
}

fn is_locked(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|file| file.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(why) if why.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(why) | Ok(Err(TryLockError::Error(why))) => Err(why),
    }
}
