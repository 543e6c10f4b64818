//! Driving a run, and handing its events to the consumer and the listeners.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use futures_util::stream::{FusedStream, Stream, StreamExt};

use super::outcome::Outcome;
use crate::engine::{Next, RunHandle, Sink, StopReason};
use crate::values::platform;
use crate::values::{BoxFuture, Event, MaybeSend, Result, RunId};

/// A run's events. Awaiting the stream itself finishes the run and gives its [`Outcome`], and
/// dropping it stops the run.
///
/// ```
/// # use amphi_core::{Agent, Event, Outcome, Result};
/// # async fn example(agent: Agent) -> Result<Outcome> {
/// let mut events = agent.run("Hello.").stream();
/// while let Some(event) = events.next().await {
///     if let Event::TextDelta { text, .. } = event {
///         print!("{text}");
///     }
/// }
/// events.await
/// # }
/// ```
#[must_use = "a run advances only while it is polled"]
pub struct RunStream<T: MaybeSend + 'static = String> {
    id: RunId,
    work: Option<BoxFuture<'static, Result<Outcome<T>>>>,
    result: Option<Box<Result<Outcome<T>>>>,
    sink: Arc<Sink>,
    waker: Waker,
    handle: RunHandle,
    /// Whether dropping it should still take it to its end, for its hooks, session and listeners.
    needs_ending: bool,
    started: bool,
}

impl<T: MaybeSend> RunStream<T> {
    pub(crate) fn new(
        id: RunId,
        handle: RunHandle,
        sink: Arc<Sink>,
        work: BoxFuture<'static, Result<Outcome<T>>>,
    ) -> Self {
        let (work, waker) = (Some(work), sink.waker());
        Self { id, work, result: None, waker, sink, handle, needs_ending: true, started: false }
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.id
    }

    /// A handle that cancels the run, or sends it a message.
    pub fn handle(&self) -> RunHandle {
        self.handle.clone()
    }

    /// The next event, or `None` after the last.
    #[expect(clippy::should_implement_trait, reason = "`StreamExt::next`, without the import")]
    pub fn next(&mut self) -> futures_util::stream::Next<'_, Self> {
        StreamExt::next(self)
    }

    /// Polls the run with the caller's waker, or else with the sink's.
    fn poll_run(&mut self, cx: Option<&mut Context<'_>>) -> Poll<()> {
        let Some(work) = &mut self.work else { return Poll::Ready(()) };
        self.started = true;
        let waker = cx.as_ref().map_or(&self.waker, |cx| cx.waker());
        let result = ready!(work.as_mut().poll(&mut Context::from_waker(waker)));
        (self.work, self.result) = (None, Some(Box::new(result)));
        Poll::Ready(())
    }

    fn drain(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while ready!(self.poll_next_unpin(cx)).is_some() {}
        Poll::Ready(())
    }
}

impl<T: MaybeSend> Stream for RunStream<T> {
    type Item = Event;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Event>> {
        let this = &mut *self;
        if !this.sink.is_observed() {
            let polled = this.poll_run(Some(cx));
            // A nested agent may have brought listeners of its own.
            if !this.sink.is_observed() {
                return polled.map(|()| None);
            }
        }
        let mut has_polled = false;
        loop {
            match this.sink.next(cx.waker()) {
                Next::Hear(event) => {
                    this.sink
                        .listeners
                        .notify(&event)
                        .unwrap_or_else(|panic| this.handle.fail(panic));
                    return Poll::Ready(Some(event));
                }
                _ if this.work.is_none() => return Poll::Ready(None),
                Next::PollRun if !has_polled => {
                    has_polled = true;
                    let _ = this.poll_run(None);
                }
                // The run has woken itself, to let other tasks have a turn.
                Next::PollRun => {
                    this.waker.wake_by_ref();
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Next::Sleep => return Poll::Pending,
            }
        }
    }
}

impl<T: MaybeSend> FusedStream for RunStream<T> {
    fn is_terminated(&self) -> bool {
        self.work.is_none() && self.sink.is_empty()
    }
}

impl<T: MaybeSend> Drop for RunStream<T> {
    fn drop(&mut self) {
        if self.is_terminated() {
            return;
        }
        self.handle.0.stop.request(StopReason::Dropped);
        if !(self.started && self.needs_ending && platform::can_spawn()) {
            return self.handle.0.inbox.close();
        }
        // The ending hooks may have to wait, which `drop` cannot. Most runs end in this one poll.
        let mut rest = Self {
            id: self.id,
            work: self.work.take(),
            result: None,
            sink: self.sink.clone(),
            waker: self.waker.clone(),
            handle: self.handle.clone(),
            needs_ending: false,
            started: true,
        };
        if std::thread::panicking()
            || rest.drain(&mut Context::from_waker(Waker::noop())).is_pending()
        {
            platform::spawn(std::future::poll_fn(move |cx| rest.drain(cx)));
        }
    }
}

impl<T: MaybeSend> IntoFuture for RunStream<T> {
    type Output = Result<Outcome<T>>;
    type IntoFuture = RunFuture<T>;

    fn into_future(self) -> RunFuture<T> {
        RunFuture(self)
    }
}

/// A run that is being awaited.
#[must_use = "a run advances only while it is polled"]
pub struct RunFuture<T: MaybeSend + 'static = String>(RunStream<T>);

impl<T: MaybeSend> Future for RunFuture<T> {
    type Output = Result<Outcome<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        ready!(self.0.drain(cx));
        Poll::Ready(*self.0.result.take().expect("a run is not polled after its end"))
    }
}
