//! A call of a tool, as a step.

use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::extension::{Before, hook};
use super::retry::Tries;
use super::screen::screen_result;
use super::settings::StepSettings;
use super::tool::{Prepared, Tool, invalid_arguments};
use super::tool_context::ToolContext;
use super::tool_set::ToolSet;
use crate::engine::{Action, Effect, Rules, Scope, Step, StopReason, Stopwatch, run_step};
use crate::values::platform::{never_bare, unless_bare, until};
use crate::values::{
    BoxFuture, Error, ErrorKind, Event, Fingerprint, Identity, Message, Need, Policy, Result,
    StepKind, ToolCall, ToolOutput, ToolSpec, Usage, Wrappers, catch_panic, clip, interrupted,
    panic_message, schema, sort_sets,
};

/// What the calls of one turn have in common.
pub(crate) struct Batch {
    pub settings: Arc<StepSettings>,
    /// The only tools that can run.
    pub tools: ToolSet,
    pub turn: u32,
    /// Why none of the calls may run, as when the reply was cut off.
    pub blocked: Option<Error>,
}

impl Batch {
    pub fn policy(&self, call: &ToolCall) -> Policy {
        self.tools.get(&call.name).map(Tool::policy).unwrap_or_default()
    }

    /// The successful results of those of `reply`'s calls that end the run.
    pub fn endings(
        &self,
        reply: &Message,
        results: &[Option<Result<ToolOutput>>],
    ) -> Vec<ToolOutput> {
        let ending = reply.tool_calls().zip(results).filter(|(call, _)| self.policy(call).ends_run);
        ending.filter_map(|(_, result)| result.clone()?.ok()).collect()
    }

    /// Runs one call, unless `supplied` is its result. It is boxed so that the pipeline is
    /// compiled once, and in this crate.
    pub fn call<'a>(
        &'a self,
        at: &'a Scope,
        call: Arc<ToolCall>,
        supplied: Option<ToolOutput>,
    ) -> BoxFuture<'a, Result<ToolOutput>> {
        let (prepared, context, timeout, unnoted, is_open, announced, ran, was_asked, wrappers) =
            Default::default();
        let step = CallStep {
            batch: self,
            call,
            supplied,
            prepared,
            context,
            timeout,
            unnoted,
            is_open,
            announced,
            ran,
            was_asked,
            wrappers,
        };
        Box::pin(run_step(at, step))
    }

    pub fn identity(&self, call: &ToolCall) -> Identity {
        let mut arguments = as_written(call);
        let unsorted = Fingerprint::of_json(arguments.clone());
        if let Some(ToolSpec { input_schema, .. }) = self.tools.get(&call.name).map(Tool::spec) {
            sort_sets(&mut arguments, input_schema, input_schema);
        }
        Identity::new(StepKind::Tool, &call.name, Fingerprint::of_json(arguments), &call.arguments)
            .in_v1(unsorted)
    }
}

/// Gives a call that code made, and that so has no id, one from its position.
pub(super) fn identify(call: &mut ToolCall, at: &Scope) {
    if call.id.is_empty() {
        call.id = format!("step_{}", at.path);
    }
}

fn as_written(call: &ToolCall) -> Value {
    call.parse_arguments().unwrap_or_else(|_| call.arguments.as_str().into())
}

struct CallStep<'a> {
    batch: &'a Batch,
    call: Arc<ToolCall>,
    /// The result that the agent's `before_action` gave in the tool's place.
    supplied: Option<ToolOutput>,
    prepared: Option<Prepared>,
    context: Option<ToolContext>,
    timeout: Option<(Duration, Arc<Stopwatch>)>,
    /// A guard's failure to take note of the ending. It halts the run once the result is stored.
    unnoted: Option<Error>,
    /// Whether the guards have seen it, and have not yet heard how it ended.
    is_open: bool,
    /// Whether `ToolStarted` went out, and no ending yet.
    announced: bool,
    ran: bool,
    was_asked: bool,
    /// Set if the run is observed.
    wrappers: Option<Arc<Wrappers>>,
}

impl CallStep<'_> {
    fn policy(&self) -> Policy {
        self.batch.policy(&self.call)
    }

    /// The call as guards and observers see it, if there are any.
    fn action(&self, at: &Scope) -> Option<Box<Action>> {
        let Rules { guards, observers, .. } = &*at.rules;
        let policy = (!guards.0.is_empty() || !observers.is_empty()).then(|| self.policy())?;
        let (step, call, ran, was_asked) =
            (at.path.clone(), self.call.clone(), self.ran, self.was_asked);
        let arguments = self.context.as_ref().map_or(Value::Null, |cx| cx.arguments().clone());
        (!policy.internal)
            .then(|| Box::new(Action { step, call, arguments, policy, ran, was_asked }))
    }

    /// Checks the arguments, and readies the tool's work, whose own steps go to `inside`.
    fn prepare(&mut self, at: &Scope, inside: &Scope) -> Result<()> {
        let Batch { tools, turn, blocked, settings } = self.batch;
        if let Some(error) = blocked {
            return Err(error.clone().with_context("this call did not run"));
        }
        let tool = tools.get(&self.call.name).ok_or_else(|| {
            let (name, known) = (clip(&self.call.name, 100), tools.names());
            let why = format!("no tool named `{name}` is on offer; the tools are {known:?}");
            Error::new(ErrorKind::UnknownTool, why)
        })?;
        let parsed = self.call.parse_arguments();
        let mut arguments =
            parsed.map_err(|why| invalid_arguments(format_args!("not JSON: {why}")))?;
        schema::check_keys(&self.call.arguments).map_err(invalid_arguments)?;
        self.timeout = tool
            .policy()
            .timeout
            .or(settings.tool_timeout)
            .map(|limit| (limit, Arc::new(Stopwatch::new())));
        let inside = match &self.timeout {
            Some((_, stopwatch)) => {
                inside.with_rules(|rules| rules.stopwatches.push(stopwatch.clone()))
            }
            None => inside.clone(),
        };
        let context = self.context.insert(ToolContext::new(
            inside,
            at.path.clone(),
            self.call.clone(),
            tool.shared_spec().clone(),
            *turn,
        ));
        // A user's `Deserialize` impl or approval predicate runs here.
        let prepared =
            catch_unwind(AssertUnwindSafe(|| tool.prepare(&mut arguments, context.clone())));
        context.keep_arguments(arguments);
        self.prepared = Some(prepared.map_err(|panic| invalid_arguments(panic_message(panic)))??);
        Ok(())
    }

    async fn run_once(&mut self, at: &Scope) -> Result<ToolOutput> {
        let mut work = self.prepared.take().expect("the pipeline validates first").work;
        if let Some((wrappers, context)) =
            unless_bare(self.wrappers.as_ref().zip(self.context.as_ref()))
        {
            let context = context.clone();
            context.surround(wrappers.clone());
            work = Box::pin(poll_fn(move |cx| context.surrounded(|| work.as_mut().poll(cx))));
        }
        let work = catch_panic(work);
        self.ran = true;
        let finished = match &self.timeout {
            Some((limit, stopwatch)) => {
                at.run.sink().pause_with_consumer(stopwatch);
                until(Box::pin(stopwatch.reach(*limit)), Box::pin(work)).await.ok_or(*limit)
            }
            None => Ok(work.await),
        };
        let denied =
            self.context.as_ref().inspect(|cx| cx.end()).is_some_and(ToolContext::was_denied);
        let error = match finished {
            Ok(Ok(Ok(output))) => return Ok(output),
            Ok(Ok(Err(error))) if error.kind() == ErrorKind::Other => {
                error.with_kind(ErrorKind::Tool)
            }
            Ok(Ok(Err(error))) => error,
            Ok(Err(panic)) => self.broke_off(format!("the tool panicked: {panic}")),
            Err(limit) => self.broke_off(format!("the tool timed out after {limit:?}")),
        };
        // However the tool words it, a failure after a denial must not look like one to work around.
        Err(if denied { error.with_kind(ErrorKind::Denied) } else { error })
    }

    async fn run_with_retries(&mut self, at: &Scope) -> Result<ToolOutput> {
        let mut tries = Tries::resume(at, self.policy()).await?;
        loop {
            if let Some(inside) = tries.scope() {
                inside.stop_if_late().await;
                self.prepare(at, &inside)?;
            }
            match self.run_once(at).await {
                Ok(output) => return Ok(output),
                Err(error) => tries.after(error).await?,
            }
        }
    }

    /// The failure of a call that stopped part way.
    fn broke_off(&self, how: String) -> Error {
        if self.policy().read_only {
            return Error::new(ErrorKind::Tool, how);
        }
        Error::new(ErrorKind::OutcomeUnknown, format!("{how}; it may or may not have taken effect"))
    }
}

impl Step for CallStep<'_> {
    type Output = ToolOutput;

    fn identity(&self) -> Identity {
        self.batch.identity(&self.call)
    }

    fn effect(&self) -> Effect {
        match self.policy() {
            policy if policy.read_only => Effect::None,
            policy if policy.idempotent || policy.resumable => Effect::Repeatable,
            _ => Effect::Once,
        }
    }

    fn may_be_half_done(&self) -> bool {
        !self.policy().read_only && !self.policy().resumable
    }

    fn unknown_outcome(&self, at: &Scope) -> Need {
        let (name, arguments) = (self.call.name.clone(), as_written(&self.call));
        let result_schema =
            self.batch.tools.get(&name).and_then(|tool| tool.spec().output_schema.clone());
        Need::Outcome { name, arguments, idempotency_key: at.key(), result_schema }
    }

    async fn before_hooks(&mut self, at: &Scope) -> Option<ToolOutput> {
        let mut before = Before::new();
        for extension in
            self.batch.settings.extensions.iter().filter(|_| self.batch.blocked.is_none())
        {
            if self.supplied.is_none() {
                before.keep(at, &*self.call);
                let call = Arc::make_mut(&mut self.call);
                self.supplied = at.run.or_halt(hook!(at, extension.before_tool(call)).await).await;
                let hook = (extension.name(), "before_tool");
                before.compare(at, hook, |before| *before == *self.call, self.supplied.is_some());
            }
        }
        self.supplied.take()
    }

    fn validate(&mut self, at: &Scope) -> Result<()> {
        self.prepare(at, at)
    }

    async fn authorise(&mut self, at: &Scope) -> Result<()> {
        let context = self.context.clone().expect("the pipeline validates first");
        self.was_asked = context.proposal().was_asked_to_begin(at);
        let is_flagged = self.policy().approval
            || self.prepared.as_ref().is_some_and(|call| call.needs_approval);
        let mut reason = is_flagged.then(|| "this tool needs approval".to_owned());
        let (action, guards) = (self.action(at), &at.rules.guards);
        if let Some(action) = &action {
            self.is_open = true;
            at.rules.observers.iter().for_each(|observer| observer.attempted(at, action, None));
            reason = Box::pin(guards.check(&at.run, action)).await?.or(reason);
        }
        let earlier = self.was_asked.then(|| "it needed approval when it was first made".into());
        if let Some(reason) = reason.or(earlier) {
            Box::pin(context.proposal().ask_to_begin(at, reason)).await?.into_result()?;
        }
        if let Some(action) = &action {
            Box::pin(guards.begin(&at.run, action)).await?;
        }
        Ok(())
    }

    fn announce(&mut self, at: &Scope) {
        self.announced = true;
        at.emit(|meta| {
            let surroundings = self.wrappers.insert(Arc::default()).surroundings();
            Event::ToolStarted { meta, call: self.call.clone(), surroundings }
        });
    }

    async fn execute(&mut self, at: &Scope) -> Result<ToolOutput> {
        match self.policy().retries {
            0 => self.run_once(at).await,
            _ => Box::pin(never_bare(self.run_with_retries(at))).await,
        }
    }

    async fn after_hooks(&mut self, at: &Scope, result: &mut Result<ToolOutput>) {
        if let Some(action) = self.action(at) {
            self.is_open = false;
            at.rules
                .observers
                .iter()
                .for_each(|observer| observer.attempted(at, &action, Some(result)));
            if !at.rules.guards.0.is_empty() {
                let finish =
                    at.rules.guards.clone().finish(at.run.clone(), *action, result.clone());
                self.unnoted = at.run.frame.cleanup.uninterrupted(Box::pin(finish)).await.err();
            }
        }
        let mut before = Before::new();
        for extension in &self.batch.settings.extensions {
            before.keep(at, result);
            let (call, edited) = (&*self.call, &mut *result);
            at.run.or_halt(hook!(at, extension.after_tool(call, edited)).await).await;
            let is_same = |before: &Result<ToolOutput>| {
                before.as_ref().map_err(Error::to_string)
                    == result.as_ref().map_err(Error::to_string)
            };
            before.compare(at, (extension.name(), "after_tool"), is_same, false);
        }
        // It is the run's answer, and is stored from here on.
        if let Ok(output) = result
            && !at.rules.guardrails.output.is_empty()
            && self.batch.policy(&self.call).ends_run
        {
            *result = Box::pin(never_bare(screen_result(at, output.clone()))).await;
        }
    }

    fn report(&mut self, at: &Scope, result: &Result<ToolOutput>) {
        self.announced = false;
        at.run.spend(Usage { tool_calls: 1, ..Usage::default() });
        at.rules
            .observers
            .iter()
            .for_each(|observer| observer.called(at, &self.call, self.policy(), result));
        at.emit(|meta| match result {
            Ok(output) => {
                Event::ToolCompleted { meta, call: self.call.clone(), output: output.clone() }
            }
            Err(error) => Event::ToolFailed { meta, call: self.call.clone(), error: error.clone() },
        });
        if let Some(error) = self.unnoted.take() {
            at.run.halt(error);
        }
    }
}

/// Closes a call that was interrupted, for the tool, the guards and the observers.
impl Drop for CallStep<'_> {
    fn drop(&mut self) {
        let Some(context) = self.context.clone() else { return };
        context.end();
        let at = context.scope();
        // A suspended call has not ended: it is entered again.
        if matches!(at.run.root().handle.0.stop.reason(), Some(StopReason::Suspended(_))) {
            return;
        }
        if let Some(action) = self.is_open.then(|| self.action(at)).flatten() {
            let finish =
                at.rules.guards.clone().finish(at.run.clone(), *action, Err(interrupted()));
            at.run.frame.cleanup.defer(Box::pin(async { drop(finish.await) }));
        }
        if self.announced {
            self.report(at, &Err(interrupted()));
        }
    }
}
