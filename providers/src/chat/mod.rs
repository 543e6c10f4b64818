//! OpenAI Chat Completions, and the servers that speak it with an accent.

mod calls;
mod decode;
mod dialect;
mod messages;

use amphi_core::{Effort, Result, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::files::{Attachment, Kind, Takes};
use crate::encode::{Adapter, Options, Plan, Turn, strict};
pub(crate) use dialect::Dialect;

pub(crate) struct Chat {
    pub dialect: Dialect,
    pub options: Options,
}

impl Adapter for Chat {
    fn path(&self, base: &str) -> String {
        // Groq's and Mistral's SDKs add these themselves.
        let version = match self.dialect {
            _ if base.ends_with("/v1") => "",
            Dialect::Groq if !base.ends_with("/openai") => "/openai/v1",
            Dialect::Groq | Dialect::Mistral => "/v1",
            _ => "",
        };
        format!("{base}{version}/chat/completions")
    }

    fn takes(&self, file: Attachment<'_>) -> Takes {
        match (file.kind, self.dialect) {
            (Kind::Text, _) => Takes::AsText,
            (Kind::Pdf, Dialect::OpenRouter | Dialect::Mistral) => Takes::BytesOrUrl,
            (Kind::Audio, Dialect::OpenAi) if !["mp3", "wav"].contains(&file.extension()) => {
                Takes::No
            }
            (Kind::Pdf | Kind::Audio, _) => Takes::Bytes,
            (Kind::Other, _) => Takes::No,
        }
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        let (parameters, strict) = strict::lowered(schema, &self.options.profile);
        let mut function =
            json!({"name": name, "description": description, "parameters": parameters});
        if strict {
            function["strict"] = true.into();
        }
        json!({"type": "function", "function": function})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(self.dialect, &self.options.profile, turn, out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let Options { model, stream, cache, profile, .. } = &self.options;
        let asks_cache =
            *cache && self.dialect == Dialect::OpenRouter && model.contains("anthropic/");
        let mut settings = json!({
            "model": model,
            "stream": stream,
            "stream_options": stream.then(|| json!({"include_usage": true})),
            "cache_control": asks_cache.then(|| json!({"type": "ephemeral"})),
            "temperature": plan.sampling.temperature,
            profile.limit_field: plan.sampling.max_tokens,
            "tool_choice": match &plan.choice {
                ToolChoice::None => json!("none"),
                ToolChoice::Required => json!("required"),
                ToolChoice::Named(name) => json!({"type": "function", "function": {"name": name}}),
                _ => Value::Null,
            },
            "response_format": plan.format.map(|format| {
                if self.dialect == Dialect::DeepSeek {
                    return json!({"type": "json_object"});
                }
                let (schema, strict) = strict::lowered(format.schema(), profile);
                let format = json!({"name": format.name(), "schema": schema, "strict": strict});
                json!({"type": "json_schema", "json_schema": format})
            }),
        });
        crate::json::merge(&mut settings, &self.reasoning(plan));
        settings
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Chunks>::default()
    }
}

impl Chat {
    fn reasoning(&self, plan: &Plan<'_>) -> Value {
        let Some(effort) = plan.effort else { return json!({}) };
        let level = self.options.profile.name_of(effort);
        match self.dialect {
            Dialect::DeepSeek if effort == Effort::Off => json!({"thinking": {"type": "disabled"}}),
            Dialect::DeepSeek => {
                json!({"thinking": {"type": "enabled"}, "reasoning_effort": level})
            }
            Dialect::OpenRouter => json!({"reasoning": {"effort": level}}),
            _ => json!({"reasoning_effort": level}),
        }
    }
}
