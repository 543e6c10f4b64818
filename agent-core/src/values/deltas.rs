//! A reply while it is still arriving.

use std::time::Duration;

use super::error::Error;
use super::platform::{BoxFuture, MaybeSend};
use super::price::SharedPrices;
use super::provider_tool::ProviderToolKind;
use super::response::Usage;

/// A piece of a reply, borrowed from the provider's buffer.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More readable reasoning.
    Reasoning(&'a str),
    /// A call begins.
    Call {
        /// Its position among the reply's calls.
        index: usize,
        /// The tool's name.
        name: &'a str,
    },
    /// The id of a call that has begun. With it, a read-only call can start as soon as its
    /// arguments are complete.
    CallId {
        /// The call's position among the reply's calls.
        index: usize,
        /// It is empty if the provider gives none.
        id: &'a str,
    },
    /// More of a call's arguments.
    Arguments {
        /// The call's position among the reply's calls.
        index: usize,
        /// A fragment of JSON text.
        text: &'a str,
    },
    /// The provider has used a tool of its own.
    ProviderTool {
        /// Which one.
        kind: ProviderToolKind,
        /// The query, the URL or the code.
        input: &'a str,
    },
    /// The tokens that the provider has reported so far. They count if the reply is cut short.
    Usage(Usage),
    /// The request failed, and will be sent again.
    Retry {
        /// How many attempts have failed.
        attempt: u32,
        /// The wait before the next one.
        delay: Duration,
        /// Why the last one failed.
        error: &'a Error,
    },
}

/// Takes the pieces of a reply.
pub(crate) trait Receiver: MaybeSend {
    fn receive(&mut self, delta: Delta<'_>);

    /// Says whose prices the usage that follows has.
    fn price_with(&mut self, _: &SharedPrices) {}

    /// What to wait for before reading on, if the consumer is far behind.
    fn backlog(&mut self) -> Option<BoxFuture<'_, ()>> {
        None
    }
}

impl<F: FnMut(Delta<'_>) + MaybeSend> Receiver for F {
    fn receive(&mut self, delta: Delta<'_>) {
        self(delta);
    }
}

/// Where a [`Provider`](crate::Provider) sends a reply's pieces.
pub struct Deltas<'a> {
    pub(super) receiver: &'a mut dyn Receiver,
    pub(super) has_fallback: bool,
    /// Whether anybody sees the pieces.
    is_seen: bool,
    started: bool,
}

impl<'a> Deltas<'a> {
    pub(crate) fn new(receiver: &'a mut dyn Receiver, is_seen: bool) -> Self {
        Self { receiver, has_fallback: false, is_seen, started: false }
    }

    /// Hands one piece to the consumer. Empty pieces are dropped.
    pub fn send(&mut self, delta: Delta<'_>) {
        match delta {
            Delta::Text("") | Delta::Reasoning("") | Delta::Arguments { text: "", .. } => return,
            Delta::Retry { .. } | Delta::Usage(_) => {}
            _ => self.started = true,
        }
        self.receiver.receive(delta);
    }

    /// Whether the consumer has seen part of a reply, which a retry would repeat. It never has
    /// in a run that is awaited with no listeners.
    pub fn started(&self) -> bool {
        self.started && self.is_seen
    }

    /// Whether another model is asked if this one is down or limited, so that it should not retry.
    pub fn has_fallback(&self) -> bool {
        self.has_fallback
    }

    /// Waits while the consumer is far behind. Call it between reads.
    pub async fn keep_pace(&mut self) {
        if let Some(backlog) = self.receiver.backlog() {
            backlog.await;
        }
    }
}
