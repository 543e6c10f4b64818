//! Turning the text of one part into its value.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::number::Notations;
use crate::only;
use crate::schema::Schema;

/// Words that stand where a text is missing. A text with one of them goes to the agent.
const PLACEHOLDERS: &str = "empty error missing na nil no none not null pending redacted tba tbd unavailable undefined unknown";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Number(Notations),
    /// The text as it stands, if it looks like the earlier ones.
    Text {
        words: Bounds,
        characters: BTreeSet<char>,
    },
    Variant,
    Boolean,
}

impl Reading {
    pub fn learn(text: &str, value: &Value, schema: Schema<'_>) -> Option<Self> {
        Some(match value {
            Value::Number(_) => Self::Number(Notations::learn(text, value)?),
            Value::Bool(_) => Self::Boolean,
            _ if schema.variants().contains(&value) => Self::Variant,
            _ => Self::Text {
                words: Bounds::at(text.split_whitespace().count()),
                characters: classes(text),
            },
        })
    }

    pub fn is_one_token(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Boolean)
    }

    pub fn read(&self, text: &str, schema: Schema<'_>) -> Option<Value> {
        match self {
            Self::Number(notations) => notations.read(text),
            Self::Text { words, characters } => {
                let is_placeholder = |word| PLACEHOLDERS.split(' ').any(|it| it == folded(word));
                let is_familiar = words.contains(text.split_whitespace().count())
                    && classes(text).is_subset(characters)
                    && !text.split_whitespace().any(is_placeholder);
                is_familiar.then(|| text.into())
            }
            Self::Variant => {
                let text = folded(text);
                let is_it =
                    |variant: &&Value| variant.as_str().is_some_and(|name| folded(name) == text);
                only(schema.variants().into_iter().filter(is_it)).cloned()
            }
            Self::Boolean => match &*text.to_lowercase() {
                "true" | "yes" => Some(true.into()),
                "false" | "no" => Some(false.into()),
                _ => None,
            },
        }
    }

    pub fn merge(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Number(ours), Self::Number(theirs)) => ours.merge(theirs).map(Self::Number),
            (Self::Text { words, characters }, Self::Text { words: more, characters: others }) => {
                Some(Self::Text { words: words.merge(*more), characters: characters | others })
            }
            (Self::Variant, Self::Variant) | (Self::Boolean, Self::Boolean) => Some(self.clone()),
            _ => None,
        }
    }
}

/// Makes `IN TRANSIT`, `in-transit` and `InTransit` the same.
fn folded(text: &str) -> String {
    text.to_lowercase().replace([' ', '-', '_', '/'], "")
}

/// The kinds of characters in a text. A word counts as its first letter.
fn classes(text: &str) -> BTreeSet<char> {
    let pairs = text.chars().zip([' '].into_iter().chain(text.chars()));
    let starts = pairs.filter(|(c, last)| !(c.is_alphabetic() && last.is_alphabetic()));
    let class = |(c, _): (char, _)| match c {
        _ if c.is_uppercase() => 'A',
        _ if c.is_alphabetic() => 'a',
        _ if c.is_numeric() => '0',
        _ if c.is_ascii() => c,
        _ => char::REPLACEMENT_CHARACTER,
    };
    starts.map(class).collect()
}

/// The least and the most that have been seen of a count.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bounds(usize, usize);

impl Bounds {
    pub fn at(count: usize) -> Self {
        Self(count, count)
    }

    pub fn contains(self, count: usize) -> bool {
        (self.0..=self.1).contains(&count)
    }

    pub fn merge(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }
}
