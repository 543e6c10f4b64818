//! A workflow's own terms for the recovery of one step.

use std::marker::PhantomData;
use std::sync::Arc;

use serde_json::Value;

use super::calls::{Call, ToolOf, encode};
use super::definition::{Definition, Flow, Steps};
use super::examiner::Demands;
use super::steps::Prompt;
use crate::engine::RunContext;
use crate::values::{Answer, BoxFuture, Error, MaybeSend, MaybeSync, Result};

/// One step of a workflow, with terms for a value that stands in for its result. They do not apply
/// to a result that the step gives by itself.
///
/// ```
/// # extern crate amphi_core as amphi; use amphi::prelude::*;
/// # /// Look up a total, in cents.
/// # #[tool(read_only)] fn total(order: &str) -> u32 { order.len() as u32 }
/// # struct Shop;
/// # #[agent(tools(total))] impl Shop {
/// # async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<u32> {
/// let is_sane = async |cents: u32, _| if cents < 100_000 { Ok(()) } else { Err("that is too much") };
/// flow.recovering().check(is_sane).act(total { order: "A-42".into() }).await
/// # } }
/// ```
#[must_use = "it does nothing until `act` or `llm` is called"]
pub struct Recovering<'a, A: Definition, T> {
    steps: &'a mut Steps<A>,
    demands: Demands,
    value: PhantomData<fn(T)>,
}

impl<A: Definition> Flow<A> {
    /// Begins a step whose recovery has terms of its own.
    pub fn recovering<T>(&mut self) -> Recovering<'_, A, T> {
        Recovering { steps: &mut self.steps, demands: Demands::default(), value: PhantomData }
    }
}

impl<'a, A: Definition, T: Answer> Recovering<'a, A, T> {
    /// Demands that a recovered value pass `check` as well. Its error goes back to the model.
    pub fn check<F, E>(
        mut self,
        check: impl Fn(T, RunContext) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), E>> + MaybeSend + 'static,
        E: std::fmt::Display,
    {
        self.demands.checks.push(Arc::new(move |value: &Value, run| {
            let checking = T::decode(value).map(|value| check(value, run));
            Box::pin(async {
                checking.map_err(Error::other)?.await.map_err(|why| Error::other(why.to_string()))
            })
        }));
        self
    }

    /// Lets the model compute or judge the value, which then needs no evidence.
    pub fn may_judge(mut self) -> Self {
        self.demands.may_judge = true;
        self
    }

    /// Calls one of the agent's tools, as [`Flow::act`] does.
    pub fn act<C: Call<T> + ToolOf<A>>(self, call: C) -> BoxFuture<'a, Result<T>> {
        self.steps.act_with(encode(&call), self.demands)
    }

    /// Asks the model once, as [`Flow::llm`] does. Its value may always be judged.
    pub fn llm(self, prompt: impl Into<Prompt>) -> BoxFuture<'a, Result<T>> {
        self.steps.llm_with(prompt.into(), self.demands)
    }
}
