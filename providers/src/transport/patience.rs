//! How long a reply may get no further.

use std::time::Duration;

use amphi_core::platform::Instant;
use amphi_core::{Error, ErrorKind, Result};

#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// For a server that sends nothing.
    pub silence: Duration,
    /// For one that sends only keep-alives.
    pub keep_alives: Duration,
}

impl Timeouts {
    pub(super) fn silent(self) -> Error {
        Error::new(
            ErrorKind::Transport,
            format!("the provider sent nothing for {:?}", self.silence),
        )
    }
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
