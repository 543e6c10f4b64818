//! The one object that a function's parameters make together.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use schemars::SchemaGenerator;
use serde_json::{Value, json};

use super::aliases::{forms, property_names};
use super::generate::{UNIONS, for_input};
use super::nulls::make_optional;
use super::reader::Reader;
use crate::values::text::doc_text;

#[derive(Clone)]
pub struct Parameter {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) reader: Reader,
    pub(crate) is_required: bool,
    /// Whether `null` means something else than leaving it out.
    pub(crate) tells_null: bool,
    /// Whether its fields stand in the object, in its place.
    pub(crate) is_flattened: bool,
    pub(crate) keywords: Vec<(&'static str, Value)>,
}

pub struct Parameters {
    list: Vec<Parameter>,
    shares: OnceLock<Vec<Share>>,
}

/// One parameter's part of the object.
struct Share {
    keys: BTreeSet<String>,
    /// Whether it also takes the keys that are nobody's, as a map does.
    takes_rest: bool,
    defaults: Vec<(String, Value)>,
}

impl Parameters {
    pub(crate) fn new(list: Vec<Parameter>) -> Self {
        Self { list, shares: OnceLock::new() }
    }

    pub(crate) fn schema(&self) -> Value {
        for_input(|generator| {
            let mut root = json!({"type": "object", "properties": {}, "required": []});
            self.list.iter().for_each(|parameter| absorb(&mut root, parameter.object(generator)));
            // Only this keyword sees the properties of a union's branches.
            if UNIONS.iter().any(|key| root.get(key).is_some())
                && let Some(root) = root.as_object_mut()
                && let Some(others) = root.remove("additionalProperties")
            {
                root.insert("unevaluatedProperties".into(), others);
            }
            root.try_into().unwrap_or_default()
        })
    }

    /// Finds what the compiler cannot see: the fields of a flattened parameter.
    pub(crate) fn verify(&self) -> Result<(), String> {
        for (index, Parameter { name, reader, .. }) in
            self.list.iter().enumerate().filter(|(_, it)| it.is_flattened)
        {
            let schema = for_input(reader.schema);
            let is_object = |form: &&Value| form.get("type").is_none_or(|kind| kind == "object");
            let forms = forms(vec![&schema], &schema);
            if !forms.iter().all(is_object) || forms.iter().all(|form| form.get("type").is_none()) {
                return Err(format!(
                    "`{name}` has no fields to flatten: make it a struct, or remove `#[arg(flatten)]`"
                ));
            }
            if let Some(key) =
                self.shares()[index].keys.iter().find(|key| self.is_anothers(name, key))
            {
                return Err(format!(
                    "the field `{key}` of `{name}` has the name of another argument: rename one"
                ));
            }
        }
        Ok(())
    }

    /// The part of `arguments` that the flattened parameter `name` reads. Its defaults are added to
    /// `arguments`, since guards and approvers must see what the tool will.
    pub(crate) fn share_of(&self, name: &str, arguments: &mut Value) -> Value {
        let share = self.list.iter().zip(self.shares()).find(|(it, _)| it.name == name);
        let Some(((_, share), all)) = share.zip(arguments.as_object_mut()) else {
            return Value::Null;
        };
        let own = all.iter().filter(|(key, _)| {
            share.keys.contains(*key) || (share.takes_rest && !self.is_anothers(name, key))
        });
        let own = own.map(|(key, field)| (key, field.clone())).collect();
        share
            .defaults
            .iter()
            .for_each(|(key, default)| _ = all.entry(key).or_insert_with(|| default.clone()));
        own
    }

    /// True if `arguments` had any aliases.
    pub(crate) fn respell(&self, arguments: &mut Value) -> bool {
        let respell = |Parameter { name, reader, is_flattened, .. }: &Parameter| {
            if !is_flattened {
                return arguments.get_mut(name).is_some_and(|value| reader.respell(value));
            }
            let unclaimed = arguments
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !self.is_anothers(name, key));
            let mut share = unclaimed.map(|(key, field)| (key, field.clone())).collect();
            let has_changed = reader.respell(&mut share);
            if let (Value::Object(all), Value::Object(share)) = (&mut *arguments, share) {
                all.retain(|key, _| self.is_anothers(name, key));
                all.extend(share);
            }
            has_changed
        };
        self.list.iter().map(respell).fold(false, |any, this| any | this)
    }

    fn is_anothers(&self, name: &str, key: &str) -> bool {
        self.list
            .iter()
            .zip(self.shares())
            .any(|(other, share)| other.name != name && share.keys.contains(key))
    }

    fn shares(&self) -> &[Share] {
        let share = |parameter: &Parameter| {
            let schema =
                for_input(|generator| parameter.object(generator).try_into().unwrap_or_default());
            let (forms, others) = (
                forms(vec![&schema], &schema),
                ["additionalProperties", "unevaluatedProperties", "patternProperties"],
            );
            let properties = schema["properties"].as_object().into_iter().flatten();
            Share {
                keys: property_names(&forms).into_iter().map(str::to_owned).collect(),
                takes_rest: forms
                    .iter()
                    .flat_map(|form| others.map(|key| form.get(key)))
                    .flatten()
                    .any(|it| *it != false),
                defaults: properties
                    .filter_map(|(key, it)| Some((key.clone(), it.get("default")?.clone())))
                    .collect(),
            }
        };
        self.shares.get_or_init(|| self.list.iter().map(share).collect())
    }
}

impl Parameter {
    /// The schema of an object that holds only this parameter.
    fn object(&self, generator: &mut SchemaGenerator) -> Value {
        let mut schema = self.reader.describe(generator);
        if self.is_flattened {
            return schema.to_value();
        }
        if !self.description.is_empty() {
            schema.insert("description".into(), doc_text(&[self.description]).into());
        }
        for (keyword, value) in &self.keywords {
            schema.insert((*keyword).into(), value.clone());
        }
        let mut schema = schema.to_value();
        if !self.is_required {
            make_optional(&mut schema, self.tells_null);
        }
        json!({"properties": {self.name: schema}, "required": Vec::from_iter(self.is_required.then_some(self.name))})
    }
}

/// Adds to `root` what another schema says of the same object.
fn absorb(root: &mut Value, mut part: Value) {
    reopen(&mut part);
    let Value::Object(part) = part else { return };
    for (key, value) in part {
        match (key.as_str(), root.get_mut(&key), value) {
            ("type" | "title" | "description" | "default" | "examples", ..) => {}
            (_, None, value) => root[&key] = value,
            ("properties", Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
            ("required" | "allOf", Some(Value::Array(known)), Value::Array(more)) => {
                known.extend(more)
            }
            (.., value) => absorb(root, json!({"allOf": [{key: value}]})),
        }
    }
}

/// Lets an object have the properties of its neighbours. The whole is closed again.
fn reopen(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.retain(|key, value| !(key.ends_with("Properties") && *value == false));
    let unions = keywords.iter_mut().filter(|(key, _)| UNIONS.contains(&key.as_str()));
    unions.filter_map(|(_, branches)| branches.as_array_mut()).flatten().for_each(reopen);
}
