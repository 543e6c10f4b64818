//! Joining small chunks into blocks, each of them once.
//!
//! Every turn sends the whole history again. Copying its messages together each time would be most
//! of a long run's work, so a block is kept for as long as its messages are.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;

/// A chunk of this size is sent as it is. Copying smaller ones together costs less than writing each.
const BLOCK_BYTES: usize = 32 << 10;
/// A block is less than twice `BLOCK_BYTES`, so these are under 16 MiB.
const MOST_BLOCKS: usize = 256;

/// One model's blocks, by the address of their last chunk.
#[derive(Default)]
pub(super) struct Blocks(Mutex<HashMap<usize, Block>>);

struct Block {
    /// While they are held, no other bytes can get their addresses.
    chunks: Vec<Bytes>,
    joined: Bytes,
}

impl Blocks {
    /// The first few of `chunks` as one piece, and how many they are.
    pub fn join_first(&self, chunks: &[Bytes]) -> Option<(Bytes, usize)> {
        let (mut count, mut bytes) = (0, 0);
        while bytes < BLOCK_BYTES
            && let Some(chunk) = chunks.get(count).filter(|chunk| chunk.len() < BLOCK_BYTES)
        {
            (count, bytes) = (count + 1, bytes + chunk.len());
        }
        let piece = match &chunks[..count] {
            [] | [_] => chunks.first()?.clone(),
            // One that is not full will have grown by the next turn.
            few if bytes < BLOCK_BYTES => few.concat().into(),
            full @ [.., last] => self.block(last.as_ptr().addr(), full),
        };
        Some((piece, count.max(1)))
    }

    fn block(&self, key: usize, chunks: &[Bytes]) -> Bytes {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(block) = lock().get(&key).filter(|block| block.is_of(chunks)) {
            return block.joined.clone();
        }
        let joined = Bytes::from(chunks.concat());
        let mut blocks = lock();
        // Once only a block holds a chunk, its message is gone.
        blocks.retain(|_, block| !block.chunks.last().is_some_and(Bytes::is_unique));
        if blocks.len() >= MOST_BLOCKS {
            // Any one: the order of a hash map is as good as random.
            blocks.extract_if(|_, _| true).next();
        }
        blocks.insert(key, Block { chunks: chunks.to_vec(), joined: joined.clone() });
        joined
    }
}

impl Block {
    fn is_of(&self, chunks: &[Bytes]) -> bool {
        let place = |chunk: &Bytes| chunk.as_ptr_range();
        self.chunks.iter().map(place).eq(chunks.iter().map(place))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn halves() -> [Bytes; 2] {
        [1, 2].map(|byte| vec![byte; BLOCK_BYTES / 2].into())
    }

    #[test]
    fn a_block_is_reused_only_for_the_same_chunks() {
        let (blocks, mut chunks) = (Blocks::default(), halves());
        let join = |chunks: &[Bytes]| blocks.join_first(chunks).unwrap().0;
        let first = join(&chunks);
        assert_eq!(join(&chunks).as_ptr(), first.as_ptr());
        chunks[0] = vec![3; BLOCK_BYTES / 2].into();
        assert_eq!(join(&chunks), chunks.concat());
    }

    #[test]
    fn blocks_are_limited_and_go_with_their_chunks() {
        let blocks = Blocks::default();
        let held: Vec<_> = (0..MOST_BLOCKS + 9).map(|_| halves()).collect();
        held.iter().for_each(|chunks| drop(blocks.join_first(chunks)));
        assert_eq!(blocks.0.lock().unwrap().len(), MOST_BLOCKS);
        drop(held);
        blocks.join_first(&halves());
        assert_eq!(blocks.0.lock().unwrap().len(), 1);
    }
}
