//! Keeping a session with a server: signing in, and starting again when it ends.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result};
use rmcp::model::{ClientRequest, ServerResult};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::failure::Challenge;
use super::remote::Remote;
use super::session::Session;
use super::transport::Route;
use crate::lock;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A request waits this long for the next start, and otherwise fails at once.
const MOST_WAIT: Duration = Duration::from_secs(4);
/// For one request: once for a token, and once for more scopes.
const MOST_SIGN_INS: usize = 2;

pub struct Link {
    pub remote: Remote,
    pub time_to_connect: Duration,
    /// Counts the reasons to list the tools again.
    pub tool_changes: watch::Sender<u64>,
    route: Route,
    state: Mutex<State>,
    /// Held while a session opens, so that there is only ever one child.
    opening: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    session: Option<Arc<Session>>,
    /// The starts since the server last answered a call, and when the latest was.
    starts: Option<(u32, Instant)>,
    is_closed: bool,
}

impl Link {
    pub fn new(route: Route, remote: Remote, time_to_connect: Duration) -> Arc<Self> {
        let (tool_changes, state, opening) = Default::default();
        Arc::new(Self { remote, time_to_connect, tool_changes, route, state, opening })
    }

    /// The latest session, which may have ended.
    pub fn latest(&self) -> Option<Arc<Session>> {
        lock(&self.state).session.clone()
    }

    /// An open session, for which the server is started if need be.
    pub async fn session(&self) -> Result<Arc<Session>> {
        let _opening = self.opening.lock().await;
        if let Some(session) = self.latest().filter(|session| !session.has_ended()) {
            return Ok(session);
        }
        self.wait_to_start().await?;
        let open = || {
            self.within(
                self.time_to_connect,
                Session::open(&self.route, &self.remote, &self.tool_changes),
            )
        };
        let session = Arc::new(self.signed_in(open).await?);
        let mut state = lock(&self.state);
        if state.is_closed {
            return Err(closed());
        }
        // What has started again may be another version.
        if state.session.replace(session.clone()).is_some() {
            self.tool_changes.send_modify(|count| *count += 1);
        }
        Ok(session)
    }

    async fn wait_to_start(&self) -> Result<()> {
        let (starts, is_closed) = {
            let state = lock(&self.state);
            (state.starts.filter(|(_, at)| at.elapsed() < 2 * LONGEST_PAUSE), state.is_closed)
        };
        if is_closed {
            return Err(closed());
        }
        let mut count = 0;
        if let Some((earlier, at)) = starts {
            let next = at + LONGEST_PAUSE.min(FIRST_PAUSE * 2_u32.pow(earlier.min(16) - 1));
            let left = next.saturating_duration_since(Instant::now());
            if left > MOST_WAIT {
                let why = format!(
                    "it has ended {earlier} times in a row, and can be started again in {} s",
                    left.as_secs() + 1
                );
                return Err(Error::new(ErrorKind::Transport, why).with_retry_after(left));
            }
            sleep_until(next).await;
            count = earlier;
        }
        lock(&self.state).starts = Some((count.saturating_add(1), Instant::now()));
        Ok(())
    }

    /// Notes that the server works, so that it is started at once if it ends.
    pub fn has_answered(&self) {
        lock(&self.state).starts = None;
    }

    /// Sends a request that changes nothing, and waits for up to `limit`.
    pub async fn read(&self, request: ClientRequest, limit: Duration) -> Result<ServerResult> {
        let session = self.session().await?;
        self.signed_in(|| self.within(limit, session.request(request.clone()))).await
    }

    /// Signs in and tries again while `attempt` is refused for want of a token.
    pub async fn signed_in<T, F>(&self, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        if let Some(login) = &self.remote.login {
            for _ in 0..MOST_SIGN_INS {
                let count = login.count();
                match attempt().await {
                    Err(error) => match error.downcast_ref() {
                        Some(Challenge(header)) => login.sign_in(header, count).await?,
                        None => return Err(error),
                    },
                    answered => return answered,
                }
            }
        }
        attempt().await
    }

    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let late = |_| Error::new(ErrorKind::Transport, format!("no answer in {limit:?}"));
        timeout(limit, work).await.map_err(late)?
    }

    pub async fn close(&self) {
        lock(&self.state).is_closed = true;
        if let Some(session) = self.latest() {
            session.close().await;
        }
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Transport, "the connection is closed")
}
