//! HTTP/1.1, with a connection for each open request.
//!
//! hyper's connection is a future that usually gets a task, and hands over one chunk for each trip
//! through the scheduler. Here whoever reads the reply polls it, so no chunk crosses a task.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker, ready};

use amphi_core::Result;
use amphi_core::platform::Instant;
use http::{Request, Response};
use http_body::Body as _;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;

use super::chunks::{Chunk, Chunks, Source, broken};
use super::connect::{LONGEST_IDLE, Protocol, Server, Socket};
use crate::encode::Body;
use crate::sync::lock;

/// The most that is read at once, and so the largest head of a reply.
const BUFFER_BYTES: usize = 128 << 10;
/// After a burst, the connections beyond these are closed with their buffers.
const MOST_IDLE: usize = 1000;

type Driver = http1::Connection<TokioIo<Box<dyn Socket>>, Full<Body>>;

pub(super) struct Connection {
    sender: SendRequest<Full<Body>>,
    /// `None` once it has closed.
    driver: Option<Box<Driver>>,
}

impl Connection {
    pub async fn over(socket: Box<dyn Socket>) -> Result<Self> {
        let opening =
            http1::Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(socket));
        let (sender, driver) = opening.await.map_err(broken)?;
        Ok(Self { sender, driver: Some(Box::new(driver)) })
    }

    /// Reads and writes what it can. An error goes to the request or the body that it ends.
    fn drive(&mut self, waker: &Waker) {
        self.driver
            .take_if(|driver| Pin::new(driver).poll(&mut Context::from_waker(waker)).is_ready());
    }

    fn can_send(&mut self) -> bool {
        self.drive(Waker::noop());
        self.sender.is_ready()
    }
}

/// The connections to one server that wait for a request, oldest first.
#[derive(Default)]
pub(super) struct Idle(Mutex<Vec<(Connection, Instant)>>);

impl Idle {
    pub fn keep(&self, mut connection: Connection) {
        if connection.can_send() {
            let mut idle = lock(&self.0);
            if idle.len() < MOST_IDLE {
                idle.push((connection, Instant::now()));
            }
        }
    }

    fn take(&self) -> Option<Connection> {
        let (connection, since) = lock(&self.0).pop()?;
        (since.elapsed() < LONGEST_IDLE).then_some(connection)
    }

    /// Drops those that are old or that the server has closed, and says whether any are left.
    pub fn sweep(&self) -> bool {
        let mut idle = lock(&self.0);
        idle.retain_mut(|(connection, since)| {
            since.elapsed() < LONGEST_IDLE && connection.can_send()
        });
        !idle.is_empty()
    }
}

pub(super) async fn send(
    server: &Server,
    idle: &Arc<Idle>,
    mut request: Request<Full<Body>>,
) -> Result<Response<Chunks>> {
    loop {
        let (mut connection, is_new) = match idle.take() {
            Some(connection) => (connection, false),
            None => (Box::pin(open(server)).await?, true),
        };
        let mut sending = pin!(connection.sender.try_send_request(request));
        let outcome = std::future::poll_fn(|cx| {
            connection.drive(cx.waker());
            sending.as_mut().poll(cx)
        });
        match outcome.await {
            Ok(response) => {
                let (connection, idle) = (Some(connection), idle.clone());
                return Ok(response.map(|body| Chunks::new(Reply { body, connection, idle })));
            }
            // hyper gives a request back if the connection had closed before any of it was written.
            Err(mut failure) => match failure.take_message() {
                Some(unsent) if !is_new => request = unsent,
                _ => return Err(broken(failure.into_error())),
            },
        }
    }
}

async fn open(server: &Server) -> Result<Connection> {
    let (socket, _) = server.in_time(server.connect(Protocol::Http1)).await?;
    Connection::over(socket).await
}

/// Dropping it before the body's end closes the connection, which stops the model.
struct Reply {
    body: Incoming,
    connection: Option<Connection>,
    idle: Arc<Idle>,
}

impl Source for Reply {
    fn poll_chunk(&mut self, waker: &Waker) -> Poll<Chunk> {
        let Some(connection) = &mut self.connection else { return Poll::Ready(Ok(None)) };
        connection.drive(waker);
        // Only the connection fills the body, so the body needs to wake nobody.
        let frame = Pin::new(&mut self.body).poll_frame(&mut Context::from_waker(Waker::noop()));
        let frame = ready!(frame).transpose().map_err(broken)?;
        if let Some(connection) = self.connection.take_if(|_| frame.is_none()) {
            self.idle.keep(connection);
        }
        Poll::Ready(Ok(frame.map(|frame| frame.into_data().unwrap_or_default())))
    }

    /// Taking a chunk wakes the waker that last drove the connection. So that a task does not wake
    /// itself, its own is used only once no chunk is ready.
    fn poll_or_wait(&mut self, waker: &Waker) -> Poll<Chunk> {
        match self.poll_chunk(Waker::noop()) {
            Poll::Pending => self.poll_chunk(waker),
            chunk => chunk,
        }
    }
}
