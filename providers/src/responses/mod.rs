//! OpenAI Responses. Nothing is stored at the provider: each request holds the whole conversation.

mod decode;
mod messages;

use amphi_core::{Effort, Request, Result, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::{Abilities, Adapter, Layout, NativeFormat, Options, Plan, Turn, schema};
use crate::family;

pub(crate) struct Responses(pub Options);

impl Adapter for Responses {
    fn path(&self, base: &str) -> String {
        format!("{base}/responses")
    }

    fn layout(&self) -> Layout {
        Layout { system: Some(r#""instructions":"#), messages: r#""input":["#, ..Layout::USUAL }
    }

    fn abilities(&self, request: &Request, _: &str) -> Result<Abilities> {
        Ok(Abilities {
            can_force: true,
            can_forbid: self.0.is_own,
            native_format: NativeFormat::beside_tools(self.0.is_own),
            reads_format: self.0.is_own,
            effort: request.effort,
        })
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        let (parameters, strict) = schema::openai(schema, self.0.is_own);
        json!({"type": "function", "name": name, "description": description, "parameters": parameters, "strict": strict})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let Options { model, is_own, stream, .. } = &self.0;
        let effort = plan.effort.and_then(|effort| family::openai_effort(model, *is_own, effort));
        let shows_reasoning = effort.is_some() && plan.effort != Some(Effort::Off);
        let reasons = *is_own && family::openai_reasons(model);
        json!({
            "model": model,
            "stream": stream,
            "store": false,
            "include": reasons.then_some(["reasoning.encrypted_content"]),
            "reasoning": {"effort": effort, "summary": shows_reasoning.then_some("auto")},
            "temperature": plan.sampling.temperature,
            "max_output_tokens": plan.sampling.max_tokens,
            "tool_choice": match &plan.choice {
                ToolChoice::None => json!("none"),
                ToolChoice::Required => json!("required"),
                ToolChoice::Named(name) => json!({"type": "function", "name": name}),
                _ => Value::Null,
            },
            "text": {"format": plan.format.map(|format| {
                let (schema, strict) = schema::openai(format.schema(), *is_own);
                json!({"type": "json_schema", "name": format.name(), "schema": schema, "strict": strict})
            })},
        })
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<decode::Events>::default()
    }
}
