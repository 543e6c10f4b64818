//! The time that counts towards a tool's timeout.

use std::sync::Mutex;
use std::time::Duration;

use crate::values::platform::sleep;
use crate::values::{Instant, lock};

/// Stands still while a person is being asked, and while the consumer is busy with an event and
/// so does not poll the run. The tool can do nothing about either.
pub(crate) struct Stopwatch(Mutex<Time>);

pub(super) struct Time {
    counted: Duration,
    running_since: Option<Instant>,
    pub open_questions: u32,
    pub is_consumer_busy: bool,
}

impl Stopwatch {
    pub fn new() -> Self {
        let (counted, running_since) = (Duration::ZERO, None);
        Self(Mutex::new(Time {
            counted,
            running_since,
            open_questions: 0,
            is_consumer_busy: false,
        }))
    }

    /// Gives the time so far, and whether it is running after `change`.
    pub(super) fn update(&self, change: impl FnOnce(&mut Time)) -> (Duration, bool) {
        let (time, now) = (&mut *lock(&self.0), Instant::now());
        time.counted += time.running_since.map_or(Duration::ZERO, |since| now - since);
        change(time);
        let is_running = time.open_questions == 0 && !time.is_consumer_busy;
        time.running_since = is_running.then_some(now);
        (time.counted, is_running)
    }

    /// Starts it, and returns once it has counted `limit`.
    pub async fn reach(&self, limit: Duration) {
        const IDLE_CHECK: Duration = Duration::from_millis(100);
        while let (counted, is_running) = self.update(|_| ())
            && counted < limit
        {
            sleep((limit - counted).max(if is_running { Duration::ZERO } else { IDLE_CHECK }))
                .await;
        }
    }
}
