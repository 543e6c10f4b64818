//! The canonical schema, in each provider's dialect.
//!
//! A dialect may only allow more than the canonical schema, against which the runtime validates,
//! or ask for `null` in place of an absent property, which the runtime drops. A constraint that a
//! dialect lacks moves into the description, where the model still reads it.

use std::collections::HashSet;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// Inlining can multiply a schema's size, so it stops after this many references, or this depth.
const MOST_INLINED: usize = 2000;
const MOST_DEPTH: usize = 64;

const UNIONS: [&str; 3] = ["anyOf", "oneOf", "allOf"];
const DEFINITIONS: [&str; 2] = ["$defs", "definitions"];
const STRUCTURE: &[&str] = &[
    "type",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    "anyOf",
    "$ref",
    "$defs",
    "definitions",
];
const BOUNDS: &[&str] = &["minimum", "maximum", "minItems", "maxItems"];
/// What cannot be left out of a strict schema without changing which properties a value may have.
const INEXPRESSIBLE: &[&str] =
    &["allOf", "oneOf", "if", "patternProperties", "dependentSchemas", "unevaluatedProperties"];
const FORMATS: &[&str] =
    &["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"];

/// What any provider takes when it does not enforce the schema. Only cycles stay references.
pub(crate) fn loose(schema: &Value) -> Value {
    let (mut lowered, is_whole) = inlined(schema);
    if !is_whole {
        lowered = schema.clone();
    }
    simplified(lowered)
}

/// For Ollama's tools, which lose every reference and most keywords.
pub(crate) fn flat(schema: &Value) -> Value {
    let mut schema = simplified(inlined(schema).0);
    visit(&mut schema, 0, &mut |node, _| describe_others(node, |_, _| false));
    schema
}

pub(crate) fn gemini(schema: &Value) -> Value {
    let mut schema = loose(schema);
    visit(&mut schema, 0, &mut |node, _| {
        isolate_reference(node);
        // Without the patterns of its keys, a map that is closed could have no entry at all.
        if node.contains_key("patternProperties") {
            node.remove("additionalProperties");
        }
        describe_others(node, |key, _| {
            BOUNDS.contains(&key)
                || matches!(key, "format" | "prefixItems" | "additionalProperties")
        });
        // It follows a cycle only through properties that are optional.
        let is_cyclic = |name: &Value| {
            let property = name.as_str().and_then(|name| node.get("properties")?.get(name));
            property.is_some_and(|property| property.to_string().contains(r#""$ref":"#))
        };
        if let Some(required) = node.get("required").and_then(Value::as_array) {
            node["required"] = required.iter().filter(|name| !is_cyclic(name)).cloned().collect();
        }
    });
    schema
}

/// For OpenAI's strict mode, if that can express the schema.
pub(crate) fn openai_strict(schema: &Value) -> Option<Value> {
    let (mut properties, mut values, mut deepest, mut tells_null) = (0, 0, 0, false);
    let mut schema = strict(schema, &mut |node, depth| {
        tells_null |=
            optional_names(node).iter().any(|name| has_own_null(&node["properties"][name]));
        describe_others(node, |key, value| match key {
            "format" => is_common_format(value),
            "pattern" | "multipleOf" | "exclusiveMinimum" | "exclusiveMaximum" => true,
            _ => key == "additionalProperties" || BOUNDS.contains(&key),
        });
        properties += node.get("properties").and_then(Value::as_object).map_or(0, Map::len);
        values += node.get("enum").and_then(Value::as_array).map_or(0, Vec::len);
        deepest = deepest.max(depth);
    })?;
    visit(&mut schema, 0, &mut |node, _| {
        require_all(node);
        isolate_reference(node);
    });
    (properties <= 5000 && values <= 1000 && deepest <= 10 && !tells_null).then_some(schema)
}

/// Whether `null` may mean something else than leaving an optional property out, such as "clear
/// it". Strict mode has only `null` to say both.
fn has_own_null(property: &Value) -> bool {
    let is_null = |schema: &Value| schema.as_object().is_some_and(|node| has_type(node, "null"));
    let mut branches = UNIONS.iter().filter_map(|key| property[key].as_array()).flatten();
    property.get("default").is_none() && (is_null(property) || branches.any(is_null))
}

/// For Anthropic's output format, if that can express the schema.
pub(crate) fn anthropic_strict(schema: &Value) -> Option<Value> {
    let (mut optional, mut unions, mut recurs) = (0, 0, false);
    let schema = strict(schema, &mut |node, _| {
        describe_others(node, |key, value| {
            key == "additionalProperties" || (key == "format" && is_common_format(value))
        });
        split_enum_by_type(node);
        optional += optional_names(node).len();
        unions += usize::from(
            node.contains_key("anyOf") || node.get("type").is_some_and(Value::is_array),
        );
        recurs |= node.contains_key("$ref");
    })?;
    (optional <= 24 && unions <= 16 && !recurs).then_some(schema)
}

/// Anthropic rejects an `enum` beside a list of types, which is how `Option<Enum>` is written.
fn split_enum_by_type(node: &mut Object) {
    let (Some(Value::Array(types)), Some(Value::Array(values)), None) =
        (node.get("type"), node.get("enum"), node.get("anyOf"))
    else {
        return;
    };
    let branch = |name: &Value| {
        let fits = |value: &&Value| match value {
            Value::Null => name == "null",
            Value::Bool(_) => name == "boolean",
            Value::Number(number) => name == "number" || (name == "integer" && !number.is_f64()),
            Value::String(_) => name == "string",
            Value::Array(_) => name == "array",
            Value::Object(_) => name == "object",
        };
        match values.iter().filter(fits).collect::<Vec<_>>()[..] {
            [] => None,
            [Value::Null] => Some(json!({"type": name})),
            ref values => Some(json!({"type": name, "enum": values})),
        }
    };
    let branches = types.iter().filter_map(branch).collect();
    node.retain(|key, _| key != "type" && key != "enum");
    node.insert("anyOf".into(), branches);
}

/// The schema with `lower` applied to each node, if every value has a type and every object is
/// closed.
fn strict(schema: &Value, lower: &mut dyn FnMut(&mut Object, usize)) -> Option<Value> {
    let mut is_strict = UNIONS.iter().all(|key| schema.get(key).is_none());
    let mut schema = loose(schema);
    visit(&mut schema, 0, &mut |node, depth| {
        let has = |key: &str| node.contains_key(key);
        let is_closed = node.get("additionalProperties") == Some(&false.into())
            && !has("anyOf")
            && node.get("required").and_then(Value::as_array).into_iter().flatten().all(|name| {
                name.as_str().and_then(|name| node.get("properties")?.get(name)).is_some()
            });
        is_strict &= (has("type") || has("anyOf") || has("$ref"))
            && !INEXPRESSIBLE.iter().copied().any(has)
            && (is_closed || !(has("properties") || has_type(node, "object")));
        if has_type(node, "object") {
            node.entry("properties").or_insert(json!({}));
        }
        lower(node, depth);
    });
    is_strict.then_some(schema)
}

fn has_type(node: &Object, wanted: &str) -> bool {
    match node.get("type") {
        Some(Value::Array(types)) => types.iter().any(|name| name == wanted),
        name => name.is_some_and(|name| name == wanted),
    }
}

fn is_common_format(format: &Value) -> bool {
    format.as_str().is_some_and(|format| FORMATS.contains(&format))
}

/// The schemas directly inside `node`.
fn children(node: &mut Object) -> Vec<&mut Value> {
    let mut children = Vec::new();
    for (key, value) in node {
        match (key.as_str(), value) {
            ("properties" | "patternProperties" | "dependentSchemas", Value::Object(named))
            | ("$defs" | "definitions", Value::Object(named)) => {
                children.extend(named.values_mut())
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(listed)) => {
                children.extend(listed);
            }
            ("additionalProperties" | "unevaluatedProperties", Value::Bool(_)) => {}
            ("items" | "additionalProperties" | "unevaluatedProperties" | "propertyNames", one)
            | ("contains" | "not" | "if" | "then" | "else", one) => children.push(one),
            _ => {}
        }
    }
    children
}

/// Calls `change` on each node before its children, with the number of objects and arrays above it.
fn visit(schema: &mut Value, depth: usize, change: &mut dyn FnMut(&mut Object, usize)) {
    if schema.is_boolean() {
        *schema = json!({});
    }
    let Some(node) = schema.as_object_mut() else { return };
    change(node, depth);
    let depth = depth + usize::from(node.contains_key("properties") || node.contains_key("items"));
    children(node).into_iter().for_each(|child| visit(child, depth, change));
}

/// The schema without references, and whether none had to be cut off.
fn inlined(root: &Value) -> (Value, bool) {
    struct Inliner<'a> {
        root: &'a Value,
        open: Vec<String>,
        count: usize,
        is_whole: bool,
    }
    impl Inliner<'_> {
        fn inline(&mut self, schema: &mut Value, depth: usize) {
            let Some(node) = schema.as_object_mut() else { return };
            let open = self.open.len();
            while let Some(Value::String(reference)) = node.remove("$ref") {
                let target = reference.strip_prefix('#').and_then(|path| self.root.pointer(path));
                let fits = self.count < MOST_INLINED && depth < MOST_DEPTH;
                let follows = fits && target.is_some() && !self.open.contains(&reference);
                self.is_whole &= follows;
                self.count += 1;
                self.open.push(reference);
                for (key, value) in target.and_then(Value::as_object).into_iter().flatten() {
                    if (follows || key == "type") && !DEFINITIONS.contains(&key.as_str()) {
                        combine(node, key, value);
                    }
                }
            }
            node.retain(|key, _| !DEFINITIONS.contains(&key.as_str()));
            children(node).into_iter().for_each(|child| self.inline(child, depth + 1));
            self.open.truncate(open);
        }
    }
    let mut inliner = Inliner { root, open: Vec::new(), count: 0, is_whole: true };
    let mut schema = root.clone();
    inliner.inline(&mut schema, 0);
    (schema, inliner.is_whole)
}

/// Adds a keyword of another schema that the same value must match.
fn combine(node: &mut Object, key: &str, value: &Value) {
    match (key, node.entry(key).or_insert_with(|| value.clone()), value) {
        ("properties", Value::Object(known), Value::Object(more)) => {
            for (name, property) in more {
                known.entry(name).or_insert_with(|| property.clone());
            }
        }
        ("required", Value::Array(known), Value::Array(more)) => {
            for name in more {
                if !known.contains(name) {
                    known.push(name.clone());
                }
            }
        }
        _ => {}
    }
}

/// The schema in the keywords that are understood most widely.
fn simplified(mut schema: Value) -> Value {
    if let Some(root) = schema.as_object_mut() {
        merge_root_unions(root);
    }
    visit(&mut schema, 0, &mut |node, _| {
        node.remove("$schema");
        if let Some(only) = node.remove("const") {
            node.insert("enum".into(), json!([only]));
        }
        if !node.contains_key("anyOf")
            && let Some(branches) = node.remove("oneOf")
        {
            node.insert("anyOf".into(), branches);
        }
        if has_type(node, "array") && !node.get("items").is_some_and(Value::is_object) {
            let listed =
                node.get("prefixItems").or(node.get("items")).filter(|items| items.is_array());
            node.insert("items".into(), listed.map_or(json!({}), |items| json!({"anyOf": items})));
        }
    });
    schema
}

/// No provider takes a union at the root, so the root gets the properties of all its branches.
fn merge_root_unions(root: &mut Object) {
    for key in UNIONS {
        let Some(Value::Array(branches)) = root.remove(key) else { continue };
        let mut properties =
            root.remove("properties").filter(Value::is_object).unwrap_or(json!({}));
        let mut forms = Vec::new();
        for mut branch in branches {
            let Some(branch) = branch.as_object_mut() else { continue };
            merge_root_unions(branch);
            for (name, property) in
                branch.get("properties").and_then(Value::as_object).into_iter().flatten()
            {
                let known = &mut properties[name];
                if known.is_null() || known == property {
                    *known = property.clone();
                } else if let Some(Value::Array(others)) = known.get_mut("anyOf") {
                    others.push(property.clone());
                } else {
                    *known = json!({"anyOf": [known.take(), property]});
                }
            }
            match branch.get("required") {
                Some(required) if key == "allOf" => combine(root, "required", required),
                required => forms.extend(required.map(Value::to_string)),
            }
        }
        root.insert("properties".into(), properties);
        root.insert("type".into(), "object".into());
        if !forms.is_empty() {
            add_note(root, format!("needs the properties {}", forms.join(" or ")));
        }
    }
}

/// Moves the keywords that are neither structure nor `kept` into the description.
fn describe_others(node: &mut Object, kept: impl Fn(&str, &Value) -> bool) {
    let mut notes = Vec::new();
    node.retain(|key, value| {
        let stays = STRUCTURE.contains(&key.as_str()) || kept(key, value);
        let says_nothing = key.starts_with('$') || key == "title" || *value == false;
        if !stays && (!says_nothing || key == "default") {
            notes.push(format!("{key}: {value}"));
        }
        stays
    });
    if !notes.is_empty() {
        add_note(node, notes.join(", "));
    }
}

fn add_note(node: &mut Object, note: String) {
    let described = node.get("description").and_then(Value::as_str).unwrap_or_default();
    node.insert("description".into(), format!("{described} ({note})").trim_start().into());
}

/// Puts a reference where it has no siblings.
fn isolate_reference(node: &mut Object) {
    if node.len() > 1
        && !node.contains_key("anyOf")
        && let Some(reference) = node.remove("$ref")
    {
        node.insert("anyOf".into(), json!([{"$ref": reference}]));
    }
}

fn optional_names(node: &Object) -> Vec<String> {
    let required = node.get("required").and_then(Value::as_array);
    let is_optional = |name: &&String| !required.into_iter().flatten().any(|known| known == *name);
    let properties = node.get("properties").and_then(Value::as_object);
    properties.into_iter().flat_map(Map::keys).filter(is_optional).cloned().collect()
}

/// Makes each optional property a required one that may be `null`.
fn require_all(node: &mut Object) {
    let optional = optional_names(node);
    let Some(Value::Object(properties)) = node.get_mut("properties") else { return };
    for name in &optional {
        let Some(Value::Object(property)) = properties.get_mut(name) else { continue };
        let is_plain = ["enum", "anyOf", "$ref"].iter().all(|key| !property.contains_key(*key));
        match property.get_mut("type") {
            Some(Value::Array(types)) if types.contains(&"null".into()) => {}
            Some(only @ Value::String(_)) if is_plain && only != "null" => {
                *only = json!([only.take(), "null"]);
            }
            _ => {
                let description = property.remove_entry("description");
                let branches = json!([std::mem::take(property), {"type": "null"}]);
                property.extend(description.into_iter().chain([("anyOf".into(), branches)]));
            }
        }
    }
    combine(node, "required", &optional.into());
}

/// Serialises with every schema's properties in the order of its `required`, which is the order
/// that they were declared in, and the one that a model will write them in.
pub(crate) struct InOrder<'a>(pub &'a Value);

impl Serialize for InOrder<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) => serializer.collect_seq(items.iter().map(InOrder)),
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(key, value)| {
                let order = self.0["required"].as_array().filter(|_| key == "properties");
                (key, Field { value, order })
            })),
            other => other.serialize(serializer),
        }
    }
}

struct Field<'a> {
    value: &'a Value,
    order: Option<&'a Vec<Value>>,
}

impl Serialize for Field<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (Some(properties), Some(order)) = (self.value.as_object(), self.order) else {
            return InOrder(self.value).serialize(serializer);
        };
        let mut written = HashSet::new();
        let required = order.iter().filter_map(|name| properties.get_key_value(name.as_str()?));
        let each_once = required.chain(properties).filter(|(name, _)| written.insert(*name));
        serializer.collect_map(each_once.map(|(name, value)| (name, InOrder(value))))
    }
}

/// The schema for either of OpenAI's protocols, and whether it is strict.
pub(crate) fn openai(schema: &Value, may_be_strict: bool) -> (Value, bool) {
    let strict = may_be_strict.then(|| openai_strict(schema)).flatten();
    strict.map_or_else(|| (loose(schema), false), |strict| (strict, true))
}
