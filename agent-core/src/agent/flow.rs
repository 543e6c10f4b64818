//! The primitives that only a workflow has.

use super::calls::{Call, Calls, Finished, ToolOf, decode, encode};
use super::definition::{Definition, Flow, Handover, HasAgent, Think};
use super::fallback::agent_body;
use super::steps::Prompt;
use crate::engine::{OnExit, abandonable};
use crate::values::{
    Answer, BoxFuture, InferredAnswer, Message, Result, ToolCall, ToolOutput, Trigger,
};

// These box their futures because a broken bound on an `async fn` is reported three times.
impl<A: Definition> Flow<A> {
    /// Calls one of the agent's tools, as in `flow.act(add { left: 2, right: 3 })`.
    // This and `llm` only forward, so that their arguments can borrow the flow, as `flow.input()` does.
    pub fn act<C: Call<T> + ToolOf<A>, T: Answer>(&mut self, call: C) -> BoxFuture<'_, Result<T>> {
        self.steps.act(call)
    }

    /// Asks the model once. See [`Steps::llm`](crate::Steps::llm).
    pub fn llm<T: InferredAnswer>(
        &mut self,
        prompt: impl Into<Prompt>,
    ) -> BoxFuture<'_, Result<T>> {
        self.steps.llm(prompt)
    }

    /// Makes several calls at once, and gives their results in order. All of them run before any
    /// failure is recovered or returned.
    pub fn act_all<C: Calls<A, T>, T: 'static>(&mut self, calls: C) -> BoxFuture<'_, Result<T>> {
        let (calls, settle) = (calls.encode(), C::settle as fn(_, _) -> _);
        Box::pin(async move {
            let made = self.make_calls(calls?).await;
            // Recovering another call first could lead to a takeover, which would work around this.
            let mut errors = made.iter().filter_map(|(.., result)| result.as_ref().err());
            if let Some(error) = errors.find(|error| !error.kind().is_recoverable()) {
                return Err(error.clone());
            }
            settle(self, Finished(made.into_iter())).await
        })
    }

    /// Like [`act`](Self::act), but a failure is the workflow's to handle, and is never recovered.
    pub fn try_act<C: Call<T> + ToolOf<A>, T: Answer>(
        &mut self,
        call: C,
    ) -> BoxFuture<'_, Result<T>> {
        let (name, call) = (C::NAME, encode(&call));
        Box::pin(async move { decode(name, &self.call(call?).await?) })
    }

    /// Like [`act_all`](Self::act_all), with a `Result` for each call. No failure is recovered.
    pub fn try_act_all<C: Calls<A, T>, T>(&mut self, calls: C) -> BoxFuture<'_, Result<C::Tried>>
    where
        C::Tried: 'static,
    {
        let (calls, read) = (calls.encode(), C::read as fn(_) -> _);
        Box::pin(async move {
            let made = self.make_calls(calls?).await;
            made.iter().find(|(.., result)| result.is_ok()).inspect(|_| self.succeed());
            Ok(read(Finished(made.into_iter())))
        })
    }

    /// Makes a call that is known only at run time, such as one from
    /// [`select_tools`](crate::Steps::select_tools). Its failure is never recovered.
    pub async fn call(&mut self, call: ToolCall) -> Result<ToolOutput> {
        let (.., result) = self.make_calls(vec![call]).await.remove(0);
        result.inspect(|_| self.succeed())
    }

    /// Runs `on_agent` on `goal` with a fresh record, and gives its result.
    pub fn enter_agent(&mut self, goal: impl Into<Message>) -> BoxFuture<'_, Result<A::Output>>
    where
        A: HasAgent,
    {
        let goal = goal.into();
        Box::pin(async move {
            let at = self.scope.child();
            at.proceed().await;
            at.fire(Trigger::EnterAgent);
            let entered = OnExit { at: &at, trigger: Trigger::Return };
            let mut cx = Think::nested(&self.steps, at.clone(), goal.clone(), None);
            let output = abandonable(&at, Box::pin(agent_body(&mut cx))).await;
            entered.leave_by(Trigger::Return);
            let output = output?;
            self.log(|| {
                format!(
                    "Had an agent work on {:?}: {}",
                    goal.text(),
                    A::answer_text(&output).unwrap_or_default()
                )
            });
            Ok(output)
        })
    }

    /// Ends the workflow, and lets `on_agent` finish the run. The agent is told `goal` and what is
    /// already done. Nothing after this call runs.
    pub fn hand_over(&mut self, goal: impl Into<String>) -> BoxFuture<'_, Result<A::Output>>
    where
        A: HasAgent,
    {
        let goal = goal.into();
        Box::pin(async move {
            self.scope.proceed().await;
            self.scope.fire(Trigger::HandOver);
            self.leave(Handover::Chosen(goal)).await
        })
    }

    /// The messages before this run's input, from its session or [`Run::history`](crate::Run::history).
    pub fn history(&self) -> &[Message] {
        &self.history
    }
}
