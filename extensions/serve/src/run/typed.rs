//! Telling a typed answer. Each snapshot waits until the text has grown by a share, so that together
//! they are linear in its length.

use amphi_core::run::PartialAnswer;
use amphi_core::{Event, Message, OutputFormat};
use serde_json::Value;

use super::content::{is_storable, json_or_text};
use crate::record::Chunk;

const GROWTH_DIVISOR: usize = 8;

#[derive(Default)]
pub struct Typed {
    partial: PartialAnswer,
    heard_bytes: usize,
    sent_at_bytes: usize,
    format: Option<OutputFormat>,
    reply: Option<Message>,
    /// The last snapshot. That of a whole reply is without its code fence and any object that holds it.
    value: Option<Value>,
}

impl Typed {
    /// Takes note of a chunk of an earlier attempt, since a replayed reply comes without its format.
    pub fn recall(&mut self, chunk: &Chunk) {
        match chunk {
            Chunk::Answer { value, .. } => self.value = Some(value.clone()),
            Chunk::Step(_) | Chunk::Withdraw => self.value = None,
            _ => {}
        }
    }

    pub fn hear(&mut self, event: &Event) -> Option<Chunk> {
        let has_changed = self.partial.hear(event);
        match event {
            Event::ModelStarted { output, .. } => {
                (self.format, self.value) = (output.clone(), None);
                (self.heard_bytes, self.sent_at_bytes) = (0, 0);
            }
            Event::TextDelta { text, .. } => self.heard_bytes += text.len(),
            Event::ModelCompleted { response, .. } => {
                let text = self.reply.insert(response.message.clone()).text();
                if let Some(whole) =
                    self.format.as_ref().and_then(|format| format.parse(&text).ok())
                {
                    return Some(self.snapshot(whole));
                }
            }
            _ => {}
        }
        let value = self.partial.value().filter(|_| has_changed);
        let has_grown =
            self.heard_bytes >= self.sent_at_bytes + self.sent_at_bytes / GROWTH_DIVISOR;
        (has_changed && (has_grown || value.is_none()))
            .then(|| value.cloned().unwrap_or_default())
            .map(|value| self.snapshot(value))
    }

    fn snapshot(&mut self, value: Value) -> Chunk {
        let value = if is_storable(&value) { value } else { value.to_string().into() };
        (self.sent_at_bytes, self.value) = (self.heard_bytes, Some(value.clone()));
        Chunk::Answer { value, is_final: false }
    }

    /// The run's output is its last reply as that was written, or else JSON of the agent's own.
    pub fn finish(&mut self, output: &str) -> Chunk {
        let is_reply = self.reply.as_ref().is_some_and(|reply| reply.text() == output);
        let value = self.value.take().filter(|_| is_reply).unwrap_or_else(|| json_or_text(output));
        Chunk::Answer { value, is_final: true }
    }
}
