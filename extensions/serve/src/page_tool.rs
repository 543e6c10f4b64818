//! Tools that run in the client. The run waits for one as for an approval, whose value is the result.

use amphi_core::{ApprovalRequest, Error, Question, Resolution, Result, Tool, ToolContext};
use serde_json::{Value, json};

const MARK: &str = "amphi:page_tool";

/// A tool that runs in the page. The run waits until the client posts its result, which is only as
/// trustworthy as anything else that a user writes.
///
/// # Errors
/// As [`Tool::new`].
pub fn page_tool(
    name: impl Into<String>,
    description: impl Into<String>,
    input_schema: Value,
) -> Result<Tool> {
    let ask_page = async |_, cx: ToolContext| {
        let value = cx.request_approval(Question::with_data("it runs in the page", MARK)).await?;
        let result =
            value.and_then(|value| serde_json::from_value::<Result<Value, String>>(value).ok());
        let why = "the agent's own approver answered in place of the page: use `always_suspend`";
        result.ok_or_else(|| Error::other(why))?.map_err(Error::other)
    };
    Tool::new(name, description, input_schema, ask_page).map(Tool::idempotent)
}

pub(crate) fn is_for_page(request: &ApprovalRequest) -> bool {
    request.question.data == MARK
}

pub(crate) fn resolution(result: &Result<Value, String>) -> Resolution {
    Resolution::Approve(Some(json!(result)))
}
