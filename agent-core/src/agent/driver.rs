//! A run from start to end: claim it, open it, run the body until it ends or is stopped, and close.

use std::pin::pin;
use std::sync::Arc;

use super::definition::{Definition, Record, Steps, Think};
use super::fallback::run_body;
use super::recovery::Recovery;
use super::work_log::{Work, WorkLog};
use crate::conversation::{
    Conversation, Lifecycle, Options, Origin, Outcome, input_fingerprint, queue, same_input,
    supervise,
};
use crate::engine::{Sink, StepLog, StopReason};
use crate::steps::unreadable_rewrite;
use crate::values::platform::{never_bare, until};
use crate::values::{
    BoxFuture, Ending, Error, ErrorKind, Event, Fingerprint, Message, Mode, Result, RunId, Start,
    StepPath, Usage, catch_panic, lock, repair,
};

/// Everything that a run starts from.
pub(super) struct Launch<A: Definition> {
    pub this: Arc<A>,
    pub input: Input<A::Input>,
    pub state: A::State,
    pub options: Options,
    /// Set for an agent that a recovery delegates to.
    pub recovery: Option<Arc<Recovery>>,
}

pub(super) enum Input<T> {
    Given(T),
    /// It is in the journal, and this reads it back.
    Stored(fn(&Message) -> Option<T>),
}

type Running<T> = BoxFuture<'static, Result<Outcome<T>>>;

impl<A: Definition> Launch<A> {
    fn name(&self) -> &str {
        self.options.config.name.as_deref().unwrap_or(A::outline().name)
    }

    pub fn start(mut self, sink: Arc<Sink>) -> Running<A::Output> {
        if self.options.journal.is_none() && matches!(self.input, Input::Given(_)) {
            return self.drive(Origin::Root(sink, None), None);
        }
        Box::pin(async move {
            let error = match never_bare(self.claim()).await {
                Ok((log, goal)) => return self.drive(Origin::Root(sink, Some(log)), goal).await,
                Err(error) => error,
            };
            // The run is somebody else's or nobody's, so no hook hears of it.
            self.options.handle.0.inbox.close();
            let (root, mode) =
                (StepPath::default(), self.options.mode.unwrap_or(A::outline().mode()));
            let input = match &self.input {
                Input::Given(input) if self.options.rules.guardrails.input.is_empty() => {
                    A::input_message(input)
                }
                _ => Message::user(""),
            };
            sink.emit(&root, |meta| Event::RunStarted {
                meta,
                agent: self.name().to_owned(),
                mode,
                input,
            });
            sink.emit(&root, |meta| Event::RunFailed {
                meta,
                error: error.clone(),
                usage: Usage::default(),
            });
            Err(error)
        })
    }

    /// Stores the run's start, and leaves the rest to a worker.
    pub async fn queue(mut self) -> Result<RunId>
    where
        A::Input: serde::de::DeserializeOwned,
    {
        let sink = Arc::new(Sink::new(self.options.id, false, Vec::new()));
        let mode = self.options.mode.unwrap_or(A::outline().mode());
        let lifecycle =
            Lifecycle::new(&mut self.options, Origin::Root(sink, None), A::outline().machine(mode));
        let (Self { options, .. }, unfit) = (&self, |why| Error::new(ErrorKind::Config, why));
        let journal = options
            .journal
            .as_ref()
            .ok_or(unfit("only an agent with a `.journal(...)` can queue a run"))?;
        let Input::Given(input) = &self.input else {
            return Err(unfit("a run that is being resumed cannot be queued"));
        };
        A::outline().verify(mode)?;
        let (input, unscreened) = lifecycle.screen(A::input_message(input)).await?;
        read_input::<A>(&input)
            .ok_or(unfit("the input does not read back from JSON, so no worker could run it"))?;
        let start = Start {
            unscreened,
            history: repair(options.history.clone())?,
            ..options.start(input, mode, options.context.clone()?)
        };
        match journal.claim(options.id).await {
            Ok(log) => queue(&*log, self.name(), start).await.map(|()| options.id),
            // It is under way, or somebody else is queueing it this moment.
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(options.id),
            Err(error) => Err(error),
        }
    }

    /// Claims the run, and fills in what the journal knows of it. Also gives the stored input.
    async fn claim(&mut self) -> Result<(Arc<dyn StepLog>, Option<Message>)> {
        let (id, why) = (self.options.id, "only an agent with a `.journal(...)` can resume a run");
        let log = self
            .options
            .journal
            .take()
            .ok_or_else(|| Error::new(ErrorKind::Config, why))?
            .claim(id)
            .await?;
        let (earlier, root) = (log.earlier(), StepPath::default());
        let (start, owner) =
            (earlier.start(&root), earlier.signature(&root).map(|signature| signature.name));
        let mut goal = None;
        if let (Input::Stored(read), Some(start)) = (&self.input, &start)
            && let Some(input) = read(&start.input)
        {
            (self.input, goal) = (Input::Given(input), Some(start.input.clone()));
        }
        let is_missing =
            |need: &&String| !self.options.overrides.unstorable().any(|given| given == *need);
        let missing = start.iter().flat_map(|start| &start.settings.needs).find(is_missing);
        let refusal = match (&start, owner.filter(|owner| owner != self.name())) {
            (_, Some(owner)) => format!("belongs to the agent `{owner}`, not to `{}`", self.name()),
            (None, _) if matches!(self.input, Input::Stored(_)) => "is not in the journal".into(),
            _ if matches!(self.input, Input::Stored(_)) => {
                "has an input of another type than the agent's".into()
            }
            (Some(Start { tenant, .. }), _)
                if self.options.tenant.is_some() && self.options.tenant != *tenant =>
            {
                "is not of this tenant".into()
            }
            (Some(start), _)
                if !start.context.is_null()
                    && self.options.context.as_ref().is_ok_and(|own| {
                        !own.is_null()
                            && Fingerprint::of_meaning(own)
                                != Fingerprint::of_meaning(&start.context)
                    }) =>
            {
                "began with another context".into()
            }
            _ if let Some(method) = missing => {
                format!("began with `Run::{method}`, which a resume must call again")
            }
            _ => {
                start.into_iter().for_each(|start| self.options.continue_from(start));
                return Ok((log, goal));
            }
        };
        log.release(Ending::Interrupted)
            .await
            .and(Err(Error::new(ErrorKind::Journal, format!("run {id} {refusal}"))))
    }

    pub fn drive(self, origin: Origin, goal: Option<Message>) -> Running<A::Output> {
        let Self { this, input: Input::Given(input), state, mut options, recovery } = self else {
            let why = "a nested agent is resumed with the run around it, not by an id";
            return Box::pin(async move { Err(Error::new(ErrorKind::Config, why)) });
        };
        let (outline, config) = (A::outline(), options.config.clone());
        let mode = options.mode.unwrap_or(outline.mode());
        let mut lifecycle = Lifecycle::new(&mut options, origin, outline.machine(mode));
        let goal = same_input(&lifecycle.at, goal.unwrap_or_else(|| A::input_message(&input)));
        let work_log = (mode != Mode::Agent && outline.has_agent).then(Arc::<WorkLog>::default);
        let scope = match work_log.clone() {
            Some(log) => lifecycle.at.with_rules(|rules| rules.observers.push(log)),
            None => lifecycle.at.clone(),
        };
        Box::pin(async move {
            let (name, run) = (config.name.as_deref().unwrap_or(outline.name), scope.run.clone());
            let begun = outline.verify(mode).and(lifecycle.begin(&options, name, mode, &goal));
            // These outlive the body, which may be dropped at any point.
            let (mut conversation, mut think, mut result) = (Conversation::default(), None, None);
            let body = async {
                begun?;
                let setup = lifecycle.open(options, goal.clone(), &mut conversation).await?;
                let (input, goal) = match lifecycle.rewritten.take() {
                    Some(goal) => (A::reread_input(&goal).ok_or_else(unreadable_rewrite)?, goal),
                    None => (input, goal),
                };
                let record = Record {
                    state,
                    input: Arc::new(input),
                    goal,
                    rounds: Vec::new(),
                    scope,
                    setup,
                    work_log: work_log.clone(),
                };
                let (steps, conversation) =
                    (Steps { this, record, handover: None }, std::mem::take(&mut conversation));
                let cx = think.insert(Think { steps, conversation, recovery, next_unit: None });
                until(pin!(lifecycle.keep_mail::<()>()), pin!(run_body(cx, mode)))
                    .await
                    .expect("keeping mail never ends")
            };
            let panicked =
                |panic| Err(Error::new(ErrorKind::Panic, format!("the agent panicked: {panic}")));
            let mut work: BoxFuture<'_, ()> =
                Box::pin(async { result = Some(catch_panic(body).await.unwrap_or_else(panicked)) });
            let stopped = supervise(&run, work.as_mut()).await;
            drop(work);

            let result = stopped.map(|()| result.expect("the body has ended"));
            let answer = result
                .as_ref()
                .map(|result| result.as_ref().map(A::answer_text).map_err(Error::clone))
                .map_err(StopReason::clone);
            let conversation = think.map_or(conversation, |cx| cx.conversation);
            let Outcome { usage, model, messages, run_id, .. } =
                lifecycle.close(conversation, answer).await?;
            let output = result.ok().expect("a run that was stopped closes with an error")?;
            let Work { recovered, took_over, .. } =
                work_log.map(|log| std::mem::take(&mut *lock(&log.0))).unwrap_or_default();
            Ok(Outcome { output, usage, model, messages, run_id, recovered, took_over })
        })
    }
}

/// The input that `message` was made from: JSON, plain text or the message itself.
pub(super) fn read_input<A: Definition<Input: serde::de::DeserializeOwned>>(
    message: &Message,
) -> Option<A::Input> {
    let text = message.text();
    let forms = [
        serde_json::from_str(&text).ok(),
        Some((*text).into()),
        serde_json::to_value(message).ok(),
    ];
    let mut inputs = forms.into_iter().filter_map(|form| serde_json::from_value(form?).ok());
    let exact = |input: &A::Input| {
        input_fingerprint(&A::input_message(input)) == input_fingerprint(message)
    };
    // A type that has since gained a field with a default reads back, though not exactly.
    inputs.find(exact).or_else(|| serde_json::from_str(&text).ok())
}
