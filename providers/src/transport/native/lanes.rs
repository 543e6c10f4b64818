//! As many HTTP/2 connections to one server as its open requests need.
//!
//! A reqwest client puts every request on one connection, where those past the server's limit wait
//! for others to end. So the pool has a client, a *lane*, for each hundred requests. reqwest does
//! not tell a server's limit: a request that a lane refuses or leaves waiting goes over HTTP/1.1.

use std::error::Error as _;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use amphi_core::platform::{Instant, sleep, timeout};
use futures_util::future::{Either, select};
use h2::Reason;
use http::{HeaderMap, Version, header::HOST};
use reqwest::{Client, Request, Response, Result, Url};
use tokio::sync::{Mutex as Gate, OwnedMutexGuard, oneshot};

use super::connections::Settings;
use super::upload::request;
use crate::encode::Body;

/// RFC 9113 asks servers to allow no fewer.
const STREAMS: usize = 100;
/// How much of a reply may arrive unread. A connection has room for every stream's, so that a
/// consumer that pauses holds up no other.
const STREAM_WINDOW: u32 = 1 << 20;
/// A silent connection is tested this often, or retries would go back to one that has died.
const PING: Duration = Duration::from_secs(30);
/// How long a request waits for another to open their connection, and then to be taken by it.
const PATIENCE: Duration = Duration::from_secs(1);
/// How long HTTP/2 is left alone after a server had no room for a request.
const REST: Duration = Duration::from_mins(10);

pub(crate) struct Pool {
    settings: Settings,
    state: Mutex<State>,
    /// Whether the server chose HTTP/1.1, in which one lane serves any number of requests.
    is_http1: AtomicBool,
}

struct State {
    lanes: Vec<Arc<Lane>>,
    http1: Option<Client>,
    rests_until: Option<Instant>,
}

/// Each open request holds a reference to its lane, and that is how they are counted.
struct Lane {
    client: Client,
    /// Held by a request that may have to connect, so that a burst makes one handshake.
    opening: Arc<Gate<()>>,
}

enum Route {
    /// The only request of its lane.
    First(Arc<Lane>, OwnedMutexGuard<()>),
    Beside(Arc<Lane>),
    Http1(Client),
}

impl Lane {
    fn new(settings: &Settings) -> Result<Arc<Self>> {
        let builder = settings.builder()?.http2_initial_stream_window_size(STREAM_WINDOW);
        let builder = builder.http2_initial_connection_window_size(STREAM_WINDOW * STREAMS as u32);
        let builder = builder.http2_keep_alive_interval(PING).http2_keep_alive_timeout(PING);
        Ok(Arc::new(Self { client: builder.build()?, opening: Arc::default() }))
    }
}

impl Pool {
    pub(super) fn new(settings: Settings) -> Result<Self> {
        let state = State { lanes: vec![Lane::new(&settings)?], http1: None, rests_until: None };
        Ok(Self { settings, state: Mutex::new(state), is_http1: false.into() })
    }

    pub async fn post(&self, url: &Url, headers: &HeaderMap, body: Body) -> Result<Response> {
        // HTTP/2 has no such header, and a server may refuse one that differs from the URL.
        let route =
            if headers.contains_key(HOST) { Route::Http1(self.http1()?) } else { self.route()? };
        let (lane, opening) = match route {
            Route::First(lane, opening) => (lane, Some(opening)),
            Route::Beside(lane) => (lane, None),
            Route::Http1(client) => return client.execute(request(url, headers, body, None)).await,
        };
        let (begins, begun) = oneshot::channel();
        let post = request(url, headers, body.clone(), Some(begins));
        match self.try_on(&lane, opening, post, begun).await? {
            Some(mut response) => {
                self.is_http1.store(response.version() != Version::HTTP_2, Relaxed);
                response.extensions_mut().insert(lane);
                Ok(response)
            }
            None => {
                drop(lane);
                self.http1()?.execute(request(url, headers, body, None)).await
            }
        }
    }

    /// `None` says that the server has done nothing with the request, which can be sent again.
    async fn try_on(
        &self,
        lane: &Lane,
        opening: Option<OwnedMutexGuard<()>>,
        post: Request,
        mut begun: oneshot::Receiver<()>,
    ) -> Result<Option<Response>> {
        let may_queue = opening.is_none() && !self.is_http1.load(Relaxed);
        if may_queue && timeout(PATIENCE, lane.opening.lock()).await.is_none() {
            return Ok(None);
        }
        let mut sending = pin!(lane.client.execute(post));
        let patience = pin!(sleep(if may_queue { PATIENCE } else { Duration::MAX }));
        let (early, heard) = match select(&mut sending, select(&mut begun, patience)).await {
            Either::Left((outcome, _)) => (Some(outcome), None),
            Either::Right((Either::Left((begun, _)), _)) => (None, Some(begun.is_ok())),
            Either::Right((Either::Right(_), _)) => (None, None),
        };
        drop(opening);
        // From here on the body cannot begin, so the server never gets it twice.
        begun.close();
        let has_begun = heard.unwrap_or_else(|| begun.try_recv().is_ok());
        let outcome = match early {
            Some(outcome) => outcome,
            None if has_begun || heard.is_some() => sending.await,
            None => return Ok(self.rest()),
        };
        let Err(error) = outcome else { return outcome.map(Some) };
        match turned_away(&error) {
            Some(Reason::REFUSED_STREAM) => Ok(self.rest()),
            None if has_begun || error.is_connect() => Err(error),
            _ => Ok(None),
        }
    }

    fn route(&self) -> Result<Route> {
        let mut state = self.state();
        if state.rests_until.is_some_and(|end| Instant::now() < end) {
            drop(state);
            return self.http1().map(Route::Http1);
        }
        let open = |lane: &Arc<Lane>| Arc::strong_count(lane) - 1;
        let has_room = |lane: &&Arc<Lane>| open(lane) < STREAMS || self.is_http1.load(Relaxed);
        let lane = match state.lanes.iter().find(has_room) {
            Some(lane) => lane,
            None => state.lanes.push_mut(Lane::new(&self.settings)?),
        };
        let opening = (open(lane) == 0).then(|| lane.opening.clone().try_lock_owned().ok());
        Ok(match opening.flatten() {
            Some(opening) => Route::First(lane.clone(), opening),
            None => Route::Beside(lane.clone()),
        })
    }

    fn http1(&self) -> Result<Client> {
        match &mut self.state().http1 {
            Some(client) => Ok(client.clone()),
            none => Ok(none.insert(self.settings.http1()?).clone()),
        }
    }

    fn rest(&self) -> Option<Response> {
        self.state().rests_until = Some(Instant::now() + REST);
        None
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Why the server did not process a request: it had no room, or was closing the connection in good
/// order. See RFC 9113, section 8.7.
fn turned_away(error: &reqwest::Error) -> Option<Reason> {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let error = causes.find_map(|cause| cause.downcast_ref::<h2::Error>())?;
    error.reason().filter(|reason| match *reason {
        Reason::REFUSED_STREAM => error.is_remote(),
        Reason::NO_ERROR => error.is_remote() && error.is_go_away(),
        _ => false,
    })
}
