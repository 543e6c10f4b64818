//! Providers' error bodies, as typed errors. The vendors borrow each other's forms, and gateways
//! pass them on, so one reading serves all.

use std::time::Duration;

use amphi_core::{Error, ErrorKind};
use serde_json::Value;

use crate::error::malformed_call;

const MOST_MESSAGE_BYTES: usize = 4000;
const MOST_EXCERPT_BYTES: usize = 300;

const OVERFLOW: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "request_too_large",
    "prompt_too_long",
    "prompt too long",
    "prompt is too long",
    "input too long",
    "input is too long",
    "too large to process",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "max_model_len",
    "exceeds the context",
    "exceeds the available context",
    "exceeds the maximum number of tokens",
    "exceeded model token limit",
    "exceed model maximum",
    "reduce the length of the messages",
    "range of input length",
    "`inputs` tokens + `max_new_tokens`",
    "`inputs` must have less than",
];
/// Servers that have no wording of the list above say one word from each of these.
const OVERFLOW_SUBJECTS: &[&str] = &[
    "context length",
    "context window",
    "context size",
    "context limit",
    "context_window",
    "maximum context",
    "input length",
    "input token",
    "prompt length",
    "prompt token",
    "prompt exceeds",
];
const OVERFLOW_VERBS: &[&str] =
    &["exceed", "overflow", "too long", "too large", "too many", "er than", "not enough"];
const QUOTA: &[&str] = &[
    "insufficient_quota",
    "exceeded_current_quota",
    "spend_limit",
    "spending limit",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "budget_exceeded",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "credit_balance_exhausted",
    "credit balance is too low",
    "specified api usage limits",
    "insufficient balance",
    "insufficient_balance",
    "insufficient credit",
    "out of credits",
    "all available credits",
    "key limit exceeded",
    "arrearage",
    // Gemini names the quota, and suggests a short delay even for one that lasts all day.
    "perday",
];
const POLICY: &[&str] = &[
    "content_filter",
    "content_policy",
    "policy_violation",
    "bio_policy",
    "cyber_policy",
    "content management policy",
    "content filtering policy",
    "usage policy",
    "data_inspection_failed",
    "moderation_blocked",
    "requires moderation",
    "was flagged",
];
/// The provider could not parse what its model wrote.
const MALFORMED_CALL: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "malformed_function_call",
    "tool call validation failed",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
    "xml syntax error",
];
/// What llama.cpp reports as its own failure, though the same request will always meet it.
const UNFIT: &[&str] = &["input is not supported", "jinja exception", "must alternate", "--jinja"];
const AUTH: &[&str] =
    &["api_key_invalid", "invalid_api_key", "authentication_error", "permission_error"];
const RATE: &[&str] = &[
    "throttl",
    "rate_limit",
    "rate limit",
    "ratelimit",
    "resource_exhausted",
    "too_many_requests",
];
const INVALID: &[&str] = &[
    "invalid_",
    "validationexception",
    "not_found",
    "data_residency_mismatch",
    "image_too_",
    "image_parse_error",
    "image_file",
    "image_media_type",
    "failed_to_download_image",
];

/// The error of a reply whose status is not a success.
pub(crate) fn rejection(status: u16, body: &[u8]) -> Error {
    classify(Some(status), body).with_context(format_args!("HTTP {status}")).with_status(status)
}

/// The error of an event inside a successful reply.
pub(crate) fn stream_error(event: &str) -> Error {
    classify(None, event.as_bytes())
}

fn classify(status: Option<u16>, body: &[u8]) -> Error {
    let root: Value = serde_json::from_slice(body).unwrap_or_default();
    let root = root.get(0).unwrap_or(&root);
    let error = root.get("error").filter(|error| error.is_object()).unwrap_or(root);
    let said = [&error["message"], &error["Message"], &error["error"], &error["detail"], error];
    let mut message = match said.into_iter().find_map(Value::as_str) {
        Some(said) if !said.is_empty() => said.to_owned(),
        _ if status == Some(401) && body.trim_ascii().is_empty() => {
            "the key is missing or wrong".into()
        }
        _ => excerpt(body),
    };
    // OpenRouter's own message says only that another provider failed.
    if let Some(cause) = error["metadata"]["raw"].as_str() {
        message = format!("{message}: {cause}");
    }
    if let Some(field) = error["param"].as_str().filter(|field| !message.contains(field)) {
        message = format!("{message} (`{field}`)");
    }
    let cut = |text: &str| text[..text.floor_char_boundary(MOST_MESSAGE_BYTES)].to_owned();
    message = cut(&message);

    let labels = ["type", "code", "status", "details"].map(|field| error[field].to_string());
    let signs = format!("{message} {}", labels.join(" ")).to_lowercase();
    let shows = |any: &[&str]| any.iter().any(|sign| signs.contains(sign));
    let inner_status = ["status_code", "code"].into_iter().find_map(|field| error[field].as_u64());
    let kind = match status.map(u64::from).or(inner_status) {
        // First, since it quotes the model, which may have written any of the other signs.
        _ if shows(MALFORMED_CALL) => {
            let written = error["failed_generation"].as_str().filter(|text| !text.is_empty());
            let written = written.map(|text| format!(". It wrote: {text}")).unwrap_or_default();
            return malformed_call(cut(&(message + &written)));
        }
        Some(402) => ErrorKind::Quota,
        _ if shows(QUOTA) => ErrorKind::Quota,
        Some(429) => ErrorKind::RateLimit,
        Some(413) => ErrorKind::ContextOverflow,
        _ if shows(OVERFLOW) => ErrorKind::ContextOverflow,
        _ if shows(OVERFLOW_SUBJECTS) && shows(OVERFLOW_VERBS) && !shows(RATE) => {
            ErrorKind::ContextOverflow
        }
        _ if shows(POLICY) => ErrorKind::Refusal,
        _ if shows(UNFIT) => ErrorKind::BadRequest,
        Some(401 | 403 | 407) => ErrorKind::Auth,
        Some(408) => ErrorKind::Transport,
        Some(409 | 424 | 500..600) => ErrorKind::Server,
        _ if shows(AUTH) => ErrorKind::Auth,
        Some(400..500) => ErrorKind::BadRequest,
        _ if shows(RATE) => ErrorKind::RateLimit,
        _ if shows(INVALID) => ErrorKind::BadRequest,
        _ => ErrorKind::Server,
    };

    let delay = error["details"].as_array().into_iter().flatten().find_map(|detail| {
        let seconds = detail["retryDelay"].as_str()?.strip_suffix('s')?;
        Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
    });
    delay.into_iter().fold(Error::new(kind, message), Error::with_retry_after)
}

/// The start of a body that is no JSON error, such as a proxy's page, on one line.
pub(crate) fn excerpt(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(&body[..body.len().min(MOST_EXCERPT_BYTES)]);
    let words: Vec<_> =
        text.split(|c: char| c == ' ' || c.is_control()).filter(|w| !w.is_empty()).collect();
    if words.is_empty() { "no message".into() } else { words.join(" ") }
}
