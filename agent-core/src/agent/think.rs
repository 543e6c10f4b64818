//! Think units: the loop, with an agent's rounds, mail, hook methods and recovery attached.

use std::sync::Arc;

use super::definition::{Definition, Round, Steps, Think, Unit};
use super::hook_methods::observe;
use super::recovery::Recovery;
use super::steering::Steering;
use crate::conversation::{
    After, Asking, Conversation, Exchange, TurnHooks, converse, has_mail, receive_mail, validate,
};
use crate::engine::{Scope, run_step};
use crate::steps::{ActionHooks, DelegationStep, DynDelegate, Job, Tool, ToolSet};
use crate::values::platform::{never_bare, unless_bare};
use crate::values::{
    AnyAnswer, BoxFuture, Error, ErrorKind, Expected, InferredAnswer, MaybeSend, Message,
    OutputFormat, Passage, ReadAnswer, Result, Role, Source, ToolChoice, ToolOutput, typed,
};

impl<A: Definition> Think<A> {
    /// A fresh record and conversation about `goal`, inside the run of `outer`.
    pub(super) fn nested(
        outer: &Steps<A>,
        at: Scope,
        goal: Message,
        recovery: Option<Arc<Recovery>>,
    ) -> Self {
        let conversation = Conversation::nested(&outer.setup, vec![goal.clone()]);
        let steps =
            Steps { this: outer.this.clone(), record: outer.fresh(at, goal), handover: None };
        Self { steps, conversation, recovery, next_unit: None }
    }

    /// Runs the model and its tools until it answers with a `T`. This is what a `#[think]` method
    /// calls; call it yourself to write the prompt at run time.
    pub fn think<T: InferredAnswer>(&mut self, mut unit: Unit<A>) -> BoxFuture<'_, Result<T>> {
        Box::pin(async move {
            if let Some(change) = self.next_unit.take() {
                unit = change(unit);
            }
            let mut expected = Expected::<T>::new()?;
            expected.format = unit.format.clone().or(expected.format);
            let needs_answer = Expected::<T>::nothing().is_none();
            Ok(typed(
                self.run_unit(&unit, &expected, expected.format.as_ref(), needs_answer).await?,
            ))
        })
    }

    /// Goes round once for each agent that has the conversation.
    async fn run_unit(
        &mut self,
        unit: &Unit<A>,
        expected: &dyn ReadAnswer,
        format: Option<&OutputFormat>,
        needs_answer: bool,
    ) -> Result<Option<Box<AnyAnswer>>> {
        loop {
            self.brief(unit)?;
            self.conversation.request.output = format.cloned();
            if let Some(delegate) = &unit.delegate {
                let mut answer = expected.read_text(&Box::pin(self.hand_to(&**delegate)).await?)?;
                validate(&self.scope, &self.setup.config.validators, &mut *answer).await?;
                return Ok(Some(answer));
            }
            let Self { steps, conversation, recovery, .. } = self;
            if let (Some(format), None) = (format, &recovery) {
                check_endings(conversation.given_tools(), format)?;
            }
            let (setup, recovery) = (steps.setup.clone(), unless_bare(recovery.as_ref()));
            let mut most_turns = unit.most_turns(&setup.config);
            let scope = match (recovery, unless_bare(setup.seat.as_ref())) {
                (Some(recovery), _) => recovery.listening(&steps.scope),
                (_, Some(seat)) => {
                    most_turns = most_turns.min(seat.turns_left(steps.rounds.len())?);
                    seat.oversee(&steps.scope)
                }
                _ => steps.scope.clone(),
            };
            let model = unit.model.as_ref().unwrap_or(&setup.model);
            let asking = Asking { scope: &scope, setup: &setup, model, on_error: unit.on_error };
            let mut hooks = Thinking {
                steps,
                scope: &scope,
                unit,
                recovery,
                needs_answer,
                expected,
                observation: None,
                steering: Steering::default(),
                handoff: None,
                denied_endings: 0,
            };
            let answer =
                converse(asking, conversation, most_turns, Some(&mut hooks), expected).await?;
            let Some((seat, member)) =
                setup.seat.as_ref().zip(hooks.handoff.filter(|_| answer.is_none()))
            else {
                return Ok(answer);
            };
            steps.setup =
                never_bare(async { seat.hand_to(member, &steps.scope, conversation).await })
                    .await?;
        }
    }

    async fn hand_to(&mut self, delegate: &dyn DynDelegate) -> Result<String> {
        let (at, Conversation { request, context_len, .. }) =
            (self.scope.child(), &self.conversation);
        let tools = self.conversation.given_tools();
        let job = Job::new(at.clone(), request, self.setup.batch(tools.clone(), 0, None));
        let conversation = request.messages.get(*context_len..).unwrap_or_default();
        let answer = run_step(&at, DelegationStep { delegate, job, conversation }).await?;
        self.conversation.push(Message::assistant(&answer));
        Ok(answer)
    }

    /// Sets the conversation up for `unit`. Its instructions are a new message, not a new system
    /// prompt, so that the requests keep their prefix from one unit to the next.
    fn brief(&mut self, unit: &Unit<A>) -> Result<()> {
        let (setup, conversation) = (&self.steps.setup, &mut self.conversation);
        let mut tools = unit.pick(&setup.tools, &setup.config)?;
        if let (Some(recovery), None) = (&self.recovery, &unit.delegate) {
            tools = tools.with(recovery.tools.clone());
        }
        conversation.use_prompt(unit.system.as_deref(), tools);
        if setup.template.tool_choice != ToolChoice::None
            && conversation.request.tool_choice == ToolChoice::None
        {
            conversation.request.tool_choice = ToolChoice::Auto;
        }
        conversation.settle();
        let is_answered =
            conversation.messages().last().is_some_and(|last| last.role() == Role::Assistant);
        if let Some(message) =
            unit.message()?.or(is_answered.then(|| Message::user("Continue.").internal()))
        {
            conversation.push(message);
        }
        Ok(())
    }

    /// Changes the settings of the next unit alone, as in
    /// `self.investigate(cx.with(|unit| unit.max_attempts(2)))`.
    pub fn with(
        &mut self,
        change: impl FnOnce(Unit<A>) -> Unit<A> + MaybeSend + 'static,
    ) -> &mut Self {
        self.next_unit = Some(Box::new(change));
        self
    }

    /// Adds a message to the conversation, for the units that follow.
    pub fn say(&mut self, message: impl Into<Message>) {
        self.conversation.push(message.into());
    }

    /// The conversation so far.
    pub fn messages(&self) -> &[Message] {
        self.conversation.messages()
    }

    /// The text that [`set_summary`](Self::set_summary) or compaction put in place of earlier
    /// messages, or else a listing of the goal and the rounds.
    pub fn summary(&self) -> String {
        self.conversation
            .summary()
            .map_or_else(|| self.steps.listing(), |summary| summary.text.clone())
    }

    /// Shows the model `summary` in place of everything so far. The stored history stays whole.
    pub fn set_summary(&mut self, summary: impl Into<String>) {
        self.conversation.settle();
        self.conversation
            .replace_with_summary(self.conversation.unsummarised().len(), summary.into());
    }

    /// Whether this is a recovery, whose units also have `resolve_step` and `give_up`.
    pub fn is_recovering(&self) -> bool {
        self.recovery.is_some()
    }
}

/// Refuses a tool that would do its work, and then plainly have no answer to give.
fn check_endings(tools: &ToolSet, format: &OutputFormat) -> Result<()> {
    let misfit = |tool: &Tool| {
        let (why, name, wanted) =
            (format.misfit(tool.spec().output_schema.as_ref()?)?, tool.name(), format.name());
        Some(format!(
            "`{name}` ends the run, but its result is no `{wanted}`: {why}; ask for the tool's type, or do not offer it here"
        ))
    };
    let found = tools.iter().filter(|tool| tool.policy().ends_run).find_map(misfit);
    found.map_or(Ok(()), |why| Err(Error::new(ErrorKind::Config, why)))
}

/// What one think unit attaches to the loop.
struct Thinking<'a, A: Definition> {
    steps: &'a mut Steps<A>,
    scope: &'a Scope,
    unit: &'a Unit<A>,
    recovery: Option<&'a Arc<Recovery>>,
    needs_answer: bool,
    expected: &'a dyn ReadAnswer,
    observation: Option<String>,
    steering: Steering,
    /// The member of the team who is to have the conversation next.
    handoff: Option<usize>,
    denied_endings: u32,
}

impl<A: Definition> Thinking<'_, A> {
    /// Ends the loop with the result of a tool that ends the run, unless a validator sends the model back.
    async fn end_with(
        &mut self,
        mut answer: Box<AnyAnswer>,
        output: ToolOutput,
        conversation: &mut Conversation,
    ) -> After {
        let config = self.steps.setup.config.clone();
        match validate(self.scope, &config.validators, &mut *answer).await {
            Ok(()) => {
                conversation.push(Message::assistant(output.to_string()));
                After::End(Ok(Some(answer)))
            }
            Err(denial) if self.denied_endings == config.output_retries => After::End(Err(denial)),
            Err(denial) => {
                self.denied_endings += 1;
                conversation.instruct(format!("Error: {denial}. Answer again."));
                After::AskAgain
            }
        }
    }
}

impl<A: Definition> TurnHooks for Thinking<'_, A> {
    fn before_turn<'a>(
        &'a mut self,
        turn: u32,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            for message in
                receive_mail(&self.steps.scope, turn, &self.steps.setup.config.steps, conversation)
                    .await?
            {
                self.recovery.inspect(|recovery| {
                    recovery.show(Passage::new(Source::Person, &message.text()))
                });
            }
            self.observation = observe(self.steps).await;
            if let Some(observation) = &self.observation {
                self.recovery
                    .inspect(|recovery| recovery.show(Passage::new(Source::Earlier, observation)));
                conversation.instruct(format!("Observation:\n{observation}"));
            }
            Ok(())
        })
    }

    fn around_calls(&mut self) -> Option<&mut dyn ActionHooks> {
        A::HAS_ACTION_HOOKS.then_some(self.steps)
    }

    fn needs_answer(&self) -> bool {
        self.needs_answer
    }

    fn after_turn<'a>(
        &'a mut self,
        exchange: Exchange,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, After> {
        let Exchange { next_turn, reply: thought, results, endings } = exchange;
        let has_called = results.is_some();
        let seat = unless_bare(self.steps.setup.seat.as_ref());
        let handoff = seat.and_then(|seat| seat.hear_handoff(self.scope, results.as_ref()?));
        self.handoff = handoff;
        self.steps.rounds.push(Round { observation: self.observation.take(), thought, results });
        Box::pin(async move {
            let mut endings = endings.into_iter().filter(|_| self.recovery.is_none());
            let read = |output| Some((self.expected.read_output(&output).ok()?, output));
            if let Some((answer, output)) = endings.find_map(read) {
                if let Some(turn) = next_turn
                    && has_mail(&self.steps.scope, turn).await
                {
                    return if handoff.is_some() { After::End(Ok(None)) } else { After::AskAgain };
                }
                return Box::pin(self.end_with(answer, output, conversation)).await;
            }
            if handoff.is_some() {
                return After::End(Ok(None));
            }
            match (self.recovery, &self.unit.until, next_turn) {
                (_, _, Some(turn)) if !has_called && has_mail(&self.steps.scope, turn).await => {
                    return After::AskAgain;
                }
                // A recovery must stay free to call `resolve_step`, so `until` does not apply to it.
                (Some(recovery), ..) => {
                    return never_bare(self.steering.after_turn(
                        recovery,
                        self.steps,
                        conversation,
                    ))
                    .await;
                }
                (_, Some(until), _) if has_called && until(&self.steps.this, self.steps) => {
                    match self.needs_answer {
                        true => conversation.request.tool_choice = ToolChoice::None,
                        false => return After::End(Ok(None)),
                    }
                }
                _ => {}
            }
            After::AsUsual
        })
    }
}
