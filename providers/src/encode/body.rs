//! A request body made of shared chunks, so that a turn encodes only what is new.

// `fetch` takes a body whole.
#![cfg_attr(target_family = "wasm", allow(dead_code))]

use bytes::Bytes;

/// A chunk of this size is sent as it is. Copying smaller ones together costs less than writing each.
const BLOCK_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Body {
    chunks: Vec<Bytes>,
    sent: usize,
    remaining: usize,
    /// Whether a list is open and has no item yet.
    at_list_start: bool,
}

impl Body {
    pub fn with_capacity(chunks: usize) -> Self {
        Self { chunks: Vec::with_capacity(chunks), ..Self::default() }
    }

    pub fn push(&mut self, chunk: Bytes) {
        self.remaining += chunk.len();
        self.chunks.push(chunk);
    }

    pub fn text(&mut self, json: &'static str) {
        self.push(Bytes::from_static(json.as_bytes()));
        self.at_list_start = json.ends_with('[');
    }

    /// Adds any number of items to the open list. Each was encoded with a comma before it.
    pub fn items(&mut self, items: Bytes) {
        match items {
            items if items.is_empty() => {}
            items if std::mem::take(&mut self.at_list_start) => self.push(items.slice(1..)),
            items => self.push(items),
        }
    }

    /// How many bytes are still to be sent.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    pub fn to_vec(&self) -> Vec<u8> {
        concat(&self.chunks[self.sent..], self.remaining)
    }

    /// The next piece to write. It is gathered only now, so a waiting request holds no copy.
    pub fn next_piece(&mut self) -> Option<Bytes> {
        let unsent = &self.chunks[self.sent..];
        let (mut count, mut bytes) = (0, 0);
        while bytes < BLOCK_BYTES
            && let Some(chunk) = unsent.get(count).filter(|chunk| chunk.len() < BLOCK_BYTES)
        {
            (count, bytes) = (count + 1, bytes + chunk.len());
        }
        let piece: Bytes = match count {
            0 | 1 => unsent.first()?.clone(),
            _ => concat(&unsent[..count], bytes).into(),
        };
        self.sent += count.max(1);
        self.remaining -= piece.len();
        Some(piece)
    }
}

fn concat(chunks: &[Bytes], bytes: usize) -> Vec<u8> {
    let mut all = Vec::with_capacity(bytes);
    chunks.iter().for_each(|chunk| all.extend_from_slice(chunk));
    all
}
