//! A store's settings, and starting it.

use std::sync::Arc;
use std::time::Duration;

use amphi_core::{Error, Result};
use amphi_store::Watchers;
use deadpool_postgres::{Manager, Pool, Runtime};
use tokio::task::JoinSet;

use crate::address::{Address, misconfigured};
use crate::database::Database;
use crate::leases::Leases;
use crate::notifier::Notifier;
use crate::schema::Format;
use crate::writer::Writer;
use crate::{Shared, Store, listener, schema};

/// The settings of a [`Store`].
///
/// ```no_run
/// # async fn example(url: &str) -> amphi_core::Result<()> {
/// let store = amphi_postgres::Store::builder().schema("billing").pool_size(4).connect(url).await?;
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Builder {
    schema: String,
    lease: Duration,
    poll_every: Duration,
    pool_size: usize,
    tls_roots: Option<Vec<u8>>,
    listen_url: Option<String>,
    migrates: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            schema: "amphi".into(),
            lease: Duration::from_secs(30),
            poll_every: Duration::from_secs(1),
            pool_size: 10,
            tls_roots: None,
            listen_url: None,
            migrates: true,
        }
    }
}

impl Builder {
    /// The schema that holds its tables, exactly as written. The default is `amphi`.
    pub fn schema(self, name: impl Into<String>) -> Self {
        Self { schema: name.into(), ..self }
    }

    /// How long a process that has stopped keeps its runs and sessions. The default is 30 seconds.
    pub fn lease(self, lease: Duration) -> Self {
        Self { lease, ..self }
    }

    /// How often it looks for what `LISTEN` has not told it. The default is every second.
    pub fn poll_every(self, period: Duration) -> Self {
        Self { poll_every: period, ..self }
    }

    /// The most connections in the pool. The default is 10, and one more listens.
    pub fn pool_size(self, connections: usize) -> Self {
        Self { pool_size: connections, ..self }
    }

    /// The PEM certificates to trust, in place of `sslrootcert`. The default `sslmode` is then `verify-full`.
    pub fn tls_roots(self, pem: impl Into<Vec<u8>>) -> Self {
        Self { tls_roots: Some(pem.into()), ..self }
    }

    /// Where to `LISTEN`: the server itself, if the store uses a pooler or the application's pool.
    pub fn listen_on(self, url: impl Into<String>) -> Self {
        Self { listen_url: Some(url.into()), ..self }
    }

    /// Opens only a store that is there and up to date. It then creates and upgrades nothing.
    pub fn existing(self) -> Self {
        Self { migrates: false, ..self }
    }

    /// Connects to a `postgres://` URL, with a pool of its own.
    ///
    /// # Errors
    /// As [`Store::connect`], or if a setting makes no sense.
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Store> {
        let address = self.address(url.as_ref())?;
        let pool = self.pool(&address)?;
        self.start(pool, Some(address)).await
    }

    pub(crate) fn pool(&self, address: &Address) -> Result<Pool> {
        let Address { config, tls } = address.clone();
        Pool::builder(Manager::new(config, tls))
            .max_size(self.pool_size)
            .runtime(Runtime::Tokio1)
            // `connect_timeout` ends with the TCP handshake, and a server can fall silent after that.
            .create_timeout(
                address.config.get_connect_timeout().map(|limit| {
                    limit.saturating_mul(address.config.get_hosts().len().max(1) as u32)
                }),
            )
            .build()
            .map_err(Error::other)
    }

    /// Uses the application's own pool. Without [`listen_on`](Self::listen_on), it only polls.
    ///
    /// # Errors
    /// As [`connect`](Self::connect).
    pub async fn with_pool(self, pool: Pool) -> Result<Store> {
        self.start(pool, None).await
    }

    pub(crate) fn address(&self, url: &str) -> Result<Address> {
        Address::parse(url, self.tls_roots.as_deref())
    }

    /// With the tables of `format` up to date.
    pub(crate) async fn open(&self, pool: Pool, format: &Format) -> Result<Database> {
        self.verify(&pool)?;
        let db = Database::new(pool, &self.schema);
        let opened = schema::open(&db, format, self.migrates).await;
        opened.map_err(|why| why.with_context(format_args!("opening schema `{}`", self.schema)))?;
        Ok(db)
    }

    async fn start(self, pool: Pool, address: Option<Address>) -> Result<Store> {
        let listen_at = self.listen_url.as_ref().map(|url| self.address(url)).transpose()?;
        let db = self.open(pool, &schema::STORE).await?;

        let (watchers, mut tasks) = (Watchers::default(), JoinSet::new());
        let leases = Arc::new(Leases::new(self.lease));
        let writer = Writer::start(db.clone(), &mut tasks);
        let notifier = Notifier::start(db.clone(), &mut tasks);
        tasks.spawn(leases.clone().keep(db.clone(), watchers.clone(), self.poll_every));
        tasks.spawn(listener::poll(watchers.clone(), self.poll_every));
        if let Some(address) = listen_at.or(address) {
            tasks.spawn(listener::listen(address, self.schema, watchers.clone(), leases.clone()));
        }
        let session_queue = Default::default();
        Ok(Store(Arc::new(Shared {
            db,
            writer,
            notifier,
            leases,
            watchers,
            session_queue,
            _tasks: tasks,
        })))
    }

    fn verify(&self, pool: &Pool) -> Result<()> {
        let sensible = Duration::from_millis(10)..=Duration::from_secs(86_400);
        // Postgres would cut a longer name short, and two stores could then be one.
        let why = if !(1..=63).contains(&self.schema.len()) || self.schema.contains('\0') {
            "a schema's name has 1 to 63 bytes, and no NUL"
        } else if !sensible.contains(&self.lease) || !sensible.contains(&self.poll_every) {
            "the lease and the time between polls must be from 10 ms to a day"
        } else if pool.status().max_size == 0 {
            "the pool needs at least one connection"
        } else {
            return Ok(());
        };
        Err(misconfigured(why))
    }
}
