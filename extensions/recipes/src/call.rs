//! The read-only calls that a recipe makes, and the texts that calls have given.

use std::collections::BTreeMap;

use amphi_core::ToolCall;
use amphi_core::recovery::Lookup;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::arguments::{self, Arguments, Binding};
use crate::failure::Failure;
use crate::schema::Schema;
use crate::text::Text;

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub tool: String,
    arguments: BTreeMap<String, Binding>,
    /// Whether the text is the call's error.
    fails: bool,
}

impl Call {
    /// `None` if an argument is the model's own idea, which would not suit another item.
    pub fn learn(lookup: &Lookup, failure: &Failure<'_>) -> Option<Self> {
        let tool = failure.incident.tools().get(&lookup.call.name)?;
        let schema = Schema::new(&tool.spec().input_schema);
        let bound = arguments::of(&lookup.call).into_iter().map(|(name, value)| {
            let is_listed = schema.field(&name)?.variants().contains(&&value);
            let binding =
                Binding::learn(&name, &value, is_listed || value.is_boolean(), &failure.arguments)?;
            Some((name, binding))
        });
        Some(Self {
            tool: tool.name().into(),
            arguments: bound.collect::<Option<_>>()?,
            fails: lookup.is_error,
        })
    }

    fn arguments_for(&self, failure: &Failure<'_>) -> Option<Arguments> {
        let values = self.arguments.iter();
        values
            .map(|(name, binding)| Some((name.clone(), binding.value(&failure.arguments)?)))
            .collect()
    }

    pub fn merge(&self, other: &Self) -> Option<Self> {
        let is_alike = (&self.tool, self.fails) == (&other.tool, other.fails)
            && self.arguments.keys().eq(other.arguments.keys());
        let pairs = is_alike.then(|| self.arguments.iter().zip(other.arguments.values()))?;
        let merged = pairs.map(|((name, ours), theirs)| Some((name.clone(), ours.merge(theirs)?)));
        Some(Self { arguments: merged.collect::<Option<_>>()?, ..self.clone() })
    }
}

/// The calls that have been made for one failure, so that recipes share them.
#[derive(Default)]
pub struct Results(Vec<(Lookup, Text)>);

impl Results {
    /// Those that the agent made.
    pub fn so_far(failure: &Failure<'_>) -> Self {
        let mut results = Self::default();
        failure.incident.lookups().into_iter().for_each(|lookup| results.add(lookup, failure));
        results
    }

    fn add(&mut self, lookup: Lookup, failure: &Failure<'_>) {
        let text = Text::new(&lookup.text, &failure.arguments);
        self.0.push((lookup, text));
    }

    /// The latest that `is_it` picks.
    pub fn find(&self, is_it: impl Fn(&Lookup) -> bool) -> Option<&(Lookup, Text)> {
        self.0.iter().rfind(|(lookup, _)| is_it(lookup))
    }

    fn of(&self, tool: &str, given: &Arguments) -> Option<&(Lookup, Text)> {
        self.find(|Lookup { call, .. }| call.name == tool && arguments::of(call) == *given)
    }

    /// Makes the call, unless it has been made, or its tool is no longer a read-only one of the run.
    pub async fn fetch(&mut self, call: &Call, failure: &Failure<'_>) {
        if let Some(given) = call.arguments_for(failure)
            && failure.incident.tools().get(&call.tool).is_some()
            && self.of(&call.tool, &given).is_none()
        {
            let lookup = failure.incident.look_up(ToolCall::new(&call.tool, json!(given))).await;
            self.add(lookup, failure);
        }
    }

    /// What the call gave, if it was made and ended as it should.
    pub fn text(&self, call: &Call, failure: &Failure<'_>) -> Option<&Text> {
        let (lookup, text) = self.of(&call.tool, &call.arguments_for(failure)?)?;
        (lookup.is_error == call.fails).then_some(text)
    }
}
