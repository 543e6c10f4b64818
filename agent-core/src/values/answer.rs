//! Answers of a given type.

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::error::{Error, ErrorKind, Result};
use super::platform::MaybeSend;
use super::schema;
use super::schema::Validator;
use super::sync::lock;
use super::wire::WireCache;

/// A type that a model can answer with: `String` is its text, `()` ignores the text, and anything
/// else is asked for as JSON and validated.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be read from a model or a tool",
    label = "needs `Deserialize` and `JsonSchema`",
    note = "add `#[derive(serde::Deserialize, schemars::JsonSchema)]` (schemars 1) to the type"
)]
pub trait Answer: Sized + MaybeSend + 'static {
    #[doc(hidden)]
    fn describe() -> (String, schema::SchemaFn);
    #[doc(hidden)]
    fn decode(value: &Value) -> Result<Self, String>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + MaybeSend + 'static> Answer for T {
    fn describe() -> (String, schema::SchemaFn) {
        (T::schema_name().into_owned(), schema::of::<T>)
    }

    fn decode(value: &Value) -> Result<Self, String> {
        schema::decode("", value)
    }
}

/// The JSON Schema that an answer must match. Its root is always an object.
#[derive(Clone)]
pub struct OutputFormat(Arc<Format>);

struct Format {
    name: String,
    schema: Value,
    validator: Validator,
    /// Whether the answer is the `value` of an object made to hold it.
    wrapped: bool,
    wire: WireCache,
}

impl OutputFormat {
    /// A format from an object schema.
    pub fn new(name: &str, schema: Value) -> Result<Self> {
        Self::build(name, schema, false)
    }

    /// The format of `T`, built once. A type that is no object is asked for as `{"value": ...}`.
    pub fn of<T: Answer>() -> Result<Self> {
        static BUILT: Mutex<BTreeMap<TypeId, OutputFormat>> = Mutex::new(BTreeMap::new());
        if let Some(format) = lock(&BUILT).get(&TypeId::of::<T>()) {
            return Ok(format.clone());
        }
        let (name, describe) = T::describe();
        let bare = schema::for_input(describe);
        let is_union = ["oneOf", "anyOf", "allOf"].iter().any(|key| bare.get(key).is_some());
        let wrapped = is_union || bare.get("properties").is_none();
        let schema = if wrapped { schema::holding("value", describe) } else { bare };
        let format = Self::build(&name, schema, wrapped)?;
        lock(&BUILT).insert(TypeId::of::<T>(), format.clone());
        Ok(format)
    }

    fn build(name: &str, schema: Value, wrapped: bool) -> Result<Self> {
        let portable = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let name = name.chars().map(portable).take(64).collect();
        let validator = Validator::for_object(&schema)?;
        Ok(Self(Arc::new(Format { name, schema, validator, wrapped, wire: WireCache::default() })))
    }

    /// A name that every provider accepts.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The schema.
    pub fn schema(&self) -> &Value {
        &self.0.schema
    }

    /// Where a provider keeps this format's encoding.
    pub fn wire(&self) -> &WireCache {
        &self.0.wire
    }

    /// Reads and validates an answer, which may stand in a Markdown code block.
    pub fn parse(&self, text: &str) -> Result<Value> {
        let text = text.trim();
        let fenced = text.strip_prefix("```").and_then(|text| text.strip_suffix("```"));
        let json = fenced.map_or(text, |inner| inner.trim_start_matches(char::is_alphabetic));
        let mut value: Value =
            serde_json::from_str(json).map_err(|why| invalid(format!("it is not JSON: {why}")))?;
        let is_held = value
            .as_object()
            .is_some_and(|fields| fields.len() == 1 && fields.contains_key("value"));
        if self.0.wrapped && !is_held {
            value = Value::from_iter([("value", value)]);
        }
        self.0.validator.check(&mut value).map_err(invalid)?;
        Ok(if self.0.wrapped { value["value"].take() } else { value })
    }
}

fn invalid(why: String) -> Error {
    Error::new(ErrorKind::InvalidOutput, format!("the answer does not match its schema: {why}"))
}

impl fmt::Debug for OutputFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name(), self.schema())
    }
}

/// How to ask for a `T`, and read it from the reply.
pub(crate) struct Expected<T> {
    pub format: Option<OutputFormat>,
    answer: PhantomData<fn() -> T>,
}

impl<T: Answer> Expected<T> {
    pub fn new() -> Result<Self> {
        let is_text = Self::from_text("").is_some();
        let format = if is_text { None } else { Some(OutputFormat::of::<T>()?) };
        Ok(Self { format, answer: PhantomData })
    }

    /// The answer, if `T` is `()`.
    pub fn nothing() -> Option<T> {
        cast(|| ())
    }

    fn from_text(text: &str) -> Option<T> {
        cast(|| text.to_owned()).or_else(Self::nothing)
    }

    pub fn read(&self, text: &str) -> Result<T> {
        match &self.format {
            Some(format) => {
                let value = format.parse(text)?;
                cast(|| value.to_string()).map_or_else(|| T::decode(&value).map_err(invalid), Ok)
            }
            None => Self::from_text(text).ok_or_else(|| invalid("it is not text".into())),
        }
    }
}

/// Makes the value only if it is a `T`.
fn cast<V: 'static, T: 'static>(make: impl FnOnce() -> V) -> Option<T> {
    let mut slot = None;
    *(&mut slot as &mut dyn Any).downcast_mut::<Option<V>>()? = Some(make());
    slot
}
