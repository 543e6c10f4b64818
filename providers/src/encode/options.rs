//! A model's settings, and those that a request may override.

use std::sync::Arc;

use amphi_core::{Request, Result};
use serde_json::Value;

use super::format::WireFormat;
use crate::error::misconfigured;
use crate::profile::Profile;

/// How a model is asked for an answer of a given type. The answer is validated in every case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StructuredOutput {
    /// By the protocol's own field for a JSON Schema.
    Native,
    /// By a forced call of a tool, whose arguments are the answer.
    Tool,
    /// By a paragraph of the system prompt.
    Instruction,
}

/// What a user has set, as far as an adapter needs it.
#[derive(Clone, Default)]
pub(crate) struct Options {
    pub model: String,
    /// Whether the model is the vendor's own, and not another behind the same protocol.
    pub is_own: bool,
    /// Whether Vertex serves it, with a path and fields of its own.
    pub is_on_vertex: bool,
    /// In place of the prefix's own.
    pub format: Option<Arc<dyn WireFormat>>,
    pub profile: Profile,
    pub stream: bool,
    pub cache: bool,
    pub sampling: Sampling,
    pub context_window: Option<u32>,
    pub structured_output: Option<StructuredOutput>,
    pub extra_body: Value,
}

/// The settings that both a model and a request can have.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Sampling {
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
}

impl Sampling {
    /// These settings, with the request's in their place where it has any.
    pub fn under(self, request: &Request) -> Result<Self> {
        let temperature = request.temperature.or(self.temperature);
        Self { temperature, max_tokens: request.max_tokens.or(self.max_tokens) }.checked()
    }

    pub(super) fn checked(self) -> Result<Self> {
        if self.temperature.is_some_and(|value| !value.is_finite() || value < 0.0) {
            return Err(misconfigured("the temperature must be a number from 0 up"));
        }
        Ok(self)
    }
}
