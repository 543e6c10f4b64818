//! A session's lock is a locked file, which the system frees when its process dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use amphi_core::Result;
use amphi_core::platform::sleep;
use amphi_core::session::{SessionLock, SessionLocks};
use amphi_core::text::stable_hash;

const RETRY_AFTER: Duration = Duration::from_millis(20);

pub struct FileLocks {
    folder: PathBuf,
    /// This store's own runs wait here, in order and without polling.
    queue: SessionLocks,
}

impl FileLocks {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, queue: SessionLocks::default() }
    }

    pub async fn lock(&self, id: &str) -> Result<SessionLock> {
        let place = self.queue.lock(id).await;
        let path = self.folder.join(format!("{:016x}", stable_hash(id.as_bytes())));
        fs::create_dir_all(&self.folder)?;
        loop {
            let file = crate::file::private().create(true).open(&path)?;
            match file.try_lock() {
                Ok(()) if is_at(&file, &path)? => {
                    return Ok(SessionLock::new((Locked { path, _file: file }, place)));
                }
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => sleep(RETRY_AFTER).await,
                Err(TryLockError::Error(why)) => return Err(why.into()),
            }
        }
    }
}

struct Locked {
    path: PathBuf,
    _file: File,
}

impl Drop for Locked {
    fn drop(&mut self) {
        // Elsewhere a process could not tell that the file it has opened is gone, so it stays.
        if cfg!(unix) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// False if the last holder removed the file after it was opened here.
#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let own = file.metadata()?.ino();
    Ok(fs::metadata(path).is_ok_and(|named| named.ino() == own))
}

#[cfg(not(unix))]
fn is_at(_: &File, _: &Path) -> io::Result<bool> {
    Ok(true)
}
