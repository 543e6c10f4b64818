//! Cutting a text into words, numbers, identifiers and marks.

use std::ops::Range;

/// The texts of the marks that stand for tags: those within a line of text, and all others.
pub(super) const INLINE: &str = "<b>";
pub(super) const BLOCK: &str = "<p>";
/// How far ahead a name or a tag is read.
const LONGEST: usize = 200;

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

    /// What "assigned" and "assignees" have in common.
    pub fn root(&self) -> &str {
        let stem = self.stem();
        let root = stem.strip_suffix("ed").unwrap_or(stem).trim_end_matches('e');
        if root.len() > 2 { root } else { stem }
    }

    /// Whether it is in `list`, whose items are parted by spaces.
    pub fn is(&self, list: &str) -> bool {
        let stem = self.stem();
        list.contains(stem) && list.split(' ').any(|item| item == self.text || item == stem)
    }
}

pub(super) fn tokens(text: &str) -> Vec<Token> {
    let (mut tokens, mut at, mut is_in_list) = (Vec::new(), 0, false);
    while let Some(first) = text[at..].chars().next() {
        let (before, rest) = text.split_at(at);
        if let Some((name, len)) = tag(rest) {
            tokens.push(Token { kind: Kind::Mark, text: name.into(), span: at..at + len });
            tokens.extend(element_key(rest, at));
            at += len;
            continue;
        }
        let is_sign = matches!(first, '-' | '−') && !before.ends_with(char::is_alphanumeric);
        let digits = &rest[if is_sign { first.len_utf8() } else { 0 }..];
        let (kind, len) = if digits.starts_with(|c: char| c.is_ascii_digit()) {
            let (kind, len) = number(digits, is_in_list);
            (Some(kind), rest.len() - digits.len() + len)
        } else if first.is_alphanumeric() {
            match &rest[..joined(rest)] {
                whole if whole.contains(char::is_numeric) => (Some(Kind::Id), whole.len()),
                _ => (Some(Kind::Word), word(rest)),
            }
        } else if let Some(ending) = rest.strip_prefix(['\'', '’'])
            && before.ends_with(char::is_alphanumeric)
            && ending.starts_with(char::is_alphabetic)
        {
            (Some(Kind::Word), first.len_utf8() + word(ending))
        } else if rest.starts_with("....") {
            // A row of dots leads from a label to its value.
            (None, run(rest, |c| c == '.'))
        } else if rest.starts_with("\\n") {
            (Some(Kind::Mark), 2)
        } else {
            is_in_list = first == '[' || (is_in_list && !matches!(first, ']' | '"' | '{'));
            let is_skipped =
                matches!(first, '_' | '\\') || (first.is_whitespace() && first != '\n');
            ((!is_skipped).then_some(Kind::Mark), first.len_utf8())
        };
        let text = || rest[..len].to_lowercase().replace("\\n", "\n").replace('’', "'");
        tokens.extend(kind.map(|kind| Token { kind, text: text(), span: at..at + len }));
        at += len;
    }
    tokens
}

/// The mark for the tag at the start, and the tag's length.
fn tag(text: &str) -> Option<(&'static str, usize)> {
    let inner = text[..text.floor_char_boundary(LONGEST)].strip_prefix('<')?.split_once('>')?.0;
    let name = inner.trim_start_matches('/').split([' ', '/']).next()?;
    let is_name = name.starts_with(char::is_alphabetic)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let mark = match name {
        "a" | "b" | "i" | "u" | "em" | "strong" | "code" => INLINE,
        // Nothing explains this mark, so what is struck out is no evidence.
        "s" | "del" | "strike" => "<del>",
        _ => BLOCK,
    };
    is_name.then_some((mark, inner.len() + 2))
}

/// `<total>` says what `total:` does. `at` is where `text` begins.
fn element_key(text: &str, at: usize) -> Vec<Token> {
    const HTML: &str = "a b i u s p em strong code del strike div span td th tr table tbody thead tfoot \
        ul ol li dl dt dd br hr pre body html main section article header footer small label";
    let name = &text[1..][..run(&text[1..], |c| c.is_ascii_alphabetic() || c == '_')];
    let is_html = HTML.split(' ').any(|tag| tag.eq_ignore_ascii_case(name));
    if is_html || !text[1 + name.len()..].starts_with('>') {
        return Vec::new();
    }
    let mut key = tokens(name);
    key.push(Token { kind: Kind::Mark, text: ":".into(), span: name.len()..name.len() + 1 });
    key.iter_mut().for_each(|it| it.span = it.span.start + at + 1..it.span.end + at + 1);
    key
}

fn run(text: &str, takes: impl Fn(char) -> bool) -> usize {
    text.find(|c| !takes(c)).unwrap_or(text.len())
}

/// Ends before a capital that follows a small letter.
fn word(text: &str) -> usize {
    let text = &text[..text.floor_char_boundary(LONGEST)];
    let letters = &text[..run(text, char::is_alphabetic)];
    let mut pairs = letters.chars().zip(letters.char_indices().skip(1));
    pairs
        .find(|(last, (_, next))| last.is_lowercase() && next.is_uppercase())
        .map_or(letters.len(), |(_, (at, _))| at)
}

/// The length of the letters and digits at the start, with the marks that join them into one name.
fn joined(text: &str) -> usize {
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
