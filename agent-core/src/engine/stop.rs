//! The one way to stop work: a run, a workflow that hands over, a recovery, a tool's call.
//!
//! Whoever owns the work [watches](Stop::watch) it, and drops it once a stop is requested. Code
//! inside the work never sees an error that it could catch: it only fails to return.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::{Either, select};
use tokio::sync::SetOnce;

use crate::values::Result;

/// A request to stop, with its reason.
pub(crate) struct Stop<T> {
    reason: SetOnce<T>,
    has_exited: AtomicBool,
}

impl<T> Default for Stop<T> {
    fn default() -> Self {
        Self { reason: SetOnce::new(), has_exited: false.into() }
    }
}

impl<T: Clone> Stop<T> {
    /// The first reason holds.
    pub fn request(&self, reason: T) {
        let _ = self.reason.set(reason);
    }

    pub fn reason(&self) -> Option<&T> {
        self.reason.get()
    }

    /// Stops the work from inside it.
    pub async fn exit<Never>(&self, reason: T) -> Never {
        self.request(reason);
        self.has_exited.store(true, Relaxed);
        until_dropped().await
    }

    /// Runs `work` until it ends or a stop is requested, after which it is not polled again.
    pub async fn watch<F: Future + Unpin>(&self, work: F) -> Result<F::Output, T> {
        match select(pin!(self.reason.wait()), work).await {
            // A timeout around an exit can fire in the same poll, and let the work run on.
            Either::Right((output, _)) if !self.has_exited.load(Relaxed) => Ok(output),
            _ => Err(self.reason().expect("a stop has been requested").clone()),
        }
    }
}

/// Never returns. It is for work that whoever owns it is about to drop.
pub(crate) async fn until_dropped<Never>() -> Never {
    std::future::pending().await
}
