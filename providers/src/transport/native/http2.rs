//! One HTTP/2 connection, which many requests share.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use amphi_core::Result;
use amphi_core::platform::{sleep, timeout};
use futures_util::future::select;
use h2::client::{Builder, SendRequest};
use h2::{Ping, Reason, RecvStream};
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
/// A connection is tested this often, or retries would go back to one that has died.
const PING: Duration = Duration::from_secs(30);

type Driver = h2::client::Connection<Box<dyn Socket>, Body>;

/// It closes once this and its replies are dropped.
pub(super) struct Connection(SendRequest<Body>);

impl Connection {
    /// Waits for the server to say how many requests it takes. Give the driver to [`run`].
    pub async fn over(socket: Box<dyn Socket>) -> Result<(Self, Driver)> {
        let mut builder = Builder::new();
        builder
            .initial_max_send_streams(0)
            .enable_push(false)
            .max_header_list_size(MOST_HEAD_BYTES);
        builder.initial_window_size(STREAM_WINDOW);
        builder.initial_connection_window_size(STREAM_WINDOW * MOST_STREAMS as u32);
        let (sender, mut driver) = builder.handshake(socket).await.map_err(broken)?;
        std::future::poll_fn(|cx| match Pin::new(&mut driver).poll(cx).map_err(broken)? {
            Poll::Ready(()) => Poll::Ready(Err(broken("the server closed the connection"))),
            Poll::Pending if driver.max_concurrent_send_streams() == 0 => Poll::Pending,
            Poll::Pending => Poll::Ready(Ok(())),
        })
        .await?;
        Ok((Self(sender), driver))
    }

    /// How many requests it carries at once.
    pub fn streams(&self) -> usize {
        self.0.current_max_send_streams().min(MOST_STREAMS)
    }

    /// `None` says that the server has done nothing with the request, which can be sent again.
    pub async fn send(
        &self,
        head: Request<()>,
        body: Body,
    ) -> Result<Option<Response<RecvStream>>> {
        let Ok((reply, mut upload)) = self.0.clone().send_request(head, false) else {
            return Ok(None);
        };
        // If the stream has ended already, the reply says why.
        let _ = upload.send_data(body, true);
        match reply.await {
            Err(why) if is_unprocessed(&why) => Ok(None),
            reply => reply.map(Some).map_err(broken),
        }
    }
}

/// Reads and writes until the connection closes, or leaves a ping unanswered.
pub(super) async fn run(mut driver: Driver) {
    let Some(mut pings) = driver.ping_pong() else { return };
    let is_alive = pin!(async {
        sleep(PING).await;
        while let Some(Ok(_)) = timeout(PING, pings.ping(Ping::opaque())).await {
            sleep(PING).await;
        }
    });
    select(driver, is_alive).await;
}

/// The server had no room, or was closing the connection in good order. See RFC 9113, section 8.7.
fn is_unprocessed(error: &h2::Error) -> bool {
    match error.reason().filter(|_| error.is_remote()) {
        Some(Reason::REFUSED_STREAM) => true,
        Some(Reason::NO_ERROR) => error.is_go_away(),
        _ => false,
    }
}

/// A body, and what it holds for as long as it is open.
pub(super) struct Reply<T>(pub RecvStream, pub T);

impl<T: Send> Source for Reply<T> {
    fn poll_chunk(&mut self, waker: &Waker) -> Poll<Chunk> {
        let cx = &mut Context::from_waker(waker);
        let chunk = ready!(self.0.poll_data(cx)).transpose().map_err(broken)?;
        if let Some(chunk) = &chunk {
            // It fails only for a stream that has ended, which the next poll tells.
            let _ = self.0.flow_control().release_capacity(chunk.len());
        }
        Poll::Ready(Ok(chunk))
    }
}
