//! A way from one kind of failure to its value.

use amphi_core::recovery::{Evidence, Source};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::arguments::Binding;
use crate::call::{Call, Results};
use crate::failure::{Failure, Shape};
use crate::number::is_same;
use crate::only;
use crate::place::Place;
use crate::schema::{Leaf, Schema};
use crate::wording::Wording;

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub failure: Shape,
    parts: Vec<Part>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Part {
    /// The names of the fields that lead to it.
    path: Vec<String>,
    from: Finder,
    /// Of the text that it stands in, if it is the first part there. Format 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wording: Option<Wording>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Finder {
    Error(Place),
    Call(Call, Place),
    Argument(Binding),
}

impl Recipe {
    /// The recipe that retraces one recovery, if one can.
    pub fn learn(
        failure: &Failure<'_>,
        results: &Results,
        value: &Value,
        evidence: &[Evidence],
    ) -> Option<Self> {
        let spans_in = |source: &Source| -> Vec<_> {
            evidence.iter().filter(|it| it.source == *source).map(|it| it.span.clone()).collect()
        };
        let mut worded = Vec::new();
        let part = |leaf: &Leaf<'_>| {
            let pointer = leaf.pointer();
            let Evidence { source, span, .. } =
                only(evidence.iter().filter(|it| it.part == pointer))?;
            let (values, mut wording) = (spans_in(source), None);
            let mut place = |text| {
                if !worded.contains(&source) {
                    worded.push(source);
                    wording = Some(Wording::learn(text, &values));
                }
                Place::learn(text, span, &values, leaf)
            };
            let from = match source {
                Source::Error => Finder::Error(place(&failure.message)?),
                Source::Call(step) => {
                    let (lookup, text) = results.find(|lookup| lookup.step == *step)?;
                    Finder::Call(Call::learn(lookup, failure)?, place(text)?)
                }
                Source::Input => {
                    let name = leaf.path.last().map_or("", String::as_str);
                    Finder::Argument(Binding::learn(name, leaf.value, false, &failure.arguments)?)
                }
                _ => return None,
            };
            Some(Part { path: leaf.path.clone(), from, wording })
        };
        let parts = failure.schema().leaves(value)?.iter().map(part).collect::<Option<_>>()?;
        let recipe = Self { failure: Shape::learn(failure, &spans_in(&Source::Error))?, parts };
        (recipe.gives(value, failure, results) == Some(true)).then_some(recipe)
    }

    /// The call of each part that has one.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.parts.iter().filter_map(|part| match &part.from {
            Finder::Call(call, _) => Some(call),
            _ => None,
        })
    }

    /// The value, if everything fits. `results` must hold its calls.
    pub fn read(&self, failure: &Failure<'_>, results: &Results) -> Option<Value> {
        if self.parts.is_empty() || !self.failure.matches(failure) {
            return None;
        }
        let mut value = json!({});
        for Part { path, from, wording } in &self.parts {
            let schema =
                path.iter().map(String::as_str).try_fold(failure.schema(), Schema::field)?;
            let slot = path.iter().try_fold(&mut value, |outer, name| {
                Some(outer.as_object_mut()?.entry(name).or_insert(json!({})))
            });
            let read = |place: &Place, text| {
                let is_familiar = wording.as_ref().is_none_or(|wording| wording.matches(text));
                is_familiar.then(|| place.read(text, schema))?
            };
            *slot? = match from {
                Finder::Error(place) => read(place, &failure.message),
                Finder::Call(call, place) => read(place, results.text(call, failure)?),
                Finder::Argument(binding) => binding.value(&failure.arguments),
            }?;
        }
        Some(value)
    }

    /// Whether it reads `value`, or `None` if it declines.
    pub fn gives(&self, value: &Value, failure: &Failure<'_>, results: &Results) -> Option<bool> {
        self.read(failure, results).map(|read| is_same(&read, value))
    }

    /// The recipe that covers both, if they agree.
    pub fn merge(&self, other: &Self) -> Option<Self> {
        let part = |(ours, theirs): (&Part, &Part)| {
            let from = match (&ours.from, &theirs.from) {
                _ if ours.path != theirs.path => return None,
                (Finder::Error(ours), Finder::Error(theirs)) => Finder::Error(ours.merge(theirs)?),
                (Finder::Call(call, ours), Finder::Call(other, theirs)) => {
                    Finder::Call(call.merge(other)?, ours.merge(theirs)?)
                }
                (Finder::Argument(ours), Finder::Argument(theirs)) => {
                    Finder::Argument(ours.merge(theirs)?)
                }
                _ => return None,
            };
            let wordings = [&ours.wording, &theirs.wording].into_iter().flatten().cloned();
            let wording = wordings.reduce(|ours, theirs| ours.merge(&theirs));
            Some(Part { path: ours.path.clone(), from, wording })
        };
        let pairs =
            (self.parts.len() == other.parts.len()).then(|| self.parts.iter().zip(&other.parts))?;
        let parts = pairs.map(part).collect::<Option<_>>()?;
        Some(Self { failure: self.failure.merge(&other.failure)?, parts })
    }
}
