//! Splitting a text into the terms that it is found by.

use super::stem::stem;

/// Changes whenever [`terms`] does. Store it beside terms, to know when to make them anew.
pub const TERMS_VERSION: u32 = 1;

/// A longer run of letters is data, such as a hash, and its start tells it from others.
const LONGEST_TERM: usize = 64;

/// The terms of a text, in order. Each has only letters, digits and marks.
///
/// Words are split at `camelCase` and `snake_case` too, and lose their case and their Latin accents.
/// English words are stemmed, and its function words are left out. Scripts that are written without
/// spaces give each character and each pair of neighbours.
///
/// ```
/// # use amphi_core::ranking::terms;
/// assert_eq!(terms("Lists the cafés on GitHub"), ["list", "cafe", "git", "hub", "github"]);
/// assert_eq!(terms("天气"), ["天", "天气", "气"]);
/// ```
pub fn terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    for_each_term(text, |term| terms.push(term.to_owned()));
    terms
}

/// Gives `each` the [`terms`] of a text, without making a string of each.
pub fn for_each_term(text: &str, mut each: impl FnMut(&str)) {
    let (mut word, mut term) = (Vec::new(), String::new());
    let mut neighbour = None;
    // Full-width forms stand for ASCII.
    let narrow = |c| match c {
        '！'..='～' => char::from((c as u32 - 0xfee0) as u8),
        _ => c,
    };
    for c in text.chars().filter(|c| !is_ignored(*c)).map(narrow).chain([' ']) {
        let is_unspaced = is_unspaced(c);
        if !is_unspaced && is_in_word(c) {
            word.push(c);
        } else if !word.is_empty() {
            split(&word, &mut term, &mut each);
            word.clear();
        }
        let before = std::mem::replace(&mut neighbour, is_unspaced.then_some(c));
        if is_unspaced {
            if let Some(before) = before {
                term.clear();
                term.extend([before, c]);
                each(&term);
            }
            each(c.encode_utf8(&mut [0; 4]));
        }
    }
}

/// Gives a word's parts, and then the whole, so that `GitHub` and `github` find each other.
fn split(word: &[char], term: &mut String, each: &mut impl FnMut(&str)) {
    let mut start = 0;
    for at in 1..word.len() {
        let (before, c) = (word[at - 1], word[at]);
        // The `S` of `HTTPServer` begins a part, and the `L` of `URLs` does not.
        let ends_acronym = || match word[at + 1..] {
            [] | ['s'] => false,
            ['s', next, ..] => next.is_lowercase(),
            [next, ..] => next.is_lowercase(),
        };
        if before.is_numeric() != c.is_numeric()
            || (c.is_uppercase() && (before.is_lowercase() || ends_acronym()))
        {
            give(&word[start..at], term, each);
            start = at;
        }
    }
    give(&word[start..], term, each);
    if start > 0 {
        give(word, term, each);
    }
}

fn give(word: &[char], term: &mut String, each: &mut impl FnMut(&str)) {
    term.clear();
    for &c in word.iter().take(LONGEST_TERM) {
        match c.is_ascii() {
            true => term.push(c.to_ascii_lowercase()),
            false => c.to_lowercase().filter(|c| !is_ignored(*c)).for_each(|c| fold(c, term)),
        }
    }
    if !is_function_word(term) {
        stem(term);
        each(term);
    }
}

/// Adds a small letter without its accent.
fn fold(c: char, term: &mut String) {
    term.push(match c {
        'ß' => return term.push_str("ss"),
        'æ' => return term.push_str("ae"),
        'œ' => return term.push_str("oe"),
        'ﬀ' => return term.push_str("ff"),
        'ﬁ' => return term.push_str("fi"),
        'ﬂ' => return term.push_str("fl"),
        'à'..='å' | 'ā'..='ą' | 'ạ'..='ặ' => 'a',
        'ç' | 'ć'..='č' => 'c',
        'ď'..='đ' => 'd',
        'è'..='ë' | 'ē'..='ě' | 'ẹ'..='ệ' => 'e',
        'ĝ'..='ģ' => 'g',
        'ì'..='ï' | 'ĩ'..='ı' | 'ỉ'..='ị' => 'i',
        'ĺ'..='ł' => 'l',
        'ñ' | 'ń'..='ň' => 'n',
        'ò'..='ö' | 'ø' | 'ō'..='ő' | 'ơ' | 'ọ'..='ợ' => 'o',
        'ŕ'..='ř' => 'r',
        'ś'..='š' | 'ș' => 's',
        'ţ'..='ŧ' | 'ț' => 't',
        'ù'..='ü' | 'ũ'..='ų' | 'ư' | 'ụ'..='ự' => 'u',
        'ý' | 'ÿ' | 'ỳ'..='ỹ' => 'y',
        'ź'..='ž' => 'z',
        'ς' => 'σ',
        'ё' => 'е',
        other => other,
    });
}

/// Accents that stand apart, the optional vowels of Hebrew and Arabic, and what cannot be seen.
fn is_ignored(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{300}'..='\u{36f}' | '\u{591}'..='\u{5bd}' | '\u{640}'
        | '\u{64b}'..='\u{652}' | '\u{200c}' | '\u{200d}' | '\u{feff}')
}

fn is_in_word(c: char) -> bool {
    // The scripts of India have marks inside words that are not letters. The two others end sentences.
    c.is_alphanumeric() || (matches!(c, '\u{900}'..='\u{dff}') && !matches!(c, '।' | '॥'))
}

/// Thai, Lao, Burmese, Khmer, Japanese and Chinese, and Korean, which joins particles to its words.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e01}'..='\u{e3a}' | '\u{e40}'..='\u{e4e}' | '\u{e81}'..='\u{ece}'
        | '\u{1000}'..='\u{103f}' | '\u{1780}'..='\u{17d3}' | '々' | '\u{3041}'..='\u{3096}'
        | '\u{30a1}'..='\u{30fa}' | 'ー' | '\u{3400}'..='\u{4dbf}' | '\u{4e00}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7a3}' | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}'
        | '\u{20000}'..='\u{323af}')
}

/// English articles, pronouns, auxiliaries, conjunctions and prepositions. Those that tell one
/// action from another, such as `up`, `off` and `before`, are not among them.
#[rustfmt::skip]
fn is_function_word(word: &str) -> bool {
    matches!(word,
        "a" | "an" | "the" | "this" | "that" | "these" | "those" | "some" | "any" | "such" | "each"
        | "i" | "me" | "my" | "myself" | "we" | "our" | "ours" | "you" | "your" | "yours" | "he" | "him"
        | "his" | "she" | "her" | "it" | "its" | "they" | "them" | "their" | "there" | "here"
        | "what" | "which" | "who" | "whom" | "whose" | "when" | "where" | "why" | "how"
        | "am" | "is" | "are" | "was" | "were" | "be" | "been" | "being" | "have" | "has" | "had" | "having"
        | "do" | "does" | "did" | "doing" | "can" | "could" | "will" | "would" | "shall" | "should"
        | "may" | "might" | "must" | "s" | "t" | "m" | "d" | "ll" | "re" | "ve"
        | "and" | "or" | "but" | "if" | "so" | "as" | "than" | "then" | "because" | "while" | "also"
        | "very" | "too" | "just" | "please"
        | "of" | "to" | "in" | "on" | "at" | "by" | "for" | "from" | "with" | "into" | "about" | "through")
}
