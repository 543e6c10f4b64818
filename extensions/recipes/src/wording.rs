//! What a whole text says apart from its values. A notice far from a value can change its meaning.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::text::{Symbol, Text, Token, lossy_hash};

#[derive(Clone, Serialize, Deserialize)]
pub struct Wording {
    /// The phrases that every text had.
    fixed: BTreeSet<u16>,
    /// The most phrases that any had.
    most: usize,
}

impl Wording {
    /// `values` are the bytes of the parts that stand in this text.
    pub fn learn(text: &Text, values: &[Range<usize>]) -> Self {
        let has_value = |token: &Token| values.iter().any(|value| token.overlaps(value));
        let fixed = phrases(text).filter(|phrase| !phrase.iter().any(has_value));
        Self {
            fixed: fixed.map(|phrase| hash(text, phrase)).collect(),
            most: phrases(text).count(),
        }
    }

    /// Whether `text` has lost or changed no fixed phrase, and has gained none.
    pub fn matches(&self, text: &Text) -> bool {
        let found: Vec<_> = phrases(text).map(|phrase| hash(text, phrase)).collect();
        found.len() <= self.most && self.fixed.is_subset(&found.into_iter().collect())
    }

    pub fn merge(&self, other: &Self) -> Self {
        Self { fixed: &self.fixed & &other.fixed, most: self.most.max(other.most) }
    }
}

/// Runs of words and of signs such as `€`, between numbers, punctuation and line breaks.
fn phrases(text: &Text) -> impl Iterator<Item = &[Token]> {
    let ends_phrase = |token: &Token| match token.symbol {
        Symbol::Word(_) => false,
        Symbol::Mark(_) => {
            text.spelling(token).starts_with(|mark: char| mark.is_ascii() && !"$%".contains(mark))
        }
        _ => true,
    };
    text.tokens.split(ends_phrase).filter(|phrase| !phrase.is_empty())
}

fn hash(text: &Text, phrase: &[Token]) -> u16 {
    let words: Vec<_> = phrase.iter().map(|token| text.spelling(token)).collect();
    lossy_hash(&words.join(" ").to_lowercase())
}
