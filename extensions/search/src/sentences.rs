//! The sentences of a reply, and the numbers in brackets that each carries.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

/// The longest list in one pair of brackets.
const MOST_MARK_BYTES: usize = 64;

#[derive(Debug)]
pub struct Sentence<'a> {
    /// As it stands in the reply, without marks at its end.
    pub words: &'a str,
    pub numbers: Vec<u64>,
}

/// A mark after a full stop, or on a line of its own, belongs to the sentence before it.
pub fn sentences(text: &str) -> Vec<Sentence<'_>> {
    let mut code = code(text).into_iter().peekable();
    let mut all: Vec<Sentence> = Vec::new();
    // The open sentence: where its words are so far, and its numbers.
    let (mut open, mut numbers): (Option<Range<usize>>, _) = (None, Vec::new());
    let mut at = 0;
    while let Some(c) = text[at..].chars().next() {
        let mut next = at + c.len_utf8();
        let mut is_word = c.is_alphanumeric();
        let mut ends = c == '\n'
            || matches!(c, '。' | '！' | '？')
            || matches!(c, '.' | '!' | '?') && text[next..].starts_with([' ', '\n', '[']);
        if let Some(span) = code.next_if(|span| span.start <= at) {
            (next, is_word, ends) = (span.end.max(next), true, false);
        } else if let Some((length, marked)) = mark(&text[at..]) {
            match all.last_mut().filter(|_| open.is_none()) {
                Some(last) => last.numbers.extend(marked),
                None => numbers.extend(marked),
            }
            at += length;
            continue;
        }
        let is_after_mark = text[..at].ends_with([']', '】', ' ']);
        match &mut open {
            Some(words) if is_word || !c.is_whitespace() && !is_after_mark => words.end = next,
            None if is_word => open = Some(at..next),
            _ => {}
        }
        if let Some(words) = open.take_if(|_| ends) {
            all.push(Sentence { words: &text[words], numbers: std::mem::take(&mut numbers) });
        }
        at = next;
    }
    all.extend(open.map(|words| Sentence { words: &text[words], numbers }));
    all
}

/// Where `items[1]` is no mark.
fn code(text: &str) -> Vec<Range<usize>> {
    let events = Parser::new(text).into_offset_iter();
    let code = events
        .filter(|(event, _)| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_))));
    code.map(|(_, place)| place).collect()
}

/// The length and the numbers of the `[1]`, `[1, 2]`, `[^1]` or `【1】` that `text` starts with.
fn mark(text: &str) -> Option<(usize, Vec<u64>)> {
    let rest = text.strip_prefix(['[', '【'])?;
    let (end, close) =
        rest.char_indices().take(MOST_MARK_BYTES).find(|(_, c)| matches!(c, ']' | '】'))?;
    let numbers =
        rest[..end].split([',', ';']).map(|it| it.trim().trim_start_matches('^').parse().ok());
    Some((text.len() - rest.len() + end + close.len_utf8(), numbers.collect::<Option<_>>()?))
}
