//! Everything that differs between a native target and a browser: `Send` bounds, the clock,
//! threads and the terminal.

use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::future::{Either, select};

#[cfg(not(target_family = "wasm"))]
pub(crate) use imp::block_on;
pub use imp::{Instant, MaybeSend, MaybeSync, sleep};
pub(crate) use imp::{ask_terminal, can_spawn, cooperate, run_blocking, spawn};

/// A boxed future that is `Send` everywhere but in a browser.
pub type BoxFuture<'a, T> = Pin<Box<maybe_send!(Future<Output = T> + 'a)>>;

/// A part that the npm package's own wasm is never given: a journal, a session, a recovery, a
/// specialist, a guardrail, a validator, or a tool's retries or Rust types. That wasm is built with
/// `--cfg amphi_bare`, to leave their code out.
#[inline(always)]
pub(crate) fn unless_bare<T>(part: Option<T>) -> Option<T> {
    if cfg!(amphi_bare) { None } else { part }
}

/// Work that only such a part leads to. The optimiser cannot tell that an `await` is never reached.
#[cfg(not(amphi_bare))]
pub(crate) use std::convert::identity as never_bare;
#[cfg(amphi_bare)]
pub(crate) fn never_bare<F: Future>(_: F) -> impl Future<Output = F::Output> {
    std::future::poll_fn(|_| unreachable!("this build has no code for that"))
}

/// Milliseconds since the Unix epoch.
pub fn unix_millis() -> u64 {
    let elapsed = imp::SystemTime::now().duration_since(imp::UNIX_EPOCH).unwrap_or_default();
    elapsed.as_secs() * 1000 + u64::from(elapsed.subsec_millis())
}

/// Like [`unix_millis`], for timers. It follows tokio's clock, so a test that pauses that can skip days.
pub fn clock_millis() -> u64 {
    imp::clock_millis()
}

/// An async closure whose future can move between threads, which `AsyncFn` has no way to ask for.
#[doc(hidden)]
pub trait AsyncCall<Arguments, T>: MaybeSend {
    type Work: Future<Output = T> + MaybeSend;

    fn start(self, arguments: Arguments) -> Self::Work;
}

macro_rules! async_call {
    ($($arg:ident: $type:ident),*) => {
        #[diagnostic::do_not_recommend]
        impl<F, Work, $($type),*> AsyncCall<($($type,)*), Work::Output> for F
        where
            F: FnOnce($($type),*) -> Work + MaybeSend,
            Work: Future + MaybeSend,
        {
            type Work = Work;

            fn start(self, ($($arg,)*): ($($type,)*)) -> Work {
                self($($arg),*)
            }
        }
    };
}

async_call!(first: A);
async_call!(first: A, second: B);
async_call!(first: A, second: B, third: C);

/// Gives `None` if `limit` passes first.
pub async fn timeout<F: Future>(limit: Duration, work: F) -> Option<F::Output> {
    until(pin!(sleep(limit)), pin!(work)).await
}

/// Gives `None` if `end` comes before `work` is done.
pub(crate) async fn until<F: Future + Unpin>(
    end: impl Future + Unpin,
    work: F,
) -> Option<F::Output> {
    if let Either::Left((output, _)) = select(work, end).await { Some(output) } else { None }
}

#[cfg(not(target_family = "wasm"))]
macro_rules! maybe_send { ($($bound:tt)*) => { dyn $($bound)* + Send }; }
#[cfg(not(target_family = "wasm"))]
macro_rules! maybe_sync { ($($bound:tt)*) => { dyn $($bound)* + Send + Sync }; }
#[cfg(target_family = "wasm")]
macro_rules! maybe_send { ($($bound:tt)*) => { dyn $($bound)* }; }
#[cfg(target_family = "wasm")]
macro_rules! maybe_sync { ($($bound:tt)*) => { dyn $($bound)* }; }
pub(crate) use {maybe_send, maybe_sync};

#[cfg(not(target_family = "wasm"))]
mod imp {
    use std::io::{self, IsTerminal, Write};
    use std::sync::LazyLock;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    pub use std::time::{SystemTime, UNIX_EPOCH};

    use tokio::runtime::Handle;
    use tokio::sync::Mutex;
    use tokio::sync::oneshot::Receiver;

    pub use tokio::task::coop::consume_budget as cooperate;
    pub use tokio::time::{Instant, sleep};

    use crate::values::error::{Error, ErrorKind, Result};

    /// `Send`, except in a browser.
    pub trait MaybeSend: Send {}
    impl<T: Send + ?Sized> MaybeSend for T {}

    /// `Sync`, except in a browser.
    pub trait MaybeSync: Sync {}
    impl<T: Sync + ?Sized> MaybeSync for T {}

    pub fn clock_millis() -> u64 {
        static BASE: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);
        static BASE_MS: AtomicU64 = AtomicU64::new(0);
        // The wall clock is taken up again only when it has jumped, so that paused time stands still.
        let (base, base_ms) =
            (*BASE, super::unix_millis().saturating_sub(BASE.elapsed().as_millis() as u64));
        if BASE_MS.load(Relaxed).abs_diff(base_ms) > 250 {
            BASE_MS.store(base_ms, Relaxed);
        }
        // A paused clock can be behind the base.
        let day = std::time::Duration::from_secs(86_400);
        let since = (Instant::now().into_std() + day).saturating_duration_since(base);
        (BASE_MS.load(Relaxed) + since.as_millis() as u64).saturating_sub(day.as_millis() as u64)
    }

    pub fn can_spawn() -> bool {
        Handle::try_current().is_ok()
    }

    /// Runs `task` in the background, or drops it if the runtime is gone.
    pub fn spawn(task: impl Future<Output = ()> + Send + 'static) {
        if let Ok(runtime) = Handle::try_current() {
            runtime.spawn(task);
        }
    }

    pub async fn run_blocking<T: Send + 'static>(
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_)) => Err(Error::new(ErrorKind::Cancelled, "the runtime is shutting down")),
        }
    }

    pub fn block_on<T>(future: impl Future<Output = T>) -> T {
        Handle::current().block_on(future)
    }

    pub async fn ask_terminal(prompt: String) -> Result<String> {
        let unanswered = |why| Error::new(ErrorKind::Human, why);
        if !io::stdin().is_terminal() {
            return Err(unanswered(
                "there is nobody to ask: standard input is not a terminal and the agent has no \
                 `#[human_channel]` method",
            ));
        }
        // One question at a time. One that was abandoned leaves its reader here for the next.
        static READER: Mutex<Option<Receiver<Option<io::Result<String>>>>> = Mutex::const_new(None);
        let mut reader = READER.lock().await;
        // A line that came before this prompt does not answer it.
        reader.take_if(|line| !line.is_empty());
        let _ = write!(io::stderr(), "{}\n> ", crate::values::text::printable(&prompt));
        let line = reader.get_or_insert_with(|| {
            // Not the runtime's pool, whose shutdown would wait for a line that never comes.
            let (reply, line) = tokio::sync::oneshot::channel();
            std::thread::spawn(move || reply.send(io::stdin().lines().next()));
            line
        });
        let answer = line.await;
        *reader = None;
        match answer {
            Ok(Some(line)) => Ok(line?.trim().to_owned()),
            _ => Err(unanswered("standard input ended before an answer")),
        }
    }
}

#[cfg(target_family = "wasm")]
mod imp {
    use std::time::Duration;

    pub use wasm_bindgen_futures::spawn_local as spawn;
    pub use web_time::{Instant, SystemTime, UNIX_EPOCH};

    use crate::values::error::{Error, ErrorKind, Result};

    /// `Send`, except in a browser.
    pub trait MaybeSend {}
    impl<T: ?Sized> MaybeSend for T {}

    /// `Sync`, except in a browser.
    pub trait MaybeSync {}
    impl<T: ?Sized> MaybeSync for T {}

    /// Waits without blocking the thread.
    pub async fn sleep(duration: Duration) {
        // A longer delay overflows `setTimeout`, which then fires at once.
        let millis = duration.as_millis().min(i32::MAX as u128) as u32;
        gloo_timers::future::TimeoutFuture::new(millis).await;
    }

    pub use super::unix_millis as clock_millis;

    pub fn can_spawn() -> bool {
        true
    }

    pub async fn cooperate() {}

    pub async fn run_blocking<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
        work()
    }

    pub async fn ask_terminal(_prompt: String) -> Result<String> {
        Err(Error::new(ErrorKind::Human, "there is nobody to ask: add a `#[human_channel]` method"))
    }
}
