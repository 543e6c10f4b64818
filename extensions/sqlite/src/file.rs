//! Opening the file: its privacy, its version and its tables.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::Attempt;

const APPLICATION_ID: i32 = i32::from_be_bytes(*b"Amph");
const VERSION: i32 = MIGRATIONS.len() as i32;

/// How long another process may keep the file locked.
const PATIENCE: Duration = Duration::from_secs(60);

/// Each takes a file to the next version.
const MIGRATIONS: [&str; 2] = [TABLES, QUEUE];

const TABLES: &str = "
CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    detail TEXT,
    started_ms INTEGER NOT NULL,
    updated_ms INTEGER NOT NULL,
    owner TEXT,
    claim TEXT
) STRICT;
CREATE TABLE steps (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    path TEXT NOT NULL,
    wait TEXT,
    entry TEXT NOT NULL,
    PRIMARY KEY (run, path)
) STRICT;
CREATE UNIQUE INDEX waits ON steps (wait) WHERE wait IS NOT NULL;
CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    version INTEGER NOT NULL,
    head TEXT NOT NULL
) STRICT;
CREATE TABLE messages (
    session TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (session, position)
) STRICT;";

const QUEUE: &str = "
ALTER TABLE runs ADD agent TEXT;
ALTER TABLE runs ADD session TEXT;
ALTER TABLE runs ADD tenant TEXT;
ALTER TABLE runs ADD due_ms INTEGER;
ALTER TABLE runs ADD has_input INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD cancel TEXT;
ALTER TABLE runs ADD failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD progress INTEGER NOT NULL DEFAULT 0;
UPDATE runs SET (agent, session) = (
    SELECT entry ->> '$.signature.name', entry ->> '$.stage.finished.session'
    FROM steps WHERE run = key AND path = '[]' AND json_valid(entry)
);
UPDATE runs SET due_ms = updated_ms WHERE status = 'running' OR status = 'suspended'
    AND NOT EXISTS (SELECT 1 FROM steps WHERE run = key AND wait IS NOT NULL);
CREATE INDEX due_runs ON runs (agent, due_ms) WHERE due_ms IS NOT NULL AND owner IS NULL;
CREATE INDEX owned_runs ON runs (owner) WHERE owner IS NOT NULL;
CREATE INDEX runs_by_status ON runs (status);
CREATE INDEX runs_by_agent ON runs (agent);
CREATE INDEX runs_by_session ON runs (session) WHERE session IS NOT NULL;
CREATE INDEX runs_by_tenant ON runs (tenant) WHERE tenant IS NOT NULL;
CREATE INDEX waits_by_run ON steps (run, path) WHERE wait IS NOT NULL;";

/// Gives the connection, and the path that every process knows the file by.
pub fn open(path: &Path) -> Attempt<(Connection, PathBuf)> {
    // Closing any handle of a file drops the locks that this process's connections have on it.
    static CREATING: Mutex<()> = Mutex::new(());
    let creating = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    match private().create_new(true).open(path) {
        Err(why) if why.kind() != io::ErrorKind::AlreadyExists => return Err(why.into()),
        file => drop(file),
    }
    drop(creating);
    let path = fs::canonicalize(path)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut db = Connection::open_with_flags(&path, flags)?;
    db.busy_timeout(PATIENCE)?;
    db.set_prepared_statement_cache_capacity(64);
    // Closing would otherwise fold a stranger's log into their file.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let found = version(&db)?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")?;
    if found == 0 {
        // An empty file that was there already may be open to others.
        #[cfg(unix)]
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        use_log(&db)?;
    }
    if found < MIGRATIONS.len() {
        let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for migration in &MIGRATIONS[version(&setup)?..] {
            setup.execute_batch(migration)?;
        }
        setup.pragma_update(None, "application_id", APPLICATION_ID)?;
        setup.pragma_update(None, "user_version", VERSION)?;
        setup.commit()?;
    }
    Ok((db, path))
}

/// Options that write a file, and make it for its owner alone.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// 0 for a blank file. Fails unless it is that, or a store that this release can read.
fn version(db: &Connection) -> Attempt<usize> {
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    match db.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row))? {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, found @ 1..=VERSION, _) => Ok(found.try_into()?),
        (APPLICATION_ID, found, _) => Err(format!(
            "it is a store of version {found}, and this release of Amphi reads version {VERSION}"
        )
        .into()),
        _ => Err("it is another program's database".into()),
    }
}

/// SQLite does not wait for the lock that this change needs, if others are making it too.
fn use_log(db: &Connection) -> rusqlite::Result<()> {
    let began = Instant::now();
    loop {
        match db.execute_batch("PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL") {
            Err(why)
                if why.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && began.elapsed() < PATIENCE =>
            {
                std::thread::sleep(Duration::from_millis(5));
            }
            done => return done,
        }
    }
}
