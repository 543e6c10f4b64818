//! Sessions, a row for each message, so that a save writes only what is new.

use amphi_core::session::SessionLock;
use amphi_core::{Result, RunId, Session, SessionStore};
use rusqlite::{Connection, OptionalExtension, params};

use crate::Store;
use crate::session_cache::Cached;

impl SessionStore for Store {
    async fn load(&self, id: &str) -> Result<Session> {
        let (id, cache) = (id.to_owned(), self.0.session_cache.clone());
        let loaded = self.0.read(move |db| {
            let Some((_, head)) = row_of(db, &id)? else { return Ok(Session::default()) };
            let mut session: Session = serde_json::from_str(&head)?;
            let mut cached = cache.take(&id, &head).unwrap_or(Cached { head, ..Cached::default() });
            let mut rest = db.prepare_cached("SELECT message FROM messages WHERE session = ? AND position >= ? ORDER BY position")?;
            let mut rows = rest.query(params![id, i64::try_from(cached.messages.len())?])?;
            while let Some(row) = rows.next()? {
                let json = row.get_ref(0)?.as_str()?;
                cached.push(serde_json::from_str(json)?, json);
            }
            session.messages = cached.messages.clone();
            cache.put(id, cached);
            Ok(session)
        });
        loaded.await
    }

    async fn save(&self, id: &str, mut session: Session, unchanged: usize) -> Result<bool> {
        let (id, cache) = (id.to_owned(), self.0.session_cache.clone());
        let saved = self.0.write(move |db| {
            let (version, before) = row_of(db, &id)?.unwrap_or_default();
            if version.cast_unsigned() != session.version {
                return Ok(false);
            }
            session.version += 1;
            let messages = std::mem::take(&mut session.messages);
            let mut head = serde_json::to_value(&session)?;
            // A session that was removed and begun again could otherwise get a row that a cache knows.
            head["stamp"] = RunId::random().to_string().into();
            let head = head.to_string();
            db.prepare_cached(
                "INSERT INTO sessions (id, version, head) VALUES (?1, ?2, ?3)
                 ON CONFLICT (id) DO UPDATE SET version = ?2, head = ?3",
            )?
            .execute(params![id, version + 1, head])?;
            db.prepare_cached("DELETE FROM messages WHERE session = ? AND position >= ?")?
                .execute(params![id, i64::try_from(unchanged)?])?;
            let mut add = db.prepare_cached("INSERT INTO messages VALUES (?, ?, ?)")?;
            for (position, message) in (0_i64..).zip(&messages).skip(unchanged) {
                add.execute(params![id, position, serde_json::to_string(message)?])?;
            }
            if let Some(mut cached) = cache.take(&id, &before) {
                cached.messages.truncate(unchanged);
                cached.ends.truncate(unchanged);
                cache.put(id, Cached { head, ..cached });
            }
            Ok(true)
        });
        saved.await
    }

    async fn lock(&self, id: &str) -> Result<SessionLock> {
        self.0.session_locks.lock(id).await
    }
}

/// A session's version, and all of it but its messages as JSON.
fn row_of(db: &Connection, id: &str) -> rusqlite::Result<Option<(i64, String)>> {
    db.prepare_cached("SELECT version, head FROM sessions WHERE id = ?")?
        .query_row([id], |row| row.try_into())
        .optional()
}

impl Store {
    /// Forgets a session. False if there was none.
    pub async fn remove_session(&self, id: &str) -> Result<bool> {
        self.0.session_cache.take(id, "");
        let id = id.to_owned();
        self.0.write(move |db| Ok(db.execute("DELETE FROM sessions WHERE id = ?", [id])? > 0)).await
    }
}
