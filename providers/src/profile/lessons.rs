//! Reading from a refusal which rule of a profile is wrong.

use amphi_core::{Effort, Error, ErrorKind};

use super::rules::Profile;

type Signs = &'static [&'static str];

/// Wordings that name their cure by themselves.
const KNOWN: &[(Signs, &str)] = &[
    (&["must alternate", "after role 'tool'", "must start with a user"], "alternate=yes"),
    (&["system role not supported", "developer instruction is not enabled"], "system=user"),
    (&["not allow prompt caching"], "omit=cache_control"),
    (&["property key"], "plain_names=yes"),
    (&["grammar is too large", "schema is too complex"], "native_output=no"),
    (&["citations cannot be", "citations are incompatible"], "native_output=no"),
    (&["container has expired", "container not found", "container_expired"], "omit=container"),
    (&["invalid schema for function", "invalid schema for response_format"], "strict=no"),
    (&["function tools with reasoning"], "tools=unless_reasoning default_reasoning=yes"),
    (&["missing a thought_signature"], "signed_calls=yes"),
    (
        &["defer_loading", "tool_reference", "tool reference", "tool_search", "namespace"],
        "deferred_tools=no",
    ),
    (NO_IMAGES, "images=no"),
];

const NO_IMAGES: Signs = &[
    "variant `image_url`",
    "support image",
    "support vision",
    "support multimodal",
    "not a multimodal",
    "not a vision",
    "image input is not",
    "image inputs are not",
    "images are not supported",
    "image_url is only supported",
    "image_url is not supported",
    "required for image input",
    "content must be a string",
];

/// Words for a field that is not taken, as against a value that is out of range.
const NOT_TAKEN: Signs = &[
    "unsupported",
    "not support",
    "n't support",
    "unknown",
    "unrecognized",
    "unrecognised",
    "unexpected",
    "not permitted",
    "not allowed",
    "not enabled",
    "not available",
    "unavailable",
    "extra_forbidden",
    "deprecated",
    "may only be",
    "must be verified",
];

/// A model's words for having to reason.
const MUST_REASON: Signs = &["is mandatory", "cannot be disabled", "only works in thinking mode"];

/// Optional fields, by the words that name them. One that is named beside another comes first:
/// "thinking does not support this tool_choice" is about the choice.
const FIELDS: &[(Signs, &str)] = &[
    (&["stream_options", "include_usage"], "omit=stream_options"),
    (&["reasoning.summary", "reasoning summar"], "omit=reasoning.summary"),
    (&["encrypted content", "encrypted_content", "'include'", "`include`"], "omit=include"),
    (&["cache_control"], "omit=cache_control"),
    (&["block_binding"], "omit=thinking.block_binding"),
    (&["display"], "omit=thinking.display"),
    (&["temperature"], "temperature=no"),
    (&["max_tokens"], "limit_field=max_completion_tokens"),
    (&["max_completion_tokens"], "limit_field=max_tokens"),
    (&["strict"], "strict=no"),
    (&["tool_choice", "tool choice", "toolchoice"], "forced_calls=no"),
    (&["tool_choice", "tool choice"], "forbid_calls=no"),
    (&["response_format", "json_schema", ".format", "mime type", "json mode"], "native_output=no"),
    (&["reasoning_content", "reasoning_details", "property 'reasoning'"], "reasoning_back=no"),
];

/// The rules that may cure `error`, the likeliest first. `effort` is the level that was sent.
pub(crate) fn lessons(error: &Error, profile: &Profile, effort: Option<Effort>) -> Vec<String> {
    // A chat template's complaint comes as a server's error.
    if !matches!(error.kind(), ErrorKind::BadRequest | ErrorKind::Server) {
        return Vec::new();
    }
    let said = error.message().to_lowercase();
    let shows = |signs: &[&str]| signs.iter().any(|sign| said.contains(sign));
    let is_not_taken = shows(NOT_TAKEN);
    let rows = KNOWN.iter().chain(FIELDS.iter().filter(|_| is_not_taken));
    let mut rules: Vec<_> = rows.filter(|row| shows(row.0)).map(|row| row.1.to_owned()).collect();
    rules.extend(output_limit(&said).map(|tokens| format!("output={tokens}")));
    match effort {
        Some(Effort::Off) if shows(MUST_REASON) => {
            rules.push(profile.efforts_rule(|level| level != Effort::Off));
        }
        Some(sent) if is_not_taken && shows(&["reasoning", "effort", "think"]) => {
            let mut words = said.split(|c: char| !c.is_alphanumeric());
            let is_about_level = words.any(|word| word == profile.name_of(sent));
            rules.push(profile.efforts_rule(|level| is_about_level && level != sent));
        }
        _ => {}
    }
    rules
}

/// The second number of "max_tokens: 128000 > 64000, which is the maximum".
fn output_limit(said: &str) -> Option<u32> {
    let (_, rest) = said.split_once("max_tokens: ")?.1.split_once(" > ")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok().filter(|tokens| *tokens > 0)
}
