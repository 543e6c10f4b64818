//! Reading a reply's body, a burst at a time.
//!
//! Over HTTP/1.1 hyper hands over one chunk for each trip through the scheduler, even if it has
//! already read many more. Waking a whole run for each is what a busy server would spend most of its
//! time on, so a small task collects such a burst. Chunks that arrive one by one are read directly.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use reqwest::{Response, Version};
use tokio::runtime::{Handle, Id};
use tokio::sync::Semaphore;

const MOST_CHUNKS_AHEAD: usize = 64;
const MOST_BYTES_AHEAD: usize = 64 << 10;
/// How many chunks are read directly after a look for a burst has found none.
const CHUNKS_BETWEEN_LOOKS: u8 = 16;
/// Few enough for their connections to stay in the processor's cache.
const BURSTS_AT_ONCE: usize = 32;

/// `Ok(None)` is the end of the body.
type Chunk = reqwest::Result<Option<Bytes>>;

pub(crate) struct Chunks {
    /// It is away while a burst is collected.
    response: Option<Response>,
    ahead: VecDeque<Chunk>,
    until_look: u8,
}

impl Chunks {
    pub fn new(mut response: Response) -> Self {
        // The headers would keep the connection's read buffer from being reused.
        *response.headers_mut() = Default::default();
        Self { response: Some(response), ahead: VecDeque::new(), until_look: 0 }
    }

    /// The next chunk, if it takes no waiting.
    pub fn arrived(&mut self) -> Option<Chunk> {
        self.ahead.pop_front()
    }

    /// If this future is dropped unfinished, the body may end there.
    pub async fn next(&mut self) -> Chunk {
        if self.ahead.is_empty()
            && self.until_look == 0
            && let Some(response) = self.response.take_if(|it| it.version() != Version::HTTP_2)
        {
            let runtime = Handle::current();
            let task = runtime.spawn(burst(response, turns(runtime.id())));
            // It fails only as the runtime shuts down, which is a body that was cut short.
            let Ok((response, ahead)) = task.await else { return Ok(None) };
            self.until_look = if ahead.len() > 1 { 0 } else { CHUNKS_BETWEEN_LOOKS };
            (self.response, self.ahead) = (Some(response), ahead);
        }
        match (self.ahead.pop_front(), &mut self.response) {
            (Some(chunk), _) => chunk,
            (None, Some(response)) => {
                self.until_look = self.until_look.saturating_sub(1);
                response.chunk().await
            }
            (None, None) => Ok(None),
        }
    }
}

/// Takes chunks for as long as each comes within one trip through the scheduler. It waits for
/// neither the network nor the consumer, so it cannot keep its turn from others.
async fn burst(mut response: Response, turns: Arc<Semaphore>) -> (Response, VecDeque<Chunk>) {
    let _turn = turns.acquire().await;
    let (mut ahead, mut bytes, mut has_yielded) = (VecDeque::with_capacity(16), 0, false);
    std::future::poll_fn(|cx| {
        match pin!(response.chunk()).poll(cx) {
            Poll::Ready(chunk) => {
                let length = chunk.as_ref().ok().and_then(Option::as_ref).map(Bytes::len);
                bytes += length.unwrap_or(0);
                ahead.push_back(chunk);
                if length.is_none() || bytes >= MOST_BYTES_AHEAD || ahead.len() == MOST_CHUNKS_AHEAD
                {
                    return Poll::Ready(());
                }
            }
            Poll::Pending if has_yielded => return Poll::Ready(()),
            Poll::Pending => {}
        }
        has_yielded = true;
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
    (response, ahead)
}

/// Never shared between runtimes, one of which may stand still while its tasks hold turns.
fn turns(runtime: Id) -> Arc<Semaphore> {
    thread_local!(static TURNS: RefCell<Option<(Id, Arc<Semaphore>)>> = const { RefCell::new(None) });
    TURNS.with_borrow_mut(|turns| {
        turns.take_if(|(owner, _)| *owner != runtime);
        turns.get_or_insert_with(|| (runtime, Arc::new(Semaphore::new(BURSTS_AT_ONCE)))).1.clone()
    })
}
