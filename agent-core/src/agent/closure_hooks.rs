//! The builder's methods that make an extension of one closure.

use super::builder::Agent;
use super::definition::Definition;
use crate::engine::RunContext;
use crate::steps::Extension;
use crate::values::{
    MaybeSend, MaybeSync, Request, Response, Result, ToolCall, ToolOutput, maybe_sync,
};

type BeforeModel = maybe_sync!(Fn(&RunContext, &mut Request) -> Result<Option<Response>>);
type AfterModel = maybe_sync!(Fn(&RunContext, &mut Response) -> Result<()>);
type BeforeTool = maybe_sync!(Fn(&RunContext, &mut ToolCall) -> Result<Option<ToolOutput>>);
type AfterTool = maybe_sync!(Fn(&RunContext, &ToolCall, &mut Result<ToolOutput>) -> Result<()>);

/// An extension of one closure.
struct ClosureHook<F: ?Sized>(Box<F>);

macro_rules! closure_hook {
    ($closure:ty: $hook:ident($($arg:ident: $type:ty),*) -> $output:ty) => {
        impl Extension for ClosureHook<$closure> {
            fn name(&self) -> &str {
                "closure"
            }

            async fn $hook(&self, cx: &RunContext, $($arg: $type),*) -> Result<$output> {
                (self.0)(cx, $($arg),*)
            }
        }

        impl<A: Definition> Agent<A> {
            #[doc = concat!("Adds a closure as an extension's [`", stringify!($hook), "`](Extension::", stringify!($hook), ").")]
            pub fn $hook(
                self,
                hook: impl Fn(&RunContext, $($type),*) -> Result<$output> + MaybeSend + MaybeSync + 'static,
            ) -> Self {
                self.extension(ClosureHook::<$closure>(Box::new(hook)))
            }
        }
    };
}

closure_hook!(BeforeModel: before_model(request: &mut Request) -> Option<Response>);
closure_hook!(AfterModel: after_model(response: &mut Response) -> ());
closure_hook!(BeforeTool: before_tool(call: &mut ToolCall) -> Option<ToolOutput>);
closure_hook!(AfterTool: after_tool(call: &ToolCall, result: &mut Result<ToolOutput>) -> ());
