//! Asking a type's `Deserialize` impl for what its schema leaves out: its aliases, and whether a
//! field tells `null` from absence. The type is fed one path, and stopped where that ends.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{any, fmt, mem};

use schemars::JsonSchema;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Deserializer, Visitor};
use serde_json::Value;

/// How one type reads JSON.
#[derive(Clone, Copy)]
pub struct Reader {
    /// Its schema as schemars writes it.
    pub(super) schema: fn(&mut schemars::SchemaGenerator) -> schemars::Schema,
    /// Why it refuses a value, if it does.
    pub(super) objection: fn(&Value) -> Option<String>,
    follow: fn(Feed<'_>) -> Option<Finding>,
}

/// One level of a way into a value.
#[derive(Clone)]
pub(super) enum Level {
    Key(String),
    Index(usize),
    /// The way ends at a string with this text.
    Text(String),
}

impl Reader {
    pub(crate) fn of<T: DeserializeOwned + JsonSchema>() -> Self {
        Self {
            schema: |generator| generator.subschema_for::<T>(),
            objection: |value| T::deserialize(value).err().map(|why| why.to_string()),
            follow: |feed| T::deserialize(feed).err(),
        }
    }

    /// Whether the field at `path` is seen to be an `Option` that no function of the user's reads.
    pub(super) fn is_plain_option(&self, path: &[Level]) -> bool {
        matches!(self.ask(path, false), Some(Finding::Type(name)) if inside_option(name).is_some())
    }

    /// A number that two names share if they mean the same field or variant. `path` ends with the name.
    pub(super) fn meaning(&self, path: &[Level]) -> Option<u64> {
        if let Some(Finding::Meaning(meaning)) = self.ask(path, true) {
            Some(meaning)
        } else {
            None
        }
    }

    fn ask(&self, path: &[Level], wants_meaning: bool) -> Option<Finding> {
        // A hand-written impl may not expect its input to fail.
        catch_unwind(AssertUnwindSafe(|| (self.follow)(Feed { path, wants_meaning }))).ok()?
    }
}

/// What follows `Option<` in a type's name, if it is an `Option`.
pub(crate) fn inside_option(type_name: &str) -> Option<&str> {
    type_name.strip_prefix(any::type_name::<Option<()>>().trim_end_matches("()>"))
}

/// It is the deserialiser's error, since that is the one way to stop a type and learn something.
#[derive(Debug)]
enum Finding {
    /// Serde buffers what is flattened, untagged or tagged internally, and reads it out of sight.
    Unseen,
    Type(&'static str),
    Meaning(u64),
}

impl Finding {
    /// Serde's derive reads a name into an enum with one variant for each field or variant.
    fn meaning_of<T>(name: &T) -> Self {
        Self::Meaning(BuildHasherDefault::<DefaultHasher>::new().hash_one(mem::discriminant(name)))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Finding {}

impl de::Error for Finding {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Unseen
    }
}

/// A value that has nothing but `path` in it.
#[derive(Clone, Copy)]
struct Feed<'a> {
    path: &'a [Level],
    wants_meaning: bool,
}

type Found<T> = Result<T, Finding>;

impl Feed<'_> {
    fn rest(self) -> Self {
        Self { path: self.path.get(1..).unwrap_or_default(), ..self }
    }

    /// Leaves nothing, so that a type that skips what it cannot read comes to an end.
    fn take(&mut self) -> Option<Self> {
        Some(Self { path: mem::take(&mut self.path), ..*self }).filter(|feed| !feed.path.is_empty())
    }

    fn name<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Found<S::Value> {
        let [Level::Key(name) | Level::Text(name), rest @ ..] = self.path else {
            return Err(Finding::Unseen);
        };
        let name = seed.deserialize(StrDeserializer::new(name))?;
        if self.wants_meaning && rest.is_empty() {
            Err(Finding::meaning_of(&name))
        } else {
            Ok(name)
        }
    }

    fn value<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Found<S::Value> {
        match self.rest() {
            Self { path: [], .. } => Err(Finding::Type(any::type_name::<S::Value>())),
            rest => seed.deserialize(rest),
        }
    }
}

impl<'de> Deserializer<'de> for Feed<'_> {
    type Error = Finding;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Found<V::Value> {
        match self.path {
            [Level::Key(_), ..] => visitor.visit_map(self),
            // A later item of a tuple could be reached only by making up the ones before it.
            [Level::Index(0), ..] => visitor.visit_seq(self),
            _ => Err(Finding::Unseen),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Found<V::Value> {
        visitor.visit_seq(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Found<V::Value> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Found<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Found<V::Value> {
        visitor.visit_enum(self)
    }

    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Found<V::Value> {
        let [Level::Text(name)] = self.path else { return Err(Finding::Unseen) };
        Err(Finding::meaning_of(&visitor.visit_str::<Finding>(name)?))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct tuple tuple_struct map struct ignored_any
    }
}

impl<'de> de::MapAccess<'de> for Feed<'_> {
    type Error = Finding;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Found<Option<S::Value>> {
        let Some(feed) = self.take() else { return Ok(None) };
        feed.name(seed).map(|name| (*self = feed, Some(name)).1)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Found<S::Value> {
        self.take().ok_or(Finding::Unseen)?.value(seed)
    }
}

impl<'de> de::SeqAccess<'de> for Feed<'_> {
    type Error = Finding;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Found<Option<S::Value>> {
        self.take().map(|feed| feed.value(seed)).transpose()
    }
}

impl<'de> de::EnumAccess<'de> for Feed<'_> {
    type Error = Finding;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Found<(S::Value, Self)> {
        Ok((self.name(seed)?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Feed<'_> {
    type Error = Finding;

    fn unit_variant(self) -> Found<()> {
        Err(Finding::Unseen)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Found<S::Value> {
        self.value(seed)
    }

    fn tuple_variant<V: Visitor<'de>>(self, _: usize, visitor: V) -> Found<V::Value> {
        self.rest().deserialize_any(visitor)
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Found<V::Value> {
        self.rest().deserialize_any(visitor)
    }
}
