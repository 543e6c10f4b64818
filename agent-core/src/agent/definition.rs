//! What `#[agent]` implements, and the contexts that its bodies get. Each of these types names the
//! others, so they stand together. Their methods are in the files of their names.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::outline::Outline;
use super::recovery::Recovery;
use super::work_log::WorkLog;
use crate::conversation::{Conversation, OnError, Setup};
use crate::engine::{Scope, Stop};
use crate::steps::{DynDelegate, ToolSet};
use crate::values::{
    BoxFuture, MaybeSend, MaybeSync, Message, Model, OutputFormat, Result, ToolCall, ToolOutput,
    maybe_send, maybe_sync,
};

/// A body or hook that an impl may or may not have.
pub(super) type Body<'a, T> = Option<BoxFuture<'a, Result<T>>>;

/// The type behind an [`Agent`](crate::Agent). [`#[agent]`](macro@crate::agent) implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an agent",
    note = "put `#[agent]` on its impl"
)]
#[allow(unused_variables)]
pub trait Definition: Sized + MaybeSend + MaybeSync + 'static {
    /// What a run starts from.
    type Input: MaybeSend + MaybeSync + 'static;
    /// What a run ends with.
    type Output: MaybeSend + 'static;
    /// The fields that each run has of its own.
    type State: Default + MaybeSend + MaybeSync + 'static;
    /// What a model passes as the input, when the agent is a tool.
    #[doc(hidden)]
    type Argument;

    #[doc(hidden)]
    const HAS_ACTION_HOOKS: bool = false;

    /// What the impl declares.
    fn outline() -> Outline;

    #[doc(hidden)]
    fn input_message(input: &Self::Input) -> Message;

    /// `None` means that the model's last reply says it.
    #[doc(hidden)]
    fn answer_text(output: &Self::Output) -> Option<String> {
        None
    }

    /// The input that a guardrail's rewrite stands for.
    #[doc(hidden)]
    fn reread_input(rewritten: &Message) -> Option<Self::Input> {
        None
    }

    #[doc(hidden)]
    fn reread_answer(rewritten: &Message) -> Option<Self::Output> {
        None
    }

    #[doc(hidden)]
    fn system_prompt() -> String {
        String::new()
    }

    #[doc(hidden)]
    fn tools(this: &Arc<Self>) -> ToolSet {
        ToolSet::new()
    }

    #[doc(hidden)]
    fn knowledge_text<'a>(this: &'a Self, record: &'a Record<Self>) -> Body<'a, String> {
        None
    }

    #[doc(hidden)]
    fn agent_body<'a>(this: &'a Self, cx: &'a mut Think<Self>) -> Body<'a, Self::Output> {
        None
    }

    #[doc(hidden)]
    fn workflow_body<'a>(this: &'a Self, flow: &'a mut Flow<Self>) -> Body<'a, Self::Output> {
        None
    }

    #[doc(hidden)]
    fn observation_hook<'a>(
        this: &'a Self,
        steps: &'a mut Steps<Self>,
    ) -> Body<'a, Option<String>> {
        None
    }

    #[doc(hidden)]
    fn before_action_hook<'a>(
        this: &'a Self,
        steps: &'a mut Steps<Self>,
        call: &'a mut ToolCall,
    ) -> Body<'a, Option<ToolOutput>> {
        None
    }

    #[doc(hidden)]
    fn after_action_hook<'a>(
        this: &'a Self,
        steps: &'a mut Steps<Self>,
        call: &'a ToolCall,
        result: &'a Result<ToolOutput>,
    ) -> Body<'a, ()> {
        None
    }

    #[doc(hidden)]
    fn human_channel<'a>(this: &'a Self, channel: &str, prompt: &'a str) -> Body<'a, String> {
        None
    }
}

/// An agent whose impl has `on_agent`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` has no `on_agent` to hand this to",
    label = "this needs an agent body",
    note = "add `async fn on_agent(&self, cx: &mut Think<Self>)` to the `#[agent]` impl"
)]
pub trait HasAgent {}

/// What one run of an agent knows. Each nested agent has a fresh one.
pub struct Record<A: Definition> {
    /// The fields named by `#[agent(state = S)]`.
    pub state: A::State,
    pub(super) input: Arc<A::Input>,
    pub(super) goal: Message,
    pub(super) rounds: Vec<Round>,
    pub(super) scope: Scope,
    pub(super) setup: Arc<Setup>,
    /// Kept only where a fallback or a hand-over could need it.
    pub(super) work_log: Option<Arc<WorkLog>>,
}

/// One observe-think-act cycle of a think unit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Round {
    /// What the `observation` method gave.
    pub observation: Option<String>,
    /// The model's reply, with its calls.
    pub thought: Message,
    /// The results of the calls, if there were any.
    pub results: Option<Message>,
}

/// The deterministic primitives. A [`Flow`] derefs to the workflow's, whose failed steps can be
/// recovered. The `observation`, `before_action` and `after_action` methods get ones that cannot.
///
/// ```
/// # use amphi_core::{Definition, Result, Steps};
/// async fn translate<A: Definition>(steps: &mut Steps<A>, text: &str) -> Result<String> {
///     steps.llm(format!("Put this into French: {text}")).await
/// }
/// ```
#[rustfmt::skip] // The compiler shows the next line to whoever leaves the parameter out.
pub struct Steps<A: Definition> { // in an `#[agent]` impl, write `Steps<Self>`
    pub(super) this: Arc<A>,
    pub(super) record: Record<A>,
    /// Ends the workflow. It is `None` outside a workflow, and while a hook method runs.
    pub(super) handover: Option<Arc<Stop<Handover>>>,
}

/// Why a workflow ended before its end.
#[derive(Clone)]
pub(super) enum Handover {
    /// Its code said so, with this goal.
    Chosen(String),
    /// A step failed for this reason, and could not be recovered.
    Forced(String),
}

/// What `on_workflow` works with. In amphibious mode a failed `act`, `act_all` or `llm` goes to
/// `on_agent`. It derefs to [`Steps`], which has `act`, `llm`, `human`, `record` and the input.
///
/// ```
/// # extern crate amphi_core as amphi; use amphi::prelude::*;
/// struct Poet;
///
/// #[agent]
/// impl Poet {
///     async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
///         let prompt = format!("Write a haiku on {}.", flow.input());
///         flow.llm(prompt).await
///     }
/// }
/// ```
#[rustfmt::skip] // The compiler shows the next line to whoever leaves the parameter out.
pub struct Flow<A: Definition> { // in an `#[agent]` impl, write `Flow<Self>`
    pub(super) steps: Steps<A>,
    pub(super) history: Arc<[Message]>,
}

/// What `on_agent` works with: one conversation that its think units carry on in turn. It derefs
/// to the run's [`Record`].
///
/// ```
/// # extern crate amphi_core as amphi; use amphi::prelude::*;
/// struct Poet;
///
/// #[agent]
/// impl Poet {
///     async fn on_agent(&self, cx: &mut Think<Self>) -> amphi::Result<String> {
///         cx.think(amphi::Unit::new("Answer with a haiku.").max_attempts(2)).await
///     }
/// }
/// ```
#[rustfmt::skip] // The compiler shows the next line to whoever leaves the parameter out.
pub struct Think<A: Definition> { // in an `#[agent]` impl, write `Think<Self>`
    pub(super) steps: Steps<A>,
    pub(super) conversation: Conversation,
    pub(super) recovery: Option<Arc<Recovery>>,
    pub(super) next_unit: Option<Box<Override<A>>>,
}

type Override<A> = maybe_send!(FnOnce(Unit<A>) -> Unit<A>);
type Until<A> = maybe_sync!(Fn(&A, &Record<A>) -> bool);

/// A think unit's settings. `#[think]` builds one from its method; build your own for
/// [`Think::think`].
///
/// ```
/// # use amphi_core::{Definition, Result, Think, Unit};
/// async fn rate<A: Definition>(cx: &mut Think<A>) -> Result<u8> {
///     cx.think(Unit::new("Rate the answer from 1 to 5.").max_attempts(2)).await
/// }
/// ```
#[must_use]
pub struct Unit<A: Definition> {
    pub(super) instructions: String,
    /// Each input's name and value.
    pub(super) inputs: Result<Vec<(String, ToolOutput)>>,
    pub(super) system: Option<String>,
    pub(super) max_attempts: Option<u32>,
    pub(super) tools: Option<Vec<String>>,
    pub(super) model: Option<Model>,
    pub(super) delegate: Option<Box<dyn DynDelegate>>,
    pub(super) until: Option<Box<Until<A>>>,
    pub(super) on_error: OnError,
    /// A schema that is known only at run time, in place of the answer type's.
    pub(super) format: Option<OutputFormat>,
}

macro_rules! derefs {
    ($($outer:ident.$field:ident: $inner:ident),*) => {$(
        impl<A: Definition> Deref for $outer<A> {
            type Target = $inner<A>;

            fn deref(&self) -> &$inner<A> {
                &self.$field
            }
        }

        impl<A: Definition> DerefMut for $outer<A> {
            fn deref_mut(&mut self) -> &mut $inner<A> {
                &mut self.$field
            }
        }
    )*};
}

derefs!(Steps.record: Record, Flow.steps: Steps, Think.steps: Record);
