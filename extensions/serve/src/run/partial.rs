//! Snapshots of a typed answer. Each waits until the text has grown by a share, so that together
//! they are linear in its length.

use amphi_core::Event;
use amphi_core::run::PartialAnswer;

use super::content::is_storable;
use crate::record::Chunk;

const GROWTH_DIVISOR: usize = 8;

#[derive(Default)]
pub struct Partial {
    answer: PartialAnswer,
    heard_bytes: usize,
    sent_at_bytes: usize,
}

impl Partial {
    pub fn hear(&mut self, event: &Event) -> Option<Chunk> {
        if let Event::TextDelta { text, .. } = event {
            self.heard_bytes += text.len();
        }
        if !self.answer.hear(event) {
            return None;
        }
        let value = self.answer.value();
        if value.is_none() {
            self.heard_bytes = 0;
        } else if self.heard_bytes < self.sent_at_bytes + self.sent_at_bytes / GROWTH_DIVISOR {
            return None;
        }
        self.sent_at_bytes = self.heard_bytes;
        let value = value.filter(|value| is_storable(value)).cloned().unwrap_or_default();
        Some(Chunk::Answer { value, is_final: false })
    }
}
