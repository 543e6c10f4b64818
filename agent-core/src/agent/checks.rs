//! The builder's methods for guardrails and validators.

use std::any::TypeId;
use std::sync::Arc;

use super::builder::Agent;
use super::definition::Definition;
use crate::conversation::Validator;
use crate::engine::{Check, Pieces, RunContext, Screening};
use crate::values::platform::AsyncCall;
use crate::values::{Answer, Decision, MaybeSync, Message, Result};

impl<A: Definition> Agent<A> {
    /// Screens each run's input, and each message that is sent to a run, before anything stores,
    /// streams or sends it. Nested agents inherit it. Each call runs a clone of the closure.
    ///
    /// ```
    /// # use amphi_core::{Agent, Screening};
    /// # fn example(agent: Agent) -> Agent {
    /// agent.input_guardrail(async |_cx, message| match message.text().contains("password") {
    ///     true => Ok(Screening::Block("Please do not send passwords.".into())),
    ///     false => Ok(Screening::Pass),
    /// })
    /// # }
    /// ```
    pub fn input_guardrail<F>(self, check: F) -> Self
    where
        F: AsyncFn(&RunContext, &Message) -> Result<Screening>,
        F: for<'a, 'b> AsyncCall<(&'a RunContext, &'b Message), Result<Screening>>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        let check: Arc<Check> = Arc::new(move |run, message| {
            let check = check.clone();
            Box::pin(async move { check.start((run, message)).await })
        });
        self.set(|config| Arc::make_mut(&mut config.rules).guardrails.input.push(check))
    }

    /// Screens the whole text of each reply, and the run's answer, before anything stores or streams
    /// it. Nested agents inherit it.
    pub fn output_guardrail<F>(self, check: F) -> Self
    where
        F: AsyncFn(&RunContext, &str) -> Result<Screening>,
        F: for<'a, 'b> AsyncCall<(&'a RunContext, &'b str), Result<Screening>>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        self.streaming_guardrail(Pieces::Whole, check)
    }

    /// Like [`output_guardrail`](Self::output_guardrail), for a check that can judge a reply in
    /// pieces. Each piece streams as soon as it has passed.
    pub fn streaming_guardrail<F>(self, pieces: Pieces, check: F) -> Self
    where
        F: AsyncFn(&RunContext, &str) -> Result<Screening>,
        F: for<'a, 'b> AsyncCall<(&'a RunContext, &'b str), Result<Screening>>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        let check: Arc<Check> = Arc::new(move |run, message| {
            let check = check.clone();
            Box::pin(async move { check.start((run, &*message.text())).await })
        });
        self.set(|config| {
            let guardrails = &mut Arc::make_mut(&mut config.rules).guardrails;
            guardrails.output.push(check);
            guardrails.pieces = guardrails.pieces.max(pieces);
        })
    }

    /// Checks each answer of the type `T`: a run's, a think unit's or that of `flow.llm`. A denial
    /// goes back to the model with its reason, up to [`output_retries`](Self::output_retries) times.
    ///
    /// ```
    /// # use amphi_core::{Agent, Decision};
    /// # fn example(agent: Agent) -> Agent {
    /// agent.validator(async |_cx, cents: &u64| {
    ///     Ok(if *cents <= 5000 { Decision::approve() } else { Decision::deny("the most is 5000") })
    /// })
    /// # }
    /// ```
    pub fn validator<T: Answer + MaybeSync, F>(self, check: F) -> Self
    where
        F: AsyncFn(&RunContext, &T) -> Result<Decision>,
        F: for<'a, 'b> AsyncCall<(&'a RunContext, &'b T), Result<Decision>>,
        F: Clone + MaybeSync + 'static, // put what it captures in an `Arc`
    {
        let validator = Validator {
            answer_type: TypeId::of::<T>(),
            check: Box::new(move |run, answer| {
                let check = check.clone();
                let answer: &T = answer.downcast_ref().expect("a validator is picked by its type");
                Box::pin(async move { check.start((run, answer)).await })
            }),
        };
        self.set(|config| config.validators.push(Arc::new(validator)))
    }
}
