//! An agent as a tool, whose argument and result are judged as `#[tool]` judges them.

use super::param::ToolArg;
use super::probe::ToolReturn;
use crate::agent::{Agent, Definition};
use crate::steps::{Prepared, Tool, ToolContext};
use crate::values::{ToolSpec, schema};

impl<A: Definition> Agent<A> {
    /// Makes this agent a tool of another, with one argument: `input`. Its runs are part of the
    /// caller's. See [`Think::delegate`](crate::Think::delegate).
    pub fn into_tool(self, name: impl Into<String>, description: impl Into<String>) -> Tool
    where
        A::Argument: ToolArg + Into<A::Input>,
        A::Output: ToolReturn,
    {
        let input_schema = schema::holding("input", A::Argument::schema);
        let spec = ToolSpec::new(name.into(), description.into(), input_schema);
        let prepare = move |arguments: &mut serde_json::Value, cx: ToolContext| {
            let run = self.run(A::Argument::decode("input", &arguments["input"])?);
            let work =
                Box::pin(async move { cx.delegate(run).await.and_then(|output| output.encode()) });
            Ok(Prepared { needs_approval: false, work })
        };
        Tool::assemble(spec.name.clone().into(), move || spec.clone(), prepare)
            .with_policy(|policy| policy.resumable = true)
    }
}
