//! What each generation of Claude accepts.

use amphi_core::Effort;
use serde_json::{Value, json};

use crate::encode::Options;
use crate::family::{self, Version};

const LEAST_BUDGET: u32 = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Thinking {
    Never,
    Budget,
    /// With the `type` that turns it off, if any does.
    Adaptive(Option<&'static str>),
}

pub(super) struct Rules {
    version: Version,
    pub thinking: Thinking,
    /// Whether signed thinking is rejected once anything before it has changed.
    pub binds_thinking: bool,
    pub can_force: bool,
    pub has_format: bool,
    pub default_max_tokens: u32,
}

impl Rules {
    pub fn of(options: &Options) -> Self {
        let model = &options.model;
        // Other servers follow the protocol as it was when they took it up.
        let version = if options.is_own { family::version(model) } else { (4, 0) };
        let is = |family| model.contains(family);
        let is_classic =
            !options.is_own || version < (5, 0) || is("opus") || is("sonnet") || is("haiku");
        let thinking = match version {
            _ if version < (3, 7) => Thinking::Never,
            _ if version < (4, 6) => Thinking::Budget,
            _ if version < (5, 5) && is_classic => Thinking::Adaptive(Some("disabled")),
            (5, 5) if is("haiku") => Thinking::Adaptive(Some("disabled")),
            (5, 5) if is("sonnet") => Thinking::Adaptive(Some("between_tools")),
            _ => Thinking::Adaptive(None),
        };
        let default_max_tokens = match version {
            _ if version < (3, 5) => 4096,
            _ if version < (3, 7) || !options.is_own => 8192,
            _ => 32_000,
        };
        Self {
            version,
            thinking,
            binds_thinking: version >= if is_classic { (5, 5) } else { (5, 1) },
            can_force: is_classic && version < (5, 5),
            has_format: version >= (4, 5),
            default_max_tokens,
        }
    }

    /// The values of `thinking` and of `output_config.effort`.
    pub fn reasoning(
        &self,
        effort: Option<Effort>,
        max_tokens: u32,
    ) -> (Value, Option<&'static str>) {
        let (kind, level) = match (self.thinking, effort) {
            (Thinking::Budget, Some(effort)) => {
                // A quarter of the limit stays for the answer, where the least budget allows that.
                let budget =
                    family::thinking_budget(effort).min(max_tokens / 4 * 3).max(LEAST_BUDGET);
                let thinks = effort > Effort::Off && budget < max_tokens;
                let enabled = json!({"type": "enabled", "budget_tokens": budget});
                return (if thinks { enabled } else { json!({"type": "disabled"}) }, None);
            }
            (Thinking::Adaptive(Some(off)), Some(Effort::Off)) => (off, None),
            (Thinking::Adaptive(_), Some(Effort::XHigh)) => {
                ("adaptive", Some(if self.version < (4, 7) { "max" } else { "xhigh" }))
            }
            (Thinking::Adaptive(_), Some(effort)) => {
                ("adaptive", Some(family::three_levels(effort)))
            }
            // It is their default, and is named only to carry `block_binding`.
            _ if self.binds_thinking => ("adaptive", None),
            _ => return (Value::Null, None),
        };
        // Compaction, hooks and think units rewrite the conversation, which must not end the run.
        let drops_stale = self.binds_thinking && kind != "disabled";
        let thinking = json!({
            "type": kind,
            "display": (level.is_some() && self.version >= (4, 7)).then_some("summarized"),
            "block_binding": drops_stale.then(|| json!({"prefix_mismatch_behavior": "drop_block"})),
        });
        (thinking, level)
    }
}
