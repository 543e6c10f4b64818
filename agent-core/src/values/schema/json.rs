//! From JSON to a Rust value, with what a `serde_json::Value` alone would hide.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Number, Value};

use crate::values::text::clip;

/// Deserialises a validated value. An error names the path, starting from `root`.
pub(crate) fn decode<T: DeserializeOwned>(root: &str, value: &Value) -> Result<T, String> {
    // Tracking the path allocates, so only a failure pays for it.
    T::deserialize(value).or_else(|_| {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let path = error.path().to_string();
            let joint = if path.starts_with('[') { "" } else { "." };
            at(format!("{root}{joint}{path}").trim_matches('.'), error.inner())
        })
    })
}

/// A problem, with the path to it.
pub(super) fn at(path: &str, problem: impl fmt::Display) -> String {
    let problem = problem.to_string();
    let problem = clip(&problem, 1000);
    if path.is_empty() { problem.into() } else { format!("`{}`: {problem}", clip(path, 300)) }
}

/// Like [`decode`], given the JSON that `value` came from. A `Value` rounds integers of more than 64
/// bits, and only that text still has their digits.
pub(crate) fn decode_written<'a, T: DeserializeOwned>(
    root: &str,
    value: &Value,
    written: impl FnOnce() -> Option<&'a str>,
) -> Result<T, String> {
    decode(root, value)
        .or_else(|why| serde_json::from_str(&with_digits(value, written())).map_err(|_| why))
}

fn with_digits(value: &Value, written: Option<&str>) -> String {
    match value {
        Value::Number(number)
            if is_rounded(number)
                && let Some(digits) = written =>
        {
            digits.into()
        }
        Value::Array(items) => {
            let written: Vec<&RawValue> =
                written.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
            let items = items
                .iter()
                .enumerate()
                .map(|(index, item)| with_digits(item, written.get(index).map(|it| it.get())));
            format!("[{}]", items.collect::<Vec<_>>().join(","))
        }
        Value::Object(fields) => {
            let written = written.map(field_texts).unwrap_or_default();
            let field = |(key, field): (&String, _)| {
                format!(
                    "{}:{}",
                    Value::from(&**key),
                    with_digits(field, written.get(key).map(|it| it.get()))
                )
            };
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(","))
        }
        other => other.to_string(),
    }
}

/// Whether it may have been written as an integer that a `Value` cannot hold.
pub(super) fn is_rounded(number: &Number) -> bool {
    number.is_f64() && number.as_f64().is_some_and(|float| float.abs() >= 2f64.powi(63))
}

fn field_texts(object: &str) -> BTreeMap<String, &RawValue> {
    serde_json::from_str(object).unwrap_or_default()
}

/// One field of an object, as it was written.
pub(crate) fn field_text<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    field_texts(object).get(name).map(|field| field.get())
}

/// Fails if an object in `json` gives one key two values, of which a parser would keep only the last.
/// `json` has been parsed before, so its depth is bounded.
pub(crate) fn check_keys(json: &str) -> Result<(), String> {
    if !json.trim_start().starts_with(['{', '[']) {
        return Ok(());
    }
    let checked = serde_json::Deserializer::from_str(json).deserialize_any(Keys);
    checked.map_err(|why| why.to_string())?
}

struct Keys;

impl<'de> Visitor<'de> for Keys {
    type Value = Result<(), String>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut checked = Ok(());
        while let Some(item) = items.next_element::<&RawValue>()? {
            checked = checked.and_then(|()| check_keys(item.get()));
        }
        Ok(checked)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        let (mut seen, mut checked) = (BTreeMap::new(), Ok(()));
        while let Some((key, field)) = fields.next_entry::<String, &RawValue>()? {
            checked = checked.and_then(|()| match seen.get(&key) {
                Some(earlier) if *earlier != field.get() => {
                    Err(format!("`{}` occurs twice, with different values", clip(&key, 100)))
                }
                _ => check_keys(field.get()),
            });
            seen.insert(key, field.get());
        }
        Ok(checked)
    }
}
