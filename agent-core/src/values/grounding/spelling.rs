//! The ways in which a value other than a number is written, and the extent of a list.

use std::ops::Range;

use serde_json::Value;

use super::statement::QUOTES;
use super::tokens::{Kind, Token, tokens};
use super::verdict::Form;

pub(super) struct Spelling {
    words: Vec<Token>,
    pub form: Form,
}

impl Spelling {
    /// `name` is that of the field or step, which a text can affirm or deny for a boolean.
    pub fn all(leaf: &Value, name: &str, is_variant: bool) -> Vec<Self> {
        let literals = |list: &str| -> Vec<_> {
            list.split(' ').map(|word| Self { words: tokens(word), form: Form::Literal }).collect()
        };
        let claim = |prefix: &str, is_negated| {
            let mut words = tokens(name);
            words.retain(|word| !word.is("is has check get"));
            words.iter_mut().take(1).for_each(|first| first.text.insert_str(0, prefix));
            Self { words, form: Form::Claim { is_negated } }
        };
        match leaf {
            Value::String(text) if is_variant => {
                let mut words = tokens(text);
                words.retain(|word| !word.is("-"));
                vec![Self { words, form: Form::Variant }]
            }
            Value::String(text) => vec![Self { words: tokens(text), form: Form::Text }],
            Value::Bool(true) => {
                literals("true yes").into_iter().chain([claim("", false)]).collect()
            }
            Value::Bool(false) => {
                let claims = [claim("", true), claim("un", false)];
                literals("false no").into_iter().chain(claims).collect()
            }
            _ => literals("null none []"),
        }
    }

    /// Where it ends, if it stands at `start`.
    pub fn end(&self, text: &[Token], start: usize) -> Option<usize> {
        let end = self.words.iter().try_fold(start, |at, word| {
            let is_joined = self.form == Form::Variant && at > start && text.get(at)?.is("-");
            let at = at + usize::from(is_joined);
            (text.get(at)?.text == word.text).then_some(at + 1)
        });
        end.filter(|end| *end > start)
    }
}

/// The places of a list's `count` items, if it stands at `start` with just these, in this order.
/// `end_of` gives where an item ends, if it stands at a place.
pub(super) fn list_at(
    text: &[Token],
    start: usize,
    count: usize,
    end_of: impl Fn(usize, usize) -> Option<usize>,
) -> Option<Vec<Range<usize>>> {
    let is_between = |token: &&Token| token.is(QUOTES) || token.is(", and \n");
    let parts = |token: &Token| token.is(", and");
    if text[..start].iter().rev().take(4).take_while(is_between).any(parts) {
        return None;
    }
    let (mut items, mut at) = (Vec::new(), start);
    for index in 0..count {
        let end = end_of(index, at)?;
        let is_quoted = text.get(end).is_some_and(|next| next.is(QUOTES));
        let next = end + text[end..].iter().take(6).take_while(is_between).count();
        let goes_on = text[end..next].iter().any(parts)
            || text.get(end).is_some_and(|next| next.is("; |") || next.kind == Kind::Number);
        if goes_on != (index + 1 < count) || (!is_quoted && text[at..end].iter().any(parts)) {
            return None;
        }
        items.push(at..end);
        at = next;
    }
    Some(items)
}
