//! Gemini's `generateContent`.

mod decode;
mod messages;

use amphi_core::provider::ProviderToolKind;
use amphi_core::{Effort, ProviderTool, Result, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::files::{Attachment, Kind, Takes};
use crate::encode::{Adapter, Layout, Options, Plan, Turn, schema};
use crate::error::misconfigured;
use crate::profile::{Thinking, thinking_budget};

/// For a model that is told not to think, and cannot stop.
const LEAST_BUDGET: u32 = 128;

pub(crate) struct Gemini {
    pub options: Options,
}

impl Adapter for Gemini {
    fn path(&self, base: &str) -> String {
        let has_version = base.split('/').any(|segment| segment.starts_with("v1"));
        let version = if has_version { "" } else { "/v1beta" };
        let model = self.options.model.trim_start_matches("models/").replace('?', "%3F");
        let method =
            if self.options.stream { "streamGenerateContent?alt=sse" } else { "generateContent" };
        format!("{base}{version}/models/{model}:{method}")
    }

    fn layout(&self) -> Layout {
        Layout {
            tools: [r#""tools":[{"functionDeclarations":["#, "]}", "],"],
            system: Some(r#""systemInstruction":"#),
            messages: r#""contents":["#,
        }
    }

    fn image_types(&self) -> &'static [&'static str] {
        &[
            "image/png",
            "image/jpeg",
            "image/gif",
            "image/webp",
            "image/heic",
            "image/heif",
            "image/avif",
            "image/bmp",
        ]
    }

    fn takes(&self, file: Attachment<'_>) -> Takes {
        if file.kind == Kind::Other { Takes::No } else { Takes::BytesOrUrl }
    }

    fn provider_tools(&self, plan: &Plan<'_>) -> Result<Vec<Value>> {
        plan.check_limits(|_| [false; 2])?;
        if plan.has_tools && !self.options.profile.mixed_tools {
            let model = &self.options.model;
            return Err(misconfigured(format!(
                "`{model}` takes its provider's tools only without others"
            )));
        }
        let entry = |tool: &&ProviderTool| match tool.kind {
            ProviderToolKind::WebSearch => json!({"googleSearch": {}}),
            ProviderToolKind::WebFetch => json!({"urlContext": {}}),
            _ => json!({"codeExecution": {}}),
        };
        Ok(plan.provider_tools.iter().map(entry).collect())
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"name": name, "description": description, "parametersJsonSchema": schema::gemini(schema)})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, &self.options.profile, out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        // A forced call is rejected beside a JSON reply, and leaves no text to give a format to.
        let is_forced = matches!(plan.choice, ToolChoice::Required | ToolChoice::Named(_));
        let format = plan.format.filter(|_| !is_forced);
        let is_mixed = plan.has_tools && !plan.provider_tools.is_empty();
        json!({
            "toolConfig": {"functionCallingConfig": match &plan.choice {
                ToolChoice::None => json!({"mode": "NONE"}),
                ToolChoice::Required => json!({"mode": "ANY"}),
                ToolChoice::Named(name) => json!({"mode": "ANY", "allowedFunctionNames": [name]}),
                _ => Value::Null,
            }, "includeServerSideToolInvocations": is_mixed.then_some(true)},
            "continuationToken": plan.continuation,
            "generationConfig": {
                "temperature": plan.sampling.temperature,
                "maxOutputTokens": plan.sampling.max_tokens,
                "thinkingConfig": plan.effort.map(|effort| self.thinking(effort, plan.wants_reasoning)),
                "responseMimeType": format.map(|_| "application/json"),
                "responseJsonSchema": format.map(|format| schema::gemini(format.schema())),
            },
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Chunks>::default()
    }
}

impl Gemini {
    fn thinking(&self, effort: Effort, shows: bool) -> Value {
        let profile = &self.options.profile;
        if profile.thinking != Thinking::Budget {
            let level = profile.name_of(effort).to_uppercase();
            return json!({"thinkingLevel": level, "includeThoughts": shows});
        }
        let budget = thinking_budget(effort).min(if shows { u32::MAX } else { LEAST_BUDGET });
        json!({"thinkingBudget": budget, "includeThoughts": shows})
    }
}
