//! Keeping a history valid: every call is followed by exactly one result.

use super::error::{Error, ErrorKind, Result};
use super::message::{Message, Role};
use super::part::{Part, Replay, ToolCall, ToolResult};
use super::text::clip;
use super::tool_output::ToolOutput;

/// The failure of a call that never got a result.
pub(crate) fn interrupted() -> Error {
    let message = "the call was interrupted, and may or may not have taken effect";
    Error::new(ErrorKind::OutcomeUnknown, message)
}

/// Makes a history from elsewhere valid: the results of one reply are gathered in call order, and
/// calls without one are closed. A result that answers no call cannot be repaired.
pub(crate) fn repair(history: Vec<Message>) -> Result<Vec<Message>> {
    let mut repaired = Vec::with_capacity(history.len() + 8);
    for exchange in history.chunk_by(|_, next| next.role() == Role::Tool) {
        let (asking, answers) = exchange.split_at(usize::from(exchange[0].role() != Role::Tool));
        repaired.extend_from_slice(asking);
        let mut unused: Vec<_> = answers.iter().flat_map(Message::tool_results).collect();
        let calls = asking.iter().flat_map(Message::tool_calls);
        if let [whole] = answers
            && calls.clone().map(|call| &call.id).eq(unused.iter().map(|result| &result.call_id))
        {
            repaired.push(whole.clone());
            continue;
        }
        let results: Vec<_> = calls
            .map(|call| match unused.iter().position(|result| result.call_id == call.id) {
                Some(index) => unused.remove(index).clone(),
                None => ToolResult::new(call, Err(interrupted()), usize::MAX),
            })
            .map(Part::ToolResult)
            .collect();
        if let Some(ToolResult { call_id, .. }) = unused.first() {
            let why = format!("the history has a result for call `{call_id}`, but not that call");
            return Err(Error::new(ErrorKind::Config, why));
        }
        if !results.is_empty() {
            repaired.push(Message::new(Role::Tool, results));
        }
    }
    Ok(repaired)
}

/// A message that a provider rejected, in a form that any provider accepts. Its content stays in
/// an opaque part, which is stored and never sent.
pub(crate) fn set_aside(message: &Message) -> Message {
    const KEPT_BYTES: usize = 2000;
    let data = serde_json::to_value(message.parts()).unwrap_or_default();
    let original = Part::Replay(Replay { issuer: "amphi:rejected".into(), data });
    let shortened = |result: &ToolResult| {
        clip(&ToolOutput::Parts(result.content.clone()).to_string(), KEPT_BYTES).into_owned()
    };
    replace_content(message, "[A message that was rejected is left out here.]", shortened)
        .with(original)
}

/// A message that a hook rejected, without its content.
pub(crate) fn withhold(message: &Message) -> Message {
    const NOTICE: &str = "[A hook withheld this.]";
    replace_content(message, NOTICE, |_| NOTICE.into())
}

fn replace_content(
    message: &Message,
    text: &str,
    result: impl Fn(&ToolResult) -> String,
) -> Message {
    if message.role() != Role::Tool {
        let emptied =
            |call: &ToolCall| Part::ToolCall(ToolCall { arguments: "{}".into(), ..call.clone() });
        return message
            .with_parts([text.into()].into_iter().chain(message.tool_calls().map(emptied)));
    }
    message.with_parts(message.tool_results().map(|old| {
        Part::ToolResult(ToolResult { content: vec![result(old).into()], ..old.clone() })
    }))
}
