//! Durable runs and sessions in one SQLite file, with no server.
//!
//! ```no_run
//! # use amphi_core::{Agent, Decision, Result};
//! # use amphi_sqlite::Store;
//! # async fn example(agent: Agent) -> Result<()> {
//! let store = Store::open(Store::DEFAULT_PATH)?;
//! let agent = agent.journal(store.clone()).sessions(store.clone());
//!
//! // Days later, in any process:
//! for wait in store.waits().await? {
//!     store.resolve(&wait.id, Decision::approve()).await?;
//!     agent.resume(wait.run).await?;
//! }
//! # Ok(()) }
//! ```

mod database;
mod documents;
mod file;
mod journal;
mod listing;
mod owners;
mod row;
mod runs;
#[cfg(feature = "search")]
mod search;
mod session_cache;
mod session_locks;
mod sessions;

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use amphi_core::{Error, ErrorKind, Result};
pub use amphi_store::{RunFilter, RunInfo, Status};

use crate::database::Database;
pub use crate::journal::Hold;
#[cfg(feature = "search")]
pub use crate::search::SearchStore;

/// One file of runs and sessions. It is a whole [`Store`](amphi_store::Store), and any number of processes on one machine may have
/// it open. Clones are cheap.
#[derive(Clone)]
pub struct Store(Arc<Database>);

impl Store {
    /// Where `amphi runs` looks unless it is told otherwise: a file in the current folder.
    pub const DEFAULT_PATH: &str = "amphi.db";

    /// Opens the file, or makes one that only its owner can read.
    ///
    /// # Errors
    /// A file that is not a store, or is a newer release's, is refused and left as it is.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let opened =
            file::open(path, &file::STORE).and_then(|(db, path)| Database::start(db, path));
        opened.map(|database| Self(Arc::new(database))).map_err(|why| {
            let why = Error::other(why).with_kind(ErrorKind::Journal);
            why.with_context(format_args!("opening {}", path.display()))
        })
    }

    /// The file's full path.
    pub fn path(&self) -> &Path {
        &self.0.path
    }

    amphi_store::store_methods!();
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.path()).finish()
    }
}

/// What work on the file gives. Amphi's own errors pass through it with their kind.
type Attempt<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
