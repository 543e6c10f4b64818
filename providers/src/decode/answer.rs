//! What of a finished reply is its answer, and whether it is one at all.

use amphi_core::text::clip;
use amphi_core::{Error, Finish, Part, Result};

use super::asked::Asked;
use super::written_calls;
use crate::error::malformed_call;

/// How much of a call that was left in the text is quoted back to the model.
const MOST_QUOTED_BYTES: usize = 2000;

/// Fails if a reply without calls was meant to have one.
pub(super) fn check_answer(text: &str, finish: Finish, asked: &Asked) -> Result<()> {
    let is_wanted = || asked.output.as_ref().is_some_and(|format| format.parse(text).is_ok());
    let may_call = asked.tool_names().next().is_some();
    if may_call && written_calls::is_only_calls(text, asked.tool_names()) && !is_wanted() {
        return Err(left_in_text(text));
    }
    if may_call && finish == Finish::ToolCalls {
        return Err(malformed_call("the reply ended in order to call a tool, but has no call"));
    }
    Ok(())
}

pub(super) fn left_in_text(text: &str) -> Error {
    let text = clip(text.trim(), MOST_QUOTED_BYTES);
    malformed_call(format_args!("it was written as text, and not made as a tool call: {text}"))
}

/// Makes the first call of the response tool the reply's only text. Beside real calls it is
/// dropped: the model wrote it without their results.
pub(super) fn take_answer(parts: &mut Vec<Part>, name: &str) {
    let calls = || parts.iter().filter(|part| matches!(part, Part::ToolCall(_)));
    let is_answer = |part: &Part| matches!(part, Part::ToolCall(call) if call.name == name);
    let is_final = calls().next().is_some() && calls().all(is_answer);
    let mut is_wanted = is_final;
    parts.retain_mut(|part| match part {
        Part::ToolCall(call) if call.name == name => {
            let arguments = std::mem::take(&mut call.arguments);
            *part = Part::Text(if arguments.is_empty() { "{}".into() } else { arguments });
            std::mem::take(&mut is_wanted)
        }
        Part::Text(_) => !is_final,
        _ => true,
    });
}
