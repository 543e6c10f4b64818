//! Cutting a text into tokens, each with a symbol that keeps none of its content.

use std::ops::Range;

use amphi_core::text::stable_hash;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::arguments::Arguments;

/// A longer argument is not looked for, which keeps the search linear in the text.
const LONGEST_ARGUMENT: usize = 32;

/// What may stand between groups of three digits, apart from `.` and `,`.
const GROUP_MARKS: &str = "' ’\u{a0}\u{202f}";

/// What a recipe remembers of a token.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Symbol {
    /// The start or the end of the text.
    Edge,
    /// One or more line breaks.
    Line,
    Number,
    /// Letters mixed with digits.
    Id,
    /// The value of the failed call's argument of this name.
    Argument(String),
    Word(u16),
    Mark(u16),
}

impl Symbol {
    /// Whether it can say what a value is.
    pub fn is_name(&self) -> bool {
        matches!(self, Self::Word(_) | Self::Argument(_) | Self::Edge)
    }
}

/// So short that countless texts share each value.
pub fn lossy_hash(text: &str) -> u16 {
    let hash = stable_hash(text.as_bytes());
    (hash ^ (hash >> 16) ^ (hash >> 32) ^ (hash >> 48)) as u16
}

#[derive(Clone)]
pub struct Token {
    pub symbol: Symbol,
    span: Range<usize>,
}

/// A text and its tokens, of which the first and the last are edges.
pub struct Text {
    source: String,
    pub tokens: Vec<Token>,
}

impl Text {
    pub fn new(source: &str, arguments: &Arguments) -> Self {
        let spelt = arguments.iter().filter_map(|(name, value)| match value {
            Value::String(text) => Some((name, Self::plain(text))),
            Value::Number(number) => Some((name, Self::plain(&number.to_string()))),
            _ => None,
        });
        let mut spelt: Vec<_> =
            spelt.filter(|(_, it)| (1..=LONGEST_ARGUMENT).contains(&it.tokens.len())).collect();
        spelt.sort_by_key(|(_, it)| std::cmp::Reverse(it.tokens.len()));

        let edge = |at| Token { symbol: Symbol::Edge, span: at..at };
        let (plain, mut tokens, mut at) = (Self::plain(source), vec![edge(0)], 0);
        while let Some(token) = plain.tokens.get(at) {
            let found = spelt.iter().find(|(_, argument)| plain.has_at(at, argument));
            at += found.map_or(1, |(_, argument)| argument.tokens.len());
            tokens.push(found.map_or(token.clone(), |(name, _)| Token {
                symbol: Symbol::Argument((*name).clone()),
                span: token.span.start..plain.tokens[at - 1].span.end,
            }));
        }
        tokens.push(edge(source.len()));
        Self { tokens, ..plain }
    }

    /// With no edges and no arguments.
    fn plain(source: &str) -> Self {
        let (mut tokens, mut at) = (Vec::new(), 0);
        while let Some(first) = source[at..].chars().next() {
            let (symbol, len) = next_token(first, source.split_at(at));
            tokens.extend(symbol.map(|symbol| Token { symbol, span: at..at + len }));
            at += len;
        }
        Self { source: source.into(), tokens }
    }

    fn has_at(&self, at: usize, other: &Self) -> bool {
        let is_same = |index: usize| {
            self.slice(at + index..at + index + 1)
                .eq_ignore_ascii_case(other.slice(index..index + 1))
        };
        at + other.tokens.len() <= self.tokens.len() && (0..other.tokens.len()).all(is_same)
    }

    /// The text of one or more tokens.
    pub fn slice(&self, tokens: Range<usize>) -> &str {
        &self.source[self.tokens[tokens.start].span.start..self.tokens[tokens.end - 1].span.end]
    }

    pub fn spelling(&self, token: &Token) -> &str {
        &self.source[token.span.clone()]
    }

    /// The tokens that are exactly these bytes.
    pub fn tokens_at(&self, bytes: &Range<usize>) -> Option<Range<usize>> {
        let find = |is_it: &dyn Fn(&Range<usize>) -> bool| {
            self.tokens.iter().position(|token| !token.span.is_empty() && is_it(&token.span))
        };
        let (first, last) =
            (find(&|it| it.start == bytes.start)?, find(&|it| it.end == bytes.end)?);
        (first <= last).then_some(first..last + 1)
    }

    /// The tokens before a position, nearest first.
    pub fn before(&self, at: usize) -> impl Iterator<Item = &Token> {
        self.tokens[..at].iter().rev()
    }

    /// The tokens from a position on.
    pub fn after(&self, at: usize) -> impl Iterator<Item = &Token> {
        self.tokens[at..].iter()
    }
}

impl Token {
    pub fn overlaps(&self, bytes: &Range<usize>) -> bool {
        self.span.start < bytes.end && bytes.start < self.span.end
    }
}

/// The symbol and the length of the token that `rest` starts with. Spaces have no symbol.
fn next_token(first: char, (before, rest): (&str, &str)) -> (Option<Symbol>, usize) {
    let is_sign = matches!(first, '-' | '−') && !before.ends_with(char::is_alphanumeric);
    let sign = if is_sign { first.len_utf8() } else { 0 };
    let number = number_len(&rest[sign..]);
    let end = if number > 0 { sign + number } else { 0 };
    // Letters alone after a number are its unit, as in `30s`.
    let joined = &rest[end..][..run(&rest[end..], |c| c.is_ascii_alphanumeric())];
    if joined.contains(|c: char| c.is_ascii_digit()) {
        (Some(Symbol::Id), end + joined.len())
    } else if number > 0 {
        (Some(Symbol::Number), end)
    } else if first.is_alphabetic() {
        let len = run(rest, char::is_alphabetic);
        (Some(Symbol::Word(lossy_hash(&rest[..len].to_lowercase()))), len)
    } else if first.is_whitespace() {
        let len = run(rest, char::is_whitespace);
        (rest[..len].contains('\n').then_some(Symbol::Line), len)
    } else {
        (Some(Symbol::Mark(lossy_hash(&rest[..first.len_utf8()]))), first.len_utf8())
    }
}

fn run(text: &str, takes: impl Fn(char) -> bool) -> usize {
    text.find(|c| !takes(c)).unwrap_or(text.len())
}

/// Takes all that could belong to one number, so that no piece of one is read as a whole.
fn number_len(text: &str) -> usize {
    let digits = |text: &str| run(text, |c| c.is_ascii_digit());
    let mut len = digits(text);
    while len > 0
        && let Some(mark) = text[len..].chars().next()
        && let group @ 1.. = digits(&text[len + mark.len_utf8()..])
        && (matches!(mark, '.' | ',') || (group == 3 && GROUP_MARKS.contains(mark)))
    {
        len += mark.len_utf8() + group;
    }
    len
}
