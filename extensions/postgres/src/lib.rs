//! Durable runs and sessions in Postgres, for any number of machines.
//!
//! ```no_run
//! # use amphi_core::{Agent, Result};
//! # use amphi_postgres::Store;
//! # async fn example(agent: Agent) -> Result<()> {
//! let store = Store::connect("postgres://app@db.example.com/app?sslmode=verify-full").await?;
//! let agent = agent.journal(store.clone()).sessions(store.clone());
//!
//! // A worker on any machine takes it.
//! let id = agent.run("Where is order A-42?").queue().await?;
//! let answer: String = store.outcome(id).await?;
//! # Ok(()) }
//! ```

// No statement here holds a lock across round trips, since a process that is paused would keep it.

mod address;
mod builder;
mod claims;
mod database;
mod documents;
mod hold;
mod leases;
mod listener;
mod listing;
mod notifier;
mod row;
mod runs;
mod schema;
#[cfg(feature = "search")]
mod search;
mod session_locks;
mod sessions;
mod statements;
mod text;
#[cfg(feature = "rustls")]
mod tls;
mod writer;

use std::fmt;
use std::sync::Arc;

use amphi_core::Result;
use amphi_core::session::SessionLocks;
use amphi_store::Watchers;
pub use amphi_store::{RunFilter, RunInfo, Status};
pub use deadpool_postgres;
use tokio::task::JoinSet;

pub use crate::builder::Builder;
use crate::database::Database;
pub use crate::hold::Hold;
use crate::leases::Leases;
use crate::notifier::Notifier;
#[cfg(feature = "search")]
pub use crate::search::SearchStore;
use crate::writer::Writer;

/// One schema of runs, sessions and documents. It is a whole [`Store`](amphi_store::Store), and any
/// number of processes may use it at once. Clones are cheap.
///
/// Its background tasks run on the tokio runtime that connected it, until the last clone is dropped.
#[derive(Clone)]
pub struct Store(Arc<Shared>);

struct Shared {
    db: Database,
    writer: Writer,
    notifier: Notifier,
    leases: Arc<Leases>,
    watchers: Watchers,
    /// This store's own runs wait for a session here, in order and without polling.
    session_queue: SessionLocks,
    _tasks: JoinSet<()>,
}

impl Store {
    /// Connects to a `postgres://` URL, and creates or upgrades the schema `amphi`.
    ///
    /// # Errors
    /// If the server cannot be reached. A newer release's schema is refused and left as it is.
    pub async fn connect(url: impl AsRef<str>) -> Result<Self> {
        Self::builder().connect(url).await
    }

    /// For another schema, lease or pool.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The name of its schema.
    pub fn schema(&self) -> &str {
        self.0.db.schema()
    }

    amphi_store::store_methods!();
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store").field("schema", &self.schema()).finish_non_exhaustive()
    }
}
