//! Places in a conversation, which clients get as the ids of events.

use std::fmt;

/// All chunks before `index` have been read, and `offset` bytes of the text at it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub index: usize,
    pub offset: usize,
}

impl Position {
    pub fn before(index: usize) -> Self {
        Self { index, offset: 0 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursor {
    pub turn: usize,
    /// How many attempts had begun. What the last of them did not store is gone.
    pub attempts: usize,
    pub at: Position,
}

impl Cursor {
    pub fn start_of(turn: usize) -> Self {
        Self { turn, ..Self::default() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let numbers: Option<Vec<usize>> = text.split('.').map(|part| part.parse().ok()).collect();
        let [turn, attempts, index, offset] = numbers?.try_into().ok()?;
        Some(Self { turn, attempts, at: Position { index, offset } })
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}.{}", self.turn, self.attempts, self.at.index, self.at.offset)
    }
}
