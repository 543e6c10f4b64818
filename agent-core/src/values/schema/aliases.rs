//! Respelling the `#[serde(alias)]` names in a value, so that the validator, guards and approvers
//! see only the names that the schema has.

use std::collections::BTreeSet;

use serde_json::Value;

use super::generate::{UNIONS, for_input};
use super::reader::{Level, Reader};

/// How many bytes of JSON the trials on one value may read in all.
const MOST_TRIED_BYTES: usize = 16 << 20;
/// Serde has no longer tuple, so a longer array is a list, and any one of its items can stand for all.
const LONGEST_TUPLE: usize = 32;

impl Reader {
    /// True if `value` had any aliases.
    pub(crate) fn respell(&self, value: &mut Value) -> bool {
        let root = for_input(self.schema);
        let bytes_left = MOST_TRIED_BYTES;
        let (path, found) = (Vec::new(), Vec::new());
        let mut search =
            Search { reader: self, root: &root, whole: value, path, found, bytes_left };
        search.node(value, vec![&root]);
        let found = search.found;
        found.iter().for_each(|(path, name)| _ = rename(value, path, name));
        !found.is_empty()
    }
}

struct Search<'a> {
    reader: &'a Reader,
    root: &'a Value,
    whole: &'a Value,
    path: Vec<Level>,
    /// Where each alias stands, inner ones first, and the name that it stands for.
    found: Vec<(Vec<Level>, String)>,
    bytes_left: usize,
}

impl<'a> Search<'a> {
    fn node(&mut self, value: &Value, schemas: Vec<&'a Value>) {
        let forms = forms(schemas, self.root);
        let inner =
            |pick: &dyn Fn(&'a Value) -> &'a Value| forms.iter().map(|form| pick(form)).collect();
        match value {
            Value::String(text) => {
                let listed = forms.iter().filter_map(|form| form["enum"].as_array()).flatten();
                let names = listed.chain(forms.iter().map(|form| &form["const"]));
                let names: Vec<_> = names.filter_map(Value::as_str).collect();
                if !names.is_empty()
                    && !names.contains(&&**text)
                    && let Some(name) = self.synonym(Level::Text, text, &names)
                {
                    self.note(Level::Text(text.clone()), name);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.path.push(Level::Index(index));
                    self.node(
                        item,
                        inner(&|form| form["prefixItems"].get(index).unwrap_or(&form["items"])),
                    );
                    self.path.pop();
                }
            }
            Value::Object(fields) => {
                let known = property_names(&forms);
                let mut absent: Vec<_> =
                    known.iter().copied().filter(|name| !fields.contains_key(*name)).collect();
                for (key, field) in fields {
                    let is_unknown = !absent.is_empty() && !known.contains(&**key);
                    let meant = is_unknown
                        .then(|| {
                            self.synonym(Level::Key, key, &absent)
                                .or_else(|| self.by_trial(key, &absent))
                        })
                        .flatten();
                    let name = meant.unwrap_or(key);
                    self.path.push(Level::Key(key.clone()));
                    self.node(
                        field,
                        inner(&|form| {
                            form["properties"].get(name).unwrap_or(&form["additionalProperties"])
                        }),
                    );
                    self.path.pop();
                    if let Some(meant) = meant {
                        absent.retain(|name| *name != meant);
                        self.note(Level::Key(key.clone()), meant);
                    }
                }
            }
            _ => {}
        }
    }

    fn path_to(&self, last: Level) -> Vec<Level> {
        self.path.iter().cloned().chain([last]).collect()
    }

    fn note(&mut self, alias: Level, name: &str) {
        self.found.push((self.path_to(alias), name.to_owned()));
    }

    /// The one of `names` that the type reads as it reads `written`.
    fn synonym(
        &self,
        level: fn(String) -> Level,
        written: &str,
        names: &[&'a str],
    ) -> Option<&'a str> {
        let meaning = |name: &str| self.reader.meaning(&self.path_to(level(name.to_owned())));
        // All the names that a type ignores mean the same to it.
        let wanted = meaning(written).filter(|wanted| meaning("\0") != Some(*wanted))?;
        names.iter().copied().find(|name| meaning(name) == Some(wanted))
    }

    /// For a field that serde reads out of sight. Given both spellings, it names the field as repeated.
    fn by_trial(&mut self, key: &str, names: &[&'a str]) -> Option<&'a str> {
        names.iter().copied().find(|name| {
            let trial = (self.bytes_left > 0)
                .then(|| with_twin(self.whole, &self.path, key, name))
                .flatten();
            let repeated = Some(format!("duplicate field `{name}`"));
            trial.is_some_and(|(without, with)| {
                self.bytes_left = self.bytes_left.saturating_sub(with.to_string().len());
                (self.reader.objection)(&with) == repeated
                    && (self.reader.objection)(&without) != repeated
            })
        })
    }
}

/// What matters of `value` to the object at `path`: as it is, and with `key` copied to `twin` there.
fn with_twin(value: &Value, path: &[Level], key: &str, twin: &str) -> Option<(Value, Value)> {
    let put = |mut outer: Value, level: &Level, inner: Value| {
        match level {
            Level::Index(index) => outer[*index] = inner,
            Level::Key(key) | Level::Text(key) => outer[key] = inner,
        }
        outer
    };
    let (level, inner) = match path.first() {
        None => {
            return Some((
                value.clone(),
                put(value.clone(), &Level::Key(twin.into()), value.get(key)?.clone()),
            ));
        }
        Some(level @ Level::Index(index)) => (level, value.get(index)?),
        Some(level @ (Level::Key(key) | Level::Text(key))) => (level, value.get(key)?),
    };
    let (without, with) = with_twin(inner, &path[1..], key, twin)?;
    let outer = match value {
        Value::Array(items) if items.len() > LONGEST_TUPLE => {
            return Some(([without].into(), [with].into()));
        }
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !std::ptr::eq(*field, inner))
            .map(|(key, field)| (key, field.clone()))
            .collect(),
        tuple => tuple.clone(),
    };
    Some((put(outer.clone(), level, without), put(outer, level, with)))
}

/// The schemas, and every one that they refer to or have as a branch.
pub(super) fn forms<'a>(mut schemas: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let mut forms = Vec::<&Value>::new();
    while let Some(schema) = schemas.pop() {
        if schema.is_object() && !forms.iter().any(|form| std::ptr::eq(*form, schema)) {
            forms.push(schema);
            schemas
                .extend(schema["$ref"].as_str().and_then(|to| root.pointer(to.strip_prefix('#')?)));
            schemas.extend(UNIONS.iter().filter_map(|key| schema[key].as_array()).flatten());
        }
    }
    forms
}

pub(super) fn property_names<'a>(forms: &[&'a Value]) -> BTreeSet<&'a str> {
    let properties = forms.iter().filter_map(|form| form["properties"].as_object()).flatten();
    properties.map(|(name, _)| name.as_str()).collect()
}

fn rename(value: &mut Value, path: &[Level], name: &str) -> Option<()> {
    match path {
        [Level::Text(_)] => *value = name.into(),
        [Level::Key(alias)] => value[name] = value.as_object_mut()?.remove(alias)?,
        [Level::Key(key), rest @ ..] => rename(value.get_mut(key)?, rest, name)?,
        [Level::Index(index), rest @ ..] => rename(value.get_mut(index)?, rest, name)?,
        _ => return None,
    }
    Some(())
}
