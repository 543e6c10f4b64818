//! Anthropic Messages.

mod decode;
mod messages;

use amphi_core::provider::WireKey;
use amphi_core::{Effort, Message, OutputFormat, Request, Result, Role, ToolChoice};
use serde_json::{Value, json};

use crate::decode::Decoder;
use crate::encode::{Adapter, Layout, Options, Plan, Turn, schema};
use crate::json::write;
use crate::profile::{Thinking, thinking_budget};

const LEAST_BUDGET: u32 = 1024;
/// The protocol demands a limit. This one is for a model whose own is not known.
const USUAL_MAX_TOKENS: u32 = 8192;

pub(crate) struct Anthropic {
    pub options: Options,
}

impl Anthropic {
    fn cache_control(&self) -> Option<Value> {
        let is_wanted = self.options.cache && !self.options.profile.omits("cache_control");
        is_wanted.then(|| json!({"type": "ephemeral"}))
    }

    /// The values of `thinking` and of `output_config.effort`.
    fn reasoning(&self, effort: Option<Effort>, max_tokens: u32) -> (Value, Option<&str>) {
        let profile = &self.options.profile;
        let level = match (profile.thinking, effort) {
            (Thinking::Budget, Some(effort)) => {
                // A quarter of the limit stays for the answer, where the least budget allows that.
                let budget = thinking_budget(effort).min(max_tokens / 4 * 3).max(LEAST_BUDGET);
                let thinks = effort > Effort::Off && budget < max_tokens;
                let enabled = json!({"type": "enabled", "budget_tokens": budget});
                return (if thinks { enabled } else { json!({"type": "disabled"}) }, None);
            }
            (_, Some(Effort::Off)) => {
                let name = Some(profile.name_of(Effort::Off)).filter(|name| *name != "none");
                return (json!({"type": name.unwrap_or("disabled")}), None);
            }
            (_, Some(effort)) => Some(profile.name_of(effort)),
            // It is their default, and is named only to carry `block_binding`.
            _ if profile.bound_thinking => None,
            _ => return (Value::Null, None),
        };
        // Compaction, hooks and think units rewrite the conversation, which must not end the run.
        let binding = json!({"prefix_mismatch_behavior": "drop_block"});
        let thinking = json!({
            "type": "adaptive",
            "display": level.map(|_| "summarized"),
            "block_binding": profile.bound_thinking.then_some(binding),
        });
        (thinking, level)
    }
}

impl Adapter for Anthropic {
    fn path(&self, base: &str) -> String {
        format!("{}/v1/messages", base.trim_end_matches("/v1"))
    }

    fn headers(&self) -> Vec<(&'static str, &'static str)> {
        let mut headers = vec![("anthropic-version", "2023-06-01")];
        if self.options.profile.bound_thinking {
            headers.push(("anthropic-beta", "thinking-binding-controls-2026-08-01"));
        }
        headers
    }

    fn layout(&self) -> Layout {
        Layout { system: Some(r#""system":"#), ..Layout::USUAL }
    }

    fn effort(&self, request: &Request, issuer: &str) -> Option<Effort> {
        let needs_signature =
            self.options.profile.thinking == Thinking::Budget && self.options.is_own;
        request.effort.filter(|effort| {
            !(needs_signature
                && *effort > Effort::Off
                && is_in_unsigned_turn(&request.messages, issuer))
        })
    }

    fn can_express(&self, format: &OutputFormat) -> Result<bool> {
        let verdict =
            format.wire().get_or_encode(WireKey::new("anthropic can express it"), |out| {
                write(out, &schema::anthropic_strict(format.schema()).is_some())
            });
        Ok(*verdict? == *b"true")
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"name": name, "description": description, "input_schema": schema::loose(schema)})
    }

    fn message(&self, turn: Turn<'_>, out: &mut Vec<u8>) -> Result<()> {
        messages::write_turn(turn, self.cache_control(), out)
    }

    fn settings(&self, plan: &Plan<'_>) -> Value {
        let max_tokens =
            plan.sampling.max_tokens.or(self.options.profile.output).unwrap_or(USUAL_MAX_TOKENS);
        let (thinking, effort) = self.reasoning(plan.effort, max_tokens);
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

/// Whether the conversation stands amid tool calls that no thinking of this provider led to, as
/// after a change of provider. Thinking with a budget cannot begin there.
fn is_in_unsigned_turn(messages: &[Message], issuer: &str) -> bool {
    let replies = messages.iter().rev().filter(|message| message.role() == Role::Assistant);
    let mut open = replies.take_while(|message| message.tool_calls().next().is_some()).peekable();
    let is_signed =
        |message| Turn { message, issuer, repeats_at: None }.own_data().next().is_some();
    open.peek().is_some() && !open.any(is_signed)
}
