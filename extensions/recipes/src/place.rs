//! Where one part of a value stands in a text.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::context::Context;
use crate::only;
use crate::reading::Reading;
use crate::schema::{Leaf, Schema};
use crate::text::{Symbol, Text};

/// How many tokens are kept before a part, and after it.
const BEFORE: usize = 12;
const AFTER: usize = 6;

/// The most tokens that a part may have.
const LONGEST: usize = 32;

#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    /// Its essential symbols are the part's label, which a text must have exactly once.
    before: Context,
    after: Context,
    reading: Reading,
}

impl Place {
    /// `values` are the bytes of all the parts that stand in this text.
    pub fn learn(
        text: &Text,
        bytes: &Range<usize>,
        values: &[Range<usize>],
        leaf: &Leaf<'_>,
    ) -> Option<Self> {
        let at = text.tokens_at(bytes)?;
        let before = Context::new(text.before(at.start), BEFORE, values);
        // In `Total: EUR 5`, the nearest word does not say which amount it is.
        let nearest = text.slice(at.start - 1..at.start);
        let is_currency =
            nearest.len() == 3 && nearest.bytes().all(|byte| byte.is_ascii_uppercase());
        let named = before.name_ends().nth(is_currency.into())?;
        let elsewhere = starts(text).filter(|start| *start != at.start);
        let unique = elsewhere.map(|start| before.shared(text.before(start)) + 1).max();
        Some(Self {
            before: before.keeping(named.max(unique.unwrap_or(0)))?,
            after: Context::new(text.after(at.end), AFTER, values).keeping(1)?,
            reading: Reading::learn(text.slice(at), leaf.value, leaf.schema)?,
        })
    }

    pub fn read(&self, text: &Text, schema: Schema<'_>) -> Option<Value> {
        let labelled =
            starts(text).filter(|start| self.before.essentials_match(text.before(*start)));
        let start = only(labelled).filter(|start| self.before.matches(text.before(*start)))?;
        let line = text
            .after(start)
            .take_while(|token| !matches!(token.symbol, Symbol::Line | Symbol::Edge));
        let longest = line.take(if self.reading.is_one_token() { 1 } else { LONGEST }).count();
        let end =
            only((start + 1..=start + longest).filter(|end| self.after.matches(text.after(*end))))?;
        self.reading.read(text.slice(start..end), schema)
    }

    pub fn merge(&self, other: &Self) -> Option<Self> {
        Some(Self {
            before: self.before.merge(&other.before)?,
            after: self.after.merge(&other.after)?,
            reading: self.reading.merge(&other.reading)?,
        })
    }
}

/// The positions at which a part could start.
fn starts(text: &Text) -> Range<usize> {
    1..text.tokens.len()
}
