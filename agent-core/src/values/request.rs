//! What a model is asked.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::answer::OutputFormat;
use super::file::{File, FileSource};
use super::message::{Message, Role};
use super::part::{Part, ToolResult};
use super::platform::unless_bare;
use super::tool_spec::{ToolSpec, ToolSpecs};

/// Few, so that an estimate errs on the high side.
pub(crate) const BYTES_PER_TOKEN: usize = 3;
const TOKENS_PER_IMAGE: usize = 1000;
const TOKENS_PER_FILE: usize = 3000;

/// How much a model should reason before it answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effort {
    /// None, or the least that the model allows.
    Off,
    /// Barely any.
    Minimal,
    /// A little.
    Low,
    /// A moderate amount.
    Medium,
    /// A lot.
    High,
    /// The most.
    XHigh,
}

/// Whether the model may, must or must not call tools.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ToolChoice {
    /// The model decides.
    #[default]
    Auto,
    /// No calls. One that comes anyway does not run.
    None,
    /// At least one call.
    Required,
    /// A call of this tool.
    Named(String),
}

/// Why a request is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Purpose {
    /// A turn of a conversation.
    #[default]
    Turn,
    /// Another try at an answer that did not match its format.
    Correction,
    /// A summary of a conversation that has grown too long.
    Compaction,
}

/// One request to a model. A clone shares the messages, the tools and their encodings.
///
/// ```
/// # use amphi_core::{Message, Request};
/// let mut request = Request::new([Message::system("Be brief."), Message::user("Hello.")]);
/// request.temperature = Some(0.0);
/// assert_eq!((request.instructions(), request.messages.len()), ("Be brief.", 1));
/// ```
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Request {
    instructions: Arc<str>,
    tools: ToolSpecs,
    /// The deferred tools, found or not.
    pub(crate) searchable: Option<ToolSpecs>,
    system: Option<Message>,
    /// The conversation. The system prompt is apart, in [`system`](Self::system).
    pub messages: Vec<Message>,
    /// Whether the model may, must or must not call tools.
    pub tool_choice: ToolChoice,
    /// The shape of the answer. The provider returns it as the reply's JSON text.
    pub output: Option<OutputFormat>,
    /// `None` leaves it to the provider.
    pub effort: Option<Effort>,
    /// In place of the model's own setting, for this request.
    pub temperature: Option<f64>,
    /// The most tokens of the reply, in place of the model's own setting.
    pub max_tokens: Option<u32>,
    /// Why the request is made.
    pub purpose: Purpose,
}

impl Request {
    /// A request of these messages, with any system messages merged into the system prompt.
    pub fn new(messages: impl IntoIterator<Item = Message>) -> Self {
        let mut request = Self { messages: messages.into_iter().collect(), ..Self::default() };
        request.merge_system_messages();
        request
    }

    /// The one system message: the instructions, then the tools' guidance.
    pub fn system(&self) -> Option<&Message> {
        self.system.as_ref()
    }

    /// The system prompt without the tools' guidance.
    pub fn instructions(&self) -> &str {
        &self.instructions
    }

    /// Replaces the system prompt. The tools' guidance still follows it.
    pub fn set_instructions(&mut self, instructions: impl AsRef<str>) {
        self.instructions = instructions.as_ref().into();
        self.compose_system();
    }

    /// Adds a paragraph to the system prompt.
    pub fn add_instructions(&mut self, more: impl AsRef<str>) {
        self.set_instructions(paragraphs(&self.instructions, more.as_ref()));
    }

    /// The tools on offer. No other tool can run in answer to this request.
    pub fn tools(&self) -> &ToolSpecs {
        &self.tools
    }

    /// Replaces the tools that are sent, and their guidance with them. To hide a deferred tool from
    /// a search as well, use [`retain_tools`](Self::retain_tools).
    pub fn set_tools(&mut self, tools: impl Into<ToolSpecs>) {
        self.tools = tools.into();
        self.compose_system();
    }

    /// The [deferred](crate::ToolSet::deferred) tools that a search can find, if any are deferred.
    /// Only those that are also among its [`tools`](Self::tools) are sent.
    pub fn searchable_tools(&self) -> Option<&ToolSpecs> {
        unless_bare(self.searchable.as_ref())
    }

    /// Hides every tool whose name `keep` rejects, from a search too.
    pub fn retain_tools(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.searchable = self.searchable_tools().map(|tools| tools.filtered(&mut keep));
        self.set_tools(self.tools.filtered(keep));
    }

    pub(crate) fn estimated_tokens(&self) -> u64 {
        let bytes = |spec: &ToolSpec| spec.description.len() + spec.input_schema.to_string().len();
        let tools = self.tools.iter().map(bytes).sum::<usize>() / BYTES_PER_TOKEN;
        tools as u64 + tokens_in(self.system.iter().chain(&self.messages))
    }

    pub(crate) fn merge_system_messages(&mut self) {
        let is_system = |message: &mut Message| message.role() == Role::System;
        for message in self.messages.extract_if(.., is_system).collect::<Vec<_>>() {
            self.add_instructions(message.text());
        }
    }

    fn compose_system(&mut self) {
        let text = paragraphs(&self.instructions, &self.tools.guidance());
        self.system = (!text.is_empty()).then(|| Message::system(text));
    }
}

/// A request on its way to a model, and where its parts came from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Asked {
    /// As the model gets it.
    pub request: Request,
    /// As it was before the `before_model` hooks, if they changed it.
    pub before_hooks: Option<Request>,
    /// How many of its first messages, before the hooks, are the extensions' context.
    pub context: usize,
    /// Whether the summary of a compaction follows those.
    pub has_summary: bool,
}

impl PartialEq for Request {
    fn eq(&self, other: &Self) -> bool {
        let settings = |it: &Self| (it.effort, it.temperature, it.max_tokens, it.purpose);
        let [output, other_output] = [self, other]
            .map(|it| it.output.as_ref().map(|format| (format.name(), format.schema())));
        (self.tools.is(&other.tools) || self.tools.iter().eq(other.tools.iter()))
            && (&self.system, &self.messages) == (&other.system, &other.messages)
            && (settings(self), &self.tool_choice) == (settings(other), &other.tool_choice)
            && output == other_output
            && self.searchable_tools().map(ToolSpecs::len)
                == other.searchable_tools().map(ToolSpecs::len)
    }
}

fn paragraphs(first: &str, second: &str) -> String {
    let filled: Vec<_> = [first, second].into_iter().filter(|p| !p.trim().is_empty()).collect();
    filled.join("\n\n")
}

pub(crate) fn tokens_in<'a>(messages: impl IntoIterator<Item = &'a Message>) -> u64 {
    let tokens =
        |message: &Message| 4 + message.parts().iter().map(bytes).sum::<usize>() / BYTES_PER_TOKEN;
    messages.into_iter().map(|message| tokens(message) as u64).sum()
}

/// A result's weight in a request, in bytes of text.
pub(crate) fn result_bytes(result: &ToolResult) -> usize {
    result.content.iter().map(bytes).sum()
}

fn bytes(part: &Part) -> usize {
    match part {
        Part::Text(text) | Part::Reasoning(text) => text.len(),
        Part::Image(_) => TOKENS_PER_IMAGE * BYTES_PER_TOKEN,
        Part::ToolCall(call) => call.name.len() + call.arguments.len(),
        Part::ToolResult(result) => result_bytes(result),
        Part::File(File { media_type, source: FileSource::Bytes(data), .. })
            if media_type.starts_with("text/") =>
        {
            data.len()
        }
        // Its bytes say little of its tokens. The provider's count corrects this.
        Part::File(_) => TOKENS_PER_FILE * BYTES_PER_TOKEN,
        Part::Replay(_) | Part::Citation(_) => 0,
    }
}
