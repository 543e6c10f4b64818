//! One HTTP/2 connection, which many requests share.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use amphi_core::Result;
use amphi_core::platform::{sleep, timeout};
use futures_util::future::select;
use h2::client::{Builder, SendRequest};
use h2::{Ping, Reason, RecvStream, SendStream};
use http::{Request, Response};

use super::chunks::{Chunk, Source, broken};
use super::connect::Socket;
use crate::encode::Body;

/// No connection carries more requests, so that one lost packet or socket does not stall too many.
pub(super) const MOST_STREAMS: usize = 100;
/// How much of a reply may arrive unread. A connection has room for every stream's, so that a
/// consumer that pauses holds up no other.
const STREAM_WINDOW: u32 = 1 << 20;
const MOST_HEAD_BYTES: u32 = 128 << 10;
/// A connection whose replies are all silent is tested this often, or retries would go back to one that has died.
const PING: Duration = Duration::from_secs(30);

/// Whether a chunk has come since the last look. Each open request holds a reference to it.
type Heard = Arc<AtomicBool>;

/// It closes once this and its replies are dropped.
pub(super) struct Connection {
    sender: SendRequest<Body>,
    heard: Heard,
}

pub(super) struct Driver {
    connection: h2::client::Connection<Box<dyn Socket>, Body>,
    heard: Heard,
}

/// What became of a request. Only one that is answered was processed: see RFC 9113, section 8.7.
pub(super) enum Sent {
    Answered(Response<Reply>),
    /// The server had no room for it.
    Refused,
    /// The connection takes no more requests.
    Closing,
}

impl Connection {
    /// Waits for the server to say how many requests it takes. `None` if it closes instead.
    pub async fn over(socket: Box<dyn Socket>) -> Result<Option<(Self, Driver)>> {
        let mut builder = Builder::new();
        builder
            .initial_max_send_streams(0)
            .enable_push(false)
            .max_header_list_size(MOST_HEAD_BYTES);
        builder.initial_window_size(STREAM_WINDOW);
        builder.initial_connection_window_size(STREAM_WINDOW * MOST_STREAMS as u32);
        let (sender, mut connection) = builder.handshake(socket).await.map_err(broken)?;
        let is_open = std::future::poll_fn(|cx| match Pin::new(&mut connection).poll(cx) {
            Poll::Pending if connection.max_concurrent_send_streams() > 0 => Poll::Ready(Ok(true)),
            closed => closed.map_ok(|()| false),
        });
        let (is_open, heard) = (is_open.await.map_err(broken)?, Heard::default());
        Ok(is_open.then(|| (Self { sender, heard: heard.clone() }, Driver { connection, heard })))
    }

    /// How many requests it carries at once.
    pub fn streams(&self) -> usize {
        self.sender.current_max_send_streams().min(MOST_STREAMS)
    }

    pub async fn send(&self, head: Request<()>, body: Body) -> Result<Sent> {
        let Ok((reply, mut upload)) = self.sender.clone().send_request(head, false) else {
            return Ok(Sent::Closing);
        };
        // If the stream has ended already, the reply says why.
        let _ = upload.send_data(body, true);
        let heard = self.heard.clone();
        let why = match reply.await {
            Ok(response) => {
                return Ok(Sent::Answered(response.map(|body| Reply { body, upload, heard })));
            }
            Err(why) => why,
        };
        match why.reason().filter(|_| why.is_remote()) {
            Some(Reason::REFUSED_STREAM) => Ok(Sent::Refused),
            Some(Reason::NO_ERROR) if why.is_go_away() => Ok(Sent::Closing),
            _ => Err(broken(why)),
        }
    }
}

impl Driver {
    /// Reads and writes until the connection closes, or is silent and leaves a ping unanswered.
    pub async fn run(self) {
        let Self { mut connection, heard } = self;
        let Some(mut pings) = connection.ping_pong() else { return };
        let until_dead = pin!(async {
            loop {
                sleep(PING).await;
                // The other two references are the driver's and the connection's.
                let has_requests = Arc::strong_count(&heard) > 2;
                if heard.swap(false, Relaxed) || !has_requests {
                    continue;
                }
                let mut pong = pin!(pings.ping(Ping::opaque()));
                while timeout(PING, &mut pong).await.is_none() {
                    if !heard.swap(false, Relaxed) {
                        return;
                    }
                }
            }
        });
        select(connection, until_dead).await;
    }
}

pub(super) struct Reply {
    body: RecvStream,
    upload: SendStream<Body>,
    heard: Heard,
}

impl Source for Reply {
    fn poll_chunk(&mut self, waker: &Waker) -> Poll<Chunk> {
        let chunk = ready!(self.body.poll_data(&mut Context::from_waker(waker)));
        let chunk = chunk.transpose().map_err(broken)?;
        if let Some(chunk) = &chunk {
            self.heard.store(true, Relaxed);
            // It fails only for a stream that has ended, which the next poll tells.
            let _ = self.body.flow_control().release_capacity(chunk.len());
        }
        Poll::Ready(Ok(chunk))
    }
}

/// A server may answer before it has read the request, whose rest would keep the stream open. A
/// stream that has ended both ways is left alone.
impl Drop for Reply {
    fn drop(&mut self) {
        self.upload.send_reset(Reason::CANCEL);
    }
}
