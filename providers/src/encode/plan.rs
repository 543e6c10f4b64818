//! How a request's tool choice and output format are put to a model that may lack them.

use amphi_core::provider::{ProviderToolKind, WireKey};
use amphi_core::{
    Effort, Message, OutputFormat, ProviderTool, Purpose, Request, Result, ToolChoice,
};
use bytes::Bytes;

use super::options::{Options, Sampling, StructuredOutput};
use super::schema::InOrder;
use crate::error::misconfigured;
use crate::json::write;
use crate::profile::NativeFormat;

pub(super) const ANSWER_TOOL: &str =
    "Give your final answer. Call this alone, once you need no other tool.";

pub(crate) struct Plan<'a> {
    /// The model's nearest level.
    pub effort: Option<Effort>,
    /// Whether reasoning is wanted, and not just more than the model can stop.
    pub wants_reasoning: bool,
    /// Whether the model may think before it sends anything.
    pub may_reason: bool,
    pub sampling: Sampling,
    /// Whether any tool is sent, the response tool included.
    pub has_tools: bool,
    /// Whether the request's own tools are sent.
    pub(super) offers_tools: bool,
    /// Those that the provider runs.
    pub provider_tools: Vec<&'a ProviderTool>,
    /// The sandbox that its code last ran in, if it can be used again.
    pub container: Option<&'a str>,
    /// The token by which a paused reply goes on.
    pub continuation: Option<&'a str>,
    /// `Auto` is never sent.
    pub choice: ToolChoice,
    /// For the protocol's own field.
    pub format: Option<&'a OutputFormat>,
    pub(super) answer_tool: Option<(String, &'a OutputFormat)>,
    instruction: Option<&'a OutputFormat>,
    /// Asks in words for what cannot be demanded, such as a call.
    pub(super) reminder: Option<Message>,
}

impl<'a> Plan<'a> {
    pub(super) fn new(
        request: &'a Request,
        options: &Options,
        wanted_effort: Option<Effort>,
        is_expressible: bool,
    ) -> Result<Self> {
        let (tools, profile) = (request.tools(), &options.profile);
        let effort = effort(request, options, wanted_effort)?;
        let is_reasoning = effort.map_or(profile.default_reasoning, |level| level > Effort::Off);
        let can_force = profile.forced_calls.holds(is_reasoning);
        let native_format =
            if is_expressible { profile.native_output } else { NativeFormat::Never };
        let Sampling { temperature, max_tokens } = options.sampling.under(request)?;
        let sampling = Sampling {
            temperature: temperature.filter(|_| profile.temperature.holds(is_reasoning)),
            max_tokens: max_tokens.map(|tokens| tokens.min(profile.output.unwrap_or(u32::MAX))),
        };
        if let ToolChoice::Named(name) = &request.tool_choice
            && tools.get(name).is_none_or(|spec| spec.provider_tool.is_some())
        {
            return Err(misconfigured(format!("the tool choice `{name}` is not among the tools")));
        }
        let own = tools.iter().filter_map(|spec| spec.provider_tool.as_ref());
        let has_functions = own.clone().count() < tools.len();
        let provider_tools = own.filter(|_| request.tool_choice != ToolChoice::None).collect();
        // A model that has tried to answer is done with its tools, and can now be held to the format.
        let must_answer = tools.is_empty()
            || request.tool_choice == ToolChoice::None
            || (native_format != NativeFormat::Always && request.purpose == Purpose::Correction);
        let has_format = native_format == NativeFormat::Always
            || (native_format == NativeFormat::WithoutTools && must_answer);
        let way = options.structured_output.unwrap_or(match (has_format, can_force) {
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
        let clashes = output(is_native).is_some() && native_format != NativeFormat::Always;
        // Tools that are forbidden stay if they can, for the sake of the prompt cache.
        let offers_tools = has_functions && (!must_answer || (profile.forbid_calls && !clashes));
        let has_tools = offers_tools || answer_tool.is_some();
        let reminder = match &choice {
            _ if can_force => None,
            ToolChoice::Required => Some(Message::user("Reply by calling one of your tools.")),
            ToolChoice::Named(name) => Some(Message::user(format!("Reply by calling `{name}`."))),
            _ => None,
        };
        Ok(Self {
            effort,
            wants_reasoning: effort.is_some() && wanted_effort > Some(Effort::Off) && is_reasoning,
            may_reason: is_reasoning
                || (effort.is_none() && options.is_own && !profile.efforts.is_empty()),
            sampling,
            has_tools,
            offers_tools,
            provider_tools,
            container: None,
            continuation: None,
            choice: if has_tools && reminder.is_none() { choice } else { ToolChoice::Auto },
            format: output(is_native),
            answer_tool,
            instruction: output(
                way == StructuredOutput::Instruction || (is_native && !profile.reads_format),
            ),
            reminder,
        })
    }

    pub fn runs(&self, kind: ProviderToolKind) -> bool {
        self.provider_tools.iter().any(|tool| tool.kind == kind)
    }

    /// Fails for a provider's tool that has a limit which `is_kept` says cannot be kept.
    pub fn check_limits(&self, is_kept: impl Fn(&ProviderTool) -> [bool; 2]) -> Result<()> {
        for tool in &self.provider_tools {
            let limit = match is_kept(tool) {
                [false, _] if !tool.allowed_domains.is_empty() => "allowed_domains",
                [_, false] if tool.max_uses.is_some() => "max_uses",
                _ => continue,
            };
            let name = tool.kind.name();
            return Err(misconfigured(format!("this provider's `{name}` has no `{limit}`")));
        }
        Ok(())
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

/// The level to send. A model that takes tools only without reasoning gets it turned off.
fn effort(request: &Request, options: &Options, wanted: Option<Effort>) -> Result<Option<Effort>> {
    let Options { model, profile, .. } = options;
    let level = wanted.and_then(|wanted| profile.nearest(wanted));
    let reasons_unasked = profile.default_reasoning && !profile.efforts.is_empty();
    let is_reasoning = level.map_or(reasons_unasked, |level| level > Effort::Off);
    if request.tools().is_empty() || profile.tools.holds(is_reasoning) {
        return Ok(level);
    }
    match (profile.tools.holds(false), profile.nearest(Effort::Off)) {
        (true, Some(Effort::Off)) => Ok(Some(Effort::Off)),
        (true, _) => Err(misconfigured(format!(
            "`{model}` always reasons, and in this protocol takes no tools while it does: use \
             `openai:{model}`, or `.profile(\"tools=yes\")` if your server allows it"
        ))),
        (false, _) => Err(misconfigured(format!("the profile of `{model}` says `tools=no`"))),
    }
}

/// A format's name and schema, as text for a model to read.
pub(super) fn described(format: &OutputFormat) -> Result<Bytes> {
    format.wire().get_or_encode(WireKey::new("described"), |out| {
        out.extend_from_slice(format!("{}: ", format.name()).as_bytes());
        write(out, &InOrder(format.schema()))
    })
}
