//! What a running tool can see and do.

use std::ops::Deref;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde_json::Value;

use super::approval::Proposal;
use super::question::QuestionStep;
use crate::engine::{HumanChannel, RunContext, Scope, Stop, run_step};
use crate::values::{
    Decision, Error, ErrorKind, Event, Question, Result, StepPath, ToolCall, ToolSpec,
};

/// One call's view of its run. Take `&ToolContext` as a parameter of a tool; it stays out of the
/// schema. It derefs to the [`RunContext`], which has the run's id and typed data.
///
/// ```
/// # extern crate amphi_core as amphi; use amphi::prelude::*;
/// /// Ship an order.
/// #[tool(idempotent)]
/// async fn ship(order: String, cx: &ToolContext) -> amphi::Result<String> {
///     cx.request_approval(format!("Ship {order}?")).await?;
///     Ok(format!("shipped under the key {}", cx.idempotency_key()))
/// }
/// ```
#[derive(Clone)]
pub struct ToolContext(Arc<Running>);

struct Running {
    /// Where its own steps go, which for a retry is a position inside the call's.
    scope: Scope,
    step: StepPath,
    call: Arc<ToolCall>,
    spec: Arc<ToolSpec>,
    /// Set once they are validated.
    arguments: OnceLock<Value>,
    turn: u32,
    ended: Stop<()>,
    denied: AtomicBool,
}

impl ToolContext {
    pub(crate) fn new(
        scope: Scope,
        step: StepPath,
        call: Arc<ToolCall>,
        spec: Arc<ToolSpec>,
        turn: u32,
    ) -> Self {
        let (arguments, ended, denied) = Default::default();
        Self(Arc::new(Running { scope, step, call, spec, arguments, turn, ended, denied }))
    }

    /// The id of this call.
    pub fn call_id(&self) -> &str {
        &self.0.call.id
    }

    /// The arguments as they were written.
    pub(crate) fn arguments_text(&self) -> &str {
        &self.0.call.arguments
    }

    /// The turn that asked for this call, from 1. It is 0 for a workflow's call.
    pub fn turn(&self) -> u32 {
        self.0.turn
    }

    /// This call's position in the run.
    pub fn step(&self) -> &StepPath {
        &self.0.step
    }

    /// A key that is the same for every attempt at this call, and for no other call.
    pub fn idempotency_key(&self) -> String {
        self.0.scope.key_of(&self.0.step)
    }

    /// Whether nobody waits for the result any more. An async tool is simply dropped then; a sync
    /// tool keeps its thread until it looks.
    pub fn is_cancelled(&self) -> bool {
        self.0.ended.reason().is_some() || self.stop_reason().is_some()
    }

    /// Ends when the call does, for work that the tool started in the background.
    pub async fn cancelled(&self) {
        let _ = self.0.ended.watch(std::future::pending::<()>()).await;
    }

    /// Emits [`Event::ToolProgress`], and waits if the consumer is far behind.
    pub async fn progress(&self, data: impl Into<Value>) {
        let Running { scope, call, ended, .. } = &*self.0;
        let data = data.into();
        let send = async {
            scope.emit(|meta| Event::ToolProgress { meta, call_id: call.id.clone(), data });
            if scope.run.sink().is_full() {
                scope.run.sink().drained().await;
            }
        };
        let _ = ended.watch(pin!(send)).await;
    }

    /// Asks for approval, and gives any value that came with it. A journaled run can suspend here
    /// only if the tool is idempotent or read-only, since the tool starts over on a resume.
    ///
    /// # Errors
    /// [`ErrorKind::Denied`] if it is denied, or there is nobody to ask.
    pub async fn request_approval(&self, question: impl Into<Question>) -> Result<Option<Value>> {
        let asked = self.proposal().ask(self.scope(), question.into(), true);
        let decision = self.unless_ended(asked).await?;
        self.0.denied.fetch_or(!decision.is_approved(), Relaxed);
        Decision::into_result(decision)
    }

    /// Asks a person: on the agent's first human channel, or else at the terminal. A journaled run
    /// suspends here as it does for [`request_approval`](Self::request_approval).
    ///
    /// # Errors
    /// [`ErrorKind::Human`] if the channel fails, or there is nobody to ask.
    pub async fn ask(&self, prompt: impl Into<String>) -> Result<String> {
        let (at, prompt) = (self.scope().child(), prompt.into());
        let way = at.rules.own_channel.as_ref().or(at.rules.channel.as_ref());
        let channel = way.map_or(HumanChannel::UNNAMED, |way| way.0);
        let answer = way.map(|way| way.ask(&prompt));
        self.unless_ended(run_step(&at, QuestionStep { channel, prompt: &prompt, answer })).await
    }

    /// Waits for `future` from a sync tool, as in `cx.block_on(cx.progress("half way"))`.
    ///
    /// # Panics
    /// In an async tool, which can simply `.await`.
    #[cfg(not(target_family = "wasm"))]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        crate::values::platform::block_on(future)
    }

    pub(crate) async fn unless_ended<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let ended = |()| Error::new(ErrorKind::Cancelled, "the call has ended");
        self.0.ended.watch(pin!(work)).await.map_err(ended)?
    }

    pub(crate) fn scope(&self) -> &Scope {
        &self.0.scope
    }

    pub(crate) fn keep_arguments(&self, validated: Value) {
        let _ = self.0.arguments.set(validated);
    }

    pub(crate) fn arguments(&self) -> &Value {
        self.0.arguments.get().unwrap_or(&Value::Null)
    }

    pub(crate) fn proposal(&self) -> Proposal<'_> {
        Proposal {
            call: &self.0.call,
            arguments: self.arguments(),
            schema: &self.0.spec.input_schema,
        }
    }

    pub(crate) fn end(&self) {
        self.0.ended.request(());
    }

    pub(crate) fn was_denied(&self) -> bool {
        self.0.denied.load(Relaxed)
    }
}

impl Deref for ToolContext {
    type Target = RunContext;

    fn deref(&self) -> &RunContext {
        &self.0.scope.run
    }
}
