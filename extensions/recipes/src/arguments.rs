//! A call's arguments, and values that are taken from those of the failed call.

use std::collections::BTreeMap;

use amphi_core::ToolCall;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::unanimous;

pub type Arguments = BTreeMap<String, Value>;

/// Leaves out nulls, since a model may as well leave them out.
pub fn of(call: &ToolCall) -> Arguments {
    let mut arguments: Arguments = serde_json::from_str(&call.arguments).unwrap_or_default();
    arguments.retain(|_, value| !value.is_null());
    arguments
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Origin {
    /// The failed call's argument of this name.
    Argument(String),
    /// One of the few values that a schema allows.
    Constant(Value),
}

/// Every origin that explains a value in all the recoveries so far.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binding(Vec<Origin>);

impl Binding {
    /// `name` is what the value is called where it is used.
    pub fn learn(
        name: &str,
        value: &Value,
        may_be_constant: bool,
        failed: &Arguments,
    ) -> Option<Self> {
        if failed.get(name) == Some(value) {
            return Some(Self(vec![Origin::Argument(name.into())]));
        }
        let equal = failed.iter().filter(|(_, argument)| *argument == value);
        let constant = may_be_constant.then(|| Origin::Constant(value.clone()));
        Self::any_of(equal.map(|(name, _)| Origin::Argument(name.clone())).chain(constant))
    }

    fn any_of(origins: impl Iterator<Item = Origin>) -> Option<Self> {
        Some(Self(origins.collect())).filter(|binding| !binding.0.is_empty())
    }

    /// `None` if it matters which origin is the true one.
    pub fn value(&self, failed: &Arguments) -> Option<Value> {
        let values = self.0.iter().map(|origin| match origin {
            Origin::Argument(name) => failed.get(name),
            Origin::Constant(value) => Some(value),
        });
        unanimous(values).cloned()
    }

    pub fn merge(&self, other: &Self) -> Option<Self> {
        Self::any_of(self.0.iter().filter(|origin| other.0.contains(origin)).cloned())
    }
}
