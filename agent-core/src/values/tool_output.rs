//! What a tool returns.

use std::borrow::Cow;
use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::Result;
use super::file::File;
use super::part::{Image, Part, ToolCall, ToolResult};
use super::text::clip;
use super::tool_spec::ToolSpec;

/// A tool's successful result.
///
/// ```
/// # use amphi_core::ToolOutput;
/// let output = ToolOutput::json(&[2, 3])?;
/// assert_eq!(output.parse::<Vec<u8>>()?, [2, 3]);
/// # Ok::<(), amphi_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolOutput {
    /// Nothing. The model is told "Done."
    Empty,
    /// Text, which the model gets as it is.
    Text(String),
    /// Any other value, as compact JSON text.
    Json(String),
    /// Text and images, in order.
    Parts(Vec<Part>),
}

impl ToolOutput {
    /// Any value. One that serialises as a string becomes plain text.
    pub fn json(value: &(impl Serialize + ?Sized)) -> Result<Self> {
        let json = serde_json::to_string(value)?;
        Ok(if json.starts_with('"') {
            Self::Text(serde_json::from_str(&json)?)
        } else {
            Self::Json(json)
        })
    }

    /// Reads the result back as a typed value.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(match self {
            Self::Empty => serde_json::from_value(Value::Null),
            Self::Json(json) => serde_json::from_str(json),
            Self::Text(_) | Self::Parts(_) => serde_json::from_value(self.to_string().into()),
        }?)
    }

    /// The result as the model gets it.
    pub fn into_parts(self) -> Vec<Part> {
        match self {
            Self::Empty => vec![Self::Empty.to_string().into()],
            Self::Text(text) | Self::Json(text) => vec![text.into()],
            Self::Parts(parts) => parts,
        }
    }
}

impl fmt::Display for ToolOutput {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Empty => f.write_str("Done."),
            Self::Text(text) | Self::Json(text) => f.write_str(text),
            Self::Parts(parts) => {
                let shown = |part: &Part| match part {
                    Part::File(file) => file.to_string(),
                    other => other.as_text().unwrap_or("[image]").to_owned(),
                };
                let texts: Vec<_> = parts.iter().map(shown).collect();
                f.write_str(&texts.join("\n"))
            }
        }
    }
}

impl ToolResult {
    /// What the model is told about `call`, with at most `most_bytes` of text.
    pub(crate) fn new(call: &ToolCall, outcome: Result<ToolOutput>, most_bytes: usize) -> Self {
        let is_error = outcome.is_err();
        let content = outcome.unwrap_or_else(|error| format!("Error: {error}").into()).into_parts();
        Self { call_id: call.id.clone(), name: call.name.clone(), content, is_error }
            .cut(most_bytes)
    }

    /// With at most `most_bytes` of text, and a notice if there was more.
    pub(crate) fn cut(mut self, mut most_bytes: usize) -> Self {
        for part in &mut self.content {
            let Part::Text(text) = part else { continue };
            if let Cow::Owned(clipped) = clip(text, most_bytes) {
                *text = clipped;
            }
            most_bytes = most_bytes.saturating_sub(text.len());
        }
        self
    }

    /// The names that it gives in backticks, if it is a result of [`search_tools`](ToolSpec::SEARCH).
    pub fn found_tools(&self) -> impl Iterator<Item = &str> {
        let is_search = self.name == ToolSpec::SEARCH && !self.is_error;
        let texts = self.content.iter().filter(move |_| is_search).filter_map(Part::as_text);
        texts.flat_map(|text| text.split('`').skip(1).step_by(2))
    }
}

impl From<()> for ToolOutput {
    fn from((): ()) -> Self {
        Self::Empty
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&str> for ToolOutput {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Value> for ToolOutput {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text),
            other => Self::Json(other.to_string()),
        }
    }
}

impl From<Vec<Part>> for ToolOutput {
    fn from(parts: Vec<Part>) -> Self {
        Self::Parts(parts)
    }
}

impl From<Image> for ToolOutput {
    fn from(image: Image) -> Self {
        vec![image].into()
    }
}

impl From<File> for ToolOutput {
    fn from(file: File) -> Self {
        vec![file].into()
    }
}

impl From<Vec<File>> for ToolOutput {
    fn from(files: Vec<File>) -> Self {
        Self::Parts(files.into_iter().map(Part::File).collect())
    }
}

impl From<Option<File>> for ToolOutput {
    fn from(file: Option<File>) -> Self {
        file.map_or(Value::Null.into(), Self::from)
    }
}

impl From<Vec<Image>> for ToolOutput {
    fn from(images: Vec<Image>) -> Self {
        Self::Parts(images.into_iter().map(Part::Image).collect())
    }
}

impl From<Option<Image>> for ToolOutput {
    fn from(image: Option<Image>) -> Self {
        image.map_or(Value::Null.into(), Self::from)
    }
}
