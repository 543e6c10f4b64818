//! Hashes of JSON that are the same in every build, by which a journal knows a step again.

use std::io;

use serde::Serialize;
use serde_json::Value;

use super::text::{continue_hash, stable_hash};

pub(crate) struct Fingerprint(u64);

impl Fingerprint {
    pub fn of(value: &impl Serialize) -> u64 {
        let mut hasher = Self(stable_hash(b""));
        // Only the runtime's own types come here, and they always serialise.
        let _ = serde_json::to_writer(&mut hasher, value);
        hasher.0
    }

    /// Ignores the order of keys, which a `HashMap` or a serde_json feature can change.
    pub fn of_json(mut value: Value) -> u64 {
        value.sort_all_objects();
        Self::of(&value)
    }

    /// Ignores the order of keys and items, fields that are `null`, and how a number is spelt.
    pub fn of_meaning(value: &Value) -> u64 {
        let sorted = |mut hashes: Vec<u64>| (hashes.sort_unstable(), hashes).1;
        match value {
            Value::Array(items) => Self::of(&sorted(items.iter().map(Self::of_meaning).collect())),
            Value::Object(fields) => {
                let present = fields.iter().filter(|(_, field)| !field.is_null());
                let hashes = present.map(|(key, field)| Self::of(&(key, Self::of_meaning(field))));
                Self::of(&("object", sorted(hashes.collect())))
            }
            // Adding zero turns -0.0 into 0.0, and `Display` writes 10.0 as 10.
            _ if let Some(float) = value.as_f64().filter(|_| value.is_f64()) => {
                stable_hash((float + 0.0).to_string().as_bytes())
            }
            other => Self::of(other),
        }
    }
}

impl io::Write for Fingerprint {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = continue_hash(self.0, bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sorts the arrays that `schema` declares to be sets, since a `HashSet` has no order of its own.
/// `root` is the schema that references point into.
pub(crate) fn sort_sets(value: &mut Value, schema: &Value, root: &Value) {
    let target = schema["$ref"].as_str().and_then(|target| root.pointer(target.strip_prefix('#')?));
    let schema = target.unwrap_or(schema);
    for branch in
        ["anyOf", "oneOf", "allOf"].iter().flat_map(|key| schema[key].as_array()).flatten()
    {
        // A branch that only refers to a union again could lead in a circle.
        if target.is_none() || branch.get("$ref").is_none() {
            sort_sets(value, branch, root);
        }
    }
    match value {
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                sort_sets(item, schema["prefixItems"].get(index).unwrap_or(&schema["items"]), root);
            }
            if schema["uniqueItems"] == true {
                items.sort_by_cached_key(|item| Fingerprint::of_json(item.clone()));
            }
        }
        Value::Object(fields) => {
            let patterned =
                schema["patternProperties"].as_object().and_then(|all| all.values().next());
            let other = patterned.unwrap_or(&schema["additionalProperties"]);
            for (key, field) in fields {
                sort_sets(field, schema["properties"].get(key).unwrap_or(other), root);
            }
        }
        _ => {}
    }
}

/// The key of the note that says that this call of a tool with side effects was made.
pub(crate) fn effect_key(tool: &str, arguments: u64) -> String {
    format!("amphi.effect {tool} {arguments:x}")
}
