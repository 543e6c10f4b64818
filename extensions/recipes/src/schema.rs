//! The little that a recipe needs to know of a JSON Schema.

use serde_json::Value;

use crate::only;

/// Ends a walk through definitions that refer to each other.
const MOST_HOPS: usize = 8;

#[derive(Clone, Copy)]
pub struct Schema<'a> {
    root: &'a Value,
    node: &'a Value,
}

/// A number, text or boolean in a value.
pub struct Leaf<'a> {
    /// The names of the fields that lead to it.
    pub path: Vec<String>,
    pub value: &'a Value,
    pub schema: Schema<'a>,
}

impl Leaf<'_> {
    pub fn pointer(&self) -> String {
        self.path
            .iter()
            .flat_map(|name| ["/".into(), name.replace('~', "~0").replace('/', "~1")])
            .collect()
    }
}

fn branches(node: &Value) -> impl Iterator<Item = &Value> {
    ["anyOf", "oneOf"].into_iter().filter_map(|key| node[key].as_array()).flatten()
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, node: root }.at(root)
    }

    /// Follows references, and looks through an `Option`.
    fn at(self, node: &'a Value) -> Self {
        let inner = |node: &&'a Value| match node["$ref"].as_str() {
            Some(reference) => self.root.pointer(reference.strip_prefix('#')?),
            None => only(branches(node).filter(|branch| branch["type"] != "null")),
        };
        let node = std::iter::successors(Some(node), inner).take(MOST_HOPS).last().unwrap_or(node);
        Self { node, ..self }
    }

    pub fn field(self, name: &str) -> Option<Self> {
        Some(self.at(self.node["properties"].get(name)?))
    }

    /// The values that it lists.
    pub fn variants(self) -> Vec<&'a Value> {
        let nodes = branches(self.node).map(|branch| self.at(branch).node).chain([self.node]);
        let listed = |node: &'a Value| {
            node["enum"].as_array().into_iter().flatten().chain(node.get("const"))
        };
        nodes.flat_map(listed).collect()
    }

    /// `None` if another item's value could have more parts: a list, a map, or an empty field.
    pub fn leaves(self, value: &'a Value) -> Option<Vec<Leaf<'a>>> {
        match value {
            Value::Null | Value::Array(_) => None,
            Value::Object(fields) => {
                let is_open = self.node["additionalProperties"].is_object()
                    || self.node["additionalProperties"] == true;
                let declared = self.node["properties"].as_object()?;
                if is_open || declared.len() != fields.len() || branches(self.node).next().is_some()
                {
                    return None;
                }
                let mut leaves = Vec::new();
                for name in declared.keys() {
                    for mut leaf in self.field(name)?.leaves(fields.get(name)?)? {
                        leaf.path.insert(0, name.clone());
                        leaves.push(leaf);
                    }
                }
                Some(leaves)
            }
            _ => Some(vec![Leaf { path: Vec::new(), value, schema: self }]),
        }
    }
}
