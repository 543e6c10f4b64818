//! Whether a model takes a schema in OpenAI's strict mode.

use serde_json::Value;

use super::schema;
use crate::profile::Profile;

/// The keywords that a fine-tuned model takes only outside strict mode.
const CONSTRAINTS: [&str; 9] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minItems",
    "maxItems",
    "pattern",
    "format",
];

/// The schema for either of OpenAI's protocols, and whether it is strict.
pub(crate) fn lowered(canonical: &Value, profile: &Profile) -> (Value, bool) {
    match schema::openai(canonical, profile.strict) {
        (strict, true) if is_refused(&strict, profile) => schema::openai(canonical, false),
        taken => taken,
    }
}

fn is_refused(schema: &Value, profile: &Profile) -> bool {
    let has_it = |inner| is_refused(inner, profile);
    schema.as_object().into_iter().flatten().any(|(keyword, value)| {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values().any(has_it)
            }
            ("anyOf", Value::Array(branches)) => branches.iter().any(has_it),
            ("items", item) => has_it(item),
            ("enum", Value::Array(choices)) => {
                let mut texts = choices.iter().filter_map(Value::as_str);
                texts.any(|text| text.contains(|c: char| c.is_control() || c == '"'))
            }
            // Only the root and its own definitions can be referred to.
            ("$ref", Value::String(path)) => {
                let name = path.strip_prefix("#/$defs/").or(path.strip_prefix("#/definitions/"));
                path != "#" && name.is_none_or(|name| name.contains('/'))
            }
            (keyword, _) => !profile.strict_constraints && CONSTRAINTS.contains(&keyword),
        }
    })
}
