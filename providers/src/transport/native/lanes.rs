//! As many HTTP/2 connections to one server as its open requests need.
//!
//! A *lane* is a connection from the moment that it is asked for. Requests take their places on it
//! while it opens, so a burst opens few connections, and all of them at once.

use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use amphi_core::Result;
use amphi_core::platform::Instant;
use http::{Request, Response};
use tokio::sync::SetOnce;
use tokio::task::JoinHandle;

use super::chunks::{Chunk, Chunks, Source, broken};
use super::connect::{LONGEST_IDLE, Protocol, Server};
use super::http1::{self, Idle};
use super::http2::{Connection, Driver, MOST_STREAMS, Reply, Sent};
use crate::encode::Body;
use crate::sync::lock;

/// After this many lanes had no room for a request, it goes over HTTP/1.1.
const MOST_TRIES: usize = 3;

pub(super) struct Lanes(Mutex<State>);

struct State {
    /// With the time at which each was last seen in use.
    lanes: Vec<(Arc<Lane>, Instant)>,
    /// How many requests a lane that is opening is expected to carry. `None` if the server chose HTTP/1.1.
    streams: Option<usize>,
}

/// Each open request holds a reference to its lane, and that is how they are counted.
struct Lane {
    opened: Arc<SetOnce<Result<Opened>>>,
    task: JoinHandle<()>,
}

enum Opened {
    Http2(Connection),
    /// Its connection has joined the idle ones.
    Http1,
    Closed,
}

impl Lane {
    /// A task opens it, so that a request that is dropped or left unpolled holds up no other.
    fn open(server: Server, idle: Arc<Idle>) -> Self {
        let opened = Arc::new(SetOnce::new());
        let outcome = opened.clone();
        let task = tokio::spawn(async move {
            let (opened, driver) = match server.in_time(connect(&server, &idle)).await {
                Ok((opened, driver)) => (Ok(opened), driver),
                Err(why) => (Err(why), None),
            };
            let _ = outcome.set(opened);
            // Or the connection would stay open after its lane is dropped.
            drop(outcome);
            if let Some(driver) = driver {
                driver.run().await;
            }
        });
        Self { opened, task }
    }

    /// Its open requests, while the list of lanes holds it too.
    fn requests(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1
    }

    fn has_room(self: &Arc<Self>, expected: usize) -> bool {
        match self.opened.get() {
            None => self.requests() < expected,
            Some(Ok(Opened::Http2(connection))) => {
                // The first test saves a lock for each lane that is full.
                self.requests() < MOST_STREAMS && self.requests() < connection.streams()
            }
            Some(_) => false,
        }
    }
}

async fn connect(server: &Server, idle: &Idle) -> Result<(Opened, Option<Driver>)> {
    let (socket, protocol) = server.connect(Protocol::Http2).await?;
    if protocol == Protocol::Http1 {
        idle.keep(http1::Connection::over(socket).await?);
        return Ok((Opened::Http1, None));
    }
    Ok(match Connection::over(socket).await? {
        Some((connection, driver)) => (Opened::Http2(connection), Some(driver)),
        None => (Opened::Closed, None),
    })
}

/// A reply keeps its place for as long as it is open.
impl Source for (Reply, Arc<Lane>) {
    fn poll_chunk(&mut self, waker: &Waker) -> Poll<Chunk> {
        self.0.poll_chunk(waker)
    }
}

impl Default for Lanes {
    fn default() -> Self {
        Self(Mutex::new(State { lanes: Vec::new(), streams: Some(MOST_STREAMS) }))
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
        let mut was_refused = false;
        for _ in 0..MOST_TRIES {
            let Some(lane) = self.take_place(server, idle) else { break };
            let connection = match lane.opened.wait().await.as_ref().map_err(Clone::clone)? {
                Opened::Http2(connection) => connection,
                Opened::Closed => continue,
                Opened::Http1 => {
                    lock(&self.0).streams = None;
                    break;
                }
            };
            let streams = connection.streams();
            lock(&self.0).streams.iter_mut().for_each(|expected| *expected = streams.max(1));
            // More took their places while it opened than the server has turned out to allow.
            if lane.requests() > streams {
                continue;
            }
            match connection.send(head(), body.clone()).await? {
                Sent::Answered(response) => {
                    return Ok(Some(response.map(|reply| Chunks::new((reply, lane)))));
                }
                // It is shedding load, so the next try should wait.
                Sent::Refused if was_refused => {
                    return Err(broken("the server has no room for the request"));
                }
                Sent::Refused => was_refused = true,
                Sent::Closing => {
                    lock(&self.0).lanes.retain(|(other, _)| !Arc::ptr_eq(other, &lane))
                }
            }
        }
        Ok(None)
    }

    fn take_place(&self, server: &Server, idle: &Arc<Idle>) -> Option<Arc<Lane>> {
        let state = &mut *lock(&self.0);
        let (expected, now) = (state.streams?, Instant::now());
        state.sweep(now);
        if let Some((lane, used)) = state.lanes.iter_mut().find(|(lane, _)| lane.has_room(expected))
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
        state.sweep(Instant::now());
        !state.lanes.is_empty()
    }
}

impl State {
    fn sweep(&mut self, now: Instant) {
        self.lanes.retain_mut(|(lane, used)| {
            if lane.requests() > 0 {
                *used = now;
            }
            !lane.task.is_finished() && now - *used < LONGEST_IDLE
        });
    }
}
