//! Finish reasons. Gateways pass on the words of the model's own vendor, so one list serves all.

/// What a finish reason means.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The reply goes on.
    None,
    Stop,
    Calls,
    Length,
    Paused,
    Refusal,
    MalformedCall,
    /// Any reason that is not known, since the reply may have been stopped anywhere.
    Failure,
}

const LENGTH: &[&str] = &["length", "max_token", "max_output", "token_limit", "context_window"];
const REFUSAL: &[&str] = &[
    "filter",
    "refus",
    "safety",
    "sensitive",
    "guardrail",
    "moderation",
    "recitation",
    "prohibited",
    "block",
    "armor",
];

impl Ending {
    pub fn of(reason: &str) -> Self {
        if reason.is_empty() {
            return Self::None;
        }
        let reason = reason.to_ascii_lowercase();
        let shows = |signs: &[&str]| signs.iter().any(|sign| reason.contains(sign));
        match &*reason {
            "null" | "finish_reason_unspecified" => Self::None,
            "stop" | "end_turn" | "stop_sequence" | "eos" | "eos_token" | "end" | "complete"
            | "completed" => Self::Stop,
            "tool_calls" | "tool_call" | "tool_use" | "function_call" => Self::Calls,
            "malformed_function_call"
            | "unexpected_tool_call"
            | "malformed_tool_use"
            | "tool_use_failed" => Self::MalformedCall,
            "pause_turn" => Self::Paused,
            "continuation" => Self::Length,
            "spii" | "language" | "escalation" | "pup_limited_disabled" => Self::Refusal,
            _ if shows(LENGTH) => Self::Length,
            _ if shows(REFUSAL) => Self::Refusal,
            _ => Self::Failure,
        }
    }
}
