//! Guards: the last word on whether a call runs.

use std::sync::Arc;

use serde_json::Value;

use super::context::RunContext;
use crate::values::{
    BoxFuture, Error, ErrorKind, MaybeSend, MaybeSync, Policy, ProviderTool, Result, StepPath,
    ToolCall, ToolOutput, catch_panic, object_safe, short_name,
};

/// Judges every call of an agent and of the agents nested in it, whoever chose the call.
///
/// A guard sees the final arguments and cannot change them. Its error or panic fails the run with
/// [`ErrorKind::Hook`] or its own kind, and the call does not run.
///
/// ```
/// # use amphi_core::{Action, Guard, Result, RunContext, Verdict};
/// struct ReadOnly;
///
/// impl Guard for ReadOnly {
///     async fn check(&self, _: &RunContext, action: &Action) -> Result<Verdict> {
///         Ok(if action.policy.read_only { Verdict::Allow } else { Verdict::Refuse("read only".into()) })
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Guard: MaybeSend + MaybeSync + 'static {
    /// The name in errors.
    fn name(&self) -> &str {
        short_name::<Self>()
    }

    /// Judges a valid call, before anyone is asked to approve it.
    fn check(
        &self,
        cx: &RunContext,
        action: &Action,
    ) -> impl Future<Output = Result<Verdict>> + MaybeSend;

    /// Judges it again just before it runs, since an approval may have taken days. Only a
    /// [`Verdict::Allow`] lets it run.
    fn begin(
        &self,
        cx: &RunContext,
        action: &Action,
    ) -> impl Future<Output = Result<Verdict>> + MaybeSend {
        async { Ok(Verdict::Allow) }
    }

    /// Judges a provider's own tool, before each request that offers it. Its calls pass no guard
    /// and nobody can approve them, so only a [`Verdict::Allow`] lets the request go.
    fn admit(
        &self,
        cx: &RunContext,
        tool: &ProviderTool,
    ) -> impl Future<Output = Result<Verdict>> + MaybeSend {
        async { Ok(Verdict::Allow) }
    }

    /// Learns how a call ended, before any hook changes the result. This is called for unknown,
    /// invalid, refused and interrupted calls too, and cancelling the run does not cut it short.
    fn finish(
        &self,
        cx: &RunContext,
        action: &Action,
        result: &Result<ToolOutput>,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        async { Ok(()) }
    }
}

object_safe!(DynGuard for Guard with name {
    fn check(cx: &'a RunContext, action: &'a Action) -> Result<Verdict>;
    fn begin(cx: &'a RunContext, action: &'a Action) -> Result<Verdict>;
    fn admit(cx: &'a RunContext, tool: &'a ProviderTool) -> Result<Verdict>;
    fn finish(cx: &'a RunContext, action: &'a Action, result: &'a Result<ToolOutput>) -> Result<()>;
});

/// What a [`Guard`] says about a call.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// No objection. Other guards and approvals still apply.
    Allow,
    /// It needs approval, for this reason.
    Ask(String),
    /// It must not run. The model sees the reason.
    Refuse(String),
}

/// A call, as a [`Guard`] sees it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Action {
    /// Its position in the run.
    pub step: StepPath,
    /// The call, after hooks.
    pub call: Arc<ToolCall>,
    /// The arguments exactly as the tool gets them, defaults included.
    pub arguments: Value,
    /// The tool's policy.
    pub policy: Policy,
    /// Whether the tool's code was started. It can be true only in [`Guard::finish`].
    pub ran: bool,
    /// Whether an earlier attempt at the run has already asked for its approval.
    pub was_asked: bool,
}

/// The guards over a scope, innermost agent first.
#[derive(Clone, Default)]
pub(crate) struct Guards(pub Vec<Arc<dyn DynGuard>>);

impl Guards {
    /// Gives the reason why the call needs approval, if a guard has one.
    pub async fn check(&self, run: &RunContext, action: &Action) -> Result<Option<String>> {
        let mut ask = None;
        for guard in &self.0 {
            match run.or_halt(blame(&**guard, guard.check(run, action)).await).await {
                Verdict::Allow => {}
                Verdict::Ask(reason) => ask = ask.or(Some(reason)),
                Verdict::Refuse(reason) => return Err(refusal(reason)),
            }
        }
        Ok(ask)
    }

    pub async fn begin(&self, run: &RunContext, action: &Action) -> Result<()> {
        for guard in &self.0 {
            match run.or_halt(blame(&**guard, guard.begin(run, action)).await).await {
                Verdict::Allow => {}
                Verdict::Ask(reason) | Verdict::Refuse(reason) => return Err(refusal(reason)),
            }
        }
        Ok(())
    }

    pub async fn admit(&self, run: &RunContext, tool: &ProviderTool) -> Result<()> {
        for guard in &self.0 {
            let verdict = run.or_halt(blame(&**guard, guard.admit(run, tool)).await).await;
            if let Verdict::Ask(why) | Verdict::Refuse(why) = verdict {
                let why = format!("the provider's tool `{}` is refused: {why}", tool.kind.name());
                return Err(Error::new(ErrorKind::Refused, why));
            }
        }
        Ok(())
    }

    /// Tells every guard, even after one has failed.
    pub async fn finish(
        self,
        run: RunContext,
        action: Action,
        result: Result<ToolOutput>,
    ) -> Result<()> {
        let mut told = Ok(());
        for guard in &self.0 {
            told = told.and(blame(&**guard, guard.finish(&run, &action, &result)).await);
        }
        told
    }
}

/// Runs a hook or a guard, and marks its failure as one.
pub(crate) async fn contain<T>(work: BoxFuture<'_, Result<T>>) -> Result<T> {
    let panicked = |panic| Err(Error::other(format!("it panicked: {panic}")));
    catch_panic(work).await.unwrap_or_else(panicked).map_err(Error::into_hook_error)
}

async fn blame<T>(guard: &dyn DynGuard, work: BoxFuture<'_, Result<T>>) -> Result<T> {
    contain(work)
        .await
        .map_err(|error| error.with_context(format_args!("guard `{}` failed", guard.name())))
}

fn refusal(reason: String) -> Error {
    Error::new(ErrorKind::Refused, format!("the call was refused: {reason}"))
}
