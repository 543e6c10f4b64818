//! Work that must be finished even though its caller was dropped.

use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use crate::values::{BoxFuture, lock};

/// One agent's unfinished clean-up. It goes on beside the body, and is awaited before the end.
#[derive(Default)]
pub(crate) struct Cleanup(Mutex<Vec<BoxFuture<'static, ()>>>);

impl Cleanup {
    /// Starts `work` now, from a `Drop`.
    pub fn defer(&self, mut work: BoxFuture<'static, ()>) {
        let cx = &mut Context::from_waker(Waker::noop());
        if std::thread::panicking() || work.as_mut().poll(cx).is_pending() {
            lock(&self.0).push(work);
        }
    }

    /// Ready once nothing is left.
    pub fn poll(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut unfinished = Vec::new();
        // The lock is not held during a poll, which may defer more.
        while let Some(mut work) = { lock(&self.0).pop() } {
            if work.as_mut().poll(cx).is_pending() {
                unfinished.push(work);
            }
        }
        if unfinished.is_empty() {
            return Poll::Ready(());
        }
        lock(&self.0).append(&mut unfinished);
        Poll::Pending
    }

    /// Runs `work` to its end, even if the returned future is dropped.
    pub async fn uninterrupted<T: 'static>(&self, work: BoxFuture<'static, T>) -> T {
        struct Unfinished<'a, T: 'static>(&'a Cleanup, Option<BoxFuture<'static, T>>);
        impl<T> Drop for Unfinished<'_, T> {
            fn drop(&mut self) {
                if let Some(work) = self.1.take() {
                    self.0.defer(Box::pin(async { drop(work.await) }));
                }
            }
        }
        let mut unfinished = Unfinished(self, Some(work));
        std::future::poll_fn(|cx| {
            // Taken out while it is polled, so that one that panics is not polled again.
            let mut work = unfinished.1.take().expect("not polled after its end");
            let polled = work.as_mut().poll(cx);
            unfinished.1 = polled.is_pending().then_some(work);
            polled
        })
        .await
    }
}
