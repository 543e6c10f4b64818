//! The calls of one turn, run together.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::call::{Batch, identify};
use super::early::Started;
use crate::engine::{Scope, abandon_unstarted};
use crate::values::{BoxFuture, MaybeSend, Result, StepPath, ToolCall, ToolOutput};

/// An agent's own `before_action` and `after_action`. They take turns, since they share its state.
pub(crate) trait ActionHooks: MaybeSend {
    /// May change the call, or give its result.
    fn before<'a>(
        &'a mut self,
        at: &'a Scope,
        call: &'a mut ToolCall,
    ) -> BoxFuture<'a, Option<ToolOutput>>;

    fn after<'a>(
        &'a mut self,
        at: &'a Scope,
        call: &'a ToolCall,
        result: &'a Result<ToolOutput>,
    ) -> BoxFuture<'a, ()>;
}

struct Pending<'a> {
    batch: &'a Batch,
    at: Scope,
    call: Arc<ToolCall>,
    supplied: Option<ToolOutput>,
    is_started: bool,
}

impl Pending<'_> {
    async fn run(&mut self) -> Result<ToolOutput> {
        self.is_started = true;
        self.batch.call(&self.at, self.call.clone(), self.supplied.take()).await
    }
}

/// A call that was still queued when the body dropped its turn must not run on a resume.
impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if !self.is_started {
            abandon_unstarted(&self.at, || self.batch.identity(&self.call));
        }
    }
}

/// Runs `calls` at the next positions of `scope`, and gives those positions. The first ones may
/// have `started` already. Each result is stored the moment it is known, so that a run that is
/// stopped keeps it.
pub(crate) async fn run_calls(
    scope: &Scope,
    batch: &Batch,
    (calls, started): (Vec<ToolCall>, Vec<Started>),
    results: &mut [Option<Result<ToolOutput>>],
    mut hooks: Option<&mut dyn ActionHooks>,
) -> Vec<StepPath> {
    let early: Vec<_> = started.iter().map(|call| call.at.clone()).collect();
    let positions = early.into_iter().chain(scope.branches(calls.len() - started.len()));
    let is_hooked = |call: &ToolCall| batch.blocked.is_none() && !batch.policy(call).internal;
    let queue = |(mut call, at)| {
        identify(&mut call, &at);
        Pending { batch, at, call: Arc::new(call), supplied: None, is_started: false }
    };
    let mut pending: Vec<_> = calls.into_iter().zip(positions).map(queue).collect();
    for Pending { at, call, supplied, .. } in &mut pending {
        if let Some(hooks) = hooks.as_mut().filter(|_| is_hooked(call)) {
            *supplied = hooks.before(at, Arc::make_mut(call)).await;
        }
    }
    match (&mut pending[..], &mut *results) {
        ([], _) => {}
        ([call], [result]) if started.is_empty() => *result = Some(call.run().await),
        (pending, results) => Box::pin(run_together(batch, pending, started, results)).await,
    }
    for (Pending { at, call, .. }, result) in pending.iter().zip(results.iter().flatten()) {
        if let Some(hooks) = hooks.as_mut().filter(|_| is_hooked(call)) {
            hooks.after(at, call, result).await;
        }
    }
    pending.iter().map(|call| call.at.path.clone()).collect()
}

/// In order, a bounded number at once, and those marked `alone` with nothing beside them.
async fn run_together(
    batch: &Batch,
    calls: &mut [Pending<'_>],
    started: Vec<Started>,
    results: &mut [Option<Result<ToolOutput>>],
) {
    // If the log disagrees with one call, none of them may run.
    for Pending { at, call, .. } in &*calls {
        if let Some(earlier) =
            at.run.log().map(|log| log.earlier()).filter(|it| it.has_within(&at.path))
        {
            // A call that runs now must see the edits of those that finished earlier.
            let data = at.run.or_halt(earlier.verify(&at.path, &batch.identity(call))).await;
            at.run.session_state().restore(data);
        }
    }
    let (mut started, mut running) = (started.into_iter(), FuturesUnordered::new());
    let mut one_is_alone = false;
    for (call, result) in calls.iter_mut().zip(results) {
        let (early, alone) = (started.next(), batch.policy(&call.call).alone);
        // A call that an earlier attempt began does not queue again behind one that never ends.
        let has_begun = early.is_some() || call.at.earlier(&call.at.path).is_some();
        let room = if alone || one_is_alone { 1 } else { batch.settings.max_parallel_tools };
        while !has_begun && running.len() >= room {
            running.next().await;
        }
        one_is_alone = alone;
        running.push(async move {
            *result = Some(match early {
                Some(early) => early.finish().await,
                None => call.run().await,
            });
        });
    }
    while running.next().await.is_some() {}
}
