//! How long a reply may get no further.

use std::time::Duration;

use amphi_core::platform::Instant;
use amphi_core::{Error, ErrorKind, Result};

/// How long a stream may take to begin, where another model could answer instead.
const PROMPT_START: Duration = Duration::from_secs(20);
/// A request takes time to send and to read, and gets a second more for this many bytes.
const BYTES_PER_SECOND: u64 = 20_000;

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// For a server that sends nothing.
    pub silence: Duration,
    /// For one that sends only keep-alives.
    pub keep_alives: Duration,
    /// Whether the user has left them to us.
    pub are_defaults: bool,
}

impl Timeouts {
    /// For the head of a reply that should come at once, to a request of this many bytes.
    pub(super) fn prompt_start(self, bytes: usize) -> Duration {
        let usual = PROMPT_START + Duration::from_secs(bytes as u64 / BYTES_PER_SECOND);
        if self.are_defaults { usual.min(self.silence) } else { self.silence }
    }
}

pub(crate) fn silent(time: Duration) -> Error {
    Error::new(ErrorKind::Transport, format!("the provider sent nothing for {time:?}"))
}

/// Measures a run of keep-alives. A reply that flows never reads the clock.
#[derive(Default)]
pub(super) struct Patience(Option<(Instant, Duration)>);

impl Patience {
    pub fn hear(&mut self, has_progressed: bool, limit: Duration) -> Result<()> {
        if has_progressed {
            self.0 = None;
            return Ok(());
        }
        let now = Instant::now();
        // One long gap may be the consumer's own pause, with the reply waiting behind it.
        let gap = |last| now.saturating_duration_since(last).min(limit / 2);
        let waited =
            self.0.map_or(Duration::ZERO, |(last, waited)| waited.saturating_add(gap(last)));
        self.0 = Some((now, waited));
        if waited < limit {
            return Ok(());
        }
        let why = format!("the provider sent nothing but keep-alives for {limit:?}");
        Err(Error::new(ErrorKind::Transport, why))
    }
}
