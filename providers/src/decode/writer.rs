//! What a wire format from outside this crate writes its reply to.

use amphi_core::{Deltas, Result, Usage};
use serde_json::Value;

use super::reply::{Reply, Slot};

/// A reply while it is read. Each piece is shown to the consumer as it is added.
pub struct ReplyWriter<'a, 'd> {
    pub(crate) reply: &'a mut Reply,
    pub(crate) deltas: &'a mut Deltas<'d>,
    pub(crate) last_call: &'a mut Option<Slot>,
}

impl ReplyWriter<'_, '_> {
    /// More of the answer.
    pub fn text(&mut self, text: &str) {
        self.reply.add_text(text, self.deltas);
    }

    /// More readable reasoning.
    pub fn reasoning(&mut self, text: &str) {
        self.reply.add_reasoning(text, self.deltas);
    }

    /// Begins a call. The id may be empty.
    pub fn call(&mut self, id: &str, name: &str) {
        *self.last_call = Some(self.reply.add_call(id, name, "", self.deltas));
    }

    /// More of the last call's arguments, as JSON text.
    pub fn arguments(&mut self, text: &str) {
        if let Some(call) = *self.last_call {
            self.reply.append(call, text, self.deltas);
        }
    }

    /// Data that must go back in this place. It becomes a [`Replay`](amphi_core::Replay) whose
    /// issuer is the model's whole name.
    pub fn keep(&mut self, data: Value) {
        self.reply.count(data.to_string().len());
        self.reply.keep(data);
    }

    /// The tokens so far.
    pub fn usage(&mut self, usage: Usage) {
        self.reply.usage = usage;
    }

    /// Ends the reply for a reason such as `stop`, `tool_calls`, `length` or `refusal`. A reply
    /// without one was cut short.
    ///
    /// # Errors
    /// For a reason that is not known to be a normal one.
    pub fn finish(&mut self, reason: &str) -> Result<()> {
        self.reply.end_with(reason, None)
    }
}

/// No short cut is safe for events that only their own decoder understands.
impl Drop for ReplyWriter<'_, '_> {
    fn drop(&mut self) {
        self.reply.last_append = None;
    }
}
