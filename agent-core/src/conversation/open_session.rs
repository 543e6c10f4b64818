//! One run's hold on its session.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::session_store::{DynSessionStore, SessionLock, SessionLocks, SessionStore};
use crate::engine::{RunContext, Scope};
use crate::values::platform::timeout;
use crate::values::{
    Error, ErrorKind, MaybeSend, MaybeSync, Message, Result, Session, Summary, maybe_sync,
};

/// An agent's store, and a queue for its own runs, in case the store has no locks.
pub(crate) struct Sessions {
    pick: Box<Pick>,
    /// Whether runs may get different stores, in which one id means different sessions.
    varies: bool,
    queue: SessionLocks,
}

type Pick = maybe_sync!(Fn(&RunContext) -> Result<Arc<dyn DynSessionStore>>);

impl Sessions {
    pub fn new(store: impl SessionStore) -> Arc<Self> {
        let store: Arc<dyn DynSessionStore> = Arc::new(store);
        let pick = Box::new(move |_: &RunContext| Ok(store.clone()));
        Arc::new(Self { pick, varies: false, queue: SessionLocks::default() })
    }

    pub fn for_each_run<S: SessionStore>(
        pick: impl Fn(&RunContext) -> Result<S> + MaybeSend + MaybeSync + 'static,
    ) -> Arc<Self> {
        let pick = Box::new(move |run: &RunContext| Ok(Arc::new(pick(run)?) as _));
        Arc::new(Self { pick, varies: true, queue: SessionLocks::default() })
    }
}

pub(super) struct OpenSession {
    store: Arc<dyn DynSessionStore>,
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
        let store = (sessions.pick)(&at.run)
            .map_err(|why| why.with_context("picking the session's store"))?;
        let tenant = at.run.tenant().filter(|_| sessions.varies);
        let place = tenant.map_or(id.into(), |tenant| Cow::Owned(format!("{tenant:?} {id}")));
        let locking = async { Ok([store.lock(id).await?, sessions.queue.lock(&place).await]) };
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
        let (_locks, mut stored) =
            (locks.map_err(loading)?, store.load(id).await.map_err(loading)?);
        if let Some(tenant) = at.run.tenant()
            && stored.tenant.get_or_insert_with(|| tenant.into()) != tenant
        {
            let why =
                format!("session `{id}` is another tenant's: put the tenant in a session's id");
            return Err(Error::new(ErrorKind::Config, why));
        }
        Ok(Self { store, id: id.to_owned(), stored, _locks })
    }

    pub async fn save(
        &mut self,
        messages: Vec<Message>,
        summary: Option<Summary>,
        data: Value,
    ) -> Result<()> {
        let Self { store, id, stored, .. } = self;
        let unchanged =
            stored.messages.iter().zip(&messages).take_while(|(before, now)| before == now).count();
        (stored.messages, stored.summary, stored.data) = (messages, summary, data);
        let saved = store.save(id, stored.clone(), unchanged).await;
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
