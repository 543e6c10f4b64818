//! Martin Porter's algorithm for taking the endings off English words (1980).

/// Endings, each with what takes its place. The first that fits decides its step.
type Endings = &'static [(&'static str, &'static str)];

const PLURALS: Endings = &[("sses", "ss"), ("ies", "i"), ("ss", "ss"), ("s", "")];

#[rustfmt::skip]
const DOUBLE: Endings = &[
    ("ational", "ate"), ("tional", "tion"), ("enci", "ence"), ("anci", "ance"), ("izer", "ize"),
    ("bli", "ble"), ("alli", "al"), ("entli", "ent"), ("eli", "e"), ("ousli", "ous"),
    ("ization", "ize"), ("ation", "ate"), ("ator", "ate"), ("alism", "al"), ("iveness", "ive"),
    ("fulness", "ful"), ("ousness", "ous"), ("aliti", "al"), ("iviti", "ive"), ("biliti", "ble"),
    ("logi", "log"),
];

#[rustfmt::skip]
const DERIVED: Endings = &[
    ("icate", "ic"), ("ative", ""), ("alize", "al"), ("iciti", "ic"), ("ical", "ic"), ("ful", ""),
    ("ness", ""),
];

#[rustfmt::skip]
const LAST: Endings = &[
    ("al", ""), ("ance", ""), ("ence", ""), ("er", ""), ("ic", ""), ("able", ""), ("ible", ""),
    ("ant", ""), ("ement", ""), ("ment", ""), ("ent", ""), ("sion", "s"), ("tion", "t"), ("ou", ""),
    ("ism", ""), ("ate", ""), ("iti", ""), ("ous", ""), ("ive", ""), ("ize", ""),
];

/// Stems a word of small ASCII letters, and leaves any other as it is.
pub(super) fn stem(word: &mut String) {
    // Without its `s`, `news` would be one of the commonest adjectives.
    if word.len() < 3 || word == "news" || !word.bytes().all(|c| c.is_ascii_lowercase()) {
        return;
    }
    replace(word, PLURALS, |_, _| true);
    drop_tense(word);
    replace(word, &[("y", "i")], |stem, _| has_vowel(stem));
    replace(word, DOUBLE, |stem, _| measure(stem) > 0);
    replace(word, DERIVED, |stem, _| measure(stem) > 0);
    replace(word, LAST, |_, shortened| measure(shortened) > 1);
    replace(word, &[("e", "")], |stem, _| measure(stem) > usize::from(ends_short(stem)));
    replace(word, &[("ll", "l")], |_, shortened| measure(shortened) > 1);
}

/// `allows` gets the word without its ending, and with as much of it as stays.
fn replace(word: &mut String, endings: Endings, allows: impl Fn(&str, &str) -> bool) {
    let last = word.as_bytes().last();
    let fits = |ending: &str| ending.as_bytes().last() == last && word.ends_with(ending);
    if let Some((ending, instead)) = endings.iter().find(|(ending, _)| fits(ending)) {
        let end = word.len() - ending.len();
        if allows(&word[..end], &word[..end + instead.len()]) {
            word.replace_range(end.., instead);
        }
    }
}

fn drop_tense(word: &mut String) {
    if word.ends_with("eed") {
        return replace(word, &[("eed", "ee")], |stem, _| measure(stem) > 0);
    }
    let before = word.len();
    replace(word, &[("ed", ""), ("ing", "")], |stem, _| has_vowel(stem));
    match word.as_bytes() {
        _ if word.len() == before => {}
        [.., b'a', b't'] | [.., b'b', b'l'] | [.., b'i', b'z'] => word.push('e'),
        [.., a, b] if a == b && !b"aeiouylsz".contains(b) => drop(word.pop()),
        _ if measure(word) == 1 && ends_short(word) => word.push('e'),
        _ => {}
    }
}

/// For each letter, whether it is a vowel. `y` is one after a consonant.
fn vowels(word: &str) -> impl Iterator<Item = bool> {
    word.bytes().scan(true, |was_vowel, c| {
        *was_vowel = matches!(c, b'a' | b'e' | b'i' | b'o' | b'u') || (c == b'y' && !*was_vowel);
        Some(*was_vowel)
    })
}

fn has_vowel(word: &str) -> bool {
    vowels(word).any(|is_vowel| is_vowel)
}

/// How often a consonant follows a vowel.
fn measure(word: &str) -> usize {
    let mut was_vowel = false;
    vowels(word)
        .filter(|&is_vowel| std::mem::replace(&mut was_vowel, is_vowel) && !is_vowel)
        .count()
}

/// Whether it ends as `hop` does, where an `e` would make another word.
fn ends_short(word: &str) -> bool {
    !word.ends_with(['w', 'x', 'y'])
        && vowels(word).skip(word.len().saturating_sub(3)).eq([false, true, false])
}
