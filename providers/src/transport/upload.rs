//! A request as reqwest takes it, with a body that is written piece by piece.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::HeaderMap;
use http_body::{Frame, SizeHint};
use reqwest::{Method, Request, Url};
use tokio::sync::oneshot::Sender;

use crate::encode::Body;

/// `begins` is told when a connection has begun to send the body. If nobody listens to it by then,
/// the rest is not sent.
pub(super) fn request(
    url: &Url,
    headers: &HeaderMap,
    body: Body,
    begins: Option<Sender<()>>,
) -> Request {
    let mut post = Request::new(Method::POST, url.clone());
    *post.headers_mut() = headers.clone();
    *post.body_mut() = Some(reqwest::Body::wrap(Pieces { body, begins, rest: None }));
    post
}

struct Pieces {
    body: Body,
    begins: Option<Sender<()>>,
    /// The second half of the first piece.
    rest: Option<Bytes>,
}

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let piece = match self.rest.take() {
            Some(_) if self.begins.take().is_some_and(|begins| begins.send(()).is_err()) => {
                return Poll::Ready(Some(Err(io::Error::other("the request was withdrawn"))));
            }
            Some(rest) => Some(rest),
            None => self.body.next_piece().map(|mut piece| {
                // hyper takes one piece of a request that is still queued, but never a second.
                self.rest = self.begins.is_some().then(|| piece.split_off(piece.len() / 2));
                piece
            }),
        };
        Poll::Ready(piece.map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.remaining() == 0 && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(
            (self.body.remaining() + self.rest.as_ref().map_or(0, Bytes::len)) as u64,
        )
    }
}
