//! Deciding by traits, and not by spelling, what a user's type is.
//!
//! An inherent item hides a trait's item of the same name, but only where its impl's bounds hold.
//! So `Probe::<T>::X` is the inherent `X` for the types that qualify, and [`Otherwise::X`] for the
//! rest. The types are concrete where the macros write this, which is what makes it work.

use std::any::Any;
use std::convert::Infallible;
use std::error::Error as StdError;
use std::fmt::Display;
use std::marker::PhantomData;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::param::as_written;
use super::toolset::Toolset;
use crate::values::{BoxError, Error, Message, Result, SchemaFn, ToolOutput, schema};

pub struct Probe<T: ?Sized>(PhantomData<T>);

impl<T: ?Sized> Probe<T> {
    pub fn of(_: &T) -> Self {
        Self(PhantomData)
    }
}

/// What holds for a type that qualifies for nothing.
pub trait Otherwise<T> {
    const IS_RESULT: bool = false;
    const SCHEMA: Option<SchemaFn> = None;
    const NAMES: &'static [&'static str] = &[];
    const REREAD: fn(&Message) -> Option<T> = |_| None;

    fn split(&self, value: T) -> Result<T, Infallible> {
        Ok(value)
    }

    fn encoder(&self) -> AsJson {
        AsJson
    }

    fn json(&self, _: &T) -> Option<Value> {
        None
    }

    fn text(&self, _: &T) -> Option<String> {
        None
    }

    fn message(&self) -> AsJson {
        AsJson
    }

    fn failure(&self) -> AsDisplay {
        AsDisplay
    }

    fn cause(&self, _: &T) -> Option<Error> {
        None
    }
}

impl<T> Otherwise<T> for Probe<T> {}

impl<T, E> Probe<Result<T, E>> {
    pub const IS_RESULT: bool = true;

    pub fn split(&self, value: Result<T, E>) -> Result<T, E> {
        value
    }
}

impl<T: JsonSchema> Probe<T> {
    pub const SCHEMA: Option<SchemaFn> = Some(schema::of::<T>);
}

impl<T: DeserializeOwned + 'static> Probe<T> {
    pub const REREAD: fn(&Message) -> Option<T> = |message| {
        let itself = (Box::new(message.clone()) as Box<dyn Any>).downcast().ok().map(|it| *it);
        let as_text = || serde_json::from_value(message.text().into()).ok();
        itself.or_else(as_text).or_else(|| serde_json::from_str(&message.text()).ok())
    };
}

impl<T: Toolset> Probe<T> {
    pub const NAMES: &'static [&'static str] = T::NAMES;
}

impl<T: Into<ToolOutput>> Probe<T> {
    pub fn encoder(&self) -> AsIs {
        AsIs
    }
}

impl<T: Into<Message>> Probe<T> {
    pub fn message(&self) -> AsIs {
        AsIs
    }
}

impl<T: Serialize> Probe<T> {
    pub fn json(&self, value: &T) -> Option<Value> {
        as_written(value)
    }

    pub fn text(&self, value: &T) -> Option<String> {
        let output = ToolOutput::json(value).ok()?;
        (output != ToolOutput::Json("null".into())).then(|| output.to_string())
    }
}

impl<E: Into<BoxError>> Probe<E> {
    pub fn failure(&self) -> AsIs {
        AsIs
    }
}

// `anyhow::Error` hides its content once boxed, and shows it this way.
impl<E: AsRef<dyn StdError + Send + Sync>> Probe<E> {
    pub fn cause(&self, error: &E) -> Option<Error> {
        Some(Error::describing(error.as_ref()))
    }
}

/// Names a return type that leaves its lifetimes out.
pub trait Returns {
    type Output;
}

impl<T> Returns for fn(&'static ()) -> T {
    type Output = T;
}

/// The success type of a `Result`, and any other type itself.
pub trait Unwrap<const IS_RESULT: bool> {
    type Ok;
}

impl<T> Unwrap<false> for T {
    type Ok = T;
}

impl<T, E> Unwrap<true> for Result<T, E> {
    type Ok = T;
}

#[diagnostic::on_unimplemented(
    message = "this must return a `Result`, not `{Self}`",
    note = "write `amphi::Result<{Self}>`"
)]
pub trait Fallible {
    type Ok;
}

#[diagnostic::do_not_recommend]
impl<T, E> Fallible for Result<T, E> {
    type Ok = T;
}

#[diagnostic::on_unimplemented(
    message = "a think unit cannot return `{Self}`",
    label = "a model can fail",
    note = "return `amphi::Result<T>`, or another `Result` whose error converts from `amphi::Error`"
)]
pub trait FromAnswer<T> {
    fn from_answer(answer: Result<T>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E: From<Error>> FromAnswer<T> for Result<T, E> {
    fn from_answer(answer: Result<T>) -> Self {
        answer.map_err(E::from)
    }
}

pub fn answer<T, R: FromAnswer<T>>(answer: Result<T>) -> R {
    R::from_answer(answer)
}

#[diagnostic::on_unimplemented(
    message = "this gives `{Self}`, but must give `{Wanted}`",
    note = "`on_agent` and `on_workflow` share one output type, and hooks and channels have fixed ones"
)]
pub trait Gives<Wanted> {
    fn given(self) -> Wanted;
}

#[diagnostic::do_not_recommend]
impl<T> Gives<T> for T {
    fn given(self) -> T {
        self
    }
}

pub struct AsIs;
pub struct AsJson;
pub struct AsDisplay;

impl AsIs {
    pub fn encode(self, value: impl Into<ToolOutput>) -> Result<ToolOutput> {
        Ok(value.into())
    }

    pub fn input<T: Into<Message> + Clone>(self, input: &T) -> Message {
        input.clone().into()
    }

    pub fn convert(self, cause: Option<Error>, error: impl Into<BoxError>) -> Error {
        match cause {
            Some(described) => described.keeping(error.into()),
            None => Error::other(error),
        }
    }
}

impl AsJson {
    pub fn encode<T: ToolReturn>(self, value: T) -> Result<ToolOutput> {
        value.encode()
    }

    pub fn input<T: AgentInput>(self, input: &T) -> Message {
        input.message()
    }
}

impl AsDisplay {
    pub fn convert<E: Failure>(self, _: Option<Error>, error: E) -> Error {
        Error::other(error.describe())
    }
}

#[diagnostic::on_unimplemented(
    message = "a tool cannot return `{Self}`",
    label = "needs `Serialize`",
    note = "add `#[derive(serde::Serialize)]` to the type, or return text or an `amphi::Image`"
)]
pub trait ToolReturn {
    fn encode(&self) -> Result<ToolOutput>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> ToolReturn for T {
    fn encode(&self) -> Result<ToolOutput> {
        // The tool has run, so this is no failure for an agent to work around.
        let unusable = |error: Error| {
            error
                .with_context("the tool ran, but its result cannot be serialised")
                .with_kind(crate::values::ErrorKind::Config)
        };
        ToolOutput::json(self).map_err(unusable)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be shown to a model as an input",
    label = "needs `Serialize`",
    note = "add `#[derive(serde::Serialize)]` to the type"
)]
pub trait AgentInput {
    fn message(&self) -> Message;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize> AgentInput for T {
    fn message(&self) -> Message {
        match ToolOutput::json(self) {
            Ok(output) => Message::user(output.to_string()),
            Err(error) => Message::user(format!("(the input cannot be shown: {error})")),
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "the error type `{Self}` has no message",
    label = "its error needs `Display`",
    note = "implement `Display` for it, or map it to a `String`"
)]
pub trait Failure {
    fn describe(&self) -> String;
}

#[diagnostic::do_not_recommend]
impl<E: Display> Failure for E {
    fn describe(&self) -> String {
        self.to_string()
    }
}
