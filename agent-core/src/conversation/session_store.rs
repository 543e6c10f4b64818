//! Where sessions are kept, and how runs take turns on one.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OwnedMutexGuard;

use crate::values::{BoxFuture, MaybeSend, MaybeSync, Message, Result, Session, lock, object_safe};

/// Keeps sessions by id.
///
/// ```
/// # use amphi_core::{MemoryStore, Result, Session, SessionStore};
/// /// Keeps one tenant's sessions apart from the others'.
/// struct Tenant(String, MemoryStore);
///
/// impl SessionStore for Tenant {
///     async fn load(&self, id: &str) -> Result<Session> {
///         self.1.load(&format!("{}/{id}", self.0)).await
///     }
///
///     async fn save(&self, id: &str, session: Session, unchanged: usize) -> Result<bool> {
///         self.1.save(&format!("{}/{id}", self.0), session, unchanged).await
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait SessionStore: MaybeSend + MaybeSync + 'static {
    /// The session, or a default one if there is none yet.
    fn load<'a>(&'a self, id: &'a str) -> impl Future<Output = Result<Session>> + MaybeSend;

    /// Stores `session` with its version raised by one, if the stored version is still
    /// `session.version`, and otherwise changes nothing and gives `false`. The first
    /// `unchanged` messages are already stored.
    fn save<'a>(
        &'a self,
        id: &'a str,
        session: Session,
        unchanged: usize,
    ) -> impl Future<Output = Result<bool>> + MaybeSend;

    /// Waits until no other run, in any process, has the session's lock, and takes it. A process
    /// that dies must lose its locks. Without this method only the runs of one agent take turns.
    fn lock<'a>(&'a self, id: &'a str) -> impl Future<Output = Result<SessionLock>> + MaybeSend {
        async { Ok(SessionLock::new(())) }
    }
}

object_safe!(DynSessionStore for SessionStore {
    fn load(id: &'a str) -> Result<Session>;
    fn save(id: &'a str, session: Session, unchanged: usize) -> Result<bool>;
    fn lock(id: &'a str) -> Result<SessionLock>;
});

/// One run's turn on a session, which ends when this is dropped.
pub struct SessionLock(#[expect(dead_code, reason = "for its `Drop`")] Box<dyn Any + Send + Sync>);

impl SessionLock {
    /// Holds whatever frees the session when it is dropped.
    pub fn new(guard: impl Any + Send + Sync) -> Self {
        Self(Box::new(guard))
    }
}

/// Locks for the sessions of one process, given out in the order that they were asked for.
#[derive(Clone, Default)]
pub struct SessionLocks(Arc<Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>>);

impl SessionLocks {
    /// Waits for the lock of this id.
    pub async fn lock(&self, id: &str) -> SessionLock {
        struct Place(SessionLocks, String, Option<OwnedMutexGuard<()>>);
        impl Drop for Place {
            fn drop(&mut self) {
                self.2 = None;
                let mut queues = lock(&self.0.0);
                if queues.get(&self.1).is_some_and(|queue| Arc::strong_count(queue) == 1) {
                    queues.remove(&self.1);
                }
            }
        }
        let mut place = Place(self.clone(), id.to_owned(), None);
        let queue = lock(&self.0).entry(id.to_owned()).or_default().clone();
        place.2 = Some(queue.lock_owned().await);
        SessionLock::new(place)
    }
}

/// Sessions that last as long as the process. Clones share them.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<HashMap<String, Session>>>, SessionLocks);

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        Self::default()
    }

    /// A copy of a session.
    pub fn get(&self, id: &str) -> Option<Session> {
        lock(&self.0).get(id).cloned()
    }

    /// Forgets a session.
    pub fn remove(&self, id: &str) -> Option<Session> {
        lock(&self.0).remove(id)
    }
}

impl SessionStore for MemoryStore {
    async fn load(&self, id: &str) -> Result<Session> {
        Ok(self.get(id).unwrap_or_default())
    }

    async fn save(&self, id: &str, mut session: Session, _: usize) -> Result<bool> {
        let mut sessions = lock(&self.0);
        let is_current = sessions.get(id).map_or(0, |stored| stored.version) == session.version;
        if is_current {
            session.version += 1;
            sessions.insert(id.to_owned(), session);
        }
        Ok(is_current)
    }

    async fn lock(&self, id: &str) -> Result<SessionLock> {
        Ok(self.1.lock(id).await)
    }
}

/// A store that only reads, for an application that keeps the history itself.
pub(crate) struct HistoryLoader<F>(pub F);

impl<F, Fut> SessionStore for HistoryLoader<F>
where
    F: Fn(String) -> Fut + MaybeSend + MaybeSync + 'static,
    Fut: Future<Output = Result<Vec<Message>>> + MaybeSend,
{
    async fn load(&self, id: &str) -> Result<Session> {
        let mut session = Session::default();
        session.messages = (self.0)(id.to_owned()).await?;
        Ok(session)
    }

    async fn save(&self, _: &str, _: Session, _: usize) -> Result<bool> {
        Ok(true)
    }
}
