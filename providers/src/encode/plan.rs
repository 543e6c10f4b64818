//! How a request's tool choice and output format are put to a model that may lack them.

use amphi_core::provider::WireKey;
use amphi_core::{Effort, Message, OutputFormat, Purpose, Request, Result, ToolChoice};
use bytes::Bytes;

use super::options::{Sampling, StructuredOutput};
use super::schema::InOrder;
use crate::error::misconfigured;
use crate::json::write;

pub(super) const ANSWER_TOOL: &str =
    "Give your final answer. Call this alone, once you need no other tool.";

/// When the protocol's own output format can be used.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NativeFormat {
    Never,
    /// Its grammar would leave the model no way to call a tool.
    WithoutTools,
    Always,
}

impl NativeFormat {
    pub fn beside_tools(works: bool) -> Self {
        if works { Self::Always } else { Self::WithoutTools }
    }
}

/// What a model can do for one request.
pub(crate) struct Abilities {
    /// Whether a call can be demanded.
    pub can_force: bool,
    /// Whether tools can be sent and yet forbidden. Some local servers ignore the tool choice.
    pub can_forbid: bool,
    pub native_format: NativeFormat,
    /// Whether the model gets to read that format. A local server only constrains its tokens.
    pub reads_format: bool,
    pub effort: Option<Effort>,
}

pub(crate) struct Plan<'a> {
    pub effort: Option<Effort>,
    pub sampling: Sampling,
    /// Whether any tool is sent, the response tool included.
    pub has_tools: bool,
    /// Whether the request's own tools are sent.
    pub(super) offers_tools: bool,
    /// `Auto` is never sent.
    pub choice: ToolChoice,
    /// For the protocol's own field.
    pub format: Option<&'a OutputFormat>,
    pub(super) answer_tool: Option<(String, &'a OutputFormat)>,
    instruction: Option<&'a OutputFormat>,
    /// Asks in words for a call that cannot be demanded.
    pub(super) reminder: Option<Message>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        request: &'a Request,
        can: Abilities,
        way: Option<StructuredOutput>,
        sampling: Sampling,
    ) -> Result<Self> {
        let tools = request.tools();
        if let ToolChoice::Named(name) = &request.tool_choice
            && tools.get(name).is_none()
        {
            return Err(misconfigured(format!("the tool choice `{name}` is not among the tools")));
        }
        // A model that has tried to answer is done with its tools, and can now be held to the format.
        let must_answer = tools.is_empty()
            || request.tool_choice == ToolChoice::None
            || (can.native_format != NativeFormat::Always
                && request.purpose == Purpose::Correction);
        let has_format = can.native_format == NativeFormat::Always
            || (can.native_format == NativeFormat::WithoutTools && must_answer);
        let way = way.unwrap_or(match (has_format, can.can_force) {
            (true, _) => StructuredOutput::Native,
            (false, true) => StructuredOutput::Tool,
            (false, false) => StructuredOutput::Instruction,
        });
        let output = |wanted: bool| request.output.as_ref().filter(|_| wanted);
        let is_native = way == StructuredOutput::Native;
        let answer_tool = output(way == StructuredOutput::Tool).map(|format| {
            let mut name = "final_answer".to_owned();
            while tools.get(&name).is_some() {
                name.push('_');
            }
            (name, format)
        });

        let wanted = if must_answer { &ToolChoice::None } else { &request.tool_choice };
        let choice = match (wanted, &answer_tool) {
            (ToolChoice::None, Some((name, _))) => ToolChoice::Named(name.clone()),
            (ToolChoice::Auto, Some(_)) => ToolChoice::Required,
            _ => wanted.clone(),
        };
        let clashes = output(is_native).is_some() && can.native_format != NativeFormat::Always;
        // Tools that are forbidden stay if they can, for the sake of the prompt cache.
        let offers_tools = !must_answer || (can.can_forbid && !tools.is_empty() && !clashes);
        let has_tools = offers_tools || answer_tool.is_some();
        let reminder = match &choice {
            _ if can.can_force => None,
            ToolChoice::Required => Some(Message::user("Reply by calling one of your tools.")),
            ToolChoice::Named(name) => Some(Message::user(format!("Reply by calling `{name}`."))),
            _ => None,
        };
        Ok(Self {
            effort: can.effort,
            sampling,
            has_tools,
            offers_tools,
            choice: if has_tools && reminder.is_none() { choice } else { ToolChoice::Auto },
            format: output(is_native),
            answer_tool,
            instruction: output(
                way == StructuredOutput::Instruction || (is_native && !can.reads_format),
            ),
            reminder,
        })
    }

    pub(super) fn system(&self, request: &Request) -> Result<Option<Message>> {
        let Some(format) = self.instruction else { return Ok(request.system().cloned()) };
        let before = request.system().map(|system| system.text() + "\n\n").unwrap_or_default();
        let described = described(format)?;
        let schema = String::from_utf8_lossy(&described);
        Ok(Some(Message::system(format!(
            "{before}Give your final answer as one JSON object and nothing else. It must match \
             the JSON Schema {schema}"
        ))))
    }
}

/// A format's name and schema, as text for a model to read.
pub(super) fn described(format: &OutputFormat) -> Result<Bytes> {
    format.wire().get_or_encode(WireKey::new("described"), |out| {
        out.extend_from_slice(format!("{}: ", format.name()).as_bytes());
        write(out, &InOrder(format.schema()))
    })
}
