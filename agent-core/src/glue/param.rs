//! A tool's parameters: their schemas, constraints and defaults.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::num::NonZero;
use std::ops::{Bound, RangeBounds};
use std::path::PathBuf;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::values::{MaybeSend, Result, SchemaFn, schema};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's argument",
    label = "needs `Deserialize` and `JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to the type",
    note = "if it has both, check that your `schemars` is version 1, or use `amphi::schemars`"
)]
pub trait ToolArg: Sized + 'static {
    fn schema(generator: &mut SchemaGenerator) -> Schema;
    fn decode(name: &str, value: &Value) -> Result<Self, String>;
    /// The value of an argument that is left out, where the type has one.
    fn absent() -> Option<Self>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + MaybeSend + 'static> ToolArg for T {
    fn schema(generator: &mut SchemaGenerator) -> Schema {
        schema::of::<T>(generator)
    }

    fn decode(name: &str, value: &Value) -> Result<Self, String> {
        schema::decode(name, value)
    }

    fn absent() -> Option<Self> {
        T::deserialize(Absent).ok()
    }
}

/// Gives `None` to an `Option` by any name, and an error to every other type.
struct Absent;

impl<'de> serde::Deserializer<'de> for Absent {
    type Error = serde::de::value::Error;

    fn deserialize_any<V: serde::de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(serde::de::Error::custom("absent"))
    }

    fn deserialize_option<V: serde::de::Visitor<'de>>(
        self,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        visitor.visit_none()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// The part of a parameter that its schema is made from.
#[derive(Clone)]
pub struct Described {
    name: &'static str,
    description: &'static str,
    schema: SchemaFn,
    required: bool,
    keywords: Vec<(&'static str, Value)>,
}

impl Described {
    pub(super) fn property(&self, generator: &mut SchemaGenerator) -> (&'static str, Schema, bool) {
        let mut schema = (self.schema)(generator);
        if !self.description.is_empty() {
            schema.insert("description".into(), self.description.into());
        }
        for (keyword, value) in &self.keywords {
            schema.insert((*keyword).into(), value.clone());
        }
        (self.name, schema, self.required)
    }
}

/// Makes a default, and its JSON if it has any.
type MakeDefault<T> = fn() -> (T, Option<Value>);

/// One parameter. Only [`param`] needs `T: ToolArg`, so a type without it gives one error.
pub struct Param<T> {
    described: Described,
    decode: fn(&str, &Value) -> Result<T, String>,
    absent: fn() -> Option<T>,
    default: Option<MakeDefault<T>>,
}

pub fn param<T: ToolArg>(name: &'static str, description: &'static str) -> Param<T> {
    let required = T::absent().is_none();
    let described =
        Described { name, description, schema: T::schema, required, keywords: Vec::new() };
    Param { described, decode: T::decode, absent: T::absent, default: None }
}

impl<T> Param<T> {
    pub fn described(&self) -> Described {
        self.described.clone()
    }

    pub fn default(mut self, make: MakeDefault<T>) -> Self {
        self.described.keywords.extend(make().1.map(|json| ("default", json)));
        (self.described.required, self.default) = (false, Some(make));
        self
    }

    pub fn range<N: serde::Serialize>(mut self, range: impl RangeOf<N>) -> Self
    where
        T: Ranged<Number = N>,
    {
        let (start, end) = range.ends();
        let ends = [(start, "minimum", "exclusiveMinimum"), (end, "maximum", "exclusiveMaximum")];
        self.described.keywords.extend(ends.into_iter().filter_map(|(end, included, excluded)| {
            let (keyword, limit) = match end {
                Bound::Included(limit) => (included, limit),
                Bound::Excluded(limit) => (excluded, limit),
                Bound::Unbounded => return None,
            };
            // JSON has no infinity, and every number lies within it.
            Some((keyword, as_written(limit).filter(Value::is_number)?))
        }));
        self
    }

    pub fn length(mut self, range: impl RangeOf<usize>) -> Self
    where
        T: HasLength,
    {
        let limit = |end, inward| match end {
            Bound::Included(&limit) => Some(Value::from(limit)),
            Bound::Excluded(&limit) => Some(usize::saturating_add_signed(limit, inward).into()),
            Bound::Unbounded => None,
        };
        let limits = [limit(range.ends().0, 1), limit(range.ends().1, -1)];
        let keywords = T::KEYWORDS.into_iter().zip(limits);
        self.described
            .keywords
            .extend(keywords.filter_map(|(keyword, limit)| Some((keyword, limit?))));
        self
    }

    pub fn pattern(mut self, pattern: &'static str) -> Self
    where
        T: IsText,
    {
        self.described.keywords.push(("pattern", pattern.into()));
        self
    }
}

/// The value by way of its text, since `to_value` widens `0.1_f32` to 0.10000000149.
pub(super) fn as_written(value: &impl serde::Serialize) -> Option<Value> {
    serde_json::from_str(&serde_json::to_string(value).ok()?).ok()
}

/// A call's arguments, which already match the schema.
pub struct Arguments<'a>(pub(super) &'a mut Value);

impl Arguments<'_> {
    pub fn take<T>(&mut self, param: &Param<T>) -> Result<T, String> {
        let name = param.described.name;
        match (self.0.get(name), param.default) {
            (Some(value), _) => (param.decode)(name, value),
            (None, Some(make)) => {
                let (value, json) = make();
                // Guards and approvers must see what the tool will.
                if let Some(json) = json {
                    self.0[name] = json;
                }
                Ok(value)
            }
            (None, None) => (param.absent)().ok_or_else(|| format!("`{name}`: is required")),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "the ends of this range must be of type `{N}`",
    label = "not a range of `{N}`"
)]
pub trait RangeOf<N> {
    fn ends(&self) -> (Bound<&N>, Bound<&N>);
}

#[diagnostic::do_not_recommend]
impl<N, R: RangeBounds<N>> RangeOf<N> for R {
    fn ends(&self) -> (Bound<&N>, Bound<&N>) {
        (self.start_bound(), self.end_bound())
    }
}

/// A type that `#[arg(range = ...)]` fits. Implement it for a newtype around a number.
#[diagnostic::on_unimplemented(
    message = "`range` does not fit `{Self}`",
    label = "`range` is for numbers",
    note = "for text and collections, use `length`"
)]
pub trait Ranged {
    /// The type of the range's ends.
    type Number;
}

/// A type that `#[arg(length = ...)]` fits. Implement it for a newtype around text or a collection.
#[diagnostic::on_unimplemented(
    message = "`length` does not fit `{Self}`",
    label = "`length` is for text and collections",
    note = "for numbers, use `range`"
)]
pub trait HasLength {
    /// The schema's keywords for the least and the greatest length.
    const KEYWORDS: [&'static str; 2] = ["minLength", "maxLength"];
}

/// A type that `#[arg(pattern = ...)]` fits. Implement it for a newtype around text.
#[diagnostic::on_unimplemented(
    message = "`pattern` does not fit `{Self}`",
    label = "`pattern` is for text"
)]
pub trait IsText {}

macro_rules! implement {
    ($trait:ident $body:tt for $([$($generic:ident),*] $type:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generic),*> $trait for $type $body
    )*};
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        implement!(Ranged { type Number = $integer; } for []$integer, []NonZero<$integer>);
    )*};
}

integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
implement!(Ranged { type Number = Self; } for []f32, []f64);
implement!(IsText {} for []String, []PathBuf, []Box<str>, []Arc<str>, []Cow<'static, str>);
implement!(HasLength {} for []String, []PathBuf, []Box<str>, []Arc<str>, []Cow<'static, str>);
implement!(HasLength { const KEYWORDS: [&'static str; 2] = ["minItems", "maxItems"]; }
    for [T]Vec<T>, [T]Box<[T]>, [T]VecDeque<T>, [T]BTreeSet<T>, [T, S]HashSet<T, S>);
implement!(HasLength { const KEYWORDS: [&'static str; 2] = ["minProperties", "maxProperties"]; }
    for [K, V]BTreeMap<K, V>, [K, V, S]HashMap<K, V, S>);

#[diagnostic::do_not_recommend]
impl<T: Ranged> Ranged for Option<T> {
    type Number = T::Number;
}

#[diagnostic::do_not_recommend]
impl<T: HasLength> HasLength for Option<T> {
    const KEYWORDS: [&'static str; 2] = T::KEYWORDS;
}

#[diagnostic::do_not_recommend]
impl<T: IsText> IsText for Option<T> {}
