//! An agent as a tool, whose argument and result are judged as `#[tool]` judges them.

use std::sync::Arc;

use super::param::{Arguments, ToolArg, param};
use super::probe::ToolReturn;
use crate::agent::{Agent, Definition};
use crate::steps::{Prepared, Tool, ToolContext};
use crate::values::{Parameter, Parameters, ToolSpec};

impl<A: Definition> Agent<A> {
    /// Makes this agent a tool of another, with one argument: `input`. Its runs are part of the
    /// caller's. See [`Think::delegate`](crate::Think::delegate).
    pub fn into_tool(self, name: impl Into<String>, description: impl Into<String>) -> Tool
    where
        A::Argument: ToolArg + Into<A::Input>,
        A::Output: ToolReturn,
    {
        let input = param::<A::Argument>("input", "");
        let parameters =
            Arc::new(Parameters::new(vec![Parameter { is_required: true, ..input.described() }]));
        let (spec, read) = (
            ToolSpec::new(name.into(), description.into(), parameters.schema()),
            parameters.clone(),
        );
        let prepare = move |value: &mut serde_json::Value, cx: ToolContext| {
            let run = self.run(
                Arguments { value, text: cx.arguments_text(), parameters: &read }.take(&input)?,
            );
            let work =
                Box::pin(async move { cx.delegate(run).await.and_then(|output| output.encode()) });
            Ok(Prepared { needs_approval: false, work })
        };
        Tool::assemble(spec.name.clone().into(), Some(parameters), move || spec.clone(), prepare)
            .with_policy(|policy| policy.resumable = true)
    }
}
