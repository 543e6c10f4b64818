//! Running parts of a workflow side by side, each with a flow, a machine and a log of its own.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use tokio::sync::Semaphore;

use super::definition::{Definition, Flow, Handover, Steps};
use super::work_log::WorkLog;
use crate::engine::{Scope, Stop, abandonable};
use crate::values::{BoxFuture, Machine, Result, Trigger, lock, maybe_send};

/// A branch's code.
pub type Body<'a, A, T> = Box<maybe_send!(FnOnce(Flow<A>) -> BoxFuture<'a, Result<T>> + 'a)>;

/// How a branch ended, unless it failed: with its value or by leaving the workflow, and in what state.
pub(super) struct Ended<T>(Result<T, Handover>, Machine);

/// The logs of branches, which join their workflow's in order, however the branches end.
pub(super) struct Logs(Option<Arc<WorkLog>>, Vec<Arc<WorkLog>>);

impl Logs {
    pub fn of<A: Definition>(flow: &Flow<A>, count: usize) -> Self {
        let branches = flow.work_log.iter().flat_map(|log| (0..count).map(|_| WorkLog::after(log)));
        Self(flow.work_log.clone(), branches.collect())
    }

    pub fn get(&self, index: usize) -> Option<Arc<WorkLog>> {
        self.1.get(index).cloned()
    }
}

impl Drop for Logs {
    fn drop(&mut self) {
        self.0.iter().for_each(|log| self.1.iter().for_each(|branch| log.absorb(branch)));
    }
}

impl<A: Definition> Flow<A> {
    pub(super) async fn run_branch<T>(
        &self,
        at: Scope,
        log: Option<Arc<WorkLog>>,
        body: Body<'_, A, T>,
    ) -> Result<Ended<T>> {
        let branch =
            Arc::new((at.path.clone(), Mutex::new(lock(self.scope.machine()).for_branch())));
        let scope = at.with_rules(|rules| {
            rules.branch = Some(branch.clone());
            if let Some((outer, own)) = self.work_log.as_ref().zip(log.clone()) {
                rules.observers.retain(|observer| {
                    !std::ptr::addr_eq(Arc::as_ptr(observer), Arc::as_ptr(outer))
                });
                rules.observers.push(own);
            }
        });
        let (mut record, handover) =
            (self.fresh(scope, self.goal.clone()), Arc::new(Stop::default()));
        record.work_log = log;
        let steps = Steps { this: self.this.clone(), record, handover: Some(handover.clone()) };
        let ended = match handover.watch(body(Flow { steps, history: self.history.clone() })).await
        {
            Ok(result) => Ok(result?),
            Err(handover) => Err(handover),
        };
        Ok(Ended(ended, *lock(&branch.1)))
    }

    /// Runs every branch to its end, since stopping at a failure would depend on who was faster.
    pub(super) async fn run_branches<T>(
        &mut self,
        most: usize,
        bodies: Vec<Body<'_, A, T>>,
    ) -> Result<Vec<T>> {
        let (at, logs, slots) = (
            self.scope.child(),
            Logs::of(self, bodies.len()),
            Semaphore::new(most.min(bodies.len())),
        );
        let all = async {
            // A branch that runs now must see the edits of those that an earlier attempt finished.
            at.run
                .session_state()
                .restore(at.run.log().and_then(|log| log.earlier().data_within(&at.path)));
            let branches = at.branches(bodies.len()).into_iter().zip(bodies).enumerate();
            let running = branches.map(|(index, (at, body))| {
                let (this, log) = (&*self, logs.get(index));
                in_turn(UnderWay::new(at.clone()), &slots, move || {
                    Box::pin(this.run_branch(at, log, body))
                })
            });
            running.collect::<FuturesOrdered<_>>().collect::<Vec<_>>().await
        };
        let ended = abandonable(&at, all).await;
        drop(logs);
        // An error comes before a takeover, which could work around it.
        Ok(self.join_up(ended.into_iter().collect::<Result<_>>()?).await)
    }

    /// The branches' values, unless one of them left the workflow, which then ends here.
    pub(super) async fn join_up<T>(&mut self, ended: Vec<Ended<T>>) -> Vec<T> {
        let joined = lock(self.scope.machine()).after_branches(ended.iter().map(|ended| ended.1));
        *lock(self.scope.machine()) = joined;
        let handover = match ended.into_iter().map(|ended| ended.0).collect() {
            Ok(values) => return values,
            Err(handover) => handover,
        };
        self.scope.fire(Trigger::HandOver);
        self.leave(handover).await
    }
}

/// Keeps the run from suspending while a branch is queued, or is between two steps.
struct UnderWay(Scope);

impl UnderWay {
    fn new(at: Scope) -> Self {
        at.run.log().inspect(|log| log.enter_branch(&at.path));
        Self(at)
    }

    fn poll_parked(&self, cx: &mut Context<'_>) -> Poll<()> {
        self.0.run.log().map_or(Poll::Pending, |log| log.poll_branch_idle(&self.0.path, cx))
    }
}

impl Drop for UnderWay {
    fn drop(&mut self) {
        self.0.run.log().inspect(|log| log.leave(&self.0.path, false));
    }
}

/// Runs a branch whenever it has one of the slots. It gives its slot up while it waits in the journal.
async fn in_turn<F: Future + Unpin>(
    branch: UnderWay,
    slots: &Semaphore,
    begin: impl FnOnce() -> F,
) -> F::Output {
    let mut slot = slots.acquire().await;
    let mut work = begin();
    loop {
        let until_parked = poll_fn(|cx| match pin!(&mut work).poll(cx) {
            Poll::Pending => branch.poll_parked(cx).map(|()| None),
            polled => polled.map(Some),
        });
        if let Some(output) = until_parked.await {
            return output;
        }
        drop(slot);
        // The next poll comes only when something inside the branch has woken it.
        let mut is_woken = false;
        poll_fn(|_| {
            if std::mem::replace(&mut is_woken, true) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        slot = slots.acquire().await;
    }
}
