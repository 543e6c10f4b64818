//! One connection that writes, and a few that search side by side.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use amphi_core::hook::Protected;
use amphi_core::{Error, Result};
use amphi_search::store::blocking;
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Semaphore;

use crate::file::{self, Format};
use crate::{Attempt, beside};

const MOST_READERS: usize = 8;

pub struct Connections {
    pub path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    readers: Arc<Semaphore>,
    writer: Arc<tokio::sync::Mutex<Connection>>,
    _protected: Protected,
}

impl Connections {
    pub fn open(path: &Path, format: &Format) -> Attempt<Self> {
        let (db, path) = file::open(path, format)?;
        db.pragma_update(None, "secure_delete", true)?;
        let _protected =
            Protected::new(["", "-wal", "-shm", "-journal"].map(|end| beside(&path, end)));
        let (readers, writer) = (Arc::new(Semaphore::new(MOST_READERS)), Arc::new(db.into()));
        Ok(Self { path, idle: Mutex::default(), readers, writer, _protected })
    }

    /// `work` sees the file as it was at one moment.
    pub async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.readers.clone().acquire_owned().await.map_err(Error::other)?;
        self.run(move |this| {
            let (_turn, idle) = (turn, || this.idle.lock().unwrap_or_else(PoisonError::into_inner));
            let spare = idle().pop();
            let mut db = spare.map_or_else(|| file::connect(&this.path), Ok)?;
            let done = work(&*db.transaction()?);
            idle().push(db);
            done
        })
        .await
    }

    /// `work` happens whole or not at all.
    pub async fn write<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Connection) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        self.alone(|db| {
            let change = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let done = work(&change)?;
            Ok(change.commit().map(|()| done)?)
        })
        .await
    }

    /// With the writer, outside a transaction.
    pub async fn alone<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Connection) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        let mut db = self.writer.clone().lock_owned().await;
        self.run(move |_| work(&mut db)).await
    }

    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Attempt<T> + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        blocking(move || {
            work(&this).map_err(|why| Error::other(why).with_context("the index's file"))
        })
        .await
    }
}
