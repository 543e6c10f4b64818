//! Keeping many runs within one account's limits.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use amphi_core::platform::{Instant, sleep};
use amphi_core::{Error, ErrorKind, Result, Usage};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::sync::lock;

const MINUTE: Duration = Duration::from_secs(60);
/// How often the first in line looks whether counts have turned out lower than their estimates.
const LOOK_AGAIN: Duration = Duration::from_millis(250);
/// For all who share a limiter, after a 429 that names no delay.
const USUAL_PAUSE: Duration = Duration::from_millis(500);

/// Limits on requests, tokens and concurrency, shared by its clones and by every model that is
/// given one. Each attempt counts, and requests go in the order that they came.
///
/// ```
/// # use amphi_providers::{Limiter, model};
/// let limiter = Limiter::new().concurrent(10).requests_per_minute(500).tokens_per_minute(200_000);
/// let model = model("ollama:qwen3").limiter(&limiter).build()?;
/// # Ok::<(), amphi_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Limiter {
    requests: Option<u64>,
    tokens: Option<u64>,
    slots: Option<Arc<Semaphore>>,
    has_zero: bool,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    line: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The last minute's attempts, with their tokens.
    recent: VecDeque<(Instant, u64)>,
    /// How many attempts came before those.
    forgotten: usize,
    paused_until: Option<Instant>,
}

/// An attempt under way.
pub(super) struct Pass {
    shared: Arc<Shared>,
    number: usize,
    _slot: Option<OwnedSemaphorePermit>,
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl Limiter {
    /// One without limits, which only shares the delay that a 429 asks for.
    pub fn new() -> Self {
        Self::default()
    }

    /// The most requests that are open at once.
    pub fn concurrent(self, most: usize) -> Self {
        let slots = Some(Arc::new(Semaphore::new(most.min(Semaphore::MAX_PERMITS))));
        Self { slots, has_zero: self.has_zero || most == 0, ..self }
    }

    /// The most requests that begin in any minute.
    pub fn requests_per_minute(self, most: u64) -> Self {
        Self { requests: Some(most), has_zero: self.has_zero || most == 0, ..self }
    }

    /// The most tokens, in and out, of the requests that begin in any minute. A request counts a
    /// token for every four bytes until its reply says better. One that is larger than this goes alone.
    pub fn tokens_per_minute(self, most: u64) -> Self {
        Self { tokens: Some(most), has_zero: self.has_zero || most == 0, ..self }
    }

    pub(crate) fn verify(&self) -> Result<()> {
        let why = "a limiter's limits must be at least 1";
        if self.has_zero { Err(Error::new(ErrorKind::Config, why)) } else { Ok(()) }
    }

    /// Waits for a turn. A pause that is longer than `patience` is an error instead.
    pub(super) async fn admit(&self, tokens: u64, patience: Duration) -> Result<Pass> {
        self.check_pause(patience)?;
        let _first_in_line = self.shared.line.lock().await;
        let _slot = match &self.slots {
            Some(slots) => slots.clone().acquire_owned().await.ok(),
            None => None,
        };
        loop {
            self.check_pause(patience)?;
            match self.try_count(tokens) {
                Ok(number) => return Ok(Pass { shared: self.shared.clone(), number, _slot }),
                Err(wait) => sleep(wait.min(LOOK_AGAIN)).await,
            }
        }
    }

    fn check_pause(&self, patience: Duration) -> Result<()> {
        let left = self
            .shared
            .state()
            .paused_until
            .map(|end| end.saturating_duration_since(Instant::now()));
        let Some(left) = left.filter(|left| *left > patience) else { return Ok(()) };
        let why = format!("the provider has asked for a pause, of which {left:.0?} are left");
        Err(Error::new(ErrorKind::RateLimit, why).with_retry_after(left))
    }

    /// Counts an attempt and gives its number, or else says how long to wait.
    fn try_count(&self, tokens: u64) -> Result<usize, Duration> {
        let (now, state) = (Instant::now(), &mut *self.shared.state());
        if let Some(end) = state.paused_until.filter(|end| *end > now) {
            return Err(end - now);
        }
        while state.recent.pop_front_if(|(start, _)| now - *start >= MINUTE).is_some() {
            state.forgotten += 1;
        }
        let used = || state.recent.iter().fold(tokens, |sum, (_, more)| sum.saturating_add(*more));
        let is_full = self.requests.is_some_and(|most| state.recent.len() as u64 >= most)
            || self.tokens.is_some_and(|most| used() > most);
        if let Some((oldest, _)) = state.recent.front().filter(|_| is_full) {
            return Err(MINUTE - (now - *oldest));
        }
        state.recent.push_back((now, tokens));
        Ok(state.forgotten + state.recent.len() - 1)
    }
}

impl Pass {
    /// Learns from the attempt's outcome, and gives up its slot.
    pub fn end(self, outcome: Result<&Usage, &Error>) {
        match outcome {
            Ok(usage) if usage.total() > 0 => self.used(usage.total()),
            Err(error) if error.kind() == ErrorKind::RateLimit => {
                self.pause(error.retry_after().unwrap_or(USUAL_PAUSE));
            }
            _ => {}
        }
    }

    /// Replaces the estimate of its tokens.
    fn used(&self, tokens: u64) {
        let state = &mut *self.shared.state();
        if let Some((_, counted)) =
            self.number.checked_sub(state.forgotten).and_then(|at| state.recent.get_mut(at))
        {
            *counted = tokens;
        }
    }

    /// Holds back all who share the limiter.
    fn pause(&self, delay: Duration) {
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        let state = &mut *self.shared.state();
        state.paused_until = state.paused_until.max(Some(Instant::now() + delay.min(LONGEST)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds at which requests of these estimated and real tokens begin.
    async fn starts(limiter: Limiter, requests: &[(u64, u64)]) -> Vec<u64> {
        let (start, mut starts) = (Instant::now(), Vec::new());
        for &(estimate, real) in requests {
            limiter.admit(estimate, Duration::MAX).await.unwrap().used(real);
            starts.push(start.elapsed().as_secs());
        }
        starts
    }

    #[tokio::test(start_paused = true)]
    async fn no_minute_has_more_than_its_requests_or_tokens() {
        assert_eq!(
            starts(Limiter::new().requests_per_minute(2), &[(0, 0); 5]).await,
            [0, 0, 60, 60, 120]
        );
        let requests = [(90, 10), (90, 60), (40, 40), (500, 500), (1, 1)];
        assert_eq!(
            starts(Limiter::new().tokens_per_minute(100), &requests).await,
            [0, 0, 60, 120, 180]
        );
    }
}
