//! The builder of one run.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::definition::Definition;
use super::driver::{Input, Launch};
use super::plain::Plain;
use crate::conversation::{Config, Options, Outcome, RunFuture, RunStream};
use crate::engine::{Approver, HumanChannel, Listener, RunHandle, Sink};
use crate::replay::Journal;
use crate::steps::IntoTools;
use crate::values::{
    Answer, Effort, Event, IntoModel, MaybeSend, MaybeSync, Message, Mode, OutputFormat, Result,
    RunId, ToolChoice, check_storable, data_name,
};

/// A run that has not started. Await it for its [`Outcome`], or [`stream`](Self::stream) its
/// events. Dropping either stops the run.
///
/// ```
/// # use amphi_core::{Agent, Effort, Result};
/// # async fn example(agent: Agent) -> Result<()> {
/// let outcome = agent.run("How many legs has a spider?").effort(Effort::Low).output::<u8>().await?;
/// println!("{} legs, for {} tokens", outcome.output, outcome.usage.total());
/// # Ok(()) }
/// ```
#[must_use = "a run does nothing until it is awaited or streamed"]
pub struct Run<A: Definition = Plain>(pub(super) Launch<A>);

/// What converts into an agent's input.
#[diagnostic::on_unimplemented(
    message = "this agent's input is a `{T}`, not a `{Self}`",
    note = "`#[agent(input = Type)]` gives an impl another input; a plain agent takes text or a `Message`"
)]
pub trait IntoInput<T> {
    fn into_input(self) -> T;
}

#[diagnostic::do_not_recommend]
impl<T, V: Into<T>> IntoInput<T> for V {
    fn into_input(self) -> T {
        self.into()
    }
}

impl<A: Definition> Run<A> {
    pub(super) fn new(this: Arc<A>, config: Arc<Config>, input: Input<A::Input>) -> Self {
        Self(Launch {
            this,
            input,
            state: A::State::default(),
            options: Options::new(config),
            recovery: None,
        })
    }

    fn set(mut self, change: impl FnOnce(&mut Options)) -> Self {
        change(&mut self.0.options);
        self
    }

    /// Earlier messages that the input follows. Calls in them that have no result are closed.
    pub fn history(self, messages: impl IntoIterator<Item = Message>) -> Self {
        self.set(|options| options.history.extend(messages))
    }

    /// Continues the session of this id in the agent's [store](crate::Agent::sessions), and saves
    /// it however the run ends.
    pub fn session(self, id: impl Into<String>) -> Self {
        self.set(|options| options.session = Some(id.into()))
    }

    /// The model for this run, as with a tenant's own key. A resume must give one again.
    pub fn model(self, model: impl IntoModel) -> Self {
        self.set(|options| options.overrides.model = Some(model.into_model()))
    }

    /// The system prompt for this run, in place of the agent's.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        self.set(|options| options.overrides.settings.system = Some(prompt.into()))
    }

    /// More tools for this run. A resume must give them again.
    pub fn tools(self, tools: impl IntoTools) -> Self {
        self.set(|Options { overrides, .. }| {
            overrides.tools = Some(overrides.tools.take().unwrap_or_default().with(tools))
        })
    }

    /// Takes from this run every tool whose name `keep` rejects. A resume must do so again.
    pub fn retain_tools(
        self,
        keep: impl Fn(&str) -> bool + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        self.set(|options| options.overrides.keep_tools.push(Arc::new(keep)))
    }

    /// The temperature of this run's requests, in place of the model's.
    pub fn temperature(self, temperature: f64) -> Self {
        self.set(|options| options.overrides.settings.temperature = Some(temperature))
    }

    /// The most tokens of each reply in this run, in place of the model's setting.
    pub fn max_tokens(self, tokens: u32) -> Self {
        self.set(|options| options.overrides.settings.max_tokens = Some(tokens))
    }

    /// In place of the agent's [`token_limit`](crate::Agent::token_limit).
    pub fn token_limit(self, tokens: u64) -> Self {
        self.set(|options| options.overrides.settings.token_limit = Some(tokens))
    }

    /// How much the model should reason.
    pub fn effort(self, effort: Effort) -> Self {
        self.set(|options| options.overrides.effort = Some(effort))
    }

    /// [`ToolChoice::None`] holds for the whole run, and a forced call for its first turn.
    pub fn tool_choice(self, choice: ToolChoice) -> Self {
        self.set(|options| options.overrides.tool_choice = choice)
    }

    /// Which bodies to use. The default is all that the agent has.
    pub fn mode(self, mode: Mode) -> Self {
        self.set(|options| options.mode = Some(mode))
    }

    /// A value for this run's tools and hooks, found by its type with [`RunContext::data`](crate::RunContext::data).
    pub fn data<T: Send + Sync + 'static>(self, value: T) -> Self {
        self.set(|options| options.data.push((data_name::<T>(), Arc::new(value))))
    }

    /// What the application knows of this run, such as its tenant. A journal stores it, so that
    /// [`RunContext::context`](crate::RunContext::context) gives it back on a resume too. It must
    /// hold no secret.
    pub fn context<T: Serialize + DeserializeOwned>(self, context: T) -> Self {
        let json = check_storable(&context).and_then(|()| Ok(serde_json::to_value(context)?));
        self.set(|options| {
            options.context = json.map_err(|why| why.with_context("the run's context"))
        })
    }

    /// Whom the run is for. A store can list runs by it, and [`RunContext::tenant`](crate::RunContext::tenant) gives it back.
    pub fn tenant(self, id: impl Into<String>) -> Self {
        self.set(|options| options.tenant = Some(id.into()))
    }

    /// The agent's per-run fields, in place of their default.
    pub fn state(self, state: A::State) -> Self {
        Self(Launch { state, ..self.0 })
    }

    /// Who decides on this run's approvals, in place of the agent's approver.
    pub fn approver(self, approver: impl Approver) -> Self {
        self.set(|options| Arc::make_mut(&mut options.rules).approver = Some(Arc::new(approver)))
    }

    /// Whom to ask where neither the agent nor one inside it has an approver, or a human channel.
    pub fn or_ask<F>(
        self,
        approver: impl Approver,
        ask: impl Fn(String) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + MaybeSend + 'static,
    {
        self.set(|options| {
            let rules = Arc::make_mut(&mut options.rules);
            rules.last_approver = Some(Arc::new(approver));
            rules.channel.get_or_insert_with(|| HumanChannel::new(HumanChannel::UNNAMED, ask));
        })
    }

    /// Where this run's steps are recorded, in place of the agent's journal.
    pub fn journal(self, journal: impl Journal) -> Self {
        self.set(|options| options.journal = Some(Arc::new(journal)))
    }

    /// Takes this id, which may be the application's own, as in `with_id("ticket-7".into())`. If the
    /// journal knows it, the run resumes: its finished steps are not run again.
    pub fn with_id(self, id: RunId) -> Self {
        self.set(|options| options.id = id)
    }

    /// Calls `listener` with each event of this run, whether it is awaited or streamed.
    pub fn on_event(self, listener: impl Fn(&Event) + MaybeSend + MaybeSync + 'static) -> Self {
        self.set(|options| options.listeners.push(Listener::new(listener)))
    }

    /// The run's id.
    pub fn id(&self) -> RunId {
        self.0.options.id
    }

    /// A handle that cancels the run, or sends it a message.
    pub fn handle(&self) -> RunHandle {
        self.0.options.handle.clone()
    }

    /// The run's events, in order. The run advances only while the stream is polled.
    pub fn stream(self) -> RunStream<A::Output> {
        self.start(true)
    }

    /// Stores the run in its journal for a worker to take, with its input, mode, history, session,
    /// tenant and context. A run of this [id](Self::with_id) that is there already stays as it is.
    pub async fn queue(self) -> Result<RunId>
    where
        A::Input: DeserializeOwned,
    {
        self.0.queue().await
    }

    fn start(mut self, is_streamed: bool) -> RunStream<A::Output> {
        let (id, listeners) = (self.id(), std::mem::take(&mut self.0.options.listeners));
        let sink = Arc::new(Sink::new(id, is_streamed, listeners));
        RunStream::new(id, self.handle(), sink.clone(), self.0.start(sink))
    }
}

impl<T: MaybeSend + 'static> Run<Plain<T>> {
    /// Asks for an answer of this type. One that does not fit goes back to the model, up to
    /// [`output_retries`](crate::Agent::output_retries) times.
    pub fn output<U: Answer>(self) -> Run<Plain<U>> {
        let Launch { input, options, recovery, .. } = self.0;
        Run(Launch { this: Arc::new(Plain::new(None)), input, state: (), options, recovery })
    }
}

impl Run {
    /// Like [`output`](Self::output), for a schema that is known only at run time. The output is
    /// the validated answer as JSON text.
    pub fn output_format(self, format: OutputFormat) -> Self {
        Self(Launch { this: Arc::new(Plain::new(Some(format))), ..self.0 })
    }
}

impl<A: Definition> IntoFuture for Run<A> {
    type Output = Result<Outcome<A::Output>>;
    type IntoFuture = RunFuture<A::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.start(false).into_future()
    }
}
