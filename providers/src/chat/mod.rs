//! OpenAI Chat Completions, and the servers that speak it with an accent.

mod decode;
mod dialect;
mod messages;

use amphi_core::{Effort, Message, Request, Result, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::{Abilities, Adapter, NativeFormat, Options, Plan, Turn, history, schema};
use crate::family;
pub(crate) use dialect::Dialect;

pub(crate) struct Chat {
    pub dialect: Dialect,
    pub options: Options,
}

impl Adapter for Chat {
    fn path(&self, base: &str) -> String {
        format!("{base}/chat/completions")
    }

    fn abilities(&self, request: &Request, _: &str) -> Result<Abilities> {
        Ok(Abilities {
            can_force: match self.dialect {
                Dialect::DeepSeek => request.effort == Some(Effort::Off),
                // Claude cannot be forced while it thinks, and its newer models not at all.
                Dialect::OpenRouter => !self.options.model.contains("anthropic/"),
                _ => true,
            },
            can_forbid: self.dialect != Dialect::Compatible,
            native_format: match self.dialect {
                Dialect::Groq => NativeFormat::Never,
                dialect => NativeFormat::beside_tools(dialect == Dialect::OpenAi),
            },
            reads_format: self.dialect == Dialect::OpenAi,
            effort: request.effort,
        })
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        let (parameters, strict) = schema::openai(schema, self.dialect == Dialect::OpenAi);
        let mut function =
            json!({"name": name, "description": description, "parameters": parameters});
        if strict {
            function["strict"] = true.into();
        }
        json!({"type": "function", "function": function})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(self.dialect, turn, out)
    }

    fn after_results(&self, results: &Message, out: &mut Vec<u8>) -> Result<()> {
        // Results with images are followed by a user's message already.
        if self.dialect == Dialect::Mistral && history::result_images(results).is_empty() {
            messages::acknowledge(out)?;
        }
        Ok(())
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let Options { model, stream, cache, .. } = &self.options;
        let limit = match self.dialect {
            Dialect::OpenAi | Dialect::Groq => "max_completion_tokens",
            _ => "max_tokens",
        };
        let asks_usage = *stream && self.dialect != Dialect::Mistral;
        let asks_cache =
            *cache && self.dialect == Dialect::OpenRouter && model.contains("anthropic/");
        let mut settings = json!({
            "model": model,
            "stream": stream,
            "stream_options": asks_usage.then(|| json!({"include_usage": true})),
            "cache_control": asks_cache.then(|| json!({"type": "ephemeral"})),
            "temperature": plan.sampling.temperature,
            limit: plan.sampling.max_tokens,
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
                let (schema, strict) = schema::openai(format.schema(), self.dialect == Dialect::OpenAi);
                let format = json!({"name": format.name(), "schema": schema, "strict": strict});
                json!({"type": "json_schema", "json_schema": format})
            }),
        });
        json_patch::merge(&mut settings, &self.reasoning(plan));
        settings
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Chunks>::default()
    }
}

impl Chat {
    fn reasoning(&self, plan: &Plan<'_>) -> Value {
        let model = &self.options.model;
        let is_any = |names: &[&str]| names.iter().any(|name| model.contains(name));
        // In this protocol these refuse to reason beside tools, and from 5.6 they reason by default.
        let first = if plan.effort.is_some() { (5, 4) } else { (5, 6) };
        if self.dialect == Dialect::OpenAi
            && plan.has_tools
            && family::openai_reasons(model)
            && (first..(6, 0)).contains(&family::version(model))
        {
            return json!({"reasoning_effort": "none"});
        }
        let Some(effort) = plan.effort else { return json!({}) };
        let is_off = effort == Effort::Off;
        let level = match self.dialect {
            Dialect::DeepSeek if is_off => return json!({"thinking": {"type": "disabled"}}),
            Dialect::DeepSeek => {
                let level = match effort {
                    Effort::Minimal | Effort::Low => "low",
                    Effort::Medium | Effort::High => "high",
                    _ => "max",
                };
                return json!({"thinking": {"type": "enabled"}, "reasoning_effort": level});
            }
            Dialect::OpenRouter => {
                return json!({"reasoning": {"effort": family::effort_name(effort)}});
            }
            Dialect::Groq if is_any(&["llama", "kimi", "compound"]) => None,
            Dialect::Groq if is_any(&["qwen"]) => Some(if is_off { "none" } else { "default" }),
            Dialect::Mistral
                if is_any(&["-small", "-medium"]) && !is_any(&["magistral", "devstral"]) =>
            {
                Some(if is_off { "none" } else { "high" })
            }
            Dialect::Mistral => None,
            dialect => family::openai_effort(model, dialect == Dialect::OpenAi, effort),
        };
        json!({"reasoning_effort": level})
    }
}
