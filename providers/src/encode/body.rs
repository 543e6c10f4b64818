//! A request body made of shared chunks, so that a turn encodes only what is new.

// `fetch` takes a body whole.
#![cfg_attr(target_family = "wasm", allow(dead_code))]

use std::sync::Arc;

use bytes::Bytes;

use super::blocks::Blocks;

pub(crate) struct Body {
    chunks: Vec<Bytes>,
    blocks: Arc<Blocks>,
    sent: usize,
    remaining: usize,
    /// Whether a list is open and has no item yet.
    at_list_start: bool,
}

impl Body {
    pub(super) fn new(capacity: usize, blocks: Arc<Blocks>) -> Self {
        Self {
            chunks: Vec::with_capacity(capacity),
            blocks,
            sent: 0,
            remaining: 0,
            at_list_start: false,
        }
    }

    /// One that shares nothing with others.
    pub fn whole(json: Bytes) -> Self {
        let mut body = Self::new(1, Arc::default());
        body.push(json);
        body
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

    /// Adds to the list that the last item ends in, without copying that item.
    pub fn add_to_last_list(&mut self, more: &'static str) {
        const END: &str = "]}";
        if let Some(last) = self.chunks.last_mut().filter(|last| last.ends_with(END.as_bytes())) {
            last.truncate(last.len() - END.len());
            self.remaining -= END.len();
            self.text(more);
            self.text(END);
        }
    }

    /// How many bytes are still to be sent.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.chunks[self.sent..].concat()
    }

    /// The next piece to write. It is gathered only now, so a waiting request holds no copy.
    pub fn next_piece(&mut self) -> Option<Bytes> {
        let (piece, count) = self.blocks.join_first(&self.chunks[self.sent..])?;
        self.sent += count;
        self.remaining -= piece.len();
        Some(piece)
    }
}
