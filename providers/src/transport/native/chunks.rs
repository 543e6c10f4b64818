//! A reply's body, whichever connection it comes over.

use std::error::Error as StdError;
use std::task::{Poll, Waker};

use amphi_core::{Error, ErrorKind, Result};
use bytes::Bytes;

/// `Ok(None)` is the end of the body.
pub(super) type Chunk = Result<Option<Bytes>>;

pub(super) trait Source: Send {
    fn poll_chunk(&mut self, waker: &Waker) -> Poll<Chunk>;

    /// Polls for a task that is about to wait.
    fn poll_or_wait(&mut self, waker: &Waker) -> Poll<Chunk> {
        self.poll_chunk(waker)
    }
}

pub(crate) struct Chunks(Box<dyn Source>);

impl Chunks {
    pub(super) fn new(source: impl Source + 'static) -> Self {
        Self(Box::new(source))
    }

    /// The next chunk, if it takes no waiting.
    pub fn arrived(&mut self) -> Option<Chunk> {
        match self.0.poll_chunk(Waker::noop()) {
            Poll::Ready(chunk) => Some(chunk),
            Poll::Pending => None,
        }
    }

    pub fn next(&mut self) -> impl Future<Output = Chunk> {
        std::future::poll_fn(|cx| self.0.poll_or_wait(cx.waker()))
    }
}

pub(super) fn broken(why: impl Into<Box<dyn StdError + Send + Sync>>) -> Error {
    Error::other(why).with_kind(ErrorKind::Transport)
}
