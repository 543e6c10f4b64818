//! The identities of runs and steps.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::error::{Error, ErrorKind, Result};

/// Names one run. It is a random UUID, or one derived from an application's own id such as
/// `ticket-7`: the same text always names the same run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunId(Uuid);

impl RunId {
    /// A fresh id.
    pub fn random() -> Self {
        Self(Uuid::new_v4())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for RunId {
    fn from(text: &T) -> Self {
        const NAMESPACE: Uuid = Uuid::from_u128(0x6f1d_2c0a_84b7_4e55_9a3c_51e0_7d9b_a416);
        let text = text.as_ref();
        Self(text.trim().parse().unwrap_or_else(|_| Uuid::new_v5(&NAMESPACE, text.as_bytes())))
    }
}

impl From<String> for RunId {
    fn from(text: String) -> Self {
        Self::from(&text)
    }
}

impl FromStr for RunId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_blank = text.trim().is_empty();
        if is_blank {
            Err(Error::new(ErrorKind::Config, "a run's id is empty"))
        } else {
            Ok(text.into())
        }
    }
}

const LAST_ORDINARY: u32 = u32::MAX / 2;

/// A step's position in its run: `2.0` is the first step inside the third. Positions are handed
/// out before anything runs, so timing never changes them. The run itself has the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepPath(Arc<[u32]>);

impl StepPath {
    /// The position at each level, outermost first.
    pub fn segments(&self) -> &[u32] {
        &self.0
    }

    /// Whether this is `outer`, or a position inside it.
    pub fn is_within(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }

    /// The position of an optional step that comes just before the step at this one. Its index
    /// counts down from the top, so that taking it or not leaves every other position as it is.
    pub(crate) fn optional(&self, slot: u32) -> Self {
        self.child(u32::MAX - slot)
    }

    /// Where a journal keeps the signals that were sent to its run.
    pub(crate) fn of_signals() -> Self {
        Self([LAST_ORDINARY + 1].into())
    }

    /// The next position at the same level.
    pub(crate) fn next(&self) -> Self {
        self.0
            .split_last()
            .map_or(Self::of_signals(), |(last, _)| self.prefix(self.0.len() - 1).child(last + 1))
    }

    pub(crate) fn is_optional(&self) -> bool {
        self.0.last().is_some_and(|&last| last > LAST_ORDINARY)
    }

    /// The position that this one sorts with: itself, or the one that an optional step comes before.
    pub(crate) fn before_optional(&self) -> Self {
        self.prefix(self.0.iter().take_while(|&&index| index <= LAST_ORDINARY).count())
    }

    /// The first `len` levels.
    pub(crate) fn prefix(&self, len: usize) -> Self {
        Self(self.0[..len].into())
    }

    /// The positions around this one, outermost first, without the run's own.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = Self> {
        (1..self.0.len()).map(|len| self.prefix(len))
    }

    pub(crate) fn child(&self, index: u32) -> Self {
        Self(self.0.iter().copied().chain([index]).collect())
    }
}

impl fmt::Display for StepPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0.iter().map(u32::to_string).collect::<Vec<_>>().join("."))
    }
}
