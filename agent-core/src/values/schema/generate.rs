//! The canonical JSON Schema of a Rust type. Providers lower it to their own dialects.

use schemars::generate::SchemaSettings;
use schemars::transform::{RestrictFormats, Transform, transform_subschemas};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::validate;

/// Describes one type.
pub type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

pub(crate) fn of<T: JsonSchema + ?Sized>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}

/// The schema of what a model writes: closed objects, in which optional means "may be left out".
pub(crate) fn for_input(describe: impl FnOnce(&mut SchemaGenerator) -> Schema) -> Value {
    let mut schema = generate(SchemaSettings::draft2020_12().for_deserialize(), describe);
    let mut extended = Vec::new();
    find_extended_definitions(&mut schema, &mut extended);
    let definitions = schema.remove("$defs");
    tighten(&mut schema, true);
    if let Some(Value::Object(mut definitions)) = definitions {
        for (name, definition) in &mut definitions {
            if let Ok(definition) = definition.try_into() {
                tighten(definition, !extended.contains(&format!("#/$defs/{name}")));
            }
        }
        schema.insert("$defs".into(), definitions.into());
    }
    schema.to_value()
}

/// The schema of what a tool returns.
pub(crate) fn for_output(describe: SchemaFn) -> Value {
    generate(SchemaSettings::draft2020_12().for_serialize(), describe).to_value()
}

/// The input schema of an object with one required property.
pub(crate) fn holding(name: &str, describe: SchemaFn) -> Value {
    for_input(|generator| object([(name, describe(generator), true)]))
}

/// An object of `(name, schema, required)` properties.
pub(crate) fn object<'a>(fields: impl IntoIterator<Item = (&'a str, Schema, bool)>) -> Schema {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for (name, schema, is_required) in fields {
        properties.insert(name.to_owned(), schema.to_value());
        required.extend(is_required.then_some(name));
    }
    json_schema!({ "type": "object", "properties": properties, "required": required })
}

/// Deserialises a validated value. An error names the path, starting from `root`.
pub(crate) fn decode<T: DeserializeOwned>(root: &str, value: &Value) -> Result<T, String> {
    // Tracking the path allocates, so only a failure pays for it.
    T::deserialize(value).or_else(|_| {
        serde_path_to_error::deserialize(value).map_err(|error| {
            let path = error.path().to_string();
            let joint = if path.starts_with('[') { "" } else { "." };
            let path = format!("{root}{joint}{path}");
            validate::at(path.trim_matches('.'), error.inner())
        })
    })
}

fn generate(
    settings: SchemaSettings,
    describe: impl FnOnce(&mut SchemaGenerator) -> Schema,
) -> Schema {
    // Several providers cannot follow references, so only recursive types get one.
    let mut generator =
        settings.with(|settings| settings.inline_subschemas = true).into_generator();
    let mut schema = describe(&mut generator);
    let definitions = generator.take_definitions(false);
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    schema.insert("$schema".into(), schemars::consts::meta_schemas::DRAFT2020_12.into());
    RestrictFormats::default().transform(&mut schema);
    schema.remove("$schema");
    schema
}

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A definition that is referred to beside more properties must stay open to them.
fn find_extended_definitions(schema: &mut Schema, found: &mut Vec<String>) {
    if let (Some(Value::String(target)), Some(_)) = (schema.get("$ref"), schema.get("properties")) {
        found.push(target.clone());
    }
    transform_subschemas(&mut |inner: &mut Schema| find_extended_definitions(inner, found), schema);
}

/// Closes objects and takes `null` out of optional properties. `whole` says that no other schema
/// describes more properties of the same value, as happens with `#[serde(flatten)]`.
fn tighten(schema: &mut Schema, whole: bool) {
    let Some(object) = schema.as_object_mut() else { return };
    let required = object.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let properties = object.get_mut("properties").and_then(Value::as_object_mut);
    let has_properties = properties.is_some();
    for (name, property) in properties.into_iter().flatten() {
        if !required.iter().any(|required| required == name) {
            drop_null(property);
        }
    }

    let unions: Vec<_> = UNIONS.iter().filter_map(|key| object.remove_entry(*key)).collect();
    let is_open = ["$ref", "additionalProperties", "unevaluatedProperties"];
    let is_open = is_open.iter().any(|key| object.contains_key(*key));
    if whole && has_properties && unions.is_empty() && !is_open {
        object.insert("additionalProperties".into(), false.into());
    }
    transform_subschemas(&mut |inner: &mut Schema| tighten(inner, true), schema);

    let branches_are_whole = whole && !has_properties && !is_open && unions.len() == 1;
    for (key, mut branches) in unions {
        for branch in branches.as_array_mut().into_iter().flatten() {
            if let Ok(branch) = branch.try_into() {
                tighten(branch, branches_are_whole && key != "allOf");
            }
        }
        schema.insert(key, branches);
    }
}

fn drop_null(property: &mut Value) {
    let Some(object) = property.as_object_mut() else { return };
    // With another default, `null` and absence mean different things.
    if object.get("default").is_some_and(|default| !default.is_null()) {
        return;
    }
    object.remove("default");
    let is_null = |item: &Value| item.is_null() || item["type"] == "null";
    for key in ["type", "enum", "anyOf"] {
        let Some(Value::Array(items)) = object.get_mut(key) else { continue };
        if items.len() > 1 {
            items.retain(|item| !(is_null(item) || (key == "type" && item == "null")));
        }
        match (key, items.as_slice()) {
            ("type", [only]) => object[key] = only.clone(),
            ("anyOf", [Value::Object(only)]) => {
                let only = only.clone();
                object.remove(key);
                for (key, value) in only {
                    object.entry(key).or_insert(value);
                }
            }
            _ => {}
        }
    }
}
