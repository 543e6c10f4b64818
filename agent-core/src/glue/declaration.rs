//! From what `#[tool]` declares to a `Tool`.

use std::sync::Arc;

use serde_json::Value;

use super::param::{Arguments, Described};
use crate::agent::Named;
use crate::steps::{IntoTools, Prepared, Tool, ToolContext, ToolSet};
use crate::values::platform::run_blocking;
use crate::values::{
    BoxFuture, MaybeSend, MaybeSync, Result, SchemaFn, ToolOutput, ToolSpec, interrupted,
    maybe_send, maybe_sync, schema,
};

/// The struct of a tool that is no method.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `#[tool]` function",
    note = "a method tool comes with its `#[agent]` or `#[toolset]` value, and is not listed"
)]
pub trait Function: Named {
    fn tool() -> Tool;
}

/// A type whose impl has `#[toolset]`.
pub trait Toolset: MaybeSend + MaybeSync + Sized + 'static {
    fn tools(this: &Arc<Self>) -> ToolSet;
}

#[diagnostic::do_not_recommend]
impl<T: Toolset> IntoTools for T {
    fn into_tools(self) -> ToolSet {
        Arc::new(self).into_tools()
    }
}

impl<T: Toolset> IntoTools for Arc<T> {
    fn into_tools(self) -> ToolSet {
        T::tools(&self)
    }
}

/// What a tool's signature and doc comment say.
pub struct Declaration {
    pub name: &'static str,
    pub description: &'static str,
    pub snippet: Option<&'static str>,
    pub guidelines: &'static [&'static str],
    pub params: Vec<Described>,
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
    fn assemble(self, prepare: Box<Prepare>) -> Tool {
        let prepare = move |arguments: &mut Value, cx| prepare(Arguments(arguments), cx);
        Tool::assemble(self.name.into(), move || self.spec(), prepare)
    }

    fn spec(&self) -> ToolSpec {
        let input_schema = schema::for_input(|generator| {
            schema::object(self.params.iter().map(|param| param.property(generator)))
        });
        ToolSpec {
            name: self.name.to_owned(),
            description: self.description.trim().to_owned(),
            input_schema,
            output_schema: self.output.map(schema::for_output),
            snippet: self.snippet.map(str::to_owned),
            guidelines: self.guidelines.iter().map(|&guideline| guideline.to_owned()).collect(),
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
    Box::pin(run_blocking(move || if cx.is_cancelled() { Err(interrupted()) } else { work() }))
}

// The compiler shows the line of the bound to whoever breaks it.
#[rustfmt::skip]
pub fn boxed<'a, F: MaybeSend // drop that value before the `.await`, or use a `Send` type
    + Future + 'a>(future: F) -> BoxFuture<'a, F::Output> {
    Box::pin(future)
}

/// Joins the pieces of a doc comment, some of which may be whole files.
pub fn doc_text(pieces: &[&str]) -> String {
    let text = pieces
        .iter()
        .map(|piece| piece.trim_start_matches('\u{feff}'))
        .collect::<Vec<_>>()
        .join("\n");
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n").trim().to_owned()
}
