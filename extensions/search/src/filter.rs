//! Picking documents by their fields.

use std::cmp::Ordering;
use std::ops::Not;

use amphi_core::Result;
use serde_json::Value;

use crate::document::{Fields, check_field};
use crate::rules::misuse;

const MOST_TESTS: usize = 5000;
const MOST_LEVELS: usize = 32;

/// A condition on a document's [fields](Fields). A test of a list holds if it does for any item,
/// and one of a missing field or of another type does not hold.
///
/// ```
/// # use amphi_search::Filter;
/// let recent = Filter::at_least("year", 2024).and(!Filter::is("draft", true));
/// let readable = Filter::any_of("groups", ["staff", "everyone"]);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
#[non_exhaustive]
pub enum Filter {
    /// A field, compared with a value.
    Test(String, Comparison, Value),
    /// Holds if each of them does, and so if there are none.
    All(Vec<Filter>),
    /// Holds if one of them does, and so not if there are none.
    Any(Vec<Filter>),
    /// Holds if that does not.
    Not(Box<Filter>),
}

/// How a field is compared with a value. Texts are in the order of their code points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Comparison {
    /// It is equal.
    Is,
    /// It is equal or greater.
    AtLeast,
    /// It is equal or less.
    AtMost,
    /// It is a text that starts so.
    StartsWith,
}

impl Filter {
    /// The field is this value.
    pub fn is(field: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::Test(field.into(), Comparison::Is, value.into())
    }

    /// The field is one of these values. With none, no document passes.
    pub fn any_of(field: &str, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        Self::Any(values.into_iter().map(|value| Self::is(field, value)).collect())
    }

    /// The field is this number or text, or a later one.
    pub fn at_least(field: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::Test(field.into(), Comparison::AtLeast, value.into())
    }

    /// The field is this number or text, or an earlier one.
    pub fn at_most(field: impl Into<String>, value: impl Into<Value>) -> Self {
        Self::Test(field.into(), Comparison::AtMost, value.into())
    }

    /// The field is a text that starts so.
    pub fn starts_with(field: impl Into<String>, start: impl Into<String>) -> Self {
        Self::Test(field.into(), Comparison::StartsWith, start.into().into())
    }

    /// Both hold.
    pub fn and(self, other: Self) -> Self {
        let mut all = if let Self::All(all) = self { all } else { vec![self] };
        all.push(other);
        Self::All(all)
    }

    /// Either holds.
    pub fn or(self, other: Self) -> Self {
        let mut any = if let Self::Any(any) = self { any } else { vec![self] };
        any.push(other);
        Self::Any(any)
    }

    /// Whether a document with these fields passes.
    pub fn matches(&self, fields: &Fields) -> bool {
        match self {
            Self::Test(field, comparison, value) => match fields.get(field) {
                Some(Value::Array(items)) => items.iter().any(|item| comparison.holds(item, value)),
                held => held.is_some_and(|held| comparison.holds(held, value)),
            },
            Self::All(all) => all.iter().all(|filter| filter.matches(fields)),
            Self::Any(any) => any.iter().any(|filter| filter.matches(fields)),
            Self::Not(filter) => !filter.matches(fields),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let (mut level, mut tests) = (vec![self], 0);
        for _ in 0..=MOST_LEVELS {
            for filter in std::mem::take(&mut level) {
                match filter {
                    Self::Test(field, Comparison::StartsWith, value) if !value.is_string() => {
                        return Err(misuse(format!("`{field}` can start only with a text")));
                    }
                    Self::Test(field, _, value) => {
                        check_field(field, std::slice::from_ref(value))?;
                        tests += 1;
                    }
                    Self::All(inner) | Self::Any(inner) => level.extend(inner),
                    Self::Not(inner) => level.push(inner),
                }
            }
        }
        if tests > MOST_TESTS || !level.is_empty() {
            return Err(misuse(format!("it has over {MOST_TESTS} tests, or {MOST_LEVELS} levels")));
        }
        Ok(())
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self::Not(Box::new(self))
    }
}

impl Comparison {
    fn holds(self, held: &Value, value: &Value) -> bool {
        let order = match (held, value) {
            (Value::String(held), Value::String(start)) if self == Self::StartsWith => {
                return held.starts_with(start);
            }
            (Value::String(held), Value::String(value)) => Some(held.cmp(value)),
            (Value::Bool(held), Value::Bool(value)) => Some(held.cmp(value)),
            // Ids of 64 bits differ where their floats do not.
            (Value::Number(held), Value::Number(value)) => {
                match held.as_i128().zip(value.as_i128()) {
                    Some((held, value)) => Some(held.cmp(&value)),
                    None => held.as_f64().partial_cmp(&value.as_f64()),
                }
            }
            _ => None,
        };
        matches!(
            (self, order),
            (Self::Is | Self::AtLeast | Self::AtMost, Some(Ordering::Equal))
                | (Self::AtLeast, Some(Ordering::Greater))
                | (Self::AtMost, Some(Ordering::Less))
        )
    }
}
