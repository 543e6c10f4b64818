//! How Claude is asked to think, in Messages and in Converse alike.

use amphi_core::{Effort, Message, Request, Role};
use serde_json::{Value, json};

use super::history::Turn;
use super::options::Options;
use crate::profile::{Profile, Thinking, thinking_budget};

const LEAST_BUDGET: u32 = 1024;
/// The protocol demands a limit. This one is for a model whose own is not known.
pub(crate) const USUAL_MAX_TOKENS: u32 = 8192;
/// The beta that `block_binding` belongs to.
pub(crate) const BINDING_BETA: &str = "thinking-binding-controls-2026-08-01";

/// The request's effort, unless the conversation rules thinking out.
pub(crate) fn effort(options: &Options, request: &Request, issuer: &str) -> Option<Effort> {
    let needs_signature = options.profile.thinking == Thinking::Budget && options.is_own;
    request.effort.filter(|effort| {
        !(needs_signature
            && *effort > Effort::Off
            && is_in_unsigned_turn(&request.messages, issuer))
    })
}

/// The values of `thinking` and of `output_config.effort`.
pub(crate) fn reasoning(
    profile: &Profile,
    effort: Option<Effort>,
    max_tokens: u32,
) -> (Value, Option<&str>) {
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

/// Whether the conversation stands amid tool calls that no thinking of this provider led to, as
/// after a change of provider. Thinking with a budget cannot begin there.
fn is_in_unsigned_turn(messages: &[Message], issuer: &str) -> bool {
    let replies = messages.iter().rev().filter(|message| message.role() == Role::Assistant);
    let mut open = replies.take_while(|message| message.tool_calls().next().is_some()).peekable();
    let is_thinking = |kept: &Value| {
        kept["type"].as_str().is_some_and(|it| it.ends_with("thinking"))
            || kept.get("reasoningContent").is_some()
    };
    let is_signed = |message| Turn::new(message, issuer).own_data().any(is_thinking);
    open.peek().is_some() && !open.any(is_signed)
}
