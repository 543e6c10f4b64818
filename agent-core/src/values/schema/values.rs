//! The rules that look at one value and no other schema.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;

use serde_json::{Number, Value};

use super::json::{check_keys, is_rounded};
use super::rules::{Measured, Rule};

/// What is wrong with `value` by this rule, if anything.
pub(super) fn violation(rule: &Rule, value: &Value) -> Option<String> {
    match (rule, value) {
        (Rule::Never, _) => Some("is not allowed".into()),
        (Rule::Enum(allowed), _) if !allowed.iter().any(|option| same(option, value)) => {
            let allowed: Vec<_> = allowed.iter().take(50).map(Value::to_string).collect();
            Some(format!("expected {}, got {}", allowed.join(" or "), Brief(value)))
        }
        (Rule::Bound { limit, is_max, exclusive }, Value::Number(number)) => {
            let (wanted, words) = match (is_max, exclusive) {
                (true, true) => (Ordering::Less, "less than"),
                (true, false) => (Ordering::Less, "at most"),
                (false, true) => (Ordering::Greater, "more than"),
                (false, false) => (Ordering::Greater, "at least"),
            };
            let order = compare(number, limit)?;
            // A rounded integer that equals its limit may have been written beyond it.
            let is_exact = !is_rounded(number)
                || limit.as_f64().is_some_and(|limit| limit.abs() > u128::MAX as f64);
            let holds = order == wanted || (order.is_eq() && !exclusive && is_exact);
            (!holds).then(|| format!("must be {words} {limit}, got {number}"))
        }
        (Rule::MultipleOf(unit), Value::Number(number)) => {
            let times = number.as_f64()? / unit;
            let holds = (times - times.round()).abs() <= times.abs() * 4.0 * f64::EPSILON;
            (!holds).then(|| format!("must be a multiple of {unit}, got {number}"))
        }
        (Rule::Size { of, limit, is_max }, _) => {
            let (size, unit) = match (of, value) {
                (Measured::Text, Value::String(text)) => (text.chars().count(), "characters"),
                (Measured::Array, Value::Array(items)) => (items.len(), "items"),
                (Measured::Object, Value::Object(fields)) => (fields.len(), "properties"),
                _ => return None,
            };
            let (holds, words) = if *is_max {
                (size as u64 <= *limit, "most")
            } else {
                (size as u64 >= *limit, "least")
            };
            (!holds).then(|| format!("must have at {words} {limit} {unit}, got {size}"))
        }
        (Rule::Pattern(pattern), Value::String(text)) if !pattern.is_match(text) => {
            Some(format!("must match the pattern {pattern}, got {}", Brief(value)))
        }
        (Rule::Unique, Value::Array(items)) => {
            let mut seen = HashSet::new();
            let repeated = items.iter().find(|item| !seen.insert(normalised(item)))?;
            Some(format!("must not repeat items, but has {} twice", Brief(repeated)))
        }
        _ => None,
    }
}

pub(super) fn has_type(types: &[String], value: &Value) -> bool {
    types.iter().any(|name| match value {
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::Number(number) => {
            name == "number"
                || (name == "integer" && number.as_f64().is_some_and(|n| n.fract() == 0.0))
        }
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    })
}

/// Rewrites a value that means one of the types but is not spelt as one. True if it did.
pub(super) fn repair_type(types: &[String], value: &mut Value) -> bool {
    let allows = |name: &str| types.iter().any(|allowed| allowed == name);
    let unquoted = if allows("string") { None } else { decode_quoted(value) };
    let repaired = match unquoted.as_ref().unwrap_or(value) {
        // Past 2^53 the digits that were written are already lost.
        Value::Number(number) if number.is_f64() && !allows("number") => whole(number)
            .filter(|whole| whole.unsigned_abs() < 1 << 53)
            .map(|whole| Value::from(whole as i64)),
        _ => unquoted,
    };
    repaired
        .filter(|repaired| has_type(types, repaired))
        .map(|repaired| *value = repaired)
        .is_some()
}

/// The object, array, number or boolean that a string holds as JSON text.
pub(super) fn decode_quoted(value: &Value) -> Option<Value> {
    let text = value.as_str()?.trim();
    let word = [true, false].into_iter().find(|word| text.eq_ignore_ascii_case(&word.to_string()));
    word.map(Value::from).or_else(|| {
        let decoded =
            serde_json::from_str(text).ok().filter(|it: &Value| !it.is_null() && !it.is_string());
        decoded.filter(|_| check_keys(text).is_ok())
    })
}

fn whole(number: &Number) -> Option<i128> {
    let float = || number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 2f64.powi(127));
    number.as_i128().or_else(|| float().map(|whole| whole as i128))
}

fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    match (whole(a), whole(b)) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => a.as_f64()?.partial_cmp(&b.as_f64()?),
    }
}

fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => compare(a, b) == Some(Ordering::Equal),
        (Value::Array(_), Value::Array(_)) | (Value::Object(_), Value::Object(_)) => {
            normalised(a) == normalised(b)
        }
        _ => a == b,
    }
}

/// The value with `1.0` written as `1`, at any depth. JSON Schema counts them as equal.
fn normalised(value: &Value) -> Value {
    match value {
        Value::Number(number) => {
            whole(number).and_then(Number::from_i128).unwrap_or_else(|| number.clone()).into()
        }
        Value::Array(items) => items.iter().map(normalised).collect(),
        Value::Object(fields) => {
            fields.iter().map(|(key, field)| (key, normalised(field))).collect()
        }
        other => other.clone(),
    }
}

/// A value, short enough for a message.
pub(super) struct Brief<'a>(pub &'a Value);

impl fmt::Display for Brief<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Array(_) => f.write_str("an array"),
            Value::Object(_) => f.write_str("an object"),
            Value::String(text) if text.len() > 80 => f.write_str("a long string"),
            other => other.fmt(f),
        }
    }
}
