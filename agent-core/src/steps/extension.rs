//! Hooks around a run, its requests and its calls.

use std::cell::Cell;
use std::future::ready;

use super::tool_set::ToolSet;
use crate::engine::{RunContext, Scope, contain};
use crate::values::platform::unless_bare;
use crate::values::{
    BoxFuture, Error, Event, MaybeSend, MaybeSync, Message, Request, Response, Result, State,
    ToolCall, ToolOutput, object_safe, short_name,
};

/// Hooks into a run. Write the ones you need as `async fn`; the rest do nothing.
///
/// Extensions run in the order they were registered, and each sees what the one before left. A
/// hook's error or panic fails the run, with [`ErrorKind::Hook`](crate::ErrorKind::Hook) unless it has a kind of its own. One extension serves many runs
/// at once, so keep a run's state in [`RunContext::insert_data`].
///
/// ```
/// # use amphi_core::{Extension, Request, Response, Result, RunContext};
/// struct Terse;
///
/// impl Extension for Terse {
///     async fn before_model(&self, _: &RunContext, request: &mut Request) -> Result<Option<Response>> {
///         request.max_tokens = Some(200);
///         Ok(None)
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Extension: MaybeSend + MaybeSync + 'static {
    /// The name in events and errors.
    fn name(&self) -> &str {
        short_name::<Self>()
    }

    /// First of all, once the session is loaded.
    fn load_state(&self, cx: &RunContext) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// After every extension has loaded its state.
    fn on_run_start(
        &self,
        cx: &RunContext,
        input: &Message,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// Once a run, to add or remove tools. A removed tool cannot run, not even from a workflow.
    fn tools(
        &self,
        cx: &RunContext,
        tools: &mut ToolSet,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// Once a run, for messages that go before the history. They are sent, but not stored.
    fn context_messages(
        &self,
        cx: &RunContext,
    ) -> impl Future<Output = Result<Vec<Message>>> + MaybeSend {
        not_written()
    }

    /// May change this one request, or return a reply so that the model is not called. It can hide
    /// and reword tools, and only [`tools`](Self::tools) can add one.
    fn before_model(
        &self,
        cx: &RunContext,
        request: &mut Request,
    ) -> impl Future<Output = Result<Option<Response>>> + MaybeSend {
        not_written()
    }

    /// May change the reply before it joins the history. It also sees the text of a reply that
    /// broke off as the run ended, with [`Finish::Length`](crate::Finish::Length).
    fn after_model(
        &self,
        cx: &RunContext,
        response: &mut Response,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// May change the call before it is validated, or return a result so that it does not run.
    fn before_tool(
        &self,
        cx: &RunContext,
        call: &mut ToolCall,
    ) -> impl Future<Output = Result<Option<ToolOutput>>> + MaybeSend {
        not_written()
    }

    /// May change the result of any call, failed and refused ones too.
    fn after_tool(
        &self,
        cx: &RunContext,
        call: &ToolCall,
        result: &mut Result<ToolOutput>,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// For each message that joins the run's history, the input included. A resume skips
    /// this and `on_checkpoint` while it [replays](RunContext::is_replaying).
    fn on_message(
        &self,
        cx: &RunContext,
        message: &Message,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// Whenever the history is complete enough to store and continue from.
    fn on_checkpoint(
        &self,
        cx: &RunContext,
        checkpoint: Checkpoint<'_>,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// When the run fails. A cancellation is not a failure, nor is a tool's error.
    fn on_error(
        &self,
        cx: &RunContext,
        error: &Error,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// Once the session is saved, with `Done`, `Failed`, `Cancelled` or `Interrupted`. A suspended
    /// run has not ended.
    fn on_run_end(
        &self,
        cx: &RunContext,
        ending: State,
    ) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }

    /// Last of all, on every path, if this extension's `load_state` was called.
    fn release_state(&self, cx: &RunContext) -> impl Future<Output = Result<()>> + MaybeSend {
        not_written()
    }
}

object_safe!(DynExtension for Extension with name {
    fn load_state(cx: &'a RunContext) -> Result<()>;
    fn on_run_start(cx: &'a RunContext, input: &'a Message) -> Result<()>;
    fn tools(cx: &'a RunContext, tools: &'a mut ToolSet) -> Result<()>;
    fn context_messages(cx: &'a RunContext) -> Result<Vec<Message>>;
    fn before_model(cx: &'a RunContext, request: &'a mut Request) -> Result<Option<Response>>;
    fn after_model(cx: &'a RunContext, response: &'a mut Response) -> Result<()>;
    fn before_tool(cx: &'a RunContext, call: &'a mut ToolCall) -> Result<Option<ToolOutput>>;
    fn after_tool(cx: &'a RunContext, call: &'a ToolCall, result: &'a mut Result<ToolOutput>) -> Result<()>;
    fn on_message(cx: &'a RunContext, message: &'a Message) -> Result<()>;
    fn on_checkpoint(cx: &'a RunContext, checkpoint: Checkpoint<'a>) -> Result<()>;
    fn on_error(cx: &'a RunContext, error: &'a Error) -> Result<()>;
    fn on_run_end(cx: &'a RunContext, ending: State) -> Result<()>;
    fn release_state(cx: &'a RunContext) -> Result<()>;
});

/// A history that can be stored, and continued from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Checkpoint<'a> {
    /// What has just happened.
    pub reason: CheckpointReason,
    /// The whole history. Every call in it has a result.
    pub messages: &'a [Message],
    /// The text of a reply that was streaming when the run ended.
    pub partial_text: &'a str,
}

/// Why there is a [`Checkpoint`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CheckpointReason {
    /// The input has joined the history.
    Started,
    /// A reply and the results of its calls have.
    Turn,
    /// The run is ending in this state.
    Ended(State),
}

thread_local! {
    /// Set by the default body of a hook as it is called, so that [`run_hook`] emits no event for it.
    static IS_DEFAULT: Cell<bool> = const { Cell::new(false) };
}

fn not_written<T: Default + MaybeSend>() -> impl Future<Output = Result<T>> + MaybeSend {
    IS_DEFAULT.set(true);
    ready(Ok(T::default()))
}

/// Calls one hook of one extension, as in `hook!(at, extension.on_message(message))`.
macro_rules! hook {
    ($at:expr, $extension:ident.$hook:ident($($arg:expr),*)) => {
        $crate::steps::run_hook($at, $extension.name(), stringify!($hook), || $extension.$hook(&$at.run, $($arg),*))
    };
}
pub(crate) use hook;

/// Runs the hook that `call` gives, and tells the run's observers how that went.
pub(crate) async fn run_hook<'a, T>(
    at: &Scope,
    owner: &str,
    name: &str,
    call: impl FnOnce() -> BoxFuture<'a, Result<T>>,
) -> Result<T> {
    IS_DEFAULT.set(false);
    let (work, is_default) = (call(), IS_DEFAULT.get());
    let result = contain(work)
        .await
        .map_err(|error| error.with_context(format_args!("`{owner}::{name}` failed")));
    if !is_default {
        at.emit(|meta| {
            let (extension, hook) = (owner.to_owned(), name.to_owned());
            match &result {
                Ok(_) => Event::HookCompleted { meta, extension, hook },
                Err(error) => Event::HookFailed { meta, extension, hook, error: error.clone() },
            }
        });
    }
    result
}

/// A copy of what hooks may change, to tell observers which of them did. Without observers there is no copy.
pub(crate) struct Before<T>(Option<Box<T>>);

impl<T: Clone> Before<T> {
    pub fn new() -> Self {
        Self(None)
    }

    /// Call this before each hook. The copy serves until a hook changes the value.
    pub fn keep(&mut self, at: &Scope, value: &T) {
        if let Some(value) = unless_bare(at.run.sink().is_observed().then_some(value)) {
            self.0.get_or_insert_with(|| Box::new(value.clone()));
        }
    }

    /// `answered` is whether the hook gave its step's result.
    pub fn compare(
        &mut self,
        at: &Scope,
        (owner, hook): (&str, &str),
        is_same: impl FnOnce(&T) -> bool,
        answered: bool,
    ) {
        if unless_bare(self.0.as_deref()).is_some_and(|before| answered || !is_same(before)) {
            self.0 = None;
            let (extension, hook) = (owner.to_owned(), hook.to_owned());
            at.emit(|meta| Event::HookChanged { meta, extension, hook, answered });
        }
    }
}
