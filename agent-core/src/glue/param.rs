//! A tool's parameters: their schemas, constraints and defaults.

use std::ops::Bound;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::constraints::{HasLength, IsText, RangeOf, Ranged};
use crate::values::{MaybeSend, Parameter, Parameters, Reader, Result, schema};

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a tool's argument",
    label = "needs `Deserialize` and `JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` to the type",
    note = "if it has both, check that your `schemars` is version 1, or use `amphi::schemars`",
    note = "if no model should supply it, keep it in a `#[toolset]` value, or get it from `&ToolContext`"
)]
pub trait ToolArg: Sized + 'static {
    fn reader() -> Reader;
    /// `text` gives the value as it was written.
    fn decode(name: &str, value: &Value, text: Text<'_, '_>) -> Result<Self, String>;
    /// The value of an argument that is left out, where the type has one.
    fn absent() -> Option<Self>;
    /// The `Some(None)` that `null` stands for, in an `Option<Option<T>>`.
    fn cleared() -> Option<Self>;
}

type Text<'a, 'json> = &'a dyn Fn() -> Option<&'json str>;

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + MaybeSend + 'static> ToolArg for T {
    fn reader() -> Reader {
        Reader::of::<T>()
    }

    fn decode(name: &str, value: &Value, text: Text<'_, '_>) -> Result<Self, String> {
        schema::decode_written(name, value, text)
    }

    fn absent() -> Option<Self> {
        T::deserialize(Absent { within_some: false }).ok()
    }

    fn cleared() -> Option<Self> {
        schema::inside_option(schema::inside_option(std::any::type_name::<T>())?)?;
        T::deserialize(Absent { within_some: true }).ok()
    }
}

/// Gives `None`, or `Some(None)`, to an `Option` by any name, and an error to every other type.
struct Absent {
    within_some: bool,
}

impl<'de> serde::Deserializer<'de> for Absent {
    type Error = serde::de::value::Error;

    fn deserialize_any<V: serde::de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(serde::de::Error::custom("absent"))
    }

    fn deserialize_option<V: serde::de::Visitor<'de>>(
        self,
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        if self.within_some {
            visitor.visit_some(Self { within_some: false })
        } else {
            visitor.visit_none()
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// Makes a default, and its JSON if it has any.
type MakeDefault<T> = fn() -> (T, Option<Value>);

/// One parameter. Only [`param`] needs `T: ToolArg`, so a type without it gives one error.
pub struct Param<T> {
    described: Parameter,
    decode: fn(&str, &Value, Text<'_, '_>) -> Result<T, String>,
    absent: fn() -> Option<T>,
    cleared: fn() -> Option<T>,
    default: Option<MakeDefault<T>>,
}

pub fn param<T: ToolArg>(name: &'static str, description: &'static str) -> Param<T> {
    let described = Parameter {
        name,
        description,
        reader: T::reader(),
        is_required: T::absent().is_none(),
        tells_null: T::cleared().is_some(),
        is_flattened: false,
        keywords: Vec::new(),
    };
    Param { described, decode: T::decode, absent: T::absent, cleared: T::cleared, default: None }
}

impl<T> Param<T> {
    pub fn described(&self) -> Parameter {
        self.described.clone()
    }

    pub fn flatten(mut self) -> Self {
        self.described.is_flattened = true;
        self
    }

    pub fn default(mut self, make: MakeDefault<T>) -> Self {
        self.described.keywords.extend(make().1.map(|json| ("default", json)));
        (self.described.is_required, self.default) = (false, Some(make));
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
pub struct Arguments<'a> {
    pub(super) value: &'a mut Value,
    pub(super) text: &'a str,
    pub(super) parameters: &'a Parameters,
}

impl Arguments<'_> {
    pub fn take<T>(&mut self, param: &Param<T>) -> Result<T, String> {
        let name = param.described.name;
        if param.described.is_flattened {
            return (param.decode)("", &self.parameters.share_of(name, self.value), &|| {
                Some(self.text)
            });
        }
        match (self.value.get(name), param.default) {
            (Some(Value::Null), None) if let Some(cleared) = (param.cleared)() => Ok(cleared),
            (Some(value), _) => {
                (param.decode)(name, value, &|| schema::field_text(self.text, name))
            }
            (None, Some(make)) => {
                let (value, json) = make();
                // Guards and approvers must see what the tool will.
                if let Some(json) = json {
                    self.value[name] = json;
                }
                Ok(value)
            }
            (None, None) => (param.absent)().ok_or_else(|| format!("`{name}`: is required")),
        }
    }
}
