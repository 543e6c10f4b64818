//! One run's hold on its session.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::session_store::{DynSessionStore, SessionLock, SessionLocks, SessionStore};
use crate::engine::Scope;
use crate::values::platform::timeout;
use crate::values::{Error, ErrorKind, Message, Result, Session, Summary};

/// An agent's store, and a queue for its own runs, in case the store has no locks.
pub(crate) struct Sessions {
    store: Box<dyn DynSessionStore>,
    queue: SessionLocks,
}

impl Sessions {
    pub fn new(store: impl SessionStore) -> Arc<Self> {
        Arc::new(Self { store: Box::new(store), queue: SessionLocks::default() })
    }
}

pub(super) struct OpenSession {
    sessions: Arc<Sessions>,
    id: String,
    /// The session as the store has it.
    pub stored: Session,
    _locks: [SessionLock; 2],
}

impl OpenSession {
    /// Waits for the session's turn, no longer than `patience`, and then loads it.
    pub async fn open(
        at: &Scope,
        sessions: Arc<Sessions>,
        id: &str,
        patience: Duration,
    ) -> Result<Self> {
        let is_held_around =
            at.run.lineage().skip(1).any(|outer| outer.session_id.as_deref() == Some(id));
        let patience = if is_held_around { Duration::from_secs(1) } else { patience };
        let locking = async { Ok([sessions.store.lock(id).await?, sessions.queue.lock(id).await]) };
        // The holder may be a part of this very run that waits for a person.
        let log = at.run.log().filter(|_| at.run.frame.parent.is_some());
        log.inspect(|log| log.park(&at.path, true));
        let locks: Option<Result<_>> = timeout(patience, locking).await;
        log.inspect(|log| log.park(&at.path, false));
        let locks = locks.ok_or_else(|| match is_held_around {
            true => Error::new(
                ErrorKind::Config,
                format!("a nested agent cannot use session `{id}`, which the run around it holds"),
            ),
            false => Error::new(
                ErrorKind::Conflict,
                format!("another run still has session `{id}` after {patience:?}"),
            ),
        })?;
        let loading = |error: Error| error.with_context(format_args!("loading session `{id}`"));
        let (_locks, stored) =
            (locks.map_err(loading)?, sessions.store.load(id).await.map_err(loading)?);
        Ok(Self { sessions, id: id.to_owned(), stored, _locks })
    }

    pub async fn save(
        &mut self,
        messages: Vec<Message>,
        summary: Option<Summary>,
        data: Value,
    ) -> Result<()> {
        let Self { sessions, id, stored, .. } = self;
        let unchanged =
            stored.messages.iter().zip(&messages).take_while(|(before, now)| before == now).count();
        (stored.messages, stored.summary, stored.data) = (messages, summary, data);
        let saved = sessions.store.save(id, stored.clone(), unchanged).await;
        if !saved.map_err(|error| error.with_context(format_args!("saving session `{id}`")))? {
            let why = format!(
                "another run changed session `{id}`, so this run's messages were not saved; they are in this error"
            );
            return Err(Error::new(ErrorKind::Conflict, why));
        }
        stored.version += 1;
        Ok(())
    }
}
