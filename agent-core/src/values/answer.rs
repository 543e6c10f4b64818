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
use super::platform::{MaybeSend, MaybeSync, maybe_send};
use super::schema;
use super::schema::{Reader, Validator};
use super::sync::lock;
use super::tool_output::ToolOutput;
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
    fn describe() -> (String, Reader);
    #[doc(hidden)]
    fn decode(value: &Value) -> Result<Self, String>;
    #[doc(hidden)]
    fn decode_written(value: &Value, json: Option<&str>) -> Result<Self, String>;
}

#[diagnostic::do_not_recommend]
impl<T: DeserializeOwned + JsonSchema + MaybeSend + 'static> Answer for T {
    fn describe() -> (String, Reader) {
        (T::schema_name().into_owned(), Reader::of::<T>())
    }

    fn decode(value: &Value) -> Result<Self, String> {
        schema::decode("", value)
    }

    fn decode_written(value: &Value, json: Option<&str>) -> Result<Self, String> {
        schema::decode_written("", value, || json)
    }
}

/// An [`Answer`] whose type the compiler takes from how it is used. Its error says so.
#[diagnostic::on_unimplemented(
    message = "name the type of this answer: `{Self}` cannot be read from a model",
    label = "write `let text: String = ...`, or another type with `Deserialize` and `JsonSchema`",
    note = "a type of your own needs `#[derive(serde::Deserialize, schemars::JsonSchema)]`"
)]
pub trait InferredAnswer: Answer {}

#[diagnostic::do_not_recommend]
impl<T: Answer> InferredAnswer for T {}

/// Reads a tool's result as the type that the tool returned.
pub(crate) fn read_result<T: Answer>(output: &ToolOutput) -> Result<T> {
    let json = if let ToolOutput::Json(json) = output { Some(&**json) } else { None };
    T::decode_written(&output.parse()?, json).map_err(Error::other)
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
    /// The Rust type behind the schema, if there is one.
    reader: Option<Reader>,
    wire: WireCache,
}

impl OutputFormat {
    /// A format from an object schema.
    pub fn new(name: &str, schema: Value) -> Result<Self> {
        Self::build(name, schema, false, None)
    }

    /// The format of `T`, built once. A type that is no object is asked for as `{"value": ...}`.
    pub fn of<T: Answer>() -> Result<Self> {
        static BUILT: Mutex<BTreeMap<TypeId, OutputFormat>> = Mutex::new(BTreeMap::new());
        if let Some(format) = lock(&BUILT).get(&TypeId::of::<T>()) {
            return Ok(format.clone());
        }
        let (name, reader) = T::describe();
        let describe = |generator: &mut _| reader.describe(generator);
        let bare = schema::for_input(describe);
        let is_union = ["oneOf", "anyOf", "allOf"].iter().any(|key| bare.get(key).is_some());
        let wrapped = is_union || bare["type"] != "object" || bare.get("properties").is_none();
        let schema = if wrapped { schema::holding("value", describe) } else { bare };
        let format = Self::build(&name, schema, wrapped, Some(reader))?;
        lock(&BUILT).insert(TypeId::of::<T>(), format.clone());
        Ok(format)
    }

    fn build(name: &str, schema: Value, wrapped: bool, reader: Option<Reader>) -> Result<Self> {
        let portable = |c: char| if c.is_ascii_alphanumeric() { c } else { '_' };
        let name = name.chars().map(portable).take(64).collect();
        let validator = Validator::for_object(&schema)?;
        Ok(Self(Arc::new(Format {
            name,
            schema,
            validator,
            wrapped,
            reader,
            wire: WireCache::default(),
        })))
    }

    /// A name that every provider accepts.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The schema.
    pub fn schema(&self) -> &Value {
        &self.0.schema
    }

    pub(crate) fn is_wrapped(&self) -> bool {
        self.0.wrapped
    }

    /// Where a provider keeps this format's encoding.
    pub fn wire(&self) -> &WireCache {
        &self.0.wire
    }

    /// Reads and validates an answer, which may stand in a Markdown code block.
    pub fn parse(&self, text: &str) -> Result<Value> {
        self.validate(unfenced(text)).map(|(value, _)| value)
    }

    /// Also says whether the answer stood inside the object that holds it.
    fn validate(&self, json: &str) -> Result<(Value, bool)> {
        let Format { validator, wrapped, reader, .. } = &*self.0;
        let value: Value =
            serde_json::from_str(json).map_err(|why| invalid(format!("it is not JSON: {why}")))?;
        schema::check_keys(json).map_err(invalid)?;
        let check = |mut value: Value| {
            let respell = |value: &mut Value| {
                let answer = if *wrapped { &mut value["value"] } else { value };
                reader.is_some_and(|reader| reader.respell(answer))
            };
            validator.check_respelling(&mut value, respell).map_err(invalid)?;
            Ok(if *wrapped { value["value"].take() } else { value })
        };
        let bare = |value| Ok((check(Value::from_iter([("value", value)]))?, false));
        match value
            .as_object()
            .is_some_and(|fields| fields.len() == 1 && fields.contains_key("value"))
        {
            _ if !wrapped => Ok((check(value)?, false)),
            // The answer's own one field may be called `value`.
            true => check(value.clone())
                .map(|held| (held, true))
                .or_else(|error: Error| bare(value).map_err(|_| error)),
            false => bare(value),
        }
    }

    /// What plainly keeps a value of the schema `given` from being an answer, if anything does.
    pub(crate) fn misfit(&self, given: &Value) -> Option<String> {
        let wanted =
            if self.0.wrapped { &self.0.schema["properties"]["value"] } else { &self.0.schema };
        let kind = |schema: &Value| Some(schema["type"].as_str()?.replace("integer", "number"));
        if let Some((given, wanted)) = kind(given).zip(kind(wanted)).filter(|(a, b)| a != b) {
            return Some(format!("it is of type {given}, not {wanted}"));
        }
        let has = given["properties"]
            .as_object()
            .filter(|_| given.get("oneOf").or(given.get("anyOf")).is_none())?;
        let mut needed = wanted["required"].as_array()?.iter().filter_map(Value::as_str);
        needed.find(|name| !has.contains_key(*name)).map(|name| format!("it has no `{name}`"))
    }
}

/// The text inside a Markdown code block, which a model may have left open.
fn unfenced(text: &str) -> &str {
    let Some(inner) = text.trim().strip_prefix("```") else { return text };
    let inner = inner.trim_end_matches('`');
    // The first word names the language, unless it is all there is, as in `true`.
    Some(inner.trim_start_matches(char::is_alphabetic))
        .filter(|rest| !rest.trim().is_empty())
        .unwrap_or(inner)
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
                let json = unfenced(text);
                let (value, is_held) = format.validate(json)?;
                let written = if is_held { schema::field_text(json, "value") } else { Some(json) };
                cast(|| value.to_string())
                    .map_or_else(|| T::decode_written(&value, written).map_err(invalid), Ok)
            }
            None => Self::from_text(text).ok_or_else(|| invalid("it is not text".into())),
        }
    }
}

/// An answer in code that is compiled once for all types.
pub(crate) type AnyAnswer = maybe_send!(Any);

/// An [`Expected`] of any type.
pub(crate) trait ReadAnswer: MaybeSync {
    fn read_text(&self, text: &str) -> Result<Box<AnyAnswer>>;
    fn read_output(&self, output: &ToolOutput) -> Result<Box<AnyAnswer>>;
}

impl<T: Answer> ReadAnswer for Expected<T> {
    fn read_text(&self, text: &str) -> Result<Box<AnyAnswer>> {
        Ok(Box::new(self.read(text)?))
    }

    fn read_output(&self, output: &ToolOutput) -> Result<Box<AnyAnswer>> {
        let is_text = Self::from_text("").is_some();
        Ok(Box::new(if is_text { self.read(&output.to_string()) } else { read_result(output) }?))
    }
}

/// What an `Expected<T>` has read. Only `()` needs no answer.
pub(crate) fn typed<T: Answer>(answer: Option<Box<AnyAnswer>>) -> T {
    let answer = answer.and_then(|answer| answer.downcast().ok()).map(|answer| *answer);
    answer.or_else(Expected::nothing).expect("only a unit that returns `()` ends unanswered")
}

/// Makes the value only if it is a `T`.
fn cast<V: 'static, T: 'static>(make: impl FnOnce() -> V) -> Option<T> {
    let mut slot = None;
    *(&mut slot as &mut dyn Any).downcast_mut::<Option<V>>()? = Some(make());
    slot
}
