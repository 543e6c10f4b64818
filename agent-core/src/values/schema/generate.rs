//! The canonical JSON Schema of a Rust type. Providers lower it to their own dialects.

use schemars::generate::SchemaSettings;
use schemars::transform::{RestrictFormats, Transform, transform_subschemas};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

/// Describes one type.
pub type SchemaFn = fn(&mut SchemaGenerator) -> Schema;

pub(crate) fn of<T: JsonSchema + ?Sized>(generator: &mut SchemaGenerator) -> Schema {
    generator.subschema_for::<T>()
}

/// The schema of what a model writes, whose objects are closed.
pub(crate) fn for_input(describe: impl FnOnce(&mut SchemaGenerator) -> Schema) -> Value {
    let mut schema = generate(SchemaSettings::draft2020_12().for_deserialize(), describe);
    let mut extended = Vec::new();
    find_extended_definitions(&mut schema, false, &mut extended);
    let definitions = schema.remove("$defs");
    close(&mut schema, true, &extended);
    if let Some(Value::Object(mut definitions)) = definitions {
        for (name, definition) in &mut definitions {
            if let Ok(definition) = definition.try_into() {
                close(definition, !extended.contains(&format!("#/$defs/{name}")), &extended);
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
pub(crate) fn holding(name: &str, describe: impl FnOnce(&mut SchemaGenerator) -> Schema) -> Value {
    for_input(
        |generator| json_schema!({"type": "object", "properties": {name: describe(generator)}, "required": [name]}),
    )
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
    spell_out_formats(&mut schema);
    RestrictFormats::default().transform(&mut schema);
    schema.remove("$schema");
    schema
}

/// JSON Schema has no format for a time without a zone, so a pattern and an example say it.
fn spell_out_formats(schema: &mut Schema) {
    let date = match schema.get("format").and_then(Value::as_str) {
        Some("partial-date-time") => Some((r"[+-]?\d{4,}-\d\d-\d\dT", "2030-01-31T")),
        Some("partial-time") => Some(("", "")),
        _ => None,
    };
    if let (Some((pattern, example)), Some(keywords)) = (date, schema.as_object_mut()) {
        let pattern = format!(r"^{pattern}\d\d:\d\d(:\d\d(\.\d+)?)?$");
        keywords.entry("pattern").or_insert(pattern.into());
        keywords.entry("examples").or_insert([format!("{example}14:30:00")].into());
    }
    transform_subschemas(&mut spell_out_formats, schema);
}

pub(super) const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// A definition that is referred to beside more properties must stay open to them.
fn find_extended_definitions(schema: &mut Schema, is_shared: bool, found: &mut Vec<String>) {
    let is_shared = is_shared || has_parts(schema);
    found.extend(
        schema.get("$ref").and_then(Value::as_str).filter(|_| is_shared).map(str::to_owned),
    );
    for_children(schema, |inner, is_branch| {
        find_extended_definitions(inner, is_branch && is_shared, found)
    });
}

/// Whether the schema puts an object together from several descriptions, as `#[serde(flatten)]` does.
fn has_parts(schema: &Schema) -> bool {
    let has = |key: &str| schema.get(key).is_some();
    has("properties") || has("allOf") || (has("anyOf") && has("oneOf"))
}

/// Closes objects. `whole` says that no other schema describes more properties of the same value.
fn close(schema: &mut Schema, whole: bool, extended: &[String]) {
    let has = |key: &str| schema.get(key).is_some();
    let is_settled = has("additionalProperties") || has("unevaluatedProperties");
    let is_compound = has("$ref") || UNIONS.iter().copied().any(has);
    let is_object = has("properties")
        || (has_parts(schema) && schema.get("type").is_some_and(|kind| kind == "object"))
        || extended.iter().any(|open| schema.get("$ref").is_some_and(|target| target == open));
    let branches_are_whole = whole && !is_settled && !has_parts(schema);
    if whole && is_object && !is_settled {
        let others = if is_compound { "unevaluatedProperties" } else { "additionalProperties" };
        schema.insert(others.into(), false.into());
    }
    for_children(schema, |inner, is_branch| {
        close(inner, !is_branch || branches_are_whole, extended)
    });
}

/// Visits the schemas directly inside, and says of each whether it is about the same value.
fn for_children(schema: &mut Schema, mut visit: impl FnMut(&mut Schema, bool)) {
    let unions: Vec<_> =
        UNIONS.iter().filter_map(|key| Some((*key, schema.remove(*key)?))).collect();
    transform_subschemas(&mut |inner: &mut Schema| visit(inner, false), schema);
    for (key, mut branches) in unions {
        let schemas =
            branches.as_array_mut().into_iter().flatten().flat_map(<&mut Schema>::try_from);
        schemas.for_each(|branch| visit(branch, true));
        schema.insert(key.into(), branches);
    }
}
