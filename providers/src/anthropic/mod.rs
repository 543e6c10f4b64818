//! Anthropic Messages.

mod decode;
mod messages;
mod open_calls;

use amphi_core::provider::{ProviderTool, ProviderToolKind, WireKey};
use amphi_core::{Effort, OutputFormat, Request, Result, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::files::{Attachment, Kind, Takes};
use crate::encode::path_segment;
use crate::encode::{Adapter, LateTools, Layout, Options, Plan, Turn, claude, documents, schema};
use crate::error::misconfigured;
use crate::json::write;

pub(crate) struct Anthropic {
    pub options: Options,
}

impl Anthropic {
    fn cache_control(&self) -> Option<Value> {
        let is_wanted = self.options.cache && !self.options.profile.omits("cache_control");
        is_wanted.then(|| json!({"type": "ephemeral"}))
    }
}

impl Adapter for Anthropic {
    fn path(&self, base: &str) -> String {
        let Options { model, is_on_vertex, stream, .. } = &self.options;
        match (is_on_vertex, stream) {
            (true, true) => format!("{base}/models/{}:streamRawPredict", path_segment(model)),
            (true, false) => format!("{base}/models/{}:rawPredict", path_segment(model)),
            (false, _) => format!("{}/v1/messages", base.trim_end_matches("/v1")),
        }
    }

    fn headers(&self) -> Vec<(&'static str, &'static str)> {
        let mut headers = vec![("anthropic-version", "2023-06-01")];
        if self.options.profile.bound_thinking {
            headers.push(("anthropic-beta", claude::BINDING_BETA));
        }
        headers
    }

    fn layout(&self) -> Layout {
        Layout { system: Some(r#""system":"#), ..Layout::USUAL }
    }

    fn effort(&self, request: &Request, issuer: &str) -> Option<Effort> {
        claude::effort(&self.options, request, issuer)
    }

    fn mended(&self, request: &Request) -> Option<Request> {
        let mended = documents::reconciled(request, false);
        open_calls::without_abandoned(mended.as_ref().unwrap_or(request)).or(mended)
    }

    fn begins_promptly(&self, plan: &Plan<'_>) -> bool {
        self.options.is_own || !plan.may_reason
    }

    fn can_express(&self, format: &OutputFormat, request: &Request) -> Result<bool> {
        let verdict =
            format.wire().get_or_encode(WireKey::new("anthropic can express it"), |out| {
                write(out, &schema::anthropic_strict(format.schema()).is_some())
            });
        // Citations are rejected beside it.
        Ok(*verdict? == *b"true" && !documents::has_cited(request))
    }

    fn takes(&self, file: Attachment<'_>) -> Takes {
        match file.kind {
            Kind::Pdf => Takes::BytesOrUrl,
            Kind::Text if self.options.is_own => Takes::Bytes,
            Kind::Text => Takes::AsText,
            _ => Takes::No,
        }
    }

    fn provider_tools(&self, plan: &Plan<'_>) -> Result<Vec<Value>> {
        plan.check_limits(|tool| [tool.is_read_only(); 2])?;
        let is_search = |tool: &&ProviderTool| tool.kind == ProviderToolKind::WebSearch;
        if self.options.is_on_vertex && !plan.provider_tools.iter().all(is_search) {
            return Err(misconfigured("of Claude's own tools, Vertex has only `web_search`"));
        }
        let entry = |tool: &&ProviderTool| {
            let (name, mut entry) = (tool.kind.name(), json!({}));
            let version = match tool.kind {
                ProviderToolKind::WebSearch => 20250305,
                ProviderToolKind::WebFetch => 20250910,
                _ => 20260120,
            };
            let fields = json!({
                "type": format!("{name}_{version}"),
                "name": name,
                "max_uses": tool.max_uses,
                "allowed_domains": Some(&tool.allowed_domains).filter(|domains| !domains.is_empty()),
            });
            json_patch::merge(&mut entry, &fields);
            entry
        };
        Ok(plan.provider_tools.iter().map(entry).collect())
    }

    fn late_tools(&self) -> Option<LateTools> {
        Some(LateTools::Referred)
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"name": name, "description": description, "input_schema": schema::loose(schema)})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, self.cache_control(), out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let max_tokens = plan
            .sampling
            .max_tokens
            .or(self.options.profile.output)
            .unwrap_or(claude::USUAL_MAX_TOKENS);
        let (thinking, effort) = claude::reasoning(&self.options.profile, plan.effort, max_tokens);
        json!({
            "model": (!self.options.is_on_vertex).then_some(&self.options.model),
            "anthropic_version": self.options.is_on_vertex.then_some("vertex-2023-10-16"),
            "stream": self.options.stream,
            "max_tokens": max_tokens,
            "temperature": plan.sampling.temperature,
            "cache_control": self.cache_control(),
            "thinking": thinking,
            "container": plan.container,
            "tool_choice": match &plan.choice {
                ToolChoice::None => json!({"type": "none"}),
                ToolChoice::Required => json!({"type": "any"}),
                ToolChoice::Named(name) => json!({"type": "tool", "name": name}),
                _ => Value::Null,
            },
            "output_config": {"effort": effort, "format": plan.format.map(|format| {
                let strict = schema::anthropic_strict(format.schema());
                json!({"type": "json_schema", "schema": strict.unwrap_or_else(|| schema::loose(format.schema()))})
            })},
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(decode::Events::new(self.options.is_own))
    }
}
