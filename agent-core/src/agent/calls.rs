//! Typed calls of tools, for workflows.

use serde::Serialize;

use super::definition::{Definition, Flow, Steps};
use super::examiner::Demands;
use super::failure::FailedStep;
use crate::steps::{ActionHooks, run_calls};
use crate::values::{Answer, BoxFuture, Result, StepPath, ToolCall, ToolOutput, read_result};

/// The struct that `#[tool]` adds.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tool",
    note = "put `#[tool]` on the function"
)]
pub trait Named {
    /// The tool's name.
    const NAME: &'static str;
}

/// The arguments of a tool that returns `T`. `#[tool]` implements it for the struct that it adds.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a call of a tool that returns `{T}`",
    note = "a call is the tool's name with its arguments in braces, as in `add {{ left: 2, right: 3 }}`"
)]
pub trait Call<T>: Named + Serialize {}

/// A tool that the agent `A` has.
#[diagnostic::on_unimplemented(
    message = "`{A}` does not list the tool `{Self}`",
    label = "not one of this agent's tools",
    note = "list a function in `#[agent(tools(...))]`, and a `#[toolset]` in `#[agent(toolsets(field: Type))]`"
)]
pub trait ToolOf<A> {}

pub(super) fn encode<C: Named + Serialize>(call: &C) -> Result<ToolCall> {
    Ok(ToolCall {
        id: String::new(),
        name: C::NAME.to_owned(),
        arguments: serde_json::to_string(call)?,
    })
}

pub(super) fn decode<T: Answer>(tool: &str, output: &ToolOutput) -> Result<T> {
    read_result(output).map_err(|error| {
        error.with_context(format_args!("`{tool}` ran, but its result cannot be read back"))
    })
}

/// A call that the code made, with its position and its result.
pub(super) type Made = (ToolCall, StepPath, Result<ToolOutput>);

impl<A: Definition> Steps<A> {
    /// Runs calls that the code chose, together.
    pub(super) async fn make_calls(&mut self, calls: Vec<ToolCall>) -> Vec<Made> {
        let (scope, batch) = (self.scope.clone(), self.setup.batch(self.tools().clone(), 0, None));
        let mut results = vec![None; calls.len()];
        let hooks = (A::HAS_ACTION_HOOKS && self.handover.is_some())
            .then_some(self as &mut dyn ActionHooks);
        let paths =
            run_calls(&scope, &batch, (calls.clone(), Vec::new()), &mut results, hooks).await;
        let ended = paths.into_iter().zip(results.into_iter().flatten());
        calls.into_iter().zip(ended).map(|(call, (path, result))| (call, path, result)).collect()
    }

    /// Reads a call's result, or recovers its failure.
    pub(super) async fn settle<T: Answer>(
        &mut self,
        (call, step, result): Made,
        demands: Demands,
    ) -> Result<T> {
        match result {
            Ok(output) => {
                self.succeed();
                decode(&call.name, &output)
            }
            Err(error) => {
                Box::pin(self.recover(FailedStep {
                    step,
                    asked: call.arguments.clone(),
                    call: Some(call),
                    error,
                    demands,
                }))
                .await
            }
        }
    }
}

/// Calls that have run, and wait to be decoded or recovered.
pub struct Finished(pub(super) std::vec::IntoIter<Made>);

impl Finished {
    fn read<T: Answer>(&mut self) -> Result<T> {
        let (call, _, result) = self.0.next().expect("each call has a result");
        decode(&call.name, &result?)
    }

    async fn next<A: Definition, T: Answer>(&mut self, flow: &mut Flow<A>) -> Result<T> {
        flow.settle(self.0.next().expect("each call has a result"), Demands::default()).await
    }
}

/// Several calls for [`Flow::act_all`](crate::Flow::act_all): a `Vec` of one tool's calls, or a tuple of up to eight.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a list of calls of `{A}`'s tools",
    note = "give a `Vec` of one tool's calls, or a tuple of two to eight calls"
)]
pub trait Calls<A: Definition, T> {
    /// Like `T`, with a `Result` for each call.
    type Tried;
    #[doc(hidden)]
    fn read(finished: Finished) -> Self::Tried;
    #[doc(hidden)]
    fn encode(self) -> Result<Vec<ToolCall>>;
    #[doc(hidden)]
    fn settle(flow: &mut Flow<A>, finished: Finished) -> BoxFuture<'_, Result<T>>;
}

impl<A: Definition, C: Call<T> + ToolOf<A>, T: Answer> Calls<A, Vec<T>> for Vec<C> {
    type Tried = Vec<Result<T>>;

    fn read(mut finished: Finished) -> Self::Tried {
        (0..finished.0.len()).map(|_| finished.read()).collect()
    }

    fn encode(self) -> Result<Vec<ToolCall>> {
        self.iter().map(encode).collect()
    }

    fn settle(flow: &mut Flow<A>, mut finished: Finished) -> BoxFuture<'_, Result<Vec<T>>> {
        Box::pin(async move {
            let mut outputs = Vec::with_capacity(finished.0.len());
            while finished.0.len() > 0 {
                outputs.push(finished.next(flow).await?);
            }
            Ok(outputs)
        })
    }
}

macro_rules! tuples {
    ($last:ident $last_output:ident) => {};
    ($first:ident $first_output:ident, $($rest:ident $rest_output:ident),+) => {
        tuples!(@impl $first $first_output, $($rest $rest_output),+);
        tuples!($($rest $rest_output),+);
    };
    (@impl $($call:ident $output:ident),+) => {
        impl<A: Definition, $($call: Call<$output> + ToolOf<A>, $output: Answer),+> Calls<A, ($($output,)+)> for ($($call,)+)
        {
            type Tried = ($(Result<$output>,)+);

            fn read(mut finished: Finished) -> Self::Tried {
                ($(finished.read::<$output>(),)+)
            }

            #[allow(non_snake_case)]
            fn encode(self) -> Result<Vec<ToolCall>> {
                let ($($call,)+) = self;
                Ok(vec![$(encode(&$call)?),+])
            }

            fn settle(flow: &mut Flow<A>, mut finished: Finished) -> BoxFuture<'_, Result<($($output,)+)>> {
                Box::pin(async move { Ok(($(finished.next::<A, $output>(flow).await?,)+)) })
            }
        }
    };
}

tuples!(C1 T1, C2 T2, C3 T3, C4 T4, C5 T5, C6 T6, C7 T7, C8 T8);
