//! From what `#[tool]` declares to a `Tool`.

use std::sync::Arc;

use serde_json::Value;

use super::param::Arguments;
use crate::agent::Named;
use crate::steps::{Prepared, Tool, ToolContext};
use crate::values::platform::run_blocking;
use crate::values::text::doc_text;
use crate::values::{
    BoxFuture, MaybeSend, MaybeSync, Parameter, Parameters, Result, SchemaFn, ToolOutput, ToolSpec,
    interrupted, maybe_send, maybe_sync, schema,
};

/// The struct of a tool that is no method.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `#[tool]` function",
    note = "a method is not listed: it comes with its value, in `.tools(value)` or `#[agent(toolsets(field: Type))]`"
)]
pub trait Function: Named {
    fn tool() -> Tool;
}

/// What a tool's signature and doc comment say.
pub struct Declaration {
    pub name: &'static str,
    pub description: &'static str,
    pub snippet: Option<&'static str>,
    pub guidelines: &'static [&'static str],
    pub params: Vec<Parameter>,
    pub output: Option<SchemaFn>,
}

impl Declaration {
    pub fn tool(
        self,
        prepare: impl Fn(Arguments<'_>, ToolContext) -> Result<Prepared, String>
        + MaybeSend
        + MaybeSync
        + 'static,
    ) -> Tool {
        self.assemble(Box::new(prepare))
    }

    // Not generic, so that each of a crate's tools costs the compiler little.
    fn assemble(mut self, prepare: Box<Prepare>) -> Tool {
        let parameters = Arc::new(Parameters::new(std::mem::take(&mut self.params)));
        let (described, read) = (parameters.clone(), parameters.clone());
        let prepare = move |value: &mut Value, cx: ToolContext| {
            prepare(Arguments { value, text: cx.arguments_text(), parameters: &read }, cx.clone())
        };
        Tool::assemble(self.name.into(), Some(parameters), move || self.spec(&described), prepare)
    }

    fn spec(&self, parameters: &Parameters) -> ToolSpec {
        ToolSpec {
            provider_tool: None,
            loads_late: false,
            name: self.name.to_owned(),
            description: doc_text(&[self.description]),
            input_schema: parameters.schema(),
            output_schema: self.output.map(schema::for_output),
            snippet: self.snippet.map(|snippet| doc_text(&[snippet])),
            guidelines: self.guidelines.iter().map(|&guideline| doc_text(&[guideline])).collect(),
        }
    }
}

type Prepare = maybe_sync!(Fn(Arguments<'_>, ToolContext) -> Result<Prepared, String>);

/// Stands in for a tool that has a compile error, so that its uses give no further errors.
pub fn broken_tool() -> Tool {
    unreachable!("the crate did not compile")
}

pub fn on_worker_thread(
    cx: ToolContext,
    work: impl FnOnce() -> Result<ToolOutput> + MaybeSend + 'static,
) -> BoxFuture<'static, Result<ToolOutput>> {
    let work: Box<maybe_send!(FnOnce() -> Result<ToolOutput>)> = Box::new(work);
    // It may wait for a thread until after its call has been stopped.
    Box::pin(run_blocking(
        move || if cx.is_cancelled() { Err(interrupted()) } else { cx.surrounded(work) },
    ))
}

// The compiler shows the line of the bound to whoever breaks it.
#[rustfmt::skip]
pub fn boxed<'a, F: MaybeSend // drop that value before the `.await`, or use a `Send` type
    + Future + 'a>(future: F) -> BoxFuture<'a, F::Output> {
    Box::pin(future)
}
