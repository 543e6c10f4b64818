//! The start of a reply's text, where a server may leave what it should have taken out: the
//! model's reasoning between tags, or its markup for a call.

use super::written_calls::MARKERS;

const TAGS: [(&str, &str); 3] =
    [("<think>", "</think>"), ("<thought>", "</thought>"), ("[THINK]", "[/THINK]")];
/// More blank space than this is the text itself.
const MOST_LEADING_SPACE: usize = 256;

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Start,
    /// With the tag that ends it.
    Thinking(&'static str),
    AfterThought,
    /// All is held back until the reply ends.
    Markup,
    Past,
}

/// Sorts text into reasoning and answer while it arrives. It holds back only what may be a tag.
#[derive(Default)]
pub(super) struct Opening {
    state: State,
    held: String,
    has_thought: bool,
}

/// What is now known to be reasoning, and to be the answer.
#[derive(Default)]
pub(super) struct Sorted {
    pub thought: String,
    pub text: String,
}

impl Opening {
    pub fn is_past(&self) -> bool {
        self.state == State::Past
    }

    pub fn feed(&mut self, more: &str, may_call: bool) -> Sorted {
        self.held.push_str(more);
        let mut sorted = Sorted::default();
        while self.advance(may_call, &mut sorted) {}
        sorted
    }

    /// Whether there may be more to sort.
    fn advance(&mut self, may_call: bool, sorted: &mut Sorted) -> bool {
        let is_thinking = matches!(self.state, State::Thinking(_));
        if self.state == State::AfterThought || (is_thinking && !self.has_thought) {
            self.held.drain(..self.held.len() - self.held.trim_start().len());
        }
        match self.state {
            State::Markup => return false,
            State::Thinking(close) => {
                let end = self.held.find(close);
                let partial = || (1..close.len()).rfind(|&n| self.held.ends_with(&close[..n]));
                let certain = end.unwrap_or_else(|| self.held.len() - partial().unwrap_or(0));
                sorted.thought.extend(self.held.drain(..certain));
                self.has_thought |= certain > 0;
                if end.is_some() {
                    self.held.drain(..close.len());
                    self.state = State::AfterThought;
                }
                return end.is_some();
            }
            _ => {}
        }
        let start = self.held.trim_start();
        let markers = MARKERS.iter().copied().filter(|_| may_call);
        let mut openers = TAGS.iter().map(|(open, _)| *open).chain(markers.clone());
        if let Some((open, close)) = TAGS.iter().find(|(open, _)| start.starts_with(open)) {
            self.held.drain(..self.held.len() - start.len() + open.len());
            self.state = State::Thinking(close);
            return true;
        } else if markers.clone().any(|marker| start.starts_with(marker)) {
            self.state = State::Markup;
        } else if self.held.len() > MOST_LEADING_SPACE || !openers.any(|it| it.starts_with(start)) {
            (sorted.text, self.state) = (std::mem::take(&mut self.held), State::Past);
        }
        false
    }

    /// The text, if it begins with a call's markup.
    pub fn markup(&self) -> Option<&str> {
        (self.state == State::Markup).then_some(&self.held)
    }

    /// What is still held when the reply ends. A thought that was never closed is no answer.
    pub fn finish(&mut self) -> Sorted {
        let held = std::mem::take(&mut self.held);
        match std::mem::replace(&mut self.state, State::Past) {
            State::Thinking(_) => Sorted { thought: held, text: String::new() },
            _ => Sorted { thought: String::new(), text: held },
        }
    }
}

/// A whole text, less any reasoning at its start.
pub(crate) fn without_thought(text: &str) -> String {
    let mut opening = Opening::default();
    opening.feed(text, false).text + &opening.finish().text
}
