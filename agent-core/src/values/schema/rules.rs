//! A JSON Schema, read into the rules that the validator applies.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde_json::{Map, Number, Value};

/// Keywords that would constrain a value, and that the validator does not know.
const UNSUPPORTED: [&str; 3] = ["$dynamicRef", "$recursiveRef", "unevaluatedItems"];

const DIALECTS: [&str; 2] = ["json-schema.org", "spec.openapis.org"];

/// The index of a schema in [`Rules::nodes`].
pub(super) type NodeId = usize;

/// Every schema of one document. The root is the first.
pub(super) struct Rules {
    pub nodes: Vec<Vec<Rule>>,
}

pub(super) enum Rule {
    Never,
    Type(Vec<String>),
    Enum(Vec<Value>),
    Bound {
        limit: Number,
        is_max: bool,
        exclusive: bool,
    },
    MultipleOf(f64),
    Size {
        of: Measured,
        limit: u64,
        is_max: bool,
    },
    Pattern(Regex),
    Unique,
    Items {
        prefix: Vec<NodeId>,
        rest: Option<NodeId>,
    },
    Contains {
        schema: NodeId,
        min: u64,
        max: u64,
    },
    Object(Box<Object>),
    PropertyNames(NodeId),
    /// If the property is present, the object must match the schema.
    Dependent(String, NodeId),
    /// No property may be left that the node's other rules do not describe.
    Unevaluated(NodeId),
    All(Vec<NodeId>),
    Any {
        branches: Vec<NodeId>,
        exactly_one: bool,
    },
    Not(NodeId),
    If {
        test: NodeId,
        then: Option<NodeId>,
        otherwise: Option<NodeId>,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Measured {
    Text,
    Array,
    Object,
}

pub(super) struct Object {
    pub properties: BTreeMap<String, NodeId>,
    pub patterns: Vec<(Regex, NodeId)>,
    pub others: Option<NodeId>,
    pub required: Vec<String>,
}

impl Rules {
    pub fn read(root: &Value) -> Result<Self, String> {
        let references = BTreeMap::from([("#".to_owned(), 0)]);
        let (nodes, unread) = Default::default();
        let mut reader = Reader { root, nodes, references, unread, depth: 0, is_old: false };
        reader.node(root)?;
        while let Some((id, target, schema, is_old)) = reader.unread.pop() {
            reader.is_old = is_old;
            reader.fill(id, schema).map_err(|why| format!("{target}: {why}"))?;
        }
        Ok(Self { nodes: reader.nodes })
    }

    pub fn is_never(&self, id: NodeId) -> bool {
        matches!(self.nodes[id][..], [Rule::Never])
    }

    /// Whether the schema, or one of its nearer branches, has a property of this name.
    pub fn mentions(&self, id: NodeId, name: &str, depth: u8) -> bool {
        self.nodes[id].iter().any(|rule| match rule {
            Rule::Object(object) => object.properties.contains_key(name),
            Rule::All(parts) | Rule::Any { branches: parts, .. } if depth < 3 => {
                parts.iter().any(|&part| self.mentions(part, name, depth + 1))
            }
            _ => false,
        })
    }
}

struct Reader<'a> {
    root: &'a Value,
    nodes: Vec<Vec<Rule>>,
    references: BTreeMap<String, NodeId>,
    /// The targets of references wait here, so that a long chain of them is not deep nesting.
    unread: Vec<(NodeId, String, &'a Value, bool)>,
    depth: usize,
    /// Whether the nearest `$schema` names draft 7 or an earlier one.
    is_old: bool,
}

impl Reader<'_> {
    fn node(&mut self, schema: &Value) -> Result<NodeId, String> {
        let id = self.reserve();
        self.fill(id, schema).map(|()| id)
    }

    fn reserve(&mut self) -> NodeId {
        self.nodes.push(Vec::new());
        self.nodes.len() - 1
    }

    fn fill(&mut self, id: NodeId, schema: &Value) -> Result<(), String> {
        let was_old = self.is_old;
        self.is_old = schema["$schema"].as_str().map_or(was_old, |uri| uri.contains("/draft-0"));
        self.depth += 1;
        self.nodes[id] = match schema {
            _ if self.depth > 128 => return Err("it nests more than 128 levels deep".into()),
            Value::Bool(true) => Vec::new(),
            Value::Bool(false) => vec![Rule::Never],
            // There, a reference stands for the whole schema. The root still has to be an object.
            _ if self.is_old
                && let Some(target) = schema["$ref"].as_str() =>
            {
                let root = (id == 0).then(|| Rule::Type(vec!["object".into()]));
                root.into_iter().chain([Rule::All(vec![self.reference(target.into())?])]).collect()
            }
            Value::Object(keywords) => self.rules(keywords)?,
            other => return Err(format!("`{other}` is not a schema")),
        };
        (self.depth, self.is_old) = (self.depth - 1, was_old);
        Ok(())
    }

    fn rules(&mut self, keywords: &Map<String, Value>) -> Result<Vec<Rule>, String> {
        let mut rules = Vec::new();
        // The type goes first, because checking it may repair the value.
        if let Some(types) = keywords.get("type") {
            rules.push(Rule::Type(read_types(types)?));
        }
        let has = |names: &[&str]| names.iter().any(|name| keywords.contains_key(*name));
        if has(&["properties", "patternProperties", "additionalProperties", "required"]) {
            rules.push(Rule::Object(Box::new(self.object(keywords)?)));
        }
        if has(&["items", "prefixItems"]) {
            // Before 2020-12, a list under `items` was the prefix.
            let old = keywords.get("items").is_some_and(Value::is_array);
            let [prefix, rest] =
                if old { ["items", "additionalItems"] } else { ["prefixItems", "items"] };
            let prefix = keywords.get(prefix).map(|list| self.list(list)).transpose()?;
            let rest = self.optional(keywords, rest)?;
            rules.push(Rule::Items { prefix: prefix.unwrap_or_default(), rest });
        }
        for (key, value) in keywords {
            self.keyword(key, value, keywords, &mut rules)
                .map_err(|why| format!("{key}: {why}"))?;
        }
        rules.extend(self.optional(keywords, "unevaluatedProperties")?.map(Rule::Unevaluated));
        Ok(rules)
    }

    fn keyword(
        &mut self,
        key: &str,
        value: &Value,
        siblings: &Map<String, Value>,
        rules: &mut Vec<Rule>,
    ) -> Result<(), String> {
        let is_max = key.starts_with("max") || key.ends_with("Maximum");
        let size = |of| Ok::<_, String>(Rule::Size { of, limit: read(value)?, is_max });
        let rule = match key {
            "const" => Rule::Enum(vec![value.clone()]),
            "enum" => Rule::Enum(read(value)?),
            "minimum" | "maximum" => {
                // Draft 4 marks a bound as exclusive with a flag beside it.
                let flag = if is_max { "exclusiveMaximum" } else { "exclusiveMinimum" };
                let exclusive = siblings.get(flag) == Some(&Value::Bool(true));
                Rule::Bound { limit: read(value)?, is_max, exclusive }
            }
            "exclusiveMinimum" | "exclusiveMaximum" if !value.is_boolean() => {
                Rule::Bound { limit: read(value)?, is_max, exclusive: true }
            }
            "multipleOf" => Rule::MultipleOf(read(value)?),
            "minLength" | "maxLength" => size(Measured::Text)?,
            "minItems" | "maxItems" => size(Measured::Array)?,
            "minProperties" | "maxProperties" => size(Measured::Object)?,
            "pattern" => Rule::Pattern(pattern(&read::<String>(value)?)?),
            "uniqueItems" if read(value)? => Rule::Unique,
            "contains" => {
                let count = |key, default| siblings.get(key).map_or(Ok(default), read);
                let (min, max) = (count("minContains", 1)?, count("maxContains", u64::MAX)?);
                Rule::Contains { schema: self.node(value)?, min, max }
            }
            "propertyNames" => Rule::PropertyNames(self.node(value)?),
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for (name, needs) in read::<Map<String, Value>>(value)? {
                    let names = needs.is_array().then(|| serde_json::json!({ "required": needs }));
                    rules.push(Rule::Dependent(name, self.node(&names.unwrap_or(needs))?));
                }
                return Ok(());
            }
            "$ref" => Rule::All(vec![self.reference(read(value)?)?]),
            "allOf" => Rule::All(self.list(value)?),
            "anyOf" | "oneOf" => {
                Rule::Any { branches: self.list(value)?, exactly_one: key == "oneOf" }
            }
            "not" => Rule::Not(self.node(value)?),
            "if" => Rule::If {
                test: self.node(value)?,
                then: self.optional(siblings, "then")?,
                otherwise: self.optional(siblings, "else")?,
            },
            // A metaschema of somebody's own can change what every keyword means.
            "$schema"
                if !DIALECTS
                    .iter()
                    .any(|host| value.as_str().is_some_and(|uri| uri.contains(host))) =>
            {
                return Err(format!("the dialect {value} is not supported"));
            }
            _ if UNSUPPORTED.contains(&key) => return Err("this keyword is not supported".into()),
            _ => return Ok(()),
        };
        rules.push(rule);
        Ok(())
    }

    fn object(&mut self, keywords: &Map<String, Value>) -> Result<Object, String> {
        let mut named = |key: &str| -> Result<Vec<(String, NodeId)>, String> {
            let Some(schemas) = keywords.get(key) else { return Ok(Vec::new()) };
            let schemas = schemas.as_object().ok_or(format!("{key}: expected an object"))?;
            let node = |(name, schema): (&String, _)| match self.node(schema) {
                Ok(id) => Ok((name.clone(), id)),
                Err(why) => Err(format!("{name}: {why}")),
            };
            schemas.iter().map(node).collect()
        };
        let mut properties = BTreeMap::new();
        properties.extend(named("properties")?);
        let patterns = named("patternProperties")?.into_iter();
        let required = keywords.get("required").map_or(Ok(Vec::new()), read);
        Ok(Object {
            properties,
            patterns: patterns
                .map(|(text, id)| Ok((pattern(&text)?, id)))
                .collect::<Result<_, String>>()?,
            others: self.optional(keywords, "additionalProperties")?,
            required: required.map_err(|why| format!("required: {why}"))?,
        })
    }

    fn reference(&mut self, target: String) -> Result<NodeId, String> {
        if let Some(&id) = self.references.get(&target) {
            return Ok(id);
        }
        let pointer = target.strip_prefix('#').map(percent_encoding::percent_decode_str);
        let schema = pointer.and_then(|pointer| self.root.pointer(&pointer.decode_utf8_lossy()));
        let schema = schema.ok_or(format!("`{target}` is not in this schema"))?;
        let id = self.reserve();
        self.references.insert(target.clone(), id);
        self.unread.push((id, target, schema, self.is_old));
        Ok(id)
    }

    fn list(&mut self, schemas: &Value) -> Result<Vec<NodeId>, String> {
        let schemas = schemas.as_array().ok_or("expected a list of schemas")?;
        schemas.iter().map(|schema| self.node(schema)).collect()
    }

    fn optional(&mut self, of: &Map<String, Value>, key: &str) -> Result<Option<NodeId>, String> {
        of.get(key).map(|schema| self.node(schema)).transpose()
    }
}

fn read<T: serde::de::DeserializeOwned>(value: &Value) -> Result<T, String> {
    T::deserialize(value).map_err(|why| why.to_string())
}

fn pattern(text: &str) -> Result<Regex, String> {
    Regex::new(text).map_err(|why| format!("`{text}`: {why}"))
}

fn read_types(types: &Value) -> Result<Vec<String>, String> {
    const KNOWN: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];
    let types: Vec<String> = if types.is_array() { read(types)? } else { vec![read(types)?] };
    match types.iter().find(|name| !KNOWN.contains(&name.as_str())) {
        Some(name) => Err(format!("`{name}` is not a JSON Schema type")),
        None => Ok(types),
    }
}
