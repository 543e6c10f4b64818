//! Opening one agent's part of a run: its frame, its session, its entry in the log and its hooks.

use std::sync::{Arc, Mutex};

use super::config::Config;
use super::open_session::OpenSession;
use super::options::Options;
use super::resume::{StartEntry, input_fingerprint};
use super::setup::{Seat, Setup};
use super::state::Conversation;
use crate::engine::{
    Budget, Cleanup, Frame, Notes, RunContext, Scope, SessionData, Shared, Sink, StepLog,
    TypedData, screen,
};
use crate::steps::{CheckpointReason, hook};
use crate::values::platform::{never_bare, unless_bare};
use crate::values::{
    BoxFuture, Error, ErrorKind, Event, Machine, Message, Mode, Result, Session, Start, StepPath,
    repair,
};

/// Where an agent runs.
pub(crate) enum Origin {
    Root(Arc<Sink>, Option<Arc<dyn StepLog>>),
    Nested(Scope),
}

/// What an agent has opened, and so has to close.
pub(crate) struct Lifecycle {
    pub at: Scope,
    pub(super) config: Arc<Config>,
    pub(super) session: Option<OpenSession>,
    pub(super) entry: Option<StartEntry>,
    /// How many extensions were asked to load their state.
    pub(super) loaded: usize,
    /// Where the input stands in the history. `None` until that is loaded.
    pub(super) input_at: Option<usize>,
    /// Whether the hooks that see only the input have accepted it.
    pub(super) has_passed_input: bool,
    /// The agent's name and mode, while its start waits for the guardrails on input.
    pub(super) unannounced: Option<(String, Mode)>,
    /// The input, if guardrails have rewritten it in this attempt or an earlier one.
    pub rewritten: Option<Message>,
}

impl Lifecycle {
    /// Makes the agent's frame. Nothing is opened yet.
    pub fn new(options: &mut Options, origin: Origin, machine: Machine) -> Self {
        let (config, mut rules) = (options.config.clone(), options.rules.clone());
        let (shared, parent, path) = match origin {
            Origin::Root(sink, log) => {
                log.iter().for_each(|log| {
                    options.handle.0.inbox.restore_signals(log.earlier().take_signals())
                });
                let notes = unless_bare(log.as_ref())
                    .map_or_else(Notes::default, |log| Notes::from_log(log.earlier().notes()));
                (Arc::new(Shared { id: options.id, sink, log, notes }), None, StepPath::default())
            }
            Origin::Nested(outer) => {
                outer.run.sink().listen_within(&outer.path, std::mem::take(&mut options.listeners));
                rules = Arc::new(outer.rules.around(&rules));
                (outer.run.frame.shared.clone(), Some(outer.run), outer.path)
            }
        };
        if !rules.guardrails.input.is_empty() {
            options.handle.0.inbox.require_screening();
        }
        let token_limit = options.overrides.settings.token_limit.or(config.token_limit);
        let worked = shared.log.as_ref().map(|log| log.earlier().worked(&path)).unwrap_or_default();
        let earlier = shared.log.as_ref().and_then(|log| log.earlier().start(&path));
        let frame = Frame {
            is_live: shared.log.is_none().into(),
            shared,
            parent,
            path: path.clone(),
            session_id: options.session.clone(),
            context: earlier
                .map(|start| start.context)
                .filter(|it| !it.is_null())
                .or(options.context.clone().ok())
                .unwrap_or_default(),
            tenant: options.tenant.clone(),
            handle: options.handle.clone(),
            machine: Mutex::new(machine),
            budget: Budget::new(token_limit, config.time_limit, worked)
                .with_money(config.cost_limit, config.cost_budget.clone()),
            data: TypedData {
                values: Mutex::new(options.data.iter().map(|(_, value)| value.clone()).collect()),
                was_given: !options.data.is_empty(),
                missing: Default::default(),
            },
            session_data: SessionData::default(),
            cleanup: Cleanup::default(),
        };
        frame.shared.log.as_ref().inspect(|_| frame.restore_usage());
        let at = Scope::new(RunContext { frame: Arc::new(frame) }, path, rules);
        Self {
            at,
            config,
            session: None,
            entry: None,
            loaded: 0,
            input_at: None,
            has_passed_input: false,
            unannounced: None,
            rewritten: None,
        }
    }

    pub fn is_nested(&self) -> bool {
        self.at.run.frame.parent.is_some()
    }

    /// Announces the agent, and enters it in the log, unless its input must be screened first. It
    /// does not wait, so that even an agent that is cancelled at once has an entry to note that in.
    pub fn begin(
        &mut self,
        options: &Options,
        agent: &str,
        mode: Mode,
        input: &Message,
    ) -> Result<()> {
        let earlier = self.at.run.log().and_then(|log| log.earlier().start(&self.at.path));
        match earlier.filter(|earlier| !earlier.is_queued || earlier.unscreened.is_some()) {
            None if !self.at.rules.guardrails.input.is_empty() => {
                self.unannounced = Some((agent.into(), mode));
                Ok(())
            }
            Some(Start { unscreened: Some(given), input: screened, .. })
                if *input == screened || input_fingerprint(input) == given =>
            {
                self.rewritten = (*input != screened).then(|| screened.clone());
                self.enter(options, (agent, mode), &screened, Some(given))
            }
            // An earlier attempt may have screened another input, and this one must not be shown.
            Some(Start { unscreened: Some(_), .. }) => self.enter(
                options,
                (agent, mode),
                &Message::user(""),
                Some(input_fingerprint(input)),
            ),
            _ => self.enter(options, (agent, mode), input, None),
        }
    }

    /// Gives `input` as the guardrails leave it, with the fingerprint that it had before.
    pub async fn screen(&self, input: Message) -> Result<(Message, Option<u64>)> {
        let (checks, given) = (&self.at.rules.guardrails.input, input_fingerprint(&input));
        let screened = screen(checks, &self.at.run, input).await?;
        Ok((screened, (!checks.is_empty()).then_some(given)))
    }

    pub(super) fn announce(&self, (agent, mode): (&str, Mode), input: &Message) {
        self.at.emit(|meta| match (agent.to_owned(), input.clone()) {
            (agent, input) if self.is_nested() => Event::AgentStarted { meta, agent, input },
            (agent, input) => Event::RunStarted { meta, agent, mode, input },
        });
    }

    fn enter(
        &mut self,
        options: &Options,
        (agent, mode): (&str, Mode),
        input: &Message,
        unscreened: Option<u64>,
    ) -> Result<()> {
        self.announce((agent, mode), input);
        let (at, frame) = (&self.at, &self.at.run.frame);
        let context =
            options.context.as_ref().map(|_| frame.context.clone()).map_err(Error::clone)?;
        let Some(log) = at.run.log() else { return Ok(()) };
        let fresh = Start { unscreened, ..options.start(input.clone(), mode, context) };
        // As a tool's failure, a mismatch would have the model run a nested agent again.
        self.entry = Some(
            StartEntry::enter(at, log, agent, fresh)
                .inspect_err(|error| at.run.halt(error.clone()))?,
        );
        Ok(())
    }

    /// Fills `conversation`, also as far as it gets before an error. It is boxed so that no user's
    /// crate has to compile it.
    pub fn open<'a>(
        &'a mut self,
        mut options: Options,
        mut input: Message,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, Result<Arc<Setup>>> {
        let is_resumed =
            !self.is_nested() && self.entry.as_ref().is_some_and(|entry| !entry.is_new);
        Box::pin(async move {
            if let Some((agent, mode)) = self.unannounced.clone() {
                let (screened, unscreened) =
                    Box::pin(never_bare(self.screen(input.clone()))).await?;
                (self.unannounced, self.rewritten) =
                    (None, (screened != input).then(|| screened.clone()));
                self.enter(&options, (&agent, mode), &screened, unscreened)?;
            }
            input = self.rewritten.clone().unwrap_or(input);
            let opened = match self.load(&mut options, &input, conversation).await {
                Ok(()) => self.set_up(options, &input, conversation).await,
                Err(error) => Err(error),
            };
            match opened {
                // A resume that cannot open says nothing of the run, which must stay resumable.
                Err(error) if is_resumed && error.kind() != ErrorKind::Conflict => {
                    Err(error.with_kind(ErrorKind::Journal))
                }
                opened => opened,
            }
        })
    }

    async fn load(
        &mut self,
        options: &mut Options,
        input: &Message,
        conversation: &mut Conversation,
    ) -> Result<()> {
        let (at, config, frame) = (&self.at, &*self.config, &self.at.run.frame);
        config.template()?;
        let (mut session, given) = (Session::default(), std::mem::take(&mut options.history));
        let mut open = None;
        if let Some(id) = &frame.session_id {
            let why = "the run names a session, but the agent has no store: add `.sessions(MemoryStore::new())`";
            let sessions =
                config.sessions.clone().ok_or_else(|| Error::new(ErrorKind::Config, why))?;
            session = open
                .insert(
                    Box::pin(never_bare(OpenSession::open(at, sessions, id, config.session_wait)))
                        .await?,
                )
                .stored
                .clone();
            session.messages = repair(std::mem::take(&mut session.messages))?;
        }
        if let Some(compaction) = config.compaction.as_ref().filter(|_| session.summary.is_none()) {
            session.summary =
                compaction.recall(at.run.session_id(), &[&session.messages[..], &given].concat());
        }
        match &mut self.entry {
            Some(entry) => Box::pin(never_bare(entry.open(&mut session, given))).await?,
            None => session.messages.extend(given),
        }
        *conversation = Conversation::main(repair(session.messages)?, session.summary);
        self.input_at = Some(conversation.messages().len());
        conversation.session_input = self.input_at.filter(|_| open.is_some());
        conversation.push(input.clone());
        frame.session_data.load(session.data);
        self.session = open;
        Ok(())
    }

    /// Runs the hooks that begin a run.
    async fn set_up(
        &mut self,
        options: Options,
        input: &Message,
        conversation: &mut Conversation,
    ) -> Result<Arc<Setup>> {
        let (at, Options { config, overrides, mode, .. }) = (&self.at, options);
        let extensions = &config.steps.extensions;
        for extension in extensions {
            self.loaded += 1;
            hook!(at, extension.load_state()).await?;
        }
        for extension in extensions {
            hook!(at, extension.on_run_start(input)).await.map_err(Error::into_veto)?;
        }
        let setup = Arc::new(match config.team()?.filter(|_| mode != Some(Mode::Workflow)) {
            None => Setup::new(at, config, &overrides, None).await?,
            Some(team) => {
                let member = team.holder(conversation.messages()).unwrap_or(0);
                let seat = Seat { team, member, handoffs: 0, input: input.clone(), overrides };
                Box::pin(never_bare(seat.take(at, conversation))).await?
            }
        });
        conversation.start(&setup);
        conversation.announce(at, &setup.config.steps).await.map_err(Error::into_veto)?;
        self.has_passed_input = true;
        conversation
            .checkpoint(at, &setup.config.steps, CheckpointReason::Started)
            .await
            .map(|()| setup)
    }
}
