//! Running one statement, and riding out a server that is away.

use std::error::Error as StdError;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result};
use deadpool_postgres::{Object, Pool, PoolError};
use tokio::runtime::Handle;
use tokio::time::{Instant, sleep};
use tokio_postgres::Row;
use tokio_postgres::types::{FromSql, ToSql};

use crate::statements::{Statements, expand};

/// How long a statement is tried again while the server is away.
const PATIENCE: Duration = Duration::from_secs(30);

pub type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub struct Database {
    pool: Pool,
    schema: Arc<str>,
    statements: Arc<Statements>,
    runtime: Handle,
}

/// Why a statement gave no rows.
pub struct Fault {
    error: Error,
    /// Whether the server or the moment is at fault, and not the statement.
    pub may_pass: bool,
    /// Whether it may have been committed all the same.
    is_in_doubt: bool,
    /// Whether another row has the key.
    #[cfg_attr(not(feature = "search"), expect(dead_code))]
    is_duplicate: bool,
}

impl Database {
    pub fn new(pool: Pool, schema: &str) -> Self {
        Self { pool, schema: schema.into(), statements: Arc::default(), runtime: Handle::current() }
    }

    pub fn schema(&self) -> &str {
        &self.schema
    }

    /// For a statement that does no harm if it runs twice.
    pub async fn query(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, Fault> {
        self.persist(sql, values, |fault| fault.may_pass).await
    }

    /// For a statement that would give another answer the second time.
    pub async fn query_once(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, Fault> {
        self.persist(sql, values, |fault| fault.may_pass && !fault.is_in_doubt).await
    }

    /// For a statement that replaces rows. It clashes with one that does so at the same time.
    #[cfg(feature = "search")]
    pub async fn replace(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, Fault> {
        self.persist(sql, values, |fault| fault.may_pass || fault.is_duplicate).await
    }

    async fn persist(
        &self,
        sql: &str,
        values: Values<'_>,
        tries_again: fn(&Fault) -> bool,
    ) -> Result<Vec<Row>, Fault> {
        let (began, mut pause) = (Instant::now(), Duration::from_millis(5));
        loop {
            match self.attempt(sql, values).await {
                Err(fault) if tries_again(&fault) && began.elapsed() < PATIENCE => {
                    sleep(pause).await
                }
                result => return result,
            }
            pause = (pause * 2).min(Duration::from_millis(250));
        }
    }

    /// One try.
    pub async fn attempt(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, Fault> {
        let client = self.pool.get().await?;
        let rows =
            match client.prepare_cached(&self.statements.text(sql, &self.schema, &self.pool)).await
            {
                Ok(statement) => client.query(&statement, values).await.map_err(Fault::from),
                Err(why) => Err(Fault { is_in_doubt: false, ..why.into() }),
            };
        if rows.as_ref().is_err_and(|fault| fault.may_pass) {
            // After a failover, it may lead to a server that only reads.
            drop(Object::take(client));
        }
        rows
    }

    /// Several statements in one message, which the server runs as one transaction.
    pub async fn script(&self, sql: &str) -> Result<(), Fault> {
        Ok(self.pool.get().await?.batch_execute(&expand(sql, &self.schema)).await?)
    }

    /// Begins `work` at once, and finishes it even if the future is dropped.
    pub fn detach<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let task = self.runtime.spawn(work);
        async { task.await.map_err(|_| stopped())? }
    }
}

pub fn failure(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Journal, why)
}

pub fn stopped() -> Error {
    failure("the runtime that connected the store has shut down")
}

pub fn column<'a, T: FromSql<'a>>(row: &'a Row, name: &str) -> Result<T> {
    row.try_get(name).map_err(|why| failure(describe(&why)))
}

/// The server's details are left out, since they can quote a row.
pub fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(said), _) => format!("Postgres: {}", said.message()),
        (None, Some(cause)) => format!("Postgres: {error}: {cause}"),
        (None, None) => format!("Postgres: {error}"),
    }
}

impl From<tokio_postgres::Error> for Fault {
    fn from(why: tokio_postgres::Error) -> Self {
        let code = why.code().map_or("", |state| state.code());
        let is_cut_off = why.is_closed()
            || why.source().is_some_and(|cause| cause.is::<std::io::Error>())
            || code.starts_with("08")
            || code.starts_with("57P");
        // A clash with another transaction, too many connections, or a server that only reads.
        let is_refused = matches!(code, "40001" | "40P01" | "53300" | "25006");
        Self {
            error: failure(describe(&why)),
            may_pass: is_cut_off || is_refused,
            is_in_doubt: is_cut_off,
            is_duplicate: code == "23505",
        }
    }
}

impl From<PoolError> for Fault {
    fn from(why: PoolError) -> Self {
        let may_pass = matches!(why, PoolError::Timeout(_));
        match why {
            PoolError::Backend(why) => Self { is_in_doubt: false, ..why.into() },
            why => Self {
                error: failure(format!("Postgres: {why}")),
                may_pass,
                is_in_doubt: false,
                is_duplicate: false,
            },
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        fault.error
    }
}
