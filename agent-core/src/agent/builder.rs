//! The builder of an agent.

use std::sync::Arc;
use std::time::Duration;

use super::definition::Definition;
use super::driver::{Input, read_input};
use super::plain::{Direct, Plain};
use super::run::{IntoInput, Run};
use crate::conversation::{Clearing, Compaction, Config, HistoryLoader, SessionStore, Sessions};
use crate::engine::{
    Approver, CostBudget, Guard, HumanChannel, Listener, RunContext, Subscription,
};
use crate::replay::Journal;
use crate::steps::{Extension, IntoTools, RecipeBook, ToolSet};
use crate::values::{
    Effort, Event, IntoModel, MaybeSend, MaybeSync, Message, Mode, Result, RunId, ToolCall,
    add_missing,
};

/// A model with its instructions, tools and limits. One agent serves any number of runs at once,
/// and they share no state. Clones are cheap.
///
/// ```
/// # use amphi_core::{Agent, Model, Result};
/// # async fn example(model: Model) -> Result<()> {
/// let agent = Agent::new(model).system("Be brief.").max_turns(10);
/// println!("{}", agent.run("Hello.").await?.output);
/// # Ok(()) }
/// ```
pub struct Agent<A: Definition = Plain> {
    this: Arc<A>,
    config: Arc<Config>,
}

impl Agent {
    /// An agent that calls tools until the model answers.
    pub fn new(model: impl IntoModel) -> Self {
        Self::from_definition(Plain::new(None), model)
    }

    /// Lets the model hand the conversation to `specialist`, which needs a [name](Self::name).
    /// `when` tells it in which cases. The specialist keeps the session until it hands on.
    pub fn handoff(self, specialist: Self, when: impl Into<String>) -> Self {
        self.set(|config| {
            // The input is stored before anybody knows who will be handed it.
            let own = &mut Arc::make_mut(&mut config.rules).guardrails.input;
            *own = add_missing(own, &specialist.config.rules.guardrails.input);
            config.specialists.push((specialist.config, when.into()));
        })
    }

    /// The most handoffs in one run. After that, whoever has the conversation must answer. The default is 5.
    pub fn max_handoffs(self, handoffs: u32) -> Self {
        self.set(|config| config.max_handoffs = handoffs)
    }

    /// The name of the agent, this one or a specialist, that would answer next after `history`.
    pub fn holder(&self, history: &[Message]) -> Result<String> {
        let team = self.config.team()?;
        let member = team.as_ref().and_then(|team| Some(&team.members[team.holder(history)?]));
        Ok(member.map_or(self.journal_name(), |member| &member.name).into())
    }
}

impl<A: Definition> Agent<A> {
    #[doc(hidden)]
    pub fn from_definition(this: A, model: impl IntoModel) -> Self {
        let this = Arc::new(this);
        let mut config = Config::new(model.into_model(), A::system_prompt(), A::tools(&this));
        Arc::make_mut(&mut config.rules).own_channel = super::human::own_channel(&this);
        Self { this, config: Arc::new(config) }
    }

    /// Begins to set up a run.
    #[doc(alias("prompt", "chat", "invoke"))]
    pub fn run(&self, input: impl IntoInput<A::Input>) -> Run<A> {
        Run::new(self.this.clone(), self.config.clone(), Input::Given(input.into_input()))
    }

    /// Begins to set up a run that goes on from where the [journal](Self::journal)'s run of this
    /// id stopped, with its input, mode, history, session and context. Give it any [`Run::data`]
    /// and [`Run::state`] again. A run of an agent of another [name](Self::name) is refused.
    pub fn resume(&self, id: RunId) -> Run<A>
    where
        A::Input: serde::de::DeserializeOwned,
    {
        let read = read_input::<A>;
        Run::new(self.this.clone(), self.config.clone(), Input::Stored(read)).with_id(id)
    }

    /// Begins to set up a run of one call and no model, under this agent's hooks, guards and
    /// approver. This is how a call from outside, such as an MCP client's, reaches a tool.
    pub fn call(&self, call: ToolCall) -> Run<Direct> {
        Run::new(Arc::new(Direct), self.config.clone(), Input::Given(call)).mode(Mode::Workflow)
    }

    pub(super) fn set(mut self, change: impl FnOnce(&mut Config)) -> Self {
        Arc::make_mut(&mut self.config).change(change);
        self
    }

    /// The name in events, and the one that a journal knows this agent's runs by. The default is the type's, or `Agent`.
    pub fn name(self, name: impl Into<String>) -> Self {
        self.set(|config| config.name = Some(name.into()))
    }

    /// The system prompt, in place of any before it. The tools' guidance follows it.
    #[doc(alias("preamble", "instructions", "system_prompt"))]
    pub fn system(self, prompt: impl Into<String>) -> Self {
        self.set(|config| config.system = prompt.into())
    }

    /// Adds tools: a `tools![...]` list, a `#[toolset]` value or a [`Tool`](crate::Tool).
    #[doc(alias("tool", "toolset"))]
    pub fn tools(self, tools: impl IntoTools) -> Self {
        self.change_tools(|own| own.with(tools))
    }

    /// Replaces the tools so far, those of an `#[agent]` impl too, as in
    /// `.change_tools(ToolSet::deferred)`.
    pub fn change_tools(self, change: impl FnOnce(ToolSet) -> ToolSet) -> Self {
        self.set(|config| config.tools = change(config.tools.clone()))
    }

    /// The most model calls in one loop. The default is 25. It also caps each think unit's
    /// `max_attempts`.
    #[doc(alias("multi_turn", "max_steps"))]
    pub fn max_turns(self, turns: u32) -> Self {
        self.set(|config| config.max_turns = Some(turns))
    }

    /// The most calls of one turn that run at once. The default is 8.
    pub fn max_parallel_tools(self, calls: usize) -> Self {
        self.set(|config| Arc::make_mut(&mut config.steps).max_parallel_tools = calls)
    }

    /// The most text of one result that the model sees at once. It can page and search in the rest
    /// with `read_result`. The default is 256 KiB. The history, workflows, hooks and events get the
    /// whole result.
    pub fn max_result_bytes(self, bytes: usize) -> Self {
        self.set(|config| config.max_result_bytes = bytes)
    }

    /// How often an answer of the wrong shape goes back to the model. The default is 2.
    pub fn output_retries(self, retries: u32) -> Self {
        self.set(|config| config.output_retries = retries)
    }

    /// Makes no further model call once a run has used this many tokens, input and output.
    pub fn token_limit(self, tokens: u64) -> Self {
        self.set(|config| config.token_limit = Some(tokens))
    }

    /// The most US dollars for one run, nested agents included. The model must be
    /// [priced](crate::Model::priced).
    pub fn cost_limit(self, dollars: f64) -> Self {
        self.set(|config| config.cost_limit = Some(dollars))
    }

    /// A budget that this agent's runs share with all who have it.
    pub fn cost_budget(self, budget: &CostBudget) -> Self {
        self.set(|config| config.cost_budget = Some(budget.clone()))
    }

    /// Stops a run that has taken this long.
    pub fn time_limit(self, limit: Duration) -> Self {
        self.set(|config| config.time_limit = Some(limit))
    }

    /// The timeout of each tool that has none of its own.
    pub fn tool_timeout(self, limit: Duration) -> Self {
        self.set(|config| Arc::make_mut(&mut config.steps).tool_timeout = Some(limit))
    }

    /// How much the model should reason, unless a run says otherwise.
    pub fn effort(self, effort: Effort) -> Self {
        self.set(|config| config.effort = Some(effort))
    }

    /// Adds hooks, after those that are already there.
    pub fn extension(self, extension: impl Extension) -> Self {
        self.set(|config| Arc::make_mut(&mut config.steps).extensions.push(Arc::new(extension)))
    }

    /// Adds a guard over every call, those of nested agents too.
    pub fn guard(self, guard: impl Guard) -> Self {
        self.set(|config| Arc::make_mut(&mut config.rules).guards.0.push(Arc::new(guard)))
    }

    /// Who decides on approvals. Without an approver, a call that needs one is denied, or
    /// suspends the run if there is a [journal](Self::journal).
    pub fn approver(self, approver: impl Approver) -> Self {
        self.set(|config| Arc::make_mut(&mut config.rules).approver = Some(Arc::new(approver)))
    }

    /// Who answers questions, in place of the terminal, where there is no `#[human_channel]`.
    pub fn human_channel<F>(
        self,
        ask: impl Fn(String) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<String>> + MaybeSend + 'static,
    {
        let channel = Some(HumanChannel::new(HumanChannel::UNNAMED, ask));
        self.set(|config| Arc::make_mut(&mut config.rules).channel = channel)
    }

    /// Where the steps of every run are recorded. A run that needs a person, and has no approver
    /// or human channel to ask, then suspends. See [`Error::waits`](crate::Error::waits).
    pub fn journal(self, journal: impl Journal) -> Self {
        self.set(|config| config.journal = Some(Arc::new(journal)))
    }

    /// Makes journaled runs suspend even where there is an approver or a human channel to ask.
    pub fn always_suspend(self) -> Self {
        self.set(|config| Arc::make_mut(&mut config.rules).always_suspends = true)
    }

    /// Where [`Run::session`] finds and keeps its history.
    pub fn sessions(self, store: impl SessionStore) -> Self {
        self.set(|config| config.sessions = Some(Sessions::new(store)))
    }

    /// Like [`sessions`](Self::sessions), with a store that is picked for each run, as by its tenant.
    pub fn sessions_with<S: SessionStore>(
        self,
        pick: impl Fn(&RunContext) -> Result<S> + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        self.set(|config| config.sessions = Some(Sessions::for_each_run(pick)))
    }

    /// How long a run waits for another to finish with its session, before it fails with
    /// [`ErrorKind::Conflict`](crate::ErrorKind::Conflict). The default is 10 minutes.
    pub fn session_wait(self, limit: Duration) -> Self {
        self.set(|config| config.session_wait = limit)
    }

    /// Gets the history for [`Run::session`] from the application, by id, and stores nothing.
    pub fn history_loader<F>(
        self,
        load: impl Fn(String) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<Message>>> + MaybeSend,
    {
        self.sessions(HistoryLoader(load))
    }

    /// Like [`history_loader`](Self::history_loader), for a loader that needs the run's context.
    pub fn history_loader_with<F>(
        self,
        load: impl Fn(RunContext, String) -> F + MaybeSend + MaybeSync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Vec<Message>>> + MaybeSend,
    {
        let load = Arc::new(load);
        self.sessions_with(move |run| {
            let (load, run) = (load.clone(), run.clone());
            Ok(HistoryLoader(move |id| load(run.clone(), id)))
        })
    }

    /// Lets `book` answer a workflow's failed calls that are like ones recovered before.
    pub fn recipes(self, book: impl RecipeBook) -> Self {
        self.set(|config| config.recipes = Some(Arc::new(book)))
    }

    /// Takes old results out of requests, in steps.
    pub fn clear_results(self, clearing: Clearing) -> Self {
        self.set(|config| config.clearing = Some(clearing))
    }

    /// Summarises older messages when a conversation nears the model's window.
    pub fn compaction(self, compaction: Compaction) -> Self {
        self.set(|config| config.compaction = Some(compaction))
    }

    /// Calls `listener` with each event of every run that this agent and its clones begin from now
    /// on. The run waits for it, so it should be quick.
    pub fn subscribe(
        &self,
        listener: impl Fn(&Event) + MaybeSend + MaybeSync + 'static,
    ) -> Subscription {
        self.config.listeners.add(Listener::new(listener))
    }

    /// The [name](Self::name) that its runs have in a journal.
    pub fn journal_name(&self) -> &str {
        self.config.name.as_deref().unwrap_or(A::outline().name)
    }

    /// The tools that are registered.
    pub fn tool_set(&self) -> &ToolSet {
        &self.config.tools
    }

    /// Its tools, and those of all its specialists. A name may come more than once.
    pub fn team_tools(&self) -> ToolSet {
        fn all(config: &Config) -> ToolSet {
            let specialists = config.specialists.iter().map(|(specialist, _)| all(specialist));
            specialists.fold(config.tools.clone(), ToolSet::with)
        }
        all(&self.config)
    }

    /// Whether it has a journal or a source of sessions.
    pub fn has_store(&self) -> bool {
        self.config.journal.is_some() || self.config.sessions.is_some()
    }

    /// The value that the `#[agent]` impl is for.
    pub fn knowledge(&self) -> &A {
        &self.this
    }

    /// The states that this agent's runs can reach, as a Mermaid diagram.
    pub fn diagram(&self) -> String {
        A::outline().diagram()
    }
}

impl<A: Definition> Clone for Agent<A> {
    fn clone(&self) -> Self {
        Self { this: self.this.clone(), config: self.config.clone() }
    }
}

impl<A: Definition> std::fmt::Debug for Agent<A> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Config { model, tools, .. } = &*self.config;
        f.debug_struct(A::outline().name)
            .field("model", model)
            .field("tools", tools)
            .finish_non_exhaustive()
    }
}
