//! Anthropic Messages.

mod decode;
mod messages;
mod rules;

use amphi_core::provider::WireKey;
use amphi_core::{Effort, Message, OutputFormat, Request, Result, Role, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::{Abilities, Adapter, Layout, NativeFormat, Options, Plan, Turn, schema};
use crate::json::write;
use rules::{Rules, Thinking};

pub(crate) struct Anthropic {
    options: Options,
    rules: Rules,
}

impl Anthropic {
    pub fn new(options: Options) -> Self {
        Self { rules: Rules::of(&options), options }
    }

    fn cache_control(&self) -> Option<Value> {
        (self.options.cache && self.options.is_own).then(|| json!({"type": "ephemeral"}))
    }
}

impl Adapter for Anthropic {
    fn path(&self, base: &str) -> String {
        format!("{}/v1/messages", base.trim_end_matches("/v1"))
    }

    fn headers(&self) -> Vec<(&'static str, &'static str)> {
        let mut headers = vec![("anthropic-version", "2023-06-01")];
        if self.rules.binds_thinking {
            headers.push(("anthropic-beta", "thinking-binding-controls-2026-08-01"));
        }
        headers
    }

    fn layout(&self) -> Layout {
        Layout { system: Some(r#""system":"#), ..Layout::USUAL }
    }

    fn abilities(&self, request: &Request, issuer: &str) -> Result<Abilities> {
        let has_budget = self.rules.thinking == Thinking::Budget;
        let mut effort = request.effort;
        let mut uses_budget = has_budget && effort.is_some_and(|effort| effort > Effort::Off);
        if uses_budget && self.options.is_own && is_in_unsigned_turn(&request.messages, issuer) {
            (effort, uses_budget) = (None, false);
        }
        let format = request.output.as_ref().filter(|_| self.rules.has_format);
        let has_format = format.map(is_expressible).transpose()?.unwrap_or(false);
        Ok(Abilities {
            can_force: self.rules.can_force && !uses_budget,
            can_forbid: self.options.is_own,
            native_format: if has_format { NativeFormat::Always } else { NativeFormat::Never },
            reads_format: self.options.is_own,
            effort,
        })
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"name": name, "description": description, "input_schema": schema::loose(schema)})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, self.cache_control(), out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let max_tokens = plan.sampling.max_tokens.unwrap_or(self.rules.default_max_tokens);
        let (thinking, effort) = self.rules.reasoning(plan.effort, max_tokens);
        json!({
            "model": self.options.model,
            "stream": self.options.stream,
            "max_tokens": max_tokens,
            "temperature": plan.sampling.temperature,
            "cache_control": self.cache_control(),
            "thinking": thinking,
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

fn is_expressible(format: &OutputFormat) -> Result<bool> {
    let verdict = format.wire().get_or_encode(WireKey::new("anthropic can express it"), |out| {
        write(out, &schema::anthropic_strict(format.schema()).is_some())
    });
    Ok(*verdict? == *b"true")
}

/// Whether the conversation stands amid tool calls that no thinking of this provider led to, as
/// after a change of provider. Thinking with a budget cannot begin there.
fn is_in_unsigned_turn(messages: &[Message], issuer: &str) -> bool {
    let replies = messages.iter().rev().filter(|message| message.role() == Role::Assistant);
    let mut open = replies.take_while(|message| message.tool_calls().next().is_some()).peekable();
    let is_signed =
        |message| Turn { message, issuer, repeats_at: None }.own_data().next().is_some();
    open.peek().is_some() && !open.any(is_signed)
}
