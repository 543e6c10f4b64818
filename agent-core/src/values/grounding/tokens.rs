//! Cutting a text into words, numbers, identifiers and marks.

use std::ops::Range;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// `total_cents` and `totalCents` are two each.
    Word,
    Number,
    /// Digits that name something and count nothing, as in `A-42`, a date or an address.
    Id,
    Mark,
}

pub(super) struct Token {
    pub kind: Kind,
    /// In lower case.
    pub text: String,
    pub span: Range<usize>,
}

impl Token {
    /// The word without a plural's ending.
    pub fn stem(&self) -> &str {
        self.text
            .strip_suffix('s')
            .filter(|stem| stem.len() > 2 && !stem.ends_with(['s', 'u']))
            .unwrap_or(&self.text)
    }

    /// Whether it is in `list`, whose items are parted by spaces.
    pub fn is(&self, list: &str) -> bool {
        list.split(' ').any(|item| item == self.text || item == self.stem())
    }
}

pub(super) fn tokens(text: &str) -> Vec<Token> {
    let (mut tokens, mut at, mut is_in_list) = (Vec::new(), 0, false);
    while let Some(first) = text[at..].chars().next() {
        let (before, rest) = text.split_at(at);
        let is_sign = matches!(first, '-' | '−') && !before.ends_with(char::is_alphanumeric);
        let digits = &rest[if is_sign { first.len_utf8() } else { 0 }..];
        let (kind, len) = if digits.starts_with(|c: char| c.is_ascii_digit()) {
            let (kind, len) = number(digits, is_in_list);
            (Some(kind), rest.len() - digits.len() + len)
        } else if first.is_alphanumeric() {
            let is_tag = before.ends_with('<') || before.ends_with("</");
            match &rest[..joined(rest)] {
                _ if is_tag && !rest[..joined(rest)].contains('.') => {
                    (None, run(rest, char::is_alphanumeric))
                }
                whole if whole.contains(char::is_numeric) => (Some(Kind::Id), whole.len()),
                _ => (Some(Kind::Word), word(rest)),
            }
        } else if rest.starts_with("\\n") {
            (Some(Kind::Mark), 2)
        } else {
            is_in_list = first == '[' || (is_in_list && !matches!(first, ']' | '"' | '{'));
            let is_skipped =
                matches!(first, '_' | '\\') || (first.is_whitespace() && first != '\n');
            ((!is_skipped).then_some(Kind::Mark), first.len_utf8())
        };
        let text = || rest[..len].to_lowercase().replace("\\n", "\n");
        tokens.extend(kind.map(|kind| Token { kind, text: text(), span: at..at + len }));
        at += len;
    }
    tokens
}

fn run(text: &str, takes: impl Fn(char) -> bool) -> usize {
    text.find(|c| !takes(c)).unwrap_or(text.len())
}

/// Ends before a capital that follows a small letter.
fn word(text: &str) -> usize {
    let letters = &text[..run(text, char::is_alphabetic)];
    let mut pairs = letters.chars().zip(letters.char_indices().skip(1));
    pairs
        .find(|(last, (_, next))| last.is_lowercase() && next.is_uppercase())
        .map_or(letters.len(), |(_, (at, _))| at)
}

/// The length of the letters and digits at the start, with the marks that join them into one name.
fn joined(text: &str) -> usize {
    const LONGEST: usize = 200;
    let (text, mut len) = (&text[..text.floor_char_boundary(LONGEST)], 0);
    loop {
        len += run(&text[len..], char::is_alphanumeric);
        let joins = |c: char| {
            matches!(c, '-' | '.' | '/') || (c == ':' && text[..len].ends_with(char::is_numeric))
        };
        match text[len..].strip_prefix(joins) {
            Some(next) if next.starts_with(char::is_alphanumeric) => len += 1,
            _ => return len,
        }
    }
}

/// In a list such as `[1,200]` a comma parts two numbers.
fn number(text: &str, is_in_list: bool) -> (Kind, usize) {
    let digits = |text: &str| run(text, |c| c.is_ascii_digit());
    let mut len = digits(text);
    while let Some(mark) = text[len..].chars().next()
        && let group @ 1.. = digits(&text[len + mark.len_utf8()..])
        && (mark == '.'
            || (mark == ',' && !is_in_list)
            || (group == 3 && "' ’\u{a0}\u{202f}".contains(mark)))
    {
        len += mark.len_utf8() + group;
    }
    // Letters alone may be its unit, as in `30s`.
    let whole = len - 1 + joined(&text[len - 1..]);
    if text[len..whole].chars().all(char::is_alphabetic) {
        (Kind::Number, len)
    } else {
        (Kind::Id, whole)
    }
}
