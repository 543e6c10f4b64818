//! Sessions, a row for each message, so that a save writes only what is new.

use amphi_core::session::SessionLock;
use amphi_core::{Result, Session, SessionStore};

use crate::Store;
use crate::database::{Values, column};
use crate::row::signed;
use crate::text::escape;

const LOAD: &str = "
SELECT head, ARRAY(SELECT message FROM {schema}.messages WHERE session = hash ORDER BY position) AS messages
FROM {schema}.sessions WHERE hash = {hash of $1}";

/// `$2` is the version that was loaded, and `$4` the position of the first message in `$5`.
const SAVE: &str = "
WITH created AS (
    INSERT INTO {schema}.sessions (hash, id, version, head) SELECT {hash of $1}, $1, 1, $3 WHERE $2::bigint = 0
    ON CONFLICT DO NOTHING RETURNING hash
), updated AS (
    UPDATE {schema}.sessions SET version = version + 1, head = $3
    WHERE hash = {hash of $1} AND version = $2 RETURNING hash
), saved AS (
    TABLE created UNION ALL TABLE updated
), added AS (
    INSERT INTO {schema}.messages (session, position, message)
    SELECT hash, $4::bigint + number - 1, message
    FROM saved, unnest($5::text[]) WITH ORDINALITY AS given (message, number)
    ON CONFLICT (session, position) DO UPDATE SET message = excluded.message
), dropped AS (
    DELETE FROM {schema}.messages WHERE session = (TABLE saved) AND position >= $4 + cardinality($5)
)
TABLE saved";

impl SessionStore for Store {
    async fn load(&self, id: &str) -> Result<Session> {
        let Some(row) = self.0.db.query(LOAD, &[&escape(id)]).await?.pop() else {
            return Ok(Session::default());
        };
        let mut session: Session = serde_json::from_str(column(&row, "head")?)?;
        let messages = column::<Vec<&str>>(&row, "messages")?.into_iter().map(serde_json::from_str);
        session.messages = messages.collect::<Result<_, _>>()?;
        Ok(session)
    }

    async fn save(&self, id: &str, mut session: Session, unchanged: usize) -> Result<bool> {
        let (loaded, messages) = (signed(session.version), std::mem::take(&mut session.messages));
        session.version = session.version.saturating_add(1);
        let added = messages.iter().skip(unchanged).map(serde_json::to_string);
        let added = added.collect::<Result<Vec<_>, _>>()?;
        let head = serde_json::to_string(&session)?;
        let values: Values = &[&escape(id), &loaded, &head, &signed(unchanged), &added];
        Ok(!self.0.db.query_once(SAVE, values).await?.is_empty())
    }

    async fn lock(&self, id: &str) -> Result<SessionLock> {
        self.lock_session(id).await
    }
}

impl Store {
    /// Forgets a session. False if there was none.
    pub async fn remove_session(&self, id: &str) -> Result<bool> {
        let sql = "DELETE FROM {schema}.sessions WHERE hash = {hash of $1} RETURNING hash";
        Ok(!self.0.db.query_once(sql, &[&escape(id)]).await?.is_empty())
    }
}
