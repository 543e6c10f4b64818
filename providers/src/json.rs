//! Reading JSON without building a tree, and writing the items of a list.

use std::borrow::Cow;

use amphi_core::Result;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::error::unreadable;

pub(crate) fn write(out: &mut Vec<u8>, value: &impl Serialize) -> Result<()> {
    Ok(serde_json::to_writer(out, value)?)
}

/// Writes one item of a list. The comma comes first, so that cached items can be joined.
pub(crate) fn write_item(out: &mut Vec<u8>, item: &impl Serialize) -> Result<()> {
    out.push(b',');
    write(out, item)
}

/// A field that is read later, if at all.
pub(crate) type Raw<'a> = Option<&'a RawValue>;

pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T> {
    serde_json::from_str(json).map_err(unreadable)
}

/// The text of one well-formed JSON string.
pub(crate) fn unquote(json: &str) -> Result<Cow<'_, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(text) if !text.as_bytes().contains(&b'\\') => Ok(text.into()),
        _ => parse(json).map(Cow::Owned),
    }
}

/// The field's JSON, where an absent one is `null`.
pub(crate) fn or_null(field: Raw<'_>) -> &str {
    field.map_or("null", RawValue::get)
}

/// The field, unless it is an empty string.
pub(crate) fn filled(field: Raw<'_>) -> Raw<'_> {
    field.filter(|raw| raw.get() != r#""""#)
}

pub(crate) fn is_object(json: &str) -> bool {
    json.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

/// Applies a JSON merge patch (RFC 7386), in which `null` removes a field.
pub(crate) fn merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else { return target.clone_from(patch) };
    let mut fields = if let Value::Object(fields) = target.take() { fields } else { Map::new() };
    for (name, change) in changes {
        if change.is_null() {
            fields.remove(name);
        } else {
            merge(fields.entry(name).or_insert(Value::Null), change);
        }
    }
    *target = fields.into();
}

/// A string that is borrowed unless it has escapes, inside an `Option` too.
#[derive(Default, Deserialize)]
pub(crate) struct Str<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::ops::Deref for Str<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}
