//! What a model answers, and what that cost.

use std::collections::HashSet;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use super::error::{Error, ErrorKind};
use super::message::{Message, Role};
use super::part::{Part, Replay, ToolCall};
use super::request::Request;

/// A model's whole reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// The assistant's message.
    pub message: Message,
    /// Why it ended.
    pub finish: Finish,
    /// The tokens of this call.
    pub usage: Usage,
    /// The reason for a [`Finish::Refusal`], where the provider gives one apart from the text.
    pub refusal: Option<String>,
    /// The [name](crate::Model::name) of the model that answered: the innermost, if one model wraps
    /// another. It is empty if a hook answered.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub model: String,
}

impl Response {
    /// The issuer of the [`Replay`] that ends a paused reply when it is sent back to go on.
    pub const PAUSED: &str = "amphi:paused";
    /// How often a run lets one paused turn go on.
    pub const MOST_PAUSES: u32 = 10;

    /// A reply that ended normally.
    pub fn new(parts: impl IntoIterator<Item = Part>) -> Self {
        let message = Message::new(Role::Assistant, parts);
        let has_calls = message.tool_calls().next().is_some();
        let finish = if has_calls { Finish::ToolCalls } else { Finish::Stop };
        Self { message, finish, usage: Usage::default(), refusal: None, model: String::new() }
    }

    /// A reply of text alone.
    pub fn text(text: impl Into<String>) -> Self {
        Self::new([Part::Text(text.into())])
    }

    /// The request that lets this [paused](Finish::Paused) reply to `request` go on.
    pub fn resume(&self, request: &Request) -> Request {
        let mark = Replay { issuer: Self::PAUSED.into(), data: true.into() };
        let mut request = request.clone();
        request.messages.push(self.message.with(Part::Replay(mark)));
        request
    }

    /// This paused reply and the `rest` of it, as one.
    pub fn followed_by(self, mut rest: Self) -> Self {
        let parts = self.message.parts().iter().chain(rest.message.parts()).cloned();
        rest.message = rest.message.with_parts(parts);
        rest.usage += self.usage;
        rest
    }

    /// Why nothing in this reply may be used, if that is so.
    pub(crate) fn fault(&self) -> Option<Error> {
        match self.finish {
            Finish::Stop | Finish::ToolCalls => None,
            Finish::Length => Some(Error::new(
                ErrorKind::Truncated,
                "the reply was cut off by the output token limit",
            )),
            Finish::Paused => {
                Some(Error::new(ErrorKind::Truncated, "the provider kept pausing its turn"))
            }
            Finish::Refusal => {
                let text = self.message.text();
                let reason =
                    Some(self.refusal.as_deref().unwrap_or(&text)).filter(|r| !r.is_empty());
                let message = format!("the model refused: {}", reason.unwrap_or("no reason given"));
                Some(Error::new(ErrorKind::Refusal, message))
            }
        }
    }

    /// Gives a fresh id to each call that has none, or shares one.
    pub(crate) fn identify_calls(&mut self) {
        let mut seen = HashSet::new();
        if self.message.tool_calls().all(|call| !call.id.is_empty() && seen.insert(&call.id)) {
            return;
        }
        let mut seen = HashSet::new();
        let mut parts = self.message.parts().to_vec();
        for part in &mut parts {
            if let Part::ToolCall(call) = part
                && (call.id.is_empty() || !seen.insert(call.id.clone()))
            {
                call.id = ToolCall::fresh_id();
            }
        }
        self.message = self.message.with_parts(parts);
    }
}

/// Why a reply ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Finish {
    /// The model was done.
    Stop,
    /// The model waits for the results of its calls.
    ToolCalls,
    /// The output token limit cut it off. None of its calls will run.
    Length,
    /// The model or a safety filter declined. None of its calls will run.
    Refusal,
    /// The provider broke off a long turn of its own tools. A run lets it [go on](Response::resume).
    Paused,
}

/// Tokens and calls, of one reply or summed over a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Prompt tokens, cached ones included.
    pub input: u64,
    /// Generated tokens, reasoning included.
    pub output: u64,
    /// The part of `input` that came from the provider's cache.
    pub cache_read: u64,
    /// The part of `input` that was written to the provider's cache.
    pub cache_write: u64,
    /// The part of `output` that was reasoning.
    pub reasoning: u64,
    /// Replies received from a model.
    pub model_calls: u64,
    /// Tool calls asked for, whether or not they ran.
    pub tool_calls: u64,
    /// Searches that the provider ran itself.
    #[serde(skip_serializing_if = "is_zero")]
    pub web_searches: u64,
    /// Pages that the provider read itself.
    #[serde(skip_serializing_if = "is_zero")]
    pub web_fetches: u64,
    /// Times that the provider ran code itself.
    #[serde(skip_serializing_if = "is_zero")]
    pub code_executions: u64,
    /// What the [`priced_calls`](Self::priced_calls) cost, in billionths of a US dollar.
    #[serde(skip_serializing_if = "is_zero")]
    pub nanodollars: u64,
    /// The replies whose price is known.
    #[serde(skip_serializing_if = "is_zero")]
    pub priced_calls: u64,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Usage {
    /// Usage with the two totals set.
    pub fn tokens(input: u64, output: u64) -> Self {
        Self { input, output, ..Self::default() }
    }

    /// In US dollars, if the price of every reply is known.
    pub fn cost(&self) -> Option<f64> {
        (self.priced_calls >= self.model_calls.max(1)).then(|| self.nanodollars as f64 / 1e9)
    }

    /// Input and output together.
    pub fn total(&self) -> u64 {
        self.input.saturating_add(self.output)
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        for (sum, more) in [
            (&mut self.input, more.input),
            (&mut self.output, more.output),
            (&mut self.cache_read, more.cache_read),
            (&mut self.cache_write, more.cache_write),
            (&mut self.reasoning, more.reasoning),
            (&mut self.model_calls, more.model_calls),
            (&mut self.tool_calls, more.tool_calls),
            (&mut self.web_searches, more.web_searches),
            (&mut self.nanodollars, more.nanodollars),
            (&mut self.priced_calls, more.priced_calls),
            (&mut self.web_fetches, more.web_fetches),
            (&mut self.code_executions, more.code_executions),
        ] {
            *sum = sum.saturating_add(more);
        }
    }
}
