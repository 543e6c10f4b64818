//! From JSON to a Rust value, with what a `serde_json::Value` alone would hide.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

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

/// One field of an object as it was written. A `Value` rounds integers of more than 64 bits.
pub(crate) fn field_text<'a>(object: &'a str, name: &str) -> Option<&'a str> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_str(object).ok()?;
    fields.get(name).map(|field| field.get())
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
