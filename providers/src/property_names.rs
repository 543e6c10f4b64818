//! Property names that a vendor rejects, such as `$filter` or `ids[]`: mended in a request, and
//! restored in the calls of its reply.

use std::collections::{BTreeMap, BTreeSet};

use amphi_core::Result;
use amphi_core::provider::{WireCache, WireKey};
use serde_json::{Map, Value};

use crate::json::write;

const MOST_BYTES: usize = 64;
/// Ends the search through references that lead only to each other.
const MOST_BRANCHES: usize = 1000;
/// The keywords whose values are data, and no schemas.
const DATA: [&str; 4] = ["const", "default", "enum", "examples"];

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}

/// The names of one schema that are mended, and what each becomes.
pub(crate) struct Renames<'a> {
    schema: &'a Value,
    mended: BTreeMap<&'a str, String>,
}

impl<'a> Renames<'a> {
    /// `None` if every name is plain.
    pub fn of(schema: &'a Value) -> Option<Self> {
        let mut names = BTreeSet::new();
        collect_names(schema, &mut names);
        let is_plain =
            |name: &str| (1..=MOST_BYTES).contains(&name.len()) && name.chars().all(is_plain_char);
        let mut mended = BTreeMap::<_, String>::new();
        for &name in names.iter().filter(|name| !is_plain(name)) {
            let plain = name.chars().map(|c| if is_plain_char(c) { c } else { '_' });
            let stem: String = plain.take(MOST_BYTES - 8).collect();
            let numbered = (2..).map(|number| format!("{stem}_{number}"));
            let is_free = |new: &String| {
                !new.is_empty() && !names.contains(&**new) && !mended.values().any(|old| old == new)
            };
            let new = std::iter::once(stem.clone()).chain(numbered).find(is_free)?;
            mended.insert(name, new);
        }
        (!mended.is_empty()).then_some(Self { schema, mended })
    }

    /// Whether any of these schemas has a name to mend. The verdict is kept in `cache`.
    pub fn are_needed(
        cache: &WireCache,
        mut schemas: impl Iterator<Item = &'a Value>,
    ) -> Result<bool> {
        let verdict = cache.get_or_encode(WireKey::new("has names to mend"), |out| {
            write(out, &schemas.any(|schema| Self::of(schema).is_some()))
        });
        Ok(*verdict? == *b"true")
    }

    /// The schema to send.
    pub fn schema(&self) -> Value {
        let mut schema = self.schema.clone();
        self.mend_schema(&mut schema);
        schema
    }

    /// Arguments in the names that the model is shown.
    pub fn mend(&self, arguments: &str) -> String {
        self.translate(arguments, true)
    }

    /// Arguments in the tool's own names.
    pub fn restore(&self, arguments: &str) -> String {
        self.translate(arguments, false)
    }

    fn name<'n>(&'n self, own: &'n str) -> &'n str {
        self.mended.get(own).map_or(own, String::as_str)
    }

    fn mend_schema(&self, schema: &mut Value) {
        let node = match schema {
            Value::Array(items) => return items.iter_mut().for_each(|item| self.mend_schema(item)),
            Value::Object(node) => node,
            _ => return,
        };
        for (keyword, value) in node.iter_mut().filter(|(key, _)| !DATA.contains(&key.as_str())) {
            match (keyword.as_str(), value) {
                ("properties", Value::Object(properties)) => {
                    properties.values_mut().for_each(|property| self.mend_schema(property));
                    let own = std::mem::take(properties).into_iter();
                    properties.extend(own.map(|(name, it)| (self.name(&name).to_owned(), it)));
                }
                ("required", Value::Array(names)) => {
                    for name in names {
                        if let Some(own) = name.as_str() {
                            *name = self.name(own).into();
                        }
                    }
                }
                ("$ref", Value::String(reference)) => {
                    for (own, mended) in &self.mended {
                        let own = own.replace('~', "~0").replace('/', "~1");
                        let [own, mended] = [&own, mended].map(|it| format!("/properties/{it}/"));
                        *reference = format!("{reference}/").replace(&own, &mended);
                        reference.pop();
                    }
                }
                (_, value) => self.mend_schema(value),
            }
        }
    }

    /// Arguments that are no JSON stay as they are, for the runtime to report.
    fn translate(&self, arguments: &str, is_mending: bool) -> String {
        let Ok(mut value) = serde_json::from_str(arguments) else { return arguments.to_owned() };
        self.rename_in(&mut value, vec![self.schema], is_mending);
        value.to_string()
    }

    /// It follows the schema, so that the keys of a map, which are data, stay as they are.
    fn rename_in(&self, value: &mut Value, schemas: Vec<&'a Value>, is_mending: bool) {
        if schemas.is_empty() || !(value.is_array() || value.is_object()) {
            return;
        }
        let schemas = self.branches(schemas);
        let under = |keyword| schemas.iter().filter_map(move |&schema| schema.get(keyword));
        if let Value::Array(items) = value {
            for (index, item) in items.iter_mut().enumerate() {
                let all = under("prefixItems").chain(under("items"));
                let own = all.filter_map(|it| if it.is_array() { it.get(index) } else { Some(it) });
                self.rename_in(item, own.collect(), is_mending);
            }
        } else if let Value::Object(fields) = value {
            let declared =
                |name: &str| under("properties").filter_map(|it| it.get(name)).collect::<Vec<_>>();
            for (key, mut field) in std::mem::take(fields) {
                let is_meant = |(own, mended): &(&&str, &String)| {
                    (key == **own || key == **mended) && !declared(own).is_empty()
                };
                let names = self.mended.iter().find(is_meant);
                let (own, mended) = names.map_or((&*key, &*key), |(own, mended)| (own, mended));
                let mut schemas = declared(own);
                if schemas.is_empty() {
                    let patterns = under("patternProperties").filter_map(Value::as_object);
                    schemas.extend(
                        under("additionalProperties").chain(patterns.flat_map(Map::values)),
                    );
                }
                self.rename_in(&mut field, schemas, is_mending);
                fields.insert(if is_mending { mended } else { own }.to_owned(), field);
            }
        }
    }

    /// These schemas, and all that they refer to or are unions of.
    fn branches(&self, mut schemas: Vec<&'a Value>) -> Vec<&'a Value> {
        let mut next = 0;
        while let Some(&schema) = schemas.get(next).filter(|_| next < MOST_BRANCHES) {
            let reference = schema["$ref"].as_str().and_then(|it| it.strip_prefix('#'));
            let unions = ["anyOf", "oneOf", "allOf"].map(|keyword| schema[keyword].as_array());
            let conditional = ["then", "else"].map(|keyword| schema.get(keyword));
            let more =
                unions.into_iter().flatten().flatten().chain(conditional.into_iter().flatten());
            for branch in more.chain(reference.and_then(|path| self.schema.pointer(path))) {
                if !schemas.iter().any(|known| std::ptr::eq(*known, branch)) {
                    schemas.push(branch);
                }
            }
            next += 1;
        }
        schemas
    }
}

fn collect_names<'a>(schema: &'a Value, names: &mut BTreeSet<&'a str>) {
    schema.as_array().into_iter().flatten().for_each(|item| collect_names(item, names));
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                names.extend(properties.keys().map(String::as_str));
                properties.values().for_each(|property| collect_names(property, names));
            }
            (keyword, _) if DATA.contains(&keyword) => {}
            _ => collect_names(value, names),
        }
    }
}
