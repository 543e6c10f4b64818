//! One turn's chunks, in memory. It only grows, so a reader needs nothing but its position.

use std::collections::HashMap;

use super::chunk::{Chunk, End, Pause, Voice};
use super::cursor::{Cursor, Position};

/// What a chunk is a part of. The protocols make their ids from it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub index: usize,
    /// The index of the chunk that began its message.
    pub step: usize,
    /// The voice that is open at it.
    pub voice: Option<Voice>,
}

#[derive(Default)]
pub struct Log {
    entries: Vec<(Place, Chunk)>,
    /// The index of each attempt's first chunk.
    attempts: Vec<usize>,
    /// From where a withdrawn reply begins, to its withdrawal.
    withdrawn: HashMap<usize, usize>,
    bytes: usize,
}

impl Log {
    pub fn push(&mut self, chunk: Chunk) {
        self.bytes += chunk.size();
        if let (Some((_, Chunk::Delta(text))), Chunk::Delta(more)) =
            (self.entries.last_mut(), &chunk)
        {
            return text.push_str(more);
        }
        let index = self.entries.len();
        let mut place = match self.entries.last() {
            Some((last, Chunk::Close | Chunk::Withdraw)) => Place { index, voice: None, ..*last },
            Some((last, _)) => Place { index, ..*last },
            None => Place::default(),
        };
        match chunk {
            Chunk::Attempt => self.attempts.push(index),
            Chunk::Step(_) | Chunk::Question { .. } | Chunk::Reply { .. } => place.step = index,
            Chunk::Open(voice) => place.voice = Some(voice),
            Chunk::Withdraw => _ = self.withdrawn.insert(place.step, index),
            _ => {}
        }
        self.entries.push((place, chunk));
    }

    pub fn get(&self, index: usize) -> Option<&(Place, Chunk)> {
        self.entries.get(index)
    }

    pub fn chunks(&self) -> impl DoubleEndedIterator<Item = &Chunk> + ExactSizeIterator {
        self.entries.iter().map(|(_, chunk)| chunk)
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn end(&self) -> Option<&End> {
        if let Some(Chunk::End(end)) = self.chunks().next_back() { Some(end) } else { None }
    }

    /// The pause that it ends with, which may have been answered since.
    pub fn pause(&self) -> Option<&Pause> {
        if let Some(Chunk::Pause(pause)) = self.chunks().next_back() { Some(pause) } else { None }
    }

    /// Where a reader stands that has read everything.
    pub fn tail(&self) -> Position {
        match self.entries.last() {
            Some((place, Chunk::Delta(text))) => {
                Position { index: place.index, offset: text.len() }
            }
            _ => Position::before(self.entries.len()),
        }
    }

    pub fn cursor(&self, turn: usize, at: Position) -> Cursor {
        Cursor { turn, attempts: self.attempts.partition_point(|&start| start < at.index), at }
    }

    /// Where to go on from. A cursor past what its attempt stored goes on with the next attempt.
    pub fn locate(&self, cursor: Cursor) -> Position {
        let next = self.attempts.get(cursor.attempts);
        next.map_or(cursor.at, |&start| cursor.at.min(Position::before(start)))
    }

    /// If a reply that was withdrawn begins at `index`, the index of its withdrawal.
    pub fn withdrawal_of(&self, index: usize) -> Option<usize> {
        self.withdrawn.get(&index).copied()
    }

    /// A copy of what lies between two positions.
    pub fn between(&self, from: Position, to: Position) -> impl Iterator<Item = (Place, Chunk)> {
        let entries = self.entries.iter().take(to.index.saturating_add(1)).skip(from.index);
        entries.filter_map(move |(place, chunk)| match chunk {
            Chunk::Delta(text) => {
                let start = if place.index == from.index { from.offset } else { 0 };
                let end = if place.index == to.index { to.offset } else { text.len() };
                let part = text.get(start..end.min(text.len())).filter(|part| !part.is_empty())?;
                Some((*place, Chunk::Delta(part.into())))
            }
            other => (place.index < to.index).then(|| (*place, other.clone())),
        })
    }

    /// What a client shows that has read up to `to`.
    pub fn shown(&self, to: Position) -> Vec<(Place, Chunk)> {
        let is_withdrawn = |place: &Place| {
            self.withdrawal_of(place.step).is_some_and(|at| place.index <= at && at < to.index)
        };
        let all = self.between(Position::default(), to);
        all.filter(|(place, chunk)| !is_withdrawn(place) && !matches!(chunk, Chunk::Data { .. }))
            .collect()
    }
}
