//! Calls of the provider's own tools that never got their results.

use std::collections::HashSet;

use amphi_core::{Part, Replay, Request, Role};
use serde_json::{Value, json};

use crate::encode::edit::edited;

/// The request without them, if it has any. A result comes in the next reply after a pause, or after
/// our own tools' results. If the run ended there, or another model answered, it never does, and
/// the call would get every later request rejected.
pub(super) fn without_abandoned(request: &Request) -> Option<Request> {
    let messages = &request.messages[..];
    let last = messages.iter().rposition(|message| message.role() != Role::Tool)?;
    let kept = |from| messages[from..].iter().flat_map(|it| it.parts()).filter_map(data);
    let answered = kept(0).filter_map(|block| block["tool_use_id"].as_str());
    let valid: HashSet<_> = answered.chain(kept(last).filter_map(call_id)).collect();
    edited(request, |part| match part {
        Part::Replay(Replay { issuer, data }) if !valid.contains(call_id(data)?) => {
            Some(Part::Replay(Replay { issuer: issuer.clone(), data: json!({}) }))
        }
        _ => None,
    })
}

fn data(part: &Part) -> Option<&Value> {
    match part {
        Part::Replay(replay) => Some(&replay.data),
        _ => None,
    }
}

fn call_id(block: &Value) -> Option<&str> {
    block["id"].as_str().filter(|_| block["type"] == "server_tool_use")
}
