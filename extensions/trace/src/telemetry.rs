//! From events to `tracing` spans, named as in version 1.41 of OpenTelemetry's GenAI conventions.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::{
    Agent, Definition, Error, ErrorKind, Event, Finish, Message, Part, Response, Subscription,
    ToolCall, ToolContext,
};
use serde_json::{Value, json};
use tracing::Span;
use tracing::field::{Empty, display};

use crate::Status;
use crate::open::{Open, lock};

/// Makes a `tracing` span, with the target `amphi`, for each run and each of its steps. A run's
/// span is a child of the span in which the run is first polled.
#[derive(Clone, Default)]
pub struct Telemetry {
    open: Arc<Open<Spans>>,
    with_content: bool,
}

impl Telemetry {
    /// Spans with names, timing, tokens and kinds of error, and nothing that was said.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds messages, tools' arguments and results, and the text of errors.
    pub fn with_content(self) -> Self {
        Self { with_content: true, ..self }
    }

    /// Reports every run that `agent` and its clones begin from now on.
    pub fn watch<A: Definition>(&self, agent: &Agent<A>) -> Subscription {
        agent.subscribe(self.listener())
    }

    /// A listener for [`Run::on_event`](amphi_core::Run::on_event), to report that run alone.
    pub fn listener(&self) -> impl Fn(&Event) + Send + Sync + use<> {
        let Self { open, with_content } = self.clone();
        move |event| {
            if let Some(spans) = open.find(event, || Spans { open: HashMap::new(), with_content }) {
                lock(&spans).hear(event);
            }
        }
    }

    /// The span of a running call, for the tool to put its own spans in.
    pub fn span_of(&self, cx: &ToolContext) -> Span {
        let around = |spans: Arc<_>| Spans::around(&lock(&spans), cx.step().segments()).cloned();
        self.open.newest(cx.run_id()).and_then(around).unwrap_or_else(Span::none)
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("with_content", &self.with_content).finish()
    }
}

/// The spans of one attempt that have not ended, by their steps' paths.
struct Spans {
    open: HashMap<Vec<u32>, OpenSpan>,
    with_content: bool,
}

struct OpenSpan {
    span: Span,
    /// When a model was asked, until the first piece of its reply.
    asked_ms: Option<u64>,
}

/// Opens the span of `$event`'s step, with the fields that all spans have and these.
macro_rules! begin {
    ($spans:ident, $event:ident, $name:literal, $subject:expr $(, $($fields:tt)*)?) => {{
        let (meta, subject): (_, &str) = ($event.meta(), $subject);
        let at = meta.step.segments();
        let parent = $spans.around(at).cloned().unwrap_or_else(Span::current);
        let span = tracing::info_span!(
            target: "amphi",
            parent: &parent,
            $name,
            otel.name = format!("{} {subject}", $name).trim_end(),
            otel.status_code = Empty,
            otel.status_description = Empty,
            "error.type" = Empty,
            amphi.run.id = %meta.run_id,
            amphi.step = %meta.step,
            amphi.status = Empty,
            $($($fields)*)?
        );
        $spans.open.insert(at.to_vec(), OpenSpan { span, asked_ms: None });
    }};
}

impl Spans {
    fn hear(&mut self, event: &Event) {
        let (at, time_ms) = (event.meta().step.segments(), event.meta().time_ms);
        match event {
            Event::RunStarted { agent, input, .. } | Event::AgentStarted { agent, input, .. } => {
                begin!(
                    self,
                    event,
                    "invoke_agent",
                    agent,
                    gen_ai.operation.name = "invoke_agent",
                    gen_ai.agent.name = agent,
                    gen_ai.input.messages = Empty,
                    gen_ai.output.messages = Empty,
                );
                self.content(at, "gen_ai.input.messages", || json!([message(input)]));
            }
            Event::RunCompleted { output, .. }
            | Event::AgentFinished { result: Ok(output), .. } => {
                self.content(at, "gen_ai.output.messages", || reply(&Response::text(output)));
                self.end(at, Status::Done);
            }
            Event::RunCancelled { .. } => self.end(at, Status::Cancelled),
            Event::RunInterrupted { .. } => self.end(at, Status::Unfinished),
            Event::RunSuspended { .. } => self.end(at, Status::Suspended),
            // The attempt that they happened in has reported them.
            Event::ToolFailed { meta, .. } | Event::Transition { meta, .. } if meta.replayed => {}

            Event::ModelStarted { model, system, prompt, .. } => {
                let (prefix, model) = model.split_once(':').unwrap_or((model, model));
                begin!(
                    self,
                    event,
                    "chat",
                    model,
                    otel.kind = "client",
                    gen_ai.operation.name = "chat",
                    gen_ai.provider.name = provider(prefix),
                    gen_ai.request.model = model,
                    gen_ai.response.finish_reasons = Empty,
                    gen_ai.response.time_to_first_chunk = Empty,
                    gen_ai.usage.input_tokens = Empty,
                    gen_ai.usage.output_tokens = Empty,
                    gen_ai.usage.cache_read.input_tokens = Empty,
                    gen_ai.usage.cache_write.input_tokens = Empty,
                    gen_ai.usage.cache_creation.input_tokens = Empty,
                    gen_ai.usage.reasoning.output_tokens = Empty,
                    gen_ai.input.messages = Empty,
                    gen_ai.output.messages = Empty,
                    gen_ai.system_instructions = Empty,
                );
                self.open.entry(at.to_vec()).and_modify(|open| open.asked_ms = Some(time_ms));
                self.content(at, "gen_ai.input.messages", || {
                    Value::from_iter(prompt.iter().map(message))
                });
                if let Some(system) = system {
                    self.content(at, "gen_ai.system_instructions", || {
                        message(system)["parts"].take()
                    });
                }
            }
            Event::TextDelta { .. }
            | Event::ReasoningDelta { .. }
            | Event::ToolCallDelta { .. } => {
                if let Some(open) = self.open.get_mut(at)
                    && let Some(asked_ms) = open.asked_ms.take()
                {
                    let wait = Duration::from_millis(time_ms.saturating_sub(asked_ms));
                    open.span.record("gen_ai.response.time_to_first_chunk", wait.as_secs_f64());
                }
            }
            Event::ModelCompleted { response, .. } => self.answered(at, response),

            Event::ToolStarted { call, .. } => self.begin_call(event, call, &call.name),
            Event::ToolCompleted { output, .. } => {
                self.content(at, "gen_ai.tool.call.result", || output);
                self.end(at, Status::Done);
            }
            Event::ToolFailed { call, error, .. } => {
                if !self.open.contains_key(at) {
                    // A name that the model made up is content, and would have no bound on its values.
                    let is_known = error.kind() != ErrorKind::UnknownTool;
                    self.begin_call(event, call, if is_known { &call.name } else { "unknown" });
                }
                self.fail(at, error);
            }

            Event::ApprovalRequested { request, .. } => {
                begin!(self, event, "approval", &request.tool)
            }
            Event::ApprovalResolved { decision, .. } => {
                self.end(at, if decision.is_approved() { Status::Done } else { Status::Denied })
            }
            Event::HumanAsked { channel, .. } => begin!(self, event, "human", channel),
            Event::CompactionStarted { .. } => begin!(self, event, "compaction", ""),
            Event::RecoveryStarted { failed, .. } => {
                begin!(self, event, "recovery", "", amphi.failed_step = %failed)
            }
            Event::HumanAnswered { result: Ok(_), .. }
            | Event::RecoveryFinished { result: Ok(_), .. }
            | Event::CompactionCompleted { .. } => self.end(at, Status::Done),
            Event::RunFailed { error, .. }
            | Event::ModelFailed { error, .. }
            | Event::AgentFinished { result: Err(error), .. }
            | Event::HumanAnswered { result: Err(error), .. }
            | Event::RecoveryFinished { result: Err(error), .. } => self.fail(at, error),

            Event::Transition { from, to, .. } if let Some(span) = self.around(at) => {
                tracing::info!(target: "amphi", parent: span, ?from, ?to, "transition");
            }
            Event::Retry { attempt, delay_ms, error, .. } if let Some(span) = self.around(at) => {
                let (attempt, delay_ms) = (i64::from(*attempt), integer(*delay_ms));
                tracing::warn!(target: "amphi", parent: span, attempt, delay_ms, cause = kind(error), "retry");
            }
            _ => {}
        }
    }

    fn begin_call(&mut self, event: &Event, call: &ToolCall, name: &str) {
        begin!(
            self,
            event,
            "execute_tool",
            name,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = name,
            "gen_ai.tool.type" = "function",
            gen_ai.tool.call.id = call.id,
            gen_ai.tool.call.arguments = Empty,
            gen_ai.tool.call.result = Empty,
        );
        self.content(event.meta().step.segments(), "gen_ai.tool.call.arguments", || {
            &call.arguments
        });
    }

    /// A reply from the journal or from a hook has no span, so its tokens are not counted again.
    fn answered(&mut self, at: &[u32], response: &Response) {
        let Some(OpenSpan { span, .. }) = self.open.get(at) else { return };
        let usage = response.usage;
        for (field, tokens) in [
            ("gen_ai.usage.input_tokens", usage.input),
            ("gen_ai.usage.output_tokens", usage.output),
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
            ("gen_ai.usage.cache_write.input_tokens", usage.cache_write),
            // Its earlier name, which many back ends still read.
            ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write),
            ("gen_ai.usage.reasoning.output_tokens", usage.reasoning),
        ] {
            span.record(field, integer(tokens));
        }
        let reasons = format_args!("[\"{}\"]", finish_reason(response.finish));
        span.record("gen_ai.response.finish_reasons", reasons);
        self.content(at, "gen_ai.output.messages", || reply(response));
        self.end(at, Status::Done);
    }

    /// The one way that anything said gets into a span.
    fn content<T: fmt::Display>(&self, at: &[u32], field: &str, content: impl FnOnce() -> T) {
        if self.with_content
            && let Some(OpenSpan { span, .. }) = self.open.get(at)
            && !span.is_disabled()
        {
            span.record(field, display(content()));
        }
    }

    fn fail(&mut self, at: &[u32], error: &Error) {
        let status = Status::of(error);
        if let Some(OpenSpan { span, .. }) = self.open.get(at)
            && matches!(status, Status::Failed | Status::Denied)
        {
            span.record("error.type", kind(error)).record("otel.status_code", "error");
            self.content(at, "otel.status_description", || error);
        }
        self.end(at, status);
    }

    /// Ends a span, and any inside it that were cut short.
    fn end(&mut self, at: &[u32], status: Status) {
        let Some(OpenSpan { span, .. }) = self.open.remove(at) else { return };
        for (_, inner) in self.open.extract_if(|path, _| path.starts_with(at)) {
            inner.span.record("amphi.status", status.of_unended_step().label());
        }
        span.record("amphi.status", status.label());
    }

    fn around(&self, at: &[u32]) -> Option<&Span> {
        (0..=at.len()).rev().find_map(|length| Some(&self.open.get(&at[..length])?.span))
    }
}

/// OpenTelemetry has only signed integers, and an unsigned one is exported as text.
fn integer(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn kind(error: &Error) -> String {
    json!(error.kind()).as_str().unwrap_or("_OTHER").to_owned()
}

/// The conventions' name for the provider, where it differs from the model's prefix.
fn provider(prefix: &str) -> &str {
    match prefix {
        "openai-chat" => "openai",
        "gemini" => "gcp.gemini",
        "mistral" => "mistral_ai",
        "xai" => "x_ai",
        same => same,
    }
}

fn finish_reason(finish: Finish) -> &'static str {
    match finish {
        Finish::ToolCalls => "tool_call",
        Finish::Length => "length",
        Finish::Refusal => "content_filter",
        _ => "stop",
    }
}

fn reply(response: &Response) -> Value {
    let mut reply = message(&response.message);
    reply["finish_reason"] = finish_reason(response.finish).into();
    json!([reply])
}

fn message(message: &Message) -> Value {
    let part = |part: &Part| match part {
        Part::Text(text) => Some(json!({"type": "text", "content": text})),
        Part::Reasoning(text) => Some(json!({"type": "reasoning", "content": text})),
        Part::Image(_) => Some(json!({"type": "image"})),
        Part::File(file) => Some(json!({"type": "file", "mime_type": file.media_type})),
        Part::ToolCall(call) => {
            let arguments = call.parse_arguments().unwrap_or_else(|_| json!(call.arguments));
            Some(
                json!({"type": "tool_call", "id": call.id, "name": call.name, "arguments": arguments}),
            )
        }
        Part::ToolResult(result) => Some(
            json!({"type": "tool_call_response", "id": result.call_id, "response": result.text()}),
        ),
        _ => None,
    };
    let parts: Vec<_> = message.parts().iter().filter_map(part).collect();
    json!({"role": message.role(), "parts": parts})
}
