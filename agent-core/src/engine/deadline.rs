//! The time by which a part of a workflow must end, and what that may cut off.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::stop::Stop;
use crate::values::platform::{clock_millis, sleep};
use crate::values::{StepPath, lock};

pub(crate) struct Deadline {
    pub until_ms: u64,
    pub stop: Stop<()>,
    under_way: Mutex<Vec<(StepPath, Doing)>>,
}

/// What a step is doing that matters to a deadline.
#[derive(Clone, PartialEq)]
pub(crate) enum Doing {
    /// The call of this name may be changing the world.
    Effect(String),
    /// Its result is being stored, and must reach the body.
    Finishing,
}

impl Deadline {
    pub fn new(until_ms: u64) -> Arc<Self> {
        Arc::new(Self { until_ms, stop: Stop::default(), under_way: Mutex::default() })
    }

    pub fn has_passed(&self) -> bool {
        self.until_ms <= clock_millis()
    }

    /// Returns when the work may be dropped. If the time is up already, the work may still replay to
    /// its end, so this leaves it to the first new step to stop it.
    pub async fn reach(&self) {
        if self.has_passed() {
            return std::future::pending().await;
        }
        sleep_until(self.until_ms).await;
        while lock(&self.under_way).iter().any(|(_, doing)| *doing == Doing::Finishing) {
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// The name of a call that would be left half done.
    pub fn open_effect(&self) -> Option<String> {
        lock(&self.under_way).iter().find_map(|(_, doing)| {
            if let Doing::Effect(name) = doing { Some(name.clone()) } else { None }
        })
    }
}

/// Tells `deadlines` what the step at `path` is doing, until the result is dropped.
pub(crate) fn tell<'a>(
    deadlines: &'a [Arc<Deadline>],
    path: &'a StepPath,
    doing: impl Fn() -> Doing,
) -> Told<'a> {
    deadlines.iter().for_each(|deadline| lock(&deadline.under_way).push((path.clone(), doing())));
    Told(deadlines, path)
}

pub(crate) struct Told<'a>(&'a [Arc<Deadline>], &'a StepPath);

impl Drop for Told<'_> {
    fn drop(&mut self) {
        self.0
            .iter()
            .for_each(|deadline| lock(&deadline.under_way).retain(|(path, _)| path != self.1));
    }
}

pub(crate) async fn sleep_until(until_ms: u64) {
    // In pieces, since a timer has a longest delay and does not run while the machine is suspended.
    while let left @ 1.. = until_ms.saturating_sub(clock_millis()) {
        sleep(Duration::from_millis(left.min(3_600_000))).await;
    }
}
