//! Taking `null` out of the optional properties for which it would only be a second way to say
//! nothing. It stays wherever a type may tell the two apart, as `Option<Option<T>>` can.

use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value};

use super::reader::{Level, Reader};

impl Reader {
    /// The type's schema, for a model to write to.
    pub(crate) fn describe(&self, generator: &mut SchemaGenerator) -> Schema {
        let mut schema = (self.schema)(generator).to_value();
        let (definitions, path, seen) = (generator.definitions_mut(), Vec::new(), Vec::new());
        Walk { reader: self, definitions, path, seen }.node(&mut schema);
        schema.try_into().unwrap_or_default()
    }
}

struct Walk<'a> {
    reader: &'a Reader,
    definitions: &'a mut Map<String, Value>,
    path: Vec<Level>,
    seen: Vec<String>,
}

impl Walk<'_> {
    fn node(&mut self, schema: &mut Value) {
        let required = schema["required"].as_array().cloned().unwrap_or_default();
        for (keyword, inner) in schema.as_object_mut().into_iter().flatten() {
            match (keyword.as_str(), inner) {
                ("properties", Value::Object(properties)) => {
                    for (name, property) in properties {
                        let is_optional = !required.iter().any(|required| required == name);
                        self.within(Level::Key(name.clone()), property, is_optional);
                    }
                }
                ("additionalProperties" | "unevaluatedProperties", entry) => {
                    self.within(Level::Key(String::new()), entry, false)
                }
                ("items", item) => self.within(Level::Index(0), item, false),
                ("prefixItems", Value::Array(items)) => {
                    for (index, item) in items.iter_mut().enumerate() {
                        self.within(Level::Index(index), item, false);
                    }
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => {
                    branches.iter_mut().for_each(|branch| self.node(branch))
                }
                ("$ref", Value::String(target)) if !self.seen.contains(target) => {
                    self.seen.push(target.clone());
                    let name = target.trim_start_matches("#/$defs/");
                    if let Some(mut definition) = self.definitions.get_mut(name).map(Value::take) {
                        self.node(&mut definition);
                        self.definitions.insert(name.into(), definition);
                    }
                }
                _ => {}
            }
        }
    }

    fn within(&mut self, level: Level, schema: &mut Value, is_optional: bool) {
        self.path.push(level);
        if is_optional {
            make_optional(schema, !self.reader.is_plain_option(&self.path));
        }
        self.node(schema);
        self.path.pop();
    }
}

/// Has the schema of an optional property allow `null` only if that has a meaning of its own.
pub(super) fn make_optional(property: &mut Value, may_tell_null: bool) {
    let Some(object) = property.as_object_mut() else { return };
    // With another default, `null` and absence mean different things.
    if object.get("default").is_some_and(|default| !default.is_null()) {
        return;
    }
    object.remove("default");
    let is_null = |item: &Value| item.is_null() || item["type"] == "null";
    for key in ["type", "enum", "anyOf"].into_iter().filter(|_| !may_tell_null) {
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
