//! Telling a model's replies, each once however often the run is resumed.

use std::collections::HashSet;

use amphi_core::{Message, StepPath};

use super::content::attachments;
use crate::record::{Chunk, Voice};

#[derive(Default)]
pub struct Replies {
    /// Those that were told to their end.
    finished: HashSet<StepPath>,
    /// The last one, while it can still be withdrawn.
    last: Option<StepPath>,
    /// Whether the last one has not ended.
    is_open: bool,
    voice: Option<Voice>,
    /// What the last one has said.
    text: String,
    has_reasoned: bool,
}

impl Replies {
    /// Takes note of a chunk of an earlier attempt.
    pub fn recall(&mut self, chunk: &Chunk) {
        match chunk {
            Chunk::Step(step) => self.opened(step),
            Chunk::Open(voice) => self.voice = Some(*voice),
            Chunk::Delta(text) if self.voice == Some(Voice::Text) => self.text.push_str(text),
            Chunk::Close => self.voice = None,
            Chunk::StepEnd => self.ended(),
            Chunk::Withdraw => self.forget(),
            Chunk::Call(_) | Chunk::Question { .. } | Chunk::Pause(_) => self.last = None,
            _ => {}
        }
    }

    fn opened(&mut self, step: &StepPath) {
        self.forget();
        (self.last, self.is_open) = (Some(step.clone()), true);
    }

    fn ended(&mut self) {
        self.finished.extend(self.last.clone());
        self.is_open = false;
    }

    fn forget(&mut self) {
        *self = Self { finished: std::mem::take(&mut self.finished), ..Self::default() };
    }

    pub fn is_streaming(&self, step: &StepPath) -> bool {
        self.is_open && self.last.as_ref() == Some(step)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn begin(&mut self, step: &StepPath, out: &mut Vec<Chunk>) {
        self.drop_unfinished(out);
        self.opened(step);
        out.push(Chunk::Step(step.clone()));
    }

    pub fn say(&mut self, voice: Voice, text: String, out: &mut Vec<Chunk>) {
        if text.is_empty() {
            return;
        }
        if self.voice != Some(voice) {
            self.hush(out);
            self.voice = Some(voice);
            out.push(Chunk::Open(voice));
        }
        match voice {
            Voice::Text => self.text.push_str(&text),
            Voice::Reasoning => self.has_reasoned = true,
        }
        out.push(Chunk::Delta(text));
    }

    fn hush(&mut self, out: &mut Vec<Chunk>) {
        out.extend(self.voice.take().map(|_| Chunk::Close));
    }

    /// Tells what is left of a whole reply, which is all of it if it was replayed or not streamed.
    pub fn complete(
        &mut self,
        step: &StepPath,
        reply: &Message,
        voices: &[Voice],
        out: &mut Vec<Chunk>,
    ) {
        if self.finished.contains(step) {
            return;
        }
        let text = if voices.contains(&Voice::Text) { reply.text() } else { "".into() };
        // A hook may have changed what was streamed.
        if !self.is_streaming(step) || !text.starts_with(&self.text) {
            self.begin(step, out);
        }
        if voices.contains(&Voice::Reasoning) && !self.has_reasoned {
            self.say(Voice::Reasoning, reply.reasoning().into(), out);
        }
        self.say(Voice::Text, text[self.text.len()..].into(), out);
        self.hush(out);
        out.extend(attachments(reply.parts()));
        self.keep_unfinished(out);
    }

    /// Ends the reply that is streaming as it stands.
    pub fn keep_unfinished(&mut self, out: &mut Vec<Chunk>) {
        if self.is_open {
            self.hush(out);
            self.ended();
            out.push(Chunk::StepEnd);
        }
    }

    pub fn drop_unfinished(&mut self, out: &mut Vec<Chunk>) {
        if self.is_open {
            self.forget();
            out.push(Chunk::Withdraw);
        }
    }

    /// Something else follows the last reply, which then stands if it has ended.
    pub fn settle(&mut self, out: &mut Vec<Chunk>) {
        self.drop_unfinished(out);
        self.last = None;
    }

    /// Takes back the last reply, if nothing has followed it and it is at any `step` that is given.
    pub fn withdraw(&mut self, step: Option<&StepPath>, out: &mut Vec<Chunk>) {
        if self.last.as_ref().is_some_and(|last| step.is_none_or(|step| step == last)) {
            self.forget();
            out.push(Chunk::Withdraw);
        }
    }

    /// Takes back what the reply that is streaming has said, since it starts over.
    pub fn restart(&mut self, step: &StepPath, out: &mut Vec<Chunk>) {
        if self.is_streaming(step) && (self.has_reasoned || !self.text.is_empty()) {
            self.begin(step, out);
        }
    }
}
