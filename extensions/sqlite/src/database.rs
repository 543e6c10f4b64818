//! The thread that has the connection. It does jobs in order, and commits all that are waiting at
//! once, so that concurrent runs share each flush to disk.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use amphi_core::hook::Protected;
use amphi_core::{Error, ErrorKind, Result};
use amphi_store::Watchers;
use rusqlite::Connection;
use tokio::sync::oneshot;

use crate::owners::{self, Owners};
use crate::session_cache::SessionCache;
use crate::session_locks::FileLocks;
use crate::{Attempt, row};

/// Keeps one commit from holding the file for long.
const MOST_JOBS: usize = 256;

/// SQLite cannot call when another process writes, so whoever listens is told by looking this often.
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Hands over a job's result, once it is known whether the commit succeeded.
type Reply = Box<dyn FnOnce(&Result<()>)>;

type Work = Box<dyn FnOnce(Result<&Connection>) -> Reply + Send>;

struct Job {
    writes: bool,
    work: Work,
}

pub struct Database {
    pub path: PathBuf,
    pub owners: Arc<Owners>,
    pub watchers: Watchers,
    pub session_locks: FileLocks,
    pub session_cache: Arc<SessionCache>,
    _protected: Protected,
    worker: Option<(Sender<Job>, JoinHandle<()>)>,
}

impl Database {
    pub fn start(db: Connection, path: PathBuf) -> Attempt<Self> {
        let (jobs, queue) = channel();
        let thread = std::thread::Builder::new().name("amphi-sqlite".into());
        let (owners, watchers) =
            (Arc::new(Owners::new(crate::beside(&path, owners::SUFFIX))), Watchers::default());
        let lookout = Lookout {
            owner: owners.name().into(),
            watchers: watchers.clone(),
            version: None,
            last: Instant::now(),
        };
        let thread = thread.spawn(move || serve(&db, &queue, lookout))?;
        let session_locks = FileLocks::new(crate::beside(&path, owners::SUFFIX).join("sessions"));
        let ends = ["", "-wal", "-shm", "-journal", &format!("{}/", owners::SUFFIX)];
        let (session_cache, _protected) =
            (Arc::default(), Protected::new(ends.map(|end| crate::beside(&path, end))));
        Ok(Self {
            path,
            owners,
            watchers,
            session_locks,
            session_cache,
            _protected,
            worker: Some((jobs, thread)),
        })
    }

    pub fn read<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Attempt<T> + Send + 'static,
    {
        self.queue(false, work)
    }

    /// `work` happens whole or not at all, even if the future is dropped.
    pub fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Attempt<T> + Send + 'static,
    {
        self.queue(true, work)
    }

    fn queue<T, F>(&self, writes: bool, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&Connection) -> Attempt<T> + Send + 'static,
    {
        let (reply, result) = oneshot::channel();
        let work = Box::new(move |db: Result<&Connection>| -> Reply {
            let done = db.and_then(|db| whole(db, work).map_err(failure));
            Box::new(|committed| {
                let _ = reply.send(done.and_then(|value| committed.clone().map(|()| value)));
            })
        });
        if let Some((jobs, _)) = &self.worker {
            let _ = jobs.send(Job { writes, work });
        }
        async { result.await.unwrap_or_else(|_| Err(failure("the store's thread has ended"))) }
    }
}

/// Waits for the jobs that are queued, so that a process may exit right after.
impl Drop for Database {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

/// Notices what other processes write.
struct Lookout {
    owner: String,
    watchers: Watchers,
    version: Option<i64>,
    last: Instant,
}

impl Lookout {
    fn look(&mut self, db: &Connection) -> Attempt<()> {
        self.last = Instant::now();
        let version =
            Some(db.prepare_cached("PRAGMA data_version")?.query_row([], |row| row.get(0))?);
        if version != self.version {
            for run in row::select(
                db,
                "WHERE owner = ? AND (has_input OR cancel IS NOT NULL)",
                [&self.owner],
            )? {
                self.watchers.tell(run.id, run.state.news());
            }
            self.watchers.changed(None);
        }
        self.version = version;
        Ok(())
    }

    /// Looks while it waits. `None` once the store is closed.
    fn next_job(&mut self, db: &Connection, queue: &Receiver<Job>) -> Option<Job> {
        while self.watchers.is_heard() {
            if self.last.elapsed() >= LOOK_EVERY {
                // After a failure the version is still the old one, so the next look tries again.
                let _ = self.look(db);
            }
            match queue.recv_timeout(LOOK_EVERY.saturating_sub(self.last.elapsed())) {
                Err(RecvTimeoutError::Timeout) => {}
                received => return received.ok(),
            }
        }
        queue.recv().ok()
    }
}

fn serve(db: &Connection, queue: &Receiver<Job>, mut lookout: Lookout) {
    while let Some(first) = lookout.next_job(db, queue) {
        let jobs: Vec<_> = [first].into_iter().chain(queue.try_iter()).take(MOST_JOBS).collect();
        let writes = jobs.iter().any(|job| job.writes);
        let begun = run(db, if writes { "BEGIN IMMEDIATE" } else { "BEGIN" }).map_err(failure);
        // A full disk can end the transaction early, and no later job may then slip through.
        let open = || match begun.clone() {
            Ok(()) if db.is_autocommit() => Err(failure("a write to the store has just failed")),
            begun => begun.map(|()| db),
        };
        let replies: Vec<_> = jobs.into_iter().map(|job| (job.work)(open())).collect();
        let committed = open().and_then(|db| run(db, "COMMIT").map_err(failure));
        if !db.is_autocommit() {
            let _ = run(db, "ROLLBACK");
        }
        replies.into_iter().for_each(|reply| reply(&committed));
    }
}

fn whole<T>(db: &Connection, work: impl FnOnce(&Connection) -> Attempt<T>) -> Attempt<T> {
    run(db, "SAVEPOINT job")?;
    let done = work(db);
    let undone = if done.is_err() { run(db, "ROLLBACK TO job") } else { Ok(()) };
    let released = undone.and_then(|()| run(db, "RELEASE job"));
    done.and_then(|value| Ok(released.map(|()| value)?))
}

fn run(db: &Connection, sql: &str) -> rusqlite::Result<()> {
    db.prepare_cached(sql)?.execute([]).map(drop)
}

fn failure(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    match Error::other(why) {
        error if error.kind() == ErrorKind::Other => error.with_kind(ErrorKind::Journal),
        error => error,
    }
}
