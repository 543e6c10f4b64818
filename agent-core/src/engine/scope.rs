//! A position in a run, with the rules that hold there.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::approver::{DynApprover, HumanChannel};
use super::context::RunContext;
use super::deadline::Deadline;
use super::guard::{Action, Guards};
use super::guardrail::Guardrails;
use super::handle::StopReason;
use super::stop::until_dropped;
use super::stopwatch::Stopwatch;
use crate::values::platform::cooperate;
use crate::values::{
    Event, EventMeta, Identity, Machine, MaybeSend, MaybeSync, Policy, Result, State, StepKind,
    StepPath, StepSignature, ToolCall, ToolOutput, Trigger, add_missing,
};

// The slots of optional positions. The low ones are those of mail, one for each turn.
pub(crate) const BRIEF_SLOT: u32 = u32::MAX / 4;
pub(crate) const RECIPE_SLOT: u32 = BRIEF_SLOT + 1;
pub(super) const ABANDONED_SLOT: u32 = BRIEF_SLOT + 2;
/// The first of those that a call's retries take, three each.
pub(crate) const RETRY_SLOT: u32 = BRIEF_SLOT + 16;

/// A position in a run, which also numbers the steps inside it.
#[derive(Clone)]
pub(crate) struct Scope {
    pub run: RunContext,
    pub path: StepPath,
    pub rules: Arc<Rules>,
    position: Arc<Position>,
}

#[derive(Default)]
struct Position {
    children: AtomicU32,
    /// Whether the step here repeats what an earlier attempt did.
    is_replayed: AtomicBool,
}

/// Who oversees the steps in a scope. Inner scopes and nested agents inherit it.
#[derive(Clone, Default)]
pub(crate) struct Rules {
    pub guards: Guards,
    pub guardrails: Guardrails,
    pub observers: Vec<Arc<dyn StepObserver>>,
    /// The outermost agent's: a nested one must not approve what its parent would ask a person.
    pub approver: Option<Arc<dyn DynApprover>>,
    /// Decides only if no agent has an approver.
    pub last_approver: Option<Arc<dyn DynApprover>>,
    /// The first `#[human_channel]` of the nearest agent that has one, for tools.
    pub own_channel: Option<HumanChannel>,
    /// For whoever has no `#[human_channel]`.
    pub channel: Option<HumanChannel>,
    pub always_suspends: bool,
    /// Of the timed calls around the scope.
    pub stopwatches: Vec<Arc<Stopwatch>>,
    /// Those around the scope, outermost first.
    pub deadlines: Vec<Arc<Deadline>>,
    /// The innermost branch around the scope, which has a machine of its own.
    pub branch: Option<Arc<(StepPath, Mutex<Machine>)>>,
    /// Whether this is a recovery or a takeover, which starts from a brief that Amphi words.
    pub is_fallback: bool,
    /// Whether the body has been left, and is about to be dropped.
    pub is_closed: bool,
}

impl Rules {
    /// The rules for an agent inside these, whose own are `inner`. The outer checks have the last word.
    pub fn around(&self, inner: &Self) -> Self {
        fn before<T: ?Sized>(own: &[Arc<T>], outer: &[Arc<T>]) -> Vec<Arc<T>> {
            let mut all = add_missing(outer, own);
            (all.rotate_left(outer.len()), all).1
        }
        let (own, outer) = (&inner.guardrails, &self.guardrails);
        let guardrails = Guardrails {
            input: before(&own.input, &outer.input),
            output: before(&own.output, &outer.output),
            pieces: own.pieces.max(outer.pieces),
        };
        let guards = Guards(before(&inner.guards.0, &self.guards.0));
        let approver = self.approver.clone().or(inner.approver.clone());
        let own_channel = inner.own_channel.clone().or(self.own_channel.clone());
        let channel = inner.channel.clone().or(self.channel.clone());
        Self { guards, guardrails, approver, own_channel, channel, ..self.clone() }
    }
}

/// Hears of the calls and questions in a scope. Unlike a guard, it hears of replayed ones too.
pub(crate) trait StepObserver: MaybeSend + MaybeSync {
    /// A valid call is about to be authorised, or has just ended with this result.
    fn attempted(&self, _at: &Scope, _action: &Action, _ended: Option<&Result<ToolOutput>>) {}

    fn called(&self, at: &Scope, call: &ToolCall, policy: Policy, result: &Result<ToolOutput>);

    fn asked(&self, _prompt: &str, _answer: &Result<String>) {}
}

impl Scope {
    pub fn new(run: RunContext, path: StepPath, rules: Arc<Rules>) -> Self {
        Self { run, path, rules, position: Arc::default() }
    }

    /// The same position under other rules.
    pub fn with_rules(&self, change: impl FnOnce(&mut Rules)) -> Self {
        let mut scope = self.clone();
        change(Arc::make_mut(&mut scope.rules));
        scope
    }

    /// Lets no further step begin here, or take a position from those who share this scope.
    pub fn close(&mut self) {
        *self = self.at(self.next_path()).with_rules(|rules| rules.is_closed = true);
    }

    /// The next position inside this one.
    pub fn child(&self) -> Self {
        self.at(self.path.child(self.position.children.fetch_add(1, Relaxed)))
    }

    /// The next `count` positions, for work that runs side by side. Each numbers its own steps,
    /// so their paths do not depend on which is faster.
    pub fn branches(&self, count: usize) -> Vec<Self> {
        let branches: Vec<_> = (0..count).map(|_| self.child()).collect();
        if let Some(log) = self.run.log().filter(|_| count > 1) {
            log.fork(&branches.iter().map(|branch| branch.path.clone()).collect::<Vec<_>>());
        }
        branches
    }

    /// The position that the next [`Self::child`] will take.
    pub fn upcoming(&self) -> Self {
        self.at(self.next_path())
    }

    pub fn next_path(&self) -> StepPath {
        self.path.child(self.position.children.load(Relaxed))
    }

    /// A position before the next child, for a step that only some runs take.
    pub fn optional(&self, slot: u32) -> Self {
        self.at(self.next_path().optional(slot))
    }

    /// An optional position right inside this one.
    pub fn inside(&self, slot: u32) -> Self {
        self.at(self.path.optional(slot))
    }

    fn at(&self, path: StepPath) -> Self {
        Self::new(self.run.clone(), path, self.rules.clone())
    }

    /// The branch of this agent's workflow that the scope is in, if any.
    pub fn branch(&self) -> Option<&(StepPath, Mutex<Machine>)> {
        self.rules.branch.as_deref().filter(|(path, _)| !self.run.frame.path.is_within(path))
    }

    /// The machine that the code here moves.
    pub fn machine(&self) -> &Mutex<Machine> {
        self.branch().map_or(&self.run.frame.machine, |(_, machine)| machine)
    }

    pub fn fire(&self, trigger: Trigger) -> State {
        let path = self.branch().map_or(&self.run.frame.path, |(path, _)| path);
        self.run.frame.fire_at(path, self.machine(), trigger)
    }

    /// The earliest deadline around this scope.
    pub fn due_ms(&self) -> Option<u64> {
        self.rules.deadlines.iter().map(|deadline| deadline.until_ms).min()
    }

    /// Goes no further if a deadline around this scope has passed.
    pub async fn stop_if_late(&self) {
        let passed = self.rules.deadlines.iter().filter(|deadline| deadline.has_passed());
        if let Some(deadline) = passed.min_by_key(|deadline| deadline.until_ms) {
            deadline.stop.exit(()).await
        }
    }

    /// Names this step among all runs.
    pub fn key(&self) -> String {
        self.key_of(&self.path)
    }

    pub fn key_of(&self, path: &StepPath) -> String {
        format!("{}:{path}", self.run.run_id())
    }

    /// The step that an earlier attempt took at `path`, if this one has not reached it.
    pub fn earlier(&self, path: &StepPath) -> Option<StepSignature> {
        self.run.log()?.earlier().signature(path)
    }

    /// Entries of format 1 were made from a brief in other words, so what rests on it may differ.
    pub fn as_logged(&self, mut asked: Identity) -> Identity {
        let kind = asked.signature.kind;
        let is_briefed = matches!(kind, StepKind::Model | StepKind::Agent | StepKind::Delegation);
        asked.v1_fingerprint.take_if(|_| self.rules.is_fallback && is_briefed);
        asked
    }

    pub fn mark_replayed(&self, is_replayed: bool) {
        self.position.is_replayed.store(is_replayed, Relaxed);
    }

    pub fn emit(&self, event: impl FnOnce(EventMeta) -> Event) {
        self.emit_at(&self.path, event);
    }

    pub fn emit_at(&self, path: &StepPath, event: impl FnOnce(EventMeta) -> Event) {
        if self.run.sink().is_observed() {
            let replayed = self.position.is_replayed.load(Relaxed) || self.run.is_replaying();
            self.run.sink().emit(path, |meta| event(EventMeta { replayed, ..meta }));
        }
    }

    /// Lets the consumer and other tasks catch up, and goes no further if the run is being stopped.
    pub async fn proceed(&self) {
        if self.rules.is_closed {
            return until_dropped().await;
        }
        cooperate().await;
        self.run.sink().drained().await;
        // Steps that are always ready would never let the limit's timer be polled.
        for frame in self
            .run
            .lineage()
            .filter(|frame| frame.budget.time_left().is_some_and(|left| left.is_zero()))
        {
            frame.handle.fail(frame.budget.out_of_time());
        }
        if let Some(reason) = self.run.stop_reason() {
            self.run.log().inspect(|log| log.park(&self.path, true));
            self.run.handle().0.stop.exit(reason.clone()).await
        }
    }

    /// Until the result is dropped, the run is `Waiting` and no tool's timeout around this scope runs.
    pub fn wait_for_person(&self) -> impl Drop + use<'_> {
        struct Waiting<'a>(&'a Scope);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                let Scope { run, rules, .. } = self.0;
                rules
                    .stopwatches
                    .iter()
                    .for_each(|it| _ = it.update(|time| time.open_questions -= 1));
                let runs = std::iter::successors(Some(run), |run| run.frame.parent.as_ref());
                runs.filter(|run| goes_on(run))
                    .for_each(|run| _ = run.frame.fire(Trigger::Answered));
            }
        }
        self.rules.stopwatches.iter().for_each(|it| _ = it.update(|time| time.open_questions += 1));
        self.run.lineage().for_each(|frame| _ = frame.fire(Trigger::Ask));
        Waiting(self)
    }
}

/// False if the run is being stopped.
fn goes_on(run: &RunContext) -> bool {
    // A cancelled run still goes over its finished steps, so its body goes on until it is live.
    let is_replay =
        |reason: &StopReason| reason.is_cancellation() && !run.frame.is_live.load(Relaxed);
    run.stop_reason().is_none_or(is_replay)
}

/// Fires its trigger when it is dropped, unless the run is being stopped by then.
pub(crate) struct OnExit<'a> {
    pub at: &'a Scope,
    pub trigger: Trigger,
}

impl OnExit<'_> {
    /// Fires `trigger` in its place, whether or not the run is being stopped.
    pub fn leave_by(self, trigger: Trigger) {
        std::mem::ManuallyDrop::new(self).at.fire(trigger);
    }
}

impl Drop for OnExit<'_> {
    fn drop(&mut self) {
        if goes_on(&self.at.run) {
            self.at.fire(self.trigger);
        }
    }
}
