//! Server-sent events. Many share one write, which is most of what a stream costs.

use std::io::Write;

use axum::body::Bytes;
use serde::Serialize;

use crate::record::Cursor;

#[derive(Default)]
pub struct Frames {
    bytes: Vec<u8>,
    /// Where the last event ends that has an id, or needs none.
    marked: usize,
}

impl Frames {
    /// JSON has no raw line break, so no text can end the event early.
    pub fn event(&mut self, event: impl Serialize) {
        self.bytes.reserve(256);
        self.bytes.extend_from_slice(b"data: ");
        let _ = serde_json::to_writer(&mut self.bytes, &event);
        self.bytes.extend_from_slice(b"\n\n");
    }

    pub fn line(&mut self, line: &str) {
        let _ = write!(self.bytes, "{line}\n\n");
        self.marked = self.bytes.len();
    }

    /// Gives the last event this id, if it has none.
    pub fn mark(&mut self, cursor: Cursor) {
        if self.bytes.len() > self.marked {
            self.bytes.pop();
            let _ = write!(self.bytes, "id: {cursor}\n\n");
            self.marked = self.bytes.len();
        }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn take(&mut self) -> Bytes {
        std::mem::take(self).bytes.into()
    }
}
