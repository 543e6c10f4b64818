//! A short cut for deltas, which wraps any decoder.
//!
//! Most events are the one before with another piece of text in it. Two JSON texts that differ
//! only in whole string or number tokens have the same structure. So once an event has done
//! nothing but append one of its strings, the next is compared with it instead of being parsed.

use std::borrow::Cow;
use std::ops::Range;

use amphi_core::{Deltas, Result};

use super::decoder::Decoder;
use super::reply::{Reply, Slot};
use crate::error::unreadable;
use crate::json::unquote;

/// A place where an event may differ from the one before.
#[derive(Clone, Copy)]
enum Hole {
    Text,
    Tokens,
    Unread,
}

impl Hole {
    fn of_field(name: &[u8]) -> Option<Self> {
        match name {
            // Gemini's running count of the answer's tokens.
            b"candidatesTokenCount" => Some(Self::Tokens),
            // These change from event to event, and no decoder reads them.
            b"obfuscation" | b"p" | b"sequence_number" | b"created_at" | b"totalTokenCount" => {
                Some(Self::Unread)
            }
            _ => None,
        }
    }
}

/// Gives the same reply as the decoder inside it.
pub(super) struct Shortcut {
    decoder: Box<dyn Decoder>,
    /// Where the text of `event` went, if it is one to compare with.
    slot: Option<Slot>,
    event: Vec<u8>,
    /// In the order that they have in `event`.
    holes: Vec<(Range<usize>, Hole)>,
}

impl Shortcut {
    pub fn new(decoder: Box<dyn Decoder>) -> Self {
        Self { decoder, slot: None, event: Vec::new(), holes: Vec::new() }
    }

    pub fn event(&mut self, data: &[u8], reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        if let Some((slot, text, tokens)) = self.recognise(data)
            // An opening brace may begin another call, which only the decoder can tell.
            && !(text.starts_with('{') && reply.call(slot).is_some())
        {
            reply.append(slot, &text, deltas);
            if let Some(tokens) = tokens {
                reply.usage.output = reply.usage.reasoning.saturating_add(tokens);
            }
            return Ok(());
        }
        let data = str::from_utf8(data).map_err(unreadable)?;
        let (parts, bytes) = reply.size();
        (self.slot, reply.last_append) = (None, None);
        self.decoder.event(data, reply, deltas)?;
        if let Some((slot, source)) = reply.last_append.take()
            && reply.size() == (parts, bytes + source.len())
            && let Some(text) = string_at(data, source)
        {
            self.learn(data, text, reply);
            self.slot = Some(slot);
        }
        Ok(())
    }

    pub fn end(&mut self, reply: &mut Reply, deltas: &mut Deltas<'_>) {
        self.decoder.end(reply, deltas);
    }

    fn learn(&mut self, event: &str, text: Range<usize>, reply: &Reply) {
        let answer_tokens = reply.usage.output.checked_sub(reply.usage.reasoning);
        self.holes.clear();
        // Another format's decoder leaves Gemini's count unread.
        self.holes.extend(changing_fields(event).filter(|(place, hole)| {
            !matches!(hole, Hole::Tokens) || event[place.clone()].parse().ok() == answer_tokens
        }));
        let at = self.holes.partition_point(|(other, _)| other.start < text.start);
        self.holes.insert(at, (text, Hole::Text));
        event.as_bytes().clone_into(&mut self.event);
    }

    /// The text of `event`, where it goes and any count of tokens, if it is like the last event.
    fn recognise<'e>(&self, event: &'e [u8]) -> Option<(Slot, Cow<'e, str>, Option<u64>)> {
        let slot = self.slot?;
        let (mut rest, mut compared, mut text, mut tokens) = (event, 0, &event[..0], None);
        for (place, hole) in &self.holes {
            let token;
            rest = rest.strip_prefix(self.event.get(compared..place.start)?)?;
            (token, rest) = rest.split_at_checked(token_length(rest)?)?;
            compared = place.end;
            match hole {
                Hole::Text => text = token,
                Hole::Tokens => tokens = Some(str::from_utf8(token).ok()?.parse().ok()?),
                Hole::Unread if token.is_ascii() && !token.contains(&b'\\') => {}
                Hole::Unread => return None,
            }
        }
        if rest != self.event.get(compared..)? {
            return None;
        }
        let text = unquote(str::from_utf8(text).ok()?).ok()?;
        (!text.is_empty()).then_some((slot, text, tokens))
    }
}

/// The place in `event` of the string, quotes included, whose text lies at these addresses.
/// Text that had escapes was copied, and lies elsewhere.
fn string_at(event: &str, addresses: Range<usize>) -> Option<Range<usize>> {
    let start = addresses.start.checked_sub(event.as_ptr().addr() + 1)?;
    let length = token_length(event.as_bytes().get(start..)?)?;
    (!addresses.is_empty() && length == addresses.len() + 2).then_some(start..start + length)
}

/// The place of each field's value that may change without changing what the event does.
fn changing_fields(event: &str) -> impl Iterator<Item = (Range<usize>, Hole)> {
    memchr::memchr_iter(b':', event.as_bytes()).filter_map(|colon| {
        let before = event.as_bytes()[..colon].strip_suffix(b"\"")?;
        let hole = Hole::of_field(before.rsplit(|byte| *byte == b'"').next()?)?;
        let value = event[colon + 1..].trim_ascii_start();
        let start = event.len() - value.len();
        Some((start..start + token_length(value.as_bytes())?, hole))
    })
}

/// The length of the string or natural number that `json` starts with.
fn token_length(json: &[u8]) -> Option<usize> {
    match json.first()? {
        b'0' => Some(1),
        b'1'..=b'9' => json.iter().position(|byte| !byte.is_ascii_digit()),
        b'"' => {
            let mut at = 1;
            loop {
                match json.get(at)? {
                    b'"' => return Some(at + 1),
                    b'\\' => at += 2,
                    ..b' ' => return None,
                    _ => at += 1,
                }
            }
        }
        _ => None,
    }
}
