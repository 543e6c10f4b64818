//! Running one agent inside another.

use std::pin::pin;

use super::definition::{Definition, Think};
use super::driver::Launch;
use super::run::Run;
use crate::conversation::Origin;
use crate::engine::{RunContext, RunHandle, Scope, StopReason, abandonable};
use crate::steps::ToolContext;
use crate::values::{Error, ErrorKind, Result};

/// Deeper than any design needs, and shallow enough for the stack.
const MOST_NESTED_AGENTS: usize = 16;

impl<A: Definition> Think<A> {
    /// Lets another agent do the work, as a part of this run: its events are nested in this run's,
    /// its usage is added, this run's guards and approver apply to it, and it is cancelled with
    /// this run. In a recovery it gets `resolve_step` and `give_up` too.
    pub async fn delegate<B: Definition>(&mut self, run: Run<B>) -> Result<B::Output> {
        let (launch, at) =
            (Launch { recovery: self.recovery.clone(), ..run.0 }, self.scope.child());
        abandonable(&at, Box::pin(nest(launch, at.clone()))).await
    }
}

impl ToolContext {
    /// Runs another agent inside this call. See [`Think::delegate`].
    pub async fn delegate<A: Definition>(&self, run: Run<A>) -> Result<A::Output> {
        self.unless_ended(nest(run.0, self.scope().child())).await
    }
}

async fn nest<A: Definition>(launch: Launch<A>, at: Scope) -> Result<A::Output> {
    /// Stops the inner agent when the outer one no longer waits for it.
    struct StopOnDrop<'a>(&'a RunContext, RunHandle);
    impl Drop for StopOnDrop<'_> {
        fn drop(&mut self) {
            match self.0.stop_reason() {
                Some(reason @ (StopReason::Suspended(_) | StopReason::Dropped)) => {
                    self.1.0.stop.request(reason.clone())
                }
                _ => self.1.cancel("the agent around it stopped waiting"),
            }
        }
    }

    if at.run.lineage().count() >= MOST_NESTED_AGENTS {
        return Err(Error::new(
            ErrorKind::Config,
            format!("agents are nested more than {MOST_NESTED_AGENTS} deep"),
        ));
    }
    let (outer, handle) = (at.run.clone(), launch.options.handle.clone());
    let work = pin!(outer.frame.cleanup.uninterrupted(launch.drive(Origin::Nested(at), None)));
    // Dropped before `work`, so that what is left of the inner agent is only its ending.
    let _stop = StopOnDrop(&outer, handle);
    match work.await {
        // As a tool's failure, the log's would be recorded, or have the model run this agent again.
        Err(error) if error.kind() == ErrorKind::Journal => outer.or_halt(Err(error)).await,
        // The outer agent must not take a hook's objection for a failure to work around.
        Err(error)
            if error.is_from_hook()
                && (error.kind().is_recoverable() || error.kind() == ErrorKind::TurnLimit) =>
        {
            Err(error.with_kind(ErrorKind::Hook))
        }
        ended => ended.map(|outcome| outcome.output),
    }
}
