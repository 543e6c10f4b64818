//! A request body made of shared chunks, so that a turn encodes only what is new. It is written
//! from those chunks, without a copy.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};

#[derive(Clone)]
pub(crate) struct Body {
    /// None of them is empty.
    chunks: VecDeque<Bytes>,
    remaining: usize,
    /// Whether a list is open and has no item yet.
    at_list_start: bool,
}

impl Body {
    pub(super) fn new(capacity: usize) -> Self {
        Self { chunks: VecDeque::with_capacity(capacity), remaining: 0, at_list_start: false }
    }

    /// One that shares nothing with others.
    pub fn whole(json: Bytes) -> Self {
        let mut body = Self::new(1);
        body.push(json);
        body
    }

    pub fn push(&mut self, chunk: Bytes) {
        if !chunk.is_empty() {
            self.remaining += chunk.len();
            self.chunks.push_back(chunk);
        }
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
        if let Some(last) = self.chunks.pop_back_if(|last| last.ends_with(END.as_bytes())) {
            self.remaining -= last.len();
            self.push(last.slice(..last.len() - END.len()));
            self.text(more);
            self.text(END);
        }
    }

    /// How many bytes are still to be sent.
    pub fn len(&self) -> usize {
        self.remaining
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut whole = Vec::with_capacity(self.remaining);
        self.chunks.iter().for_each(|chunk| whole.extend_from_slice(chunk));
        whole
    }
}

impl Buf for Body {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.chunks.front().map_or(&[], |chunk| chunk)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let pairs = slices.iter_mut().zip(&self.chunks);
        pairs.map(|(slice, chunk)| *slice = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut count: usize) {
        self.remaining -= count;
        while let Some(sent) = self.chunks.pop_front_if(|chunk| chunk.len() <= count) {
            count -= sent.len();
        }
        self.chunks.front_mut().into_iter().for_each(|chunk| chunk.advance(count));
    }
}
