//! Opening the file: its privacy, its version and its tables.

use std::fs::{self, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE;
use rusqlite::{Connection, ErrorCode, OpenFlags, TransactionBehavior};

use crate::Attempt;

/// A kind of file.
pub struct Format {
    /// Its application id, which starts with `Amp`.
    pub mark: [u8; 4],
    pub name: &'static str,
    /// Each takes a file to the next version.
    pub migrations: &'static [&'static str],
}

pub const STORE: Format = Format { mark: *b"Amph", name: "a store", migrations: &[TABLES, QUEUE] };

/// How long another process may keep the file locked.
const PATIENCE: Duration = Duration::from_secs(60);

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
pub fn open(path: &Path, format: &Format) -> Attempt<(Connection, PathBuf)> {
    // Closing any handle of a file drops the locks that this process's connections have on it.
    static CREATING: Mutex<()> = Mutex::new(());
    let creating = CREATING.lock().unwrap_or_else(PoisonError::into_inner);
    match private().create_new(true).open(path) {
        Err(why) if why.kind() != io::ErrorKind::AlreadyExists => return Err(why.into()),
        file => drop(file),
    }
    drop(creating);
    let path = fs::canonicalize(path)?;
    let mut db = connect(&path)?;
    // Closing would otherwise fold a stranger's log into their file.
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let found = version(&db, format)?;
    db.set_db_config(SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    db.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON")?;
    if found == 0 {
        // An empty file that was there already may be open to others.
        #[cfg(unix)]
        fs::set_permissions(&path, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        use_log(&db)?;
    }
    if found < format.migrations.len() {
        let setup = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for migration in &format.migrations[version(&setup, format)?..] {
            setup.execute_batch(migration)?;
        }
        setup.pragma_update(None, "application_id", i32::from_be_bytes(format.mark))?;
        setup.pragma_update(None, "user_version", format.migrations.len() as i32)?;
        setup.commit()?;
    }
    Ok((db, path))
}

/// A connection to a file that is there.
pub fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(path, flags)?;
    db.busy_timeout(PATIENCE)?;
    db.set_prepared_statement_cache_capacity(64);
    Ok(db)
}

/// Options that write a file, and make it for its owner alone.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// 0 for a blank file. Fails unless it is that, or of a version of `format` that this release can read.
fn version(db: &Connection, format: &Format) -> Attempt<usize> {
    let marks = "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
                 FROM pragma_application_id, pragma_user_version";
    let (mark, found, tables) = db.query_row(marks, [], |row| <(i32, i32, i64)>::try_from(row))?;
    let (name, latest) = (format.name, format.migrations.len() as i32);
    match mark.to_be_bytes() {
        [0, 0, 0, 0] if found == 0 && tables == 0 => Ok(0),
        mark if mark == format.mark && (1..=latest).contains(&found) => Ok(found.try_into()?),
        mark if mark == format.mark => Err(format!(
            "it is {name} of version {found}, and this release of Amphi reads version {latest}"
        )
        .into()),
        [b'A', b'm', b'p', _] => {
            Err(format!("it is another of Amphi's files, and {name} needs one of its own").into())
        }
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
