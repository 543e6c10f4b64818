//! Where a recovered value came from.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::id::StepPath;

/// What one part of a recovered value rests on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// The part, as a JSON pointer such as `/days_late`. It is empty for the whole value.
    pub part: String,
    /// Where it was found.
    pub source: Source,
    /// The bytes of the source's text that spell it.
    pub span: Range<usize>,
    /// Those bytes with some text around them.
    pub quote: String,
}

/// Something that a recovery saw, or somebody who vouches for a value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The failed step's error.
    Error,
    /// The run's input, or the failed step's arguments.
    Input,
    /// The result of an earlier step of the workflow, or what the agent observed.
    Earlier,
    /// The result of the recovery's own call at this position.
    Call(StepPath),
    /// A person accepted the value, or sent it in a message.
    Person,
    /// The workflow lets a model compute or judge this step's value.
    Judgement,
}

impl Evidence {
    /// For a whole value that rests on no text.
    pub(crate) fn word_of(source: Source) -> Self {
        Self { part: String::new(), source, span: 0..0, quote: String::new() }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (part, quote) =
            (if self.part.is_empty() { "the value" } else { &self.part }, &self.quote);
        match &self.source {
            Source::Error => write!(f, "{part} is in the error: {quote:?}"),
            Source::Input => write!(f, "{part} is in the input: {quote:?}"),
            Source::Earlier => write!(f, "{part} is in an earlier result: {quote:?}"),
            Source::Call(step) => write!(f, "{part} is in the result of step {step}: {quote:?}"),
            Source::Person if !quote.is_empty() => write!(f, "{part} is in a message: {quote:?}"),
            Source::Person => write!(f, "a person accepted {part}"),
            Source::Judgement => write!(f, "the model judged {part}"),
        }
    }
}
