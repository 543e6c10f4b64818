//! OpenAI Responses. Nothing is stored at the provider: each request holds the whole conversation.

mod decode;
mod messages;

use amphi_core::provider::ProviderToolKind::{CodeExecution, WebFetch, WebSearch};
use amphi_core::{ProviderTool, Result, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::files::{Attachment, Kind, Takes};
use crate::encode::{Adapter, LateTools, Layout, Options, Plan, Turn, strict};
use crate::error::misconfigured;
use crate::profile::SystemPrompt;

pub(crate) struct Responses(pub Options);

impl Responses {
    fn has_instructions(&self) -> bool {
        self.0.profile.system == SystemPrompt::Usual
    }
}

impl Adapter for Responses {
    fn path(&self, base: &str) -> String {
        format!("{base}/responses")
    }

    fn layout(&self) -> Layout {
        let system = self.has_instructions().then_some(r#""instructions":"#);
        Layout { system, messages: r#""input":["#, ..Layout::USUAL }
    }

    fn begins_promptly(&self, plan: &Plan<'_>) -> bool {
        self.0.is_own || !plan.may_reason
    }

    fn takes(&self, file: Attachment<'_>) -> Takes {
        match file.kind {
            Kind::Text if !self.0.is_own => Takes::AsText,
            Kind::Pdf | Kind::Text => Takes::BytesOrUrl,
            Kind::Audio => Takes::Bytes,
            Kind::Other => Takes::No,
        }
    }

    fn provider_tools(&self, plan: &Plan<'_>) -> Result<Vec<Value>> {
        plan.check_limits(|tool| [tool.kind == WebSearch, false])?;
        if plan.runs(WebFetch) && !plan.runs(WebSearch) {
            return Err(misconfigured("OpenAI reads pages only as part of `web_search`: add that"));
        }
        let entry = |tool: &&ProviderTool| match (tool.kind, &tool.allowed_domains[..]) {
            (WebSearch, []) => Some(json!({"type": "web_search"})),
            (WebSearch, domains) => {
                Some(json!({"type": "web_search", "filters": {"allowed_domains": domains}}))
            }
            (CodeExecution, _) => {
                Some(json!({"type": "code_interpreter", "container": {"type": "auto"}}))
            }
            _ => None,
        };
        Ok(plan.provider_tools.iter().filter_map(entry).collect())
    }

    fn late_tools(&self) -> Option<LateTools> {
        Some(LateTools::Inline)
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        let (parameters, strict) = strict::lowered(schema, &self.0.profile);
        json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": strict})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, self.has_instructions(), out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let Options { model, stream, profile, .. } = &self.0;
        let effort = plan.effort.map(|effort| profile.name_of(effort));
        json!({
            "model": model,
            "stream": stream,
            "store": false,
            "include": match plan.runs(CodeExecution) {
                true => json!(["reasoning.encrypted_content", "code_interpreter_call.outputs"]),
                false => json!(["reasoning.encrypted_content"]),
            },
            "reasoning": {"effort": effort, "summary": plan.wants_reasoning.then_some("auto")},
            "temperature": plan.sampling.temperature,
            "max_output_tokens": plan.sampling.max_tokens,
            "tool_choice": match &plan.choice {
                ToolChoice::None => json!("none"),
                ToolChoice::Required => json!("required"),
                ToolChoice::Named(name) => json!({"type": "function", "name": name}),
                _ => Value::Null,
            },
            "text": {"format": plan.format.map(|format| {
                let (schema, strict) = strict::lowered(format.schema(), profile);
                json!({"type": "json_schema", "name": format.name(), "schema": schema, "strict": strict})
            })},
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Events>::default()
    }
}
