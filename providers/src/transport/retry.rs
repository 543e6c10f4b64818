//! When a failed request is sent again.

use std::time::{Duration, UNIX_EPOCH};

use amphi_core::platform::unix_millis;
use amphi_core::{Error, ErrorKind};
use http::HeaderMap;
use uuid::Uuid;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);

/// A failed attempt.
pub(crate) struct Failure {
    pub error: Error,
    /// Whether another attempt could go better.
    pub is_passing: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        use ErrorKind::{RateLimit, Server, Transport};
        Self { is_passing: matches!(error.kind(), RateLimit | Server | Transport), error }
    }
}

/// What a reply's headers say about trying again.
pub(super) struct Advice {
    delay: Option<Duration>,
    should_retry: Option<bool>,
}

impl Advice {
    pub fn of(headers: &HeaderMap) -> Self {
        let header = |name| headers.get(name)?.to_str().ok().map(str::trim);
        let number = |name| header(name)?.parse::<f64>().ok().filter(|number| *number >= 0.0);
        let seconds = |seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        let until_date = || {
            let date = httpdate::parse_http_date(header("retry-after")?).ok()?;
            let now = Duration::from_millis(unix_millis());
            Some(date.duration_since(UNIX_EPOCH).ok()?.saturating_sub(now))
        };
        // Azure sends a zero here beside a real `retry-after`.
        let millis = number("retry-after-ms").filter(|millis| *millis > 0.0);
        let delay = millis.map(|millis| millis / 1000.0).or(number("retry-after")).map(seconds);
        let should_retry = header("x-should-retry").and_then(|value| value.parse().ok());
        Self { delay: delay.or_else(until_date), should_retry }
    }

    pub fn apply(self, error: Error) -> Failure {
        let Failure { error, is_passing } =
            self.delay.into_iter().fold(error, Error::with_retry_after).into();
        let is_passing =
            error.kind() != ErrorKind::Quota && self.should_retry.unwrap_or(is_passing);
        Failure { error, is_passing }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Retries {
    pub most: u32,
    pub longest_delay: Duration,
}

impl Retries {
    /// The wait after the `attempt`th failure, or `None` to give up.
    pub fn delay(&self, attempt: u32, failure: &Failure) -> Option<Duration> {
        if !failure.is_passing || attempt > self.most {
            return None;
        }
        // The jitter keeps runs that failed together from coming back together.
        let jitter = |most: Duration| most / 256 * u32::from(Uuid::new_v4().as_bytes()[0]);
        let Some(asked) = failure.error.retry_after() else {
            let backoff = FIRST_BACKOFF.saturating_mul(2_u32.saturating_pow(attempt - 1));
            let half = backoff.min(LONGEST_BACKOFF).min(self.longest_delay) / 2;
            return Some(half + jitter(half));
        };
        (asked <= self.longest_delay).then(|| asked.saturating_add(jitter(asked / 10)))
    }
}
