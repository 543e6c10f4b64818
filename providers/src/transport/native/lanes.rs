//! As many HTTP/2 connections to one server as its open requests need.
//!
//! A *lane* is a connection from the moment that it is asked for. Requests take their places on it
//! while it opens, so a burst opens few connections, and all of them at once.

use std::sync::{Arc, Mutex};

use amphi_core::Result;
use amphi_core::platform::Instant;
use http::{Request, Response};
use tokio::sync::SetOnce;
use tokio::task::JoinHandle;

use super::chunks::Chunks;
use super::connect::{LONGEST_IDLE, Protocol, Server};
use super::http1::{self, Idle};
use super::http2::{self, Connection, MOST_STREAMS, Reply};
use crate::encode::Body;
use crate::sync::lock;

/// After this many lanes had no room for a request, it goes over HTTP/1.1.
const MOST_TRIES: usize = 3;

pub(super) struct Lanes(Mutex<State>);

struct State {
    /// With the time at which each was last seen in use.
    lanes: Vec<(Arc<Lane>, Instant)>,
    /// How many requests the server last allowed on a connection. It is 0 if it chose HTTP/1.1.
    streams: usize,
}

/// Each open request holds a reference to its lane, and that is how they are counted.
struct Lane {
    /// `None` if the server chose HTTP/1.1.
    opened: Arc<SetOnce<Result<Option<Connection>>>>,
    task: JoinHandle<()>,
}

impl Lane {
    /// A task opens it, so that a request that is dropped or left unpolled holds up no other.
    fn open(server: Server, idle: Arc<Idle>) -> Self {
        let opened = Arc::new(SetOnce::new());
        let outcome = opened.clone();
        let task = tokio::spawn(async move {
            let opening = server.in_time(async {
                match server.connect(Protocol::Http2).await? {
                    (socket, Protocol::Http2) => Connection::over(socket).await.map(Some),
                    (socket, Protocol::Http1) => {
                        idle.keep(http1::Connection::over(socket).await?);
                        Ok(None)
                    }
                }
            });
            let (connection, driver) = match opening.await.map(Option::unzip) {
                Ok((connection, driver)) => (Ok(connection), driver),
                Err(why) => (Err(why), None),
            };
            let _ = outcome.set(connection);
            // Or the connection would stay open after its lane is dropped.
            drop(outcome);
            if let Some(driver) = driver {
                http2::run(driver).await;
            }
        });
        Self { opened, task }
    }

    /// Its open requests, while the list of lanes holds it too.
    fn requests(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1
    }
}

impl Default for Lanes {
    fn default() -> Self {
        Self(Mutex::new(State { lanes: Vec::new(), streams: MOST_STREAMS }))
    }
}

impl Lanes {
    /// `None` says that the request has not been processed, and should go over HTTP/1.1.
    pub async fn send(
        &self,
        server: &Server,
        idle: &Arc<Idle>,
        head: impl Fn() -> Request<()>,
        body: &Body,
    ) -> Result<Option<Response<Chunks>>> {
        for _ in 0..MOST_TRIES {
            let Some(lane) = self.take_place(server, idle) else { break };
            let connection = lane.opened.wait().await.as_ref().map_err(Clone::clone)?;
            let streams = connection.as_ref().map(|connection| connection.streams());
            // A server may pause one connection with a limit of 0, and still serve others.
            lock(&self.0).streams = streams.map_or(0, |streams| streams.max(1));
            let has_room = streams.is_some_and(|streams| lane.requests() <= streams);
            match connection {
                Some(connection) if has_room => {
                    if let Some(response) = connection.send(head(), body.clone()).await? {
                        return Ok(Some(response.map(|body| Chunks::new(Reply(body, lane)))));
                    }
                }
                Some(_) if streams != Some(0) => continue,
                _ => {}
            }
            lock(&self.0).lanes.retain(|(other, _)| !Arc::ptr_eq(other, &lane));
        }
        Ok(None)
    }

    fn take_place(&self, server: &Server, idle: &Arc<Idle>) -> Option<Arc<Lane>> {
        let state = &mut *lock(&self.0);
        let streams = Some(state.streams).filter(|streams| *streams > 0)?;
        let now = state.sweep();
        if let Some((lane, used)) =
            state.lanes.iter_mut().find(|(lane, _)| lane.requests() < streams)
        {
            *used = now;
            return Some(lane.clone());
        }
        let lane = Arc::new(Lane::open(server.clone(), idle.clone()));
        state.lanes.push((lane.clone(), now));
        Some(lane)
    }

    /// Drops those that are old or closed, and says whether any are left.
    pub fn sweep(&self) -> bool {
        let mut state = lock(&self.0);
        state.sweep();
        !state.lanes.is_empty()
    }
}

impl State {
    /// Gives the time.
    fn sweep(&mut self) -> Instant {
        let now = Instant::now();
        self.lanes.retain_mut(|(lane, used)| {
            if lane.requests() > 0 {
                *used = now;
            }
            !lane.task.is_finished() && now - *used < LONGEST_IDLE
        });
        now
    }
}
