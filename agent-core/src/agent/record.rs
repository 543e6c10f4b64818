//! What a body can read of its run, and record.

use std::fmt::Write;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::definition::{Definition, Record, Round};
use crate::engine::{RunContext, Scope};
use crate::steps::{ToolSet, from_now, record, wait_for_signal, wait_for_time};
use crate::values::{BoxFuture, InferredAnswer, MaybeSend, Message, Result};

impl<A: Definition> Record<A> {
    /// The run's input.
    pub fn input(&self) -> &A::Input {
        &self.input
    }

    /// What this agent is asked to do: the input, the goal given to `enter_agent`, or the brief of
    /// a recovery or a takeover.
    pub fn goal(&self) -> String {
        self.goal.text().into_owned()
    }

    /// The run's tools.
    pub fn tools(&self) -> &ToolSet {
        &self.setup.tools
    }

    /// The cycles of this record's think units so far.
    pub fn rounds(&self) -> &[Round] {
        &self.rounds
    }

    /// The run's id, usage and typed data.
    pub fn run(&self) -> &RunContext {
        &self.scope.run
    }

    /// Runs `work` as a step, so that a resumed run gets the same value. Use it for the time,
    /// random numbers, and anything else changeable that a body branches on. It may run again if
    /// the process dies before its value is stored, so side effects belong in tools.
    // It boxes its future because a broken bound on an `async fn` is reported three times.
    pub fn record<'a, T, F>(
        &'a mut self,
        label: &'a str,
        work: impl FnOnce() -> F + MaybeSend + 'a,
    ) -> BoxFuture<'a, Result<T>>
    where
        T: Serialize + DeserializeOwned + MaybeSend,
        F: Future<Output = Result<T>> + MaybeSend, // write `async || Ok(value)`
    {
        Box::pin(async move { record(&self.scope.child(), label, async { work().await }).await })
    }

    /// Waits for `duration`. A journaled run suspends for five seconds or more, and a resumed one
    /// waits only for what is left.
    pub async fn sleep(&mut self, duration: Duration) -> Result<()> {
        wait_for_time(&self.scope, from_now(duration)).await
    }

    /// Like [`sleep`](Self::sleep), up to a point in time. The time that the first attempt gave holds.
    pub async fn sleep_until(&mut self, time: impl Into<SystemTime>) -> Result<()> {
        let since_epoch = time.into().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        wait_for_time(&self.scope, since_epoch.as_millis().min(i64::MAX as u128) as u64).await
    }

    /// Waits for the next signal of this name whose value is a `T`. One that came early has been
    /// kept. A journaled run suspends meanwhile.
    pub fn signal<T: InferredAnswer>(
        &mut self,
        name: impl Into<String>,
    ) -> BoxFuture<'_, Result<T>> {
        let name = name.into();
        Box::pin(async move { wait_for_signal(&self.scope, &name).await })
    }

    /// A record with no rounds and default fields, about another goal in the same run.
    pub(super) fn fresh(&self, scope: Scope, goal: Message) -> Self {
        let (input, setup, work_log) =
            (self.input.clone(), self.setup.clone(), self.work_log.clone());
        Self { state: A::State::default(), input, goal, rounds: Vec::new(), scope, setup, work_log }
    }

    pub(super) fn log(&self, line: impl FnOnce() -> String) {
        self.work_log.as_ref().inspect(|log| log.add(&line(), None));
    }

    pub(super) fn listing(&self) -> String {
        let mut text = format!("Goal: {}", self.goal());
        for (number, Round { observation, thought, results }) in (1..).zip(&self.rounds) {
            let _ = write!(text, "\nRound {number}:");
            let said = [
                ("Observed", observation.clone().unwrap_or_default()),
                ("Said", thought.text().into()),
            ];
            for (label, said) in said.iter().filter(|(_, said)| !said.is_empty()) {
                let _ = write!(text, "\n  {label}: {said}");
            }
            for (call, result) in
                thought.tool_calls().zip(results.iter().flat_map(Message::tool_results))
            {
                let _ =
                    write!(text, "\n  Called {} {}: {}", call.name, call.arguments, result.text());
            }
        }
        text
    }
}
