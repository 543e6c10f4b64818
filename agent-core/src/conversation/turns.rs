//! The one loop: ask the model, run its calls, and go round until it answers.

use super::ask::Asking;
use super::slips::Slips;
use super::state::Conversation;
use super::validator::validate;
use crate::steps::{ActionHooks, CheckpointReason, Early, run_calls};
use crate::values::{
    AnyAnswer, BoxFuture, Error, ErrorKind, Event, MaybeSend, Message, Purpose, ReadAnswer, Result,
    StepPath, ToolChoice, ToolOutput,
};

/// What attaches to the loop from outside: mail, an agent's hook methods, a recovery.
pub(crate) trait TurnHooks: MaybeSend {
    fn before_turn<'a>(
        &'a mut self,
        turn: u32,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, Result<()>>;

    /// `None` if nothing surrounds the calls, which may then start before the reply has ended.
    fn around_calls(&mut self) -> Option<&mut dyn ActionHooks>;

    /// Whether the text of the last reply is used. If not, it may be empty.
    fn needs_answer(&self) -> bool;

    fn after_turn<'a>(
        &'a mut self,
        exchange: Exchange,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, After>;
}

/// One turn, once its calls have run.
pub(crate) struct Exchange {
    /// `None` if no turn may follow.
    pub next_turn: Option<u32>,
    pub reply: Message,
    pub results: Option<Message>,
    /// What the calls of tools that end the run gave, in order.
    pub endings: Vec<ToolOutput>,
}

/// What the loop does after a turn.
pub(crate) enum After {
    /// It asks again after calls, and otherwise takes the reply as the answer.
    AsUsual,
    AskAgain,
    /// It ends, with an answer that is not the reply's text or with none.
    End(Result<Option<Box<AnyAnswer>>>),
}

/// Drives `conversation` until a reply's text is a valid answer, or the hooks end it.
/// It is boxed and not generic, so that no user's crate has to compile it.
pub(crate) fn converse<'a>(
    asking: Asking<'a>,
    conversation: &'a mut Conversation,
    max_turns: u32,
    mut hooks: Option<&'a mut dyn TurnHooks>,
    expected: &'a dyn ReadAnswer,
) -> BoxFuture<'a, Result<Option<Box<AnyAnswer>>>> {
    let Asking { scope, setup, .. } = asking;
    let (settings, mut corrections_left) = (&setup.config.steps, setup.config.output_retries);
    conversation.request.purpose = Purpose::Turn;
    Box::pin(async move {
        let mut slips = Slips::default();
        for turn in 1..=max_turns {
            let next_turn = (turn < max_turns).then(|| turn + 1);
            if let Some(hooks) = &mut hooks {
                hooks.before_turn(turn, conversation).await?;
            }
            let is_free = hooks.as_mut().is_none_or(|hooks| hooks.around_calls().is_none())
                && conversation.request.tool_choice != ToolChoice::None
                && scope.rules.guardrails.output.is_empty();
            let mut early =
                is_free.then(|| Early::new(scope, settings, &conversation.tools, turn)).flatten();
            let asked = match asking.ask(conversation, early.as_deref_mut()).await {
                Ok(Some(asked)) => asked,
                Ok(None) => continue,
                Err(error) if error.kind() == ErrorKind::MalformedCall => {
                    slips.lose_turn(error, next_turn.is_some(), conversation)?;
                    continue;
                }
                Err(error) => return Err(error),
            };

            let (reply, fault) = (asked.response.message.clone(), asked.response.fault());
            let batch = setup.batch(conversation.tools_for(&asked), turn, fault.clone());
            // An empty answer of a type is corrected like any other that does not match.
            let wants_text = conversation.request.output.is_none()
                && hooks.as_ref().is_none_or(|hooks| hooks.needs_answer());
            let (is_checked, step) = (asked.is_checked, asked.step);
            conversation.push_reply(asked.response);
            let calls = (
                reply.tool_calls().cloned().collect(),
                early.map(|early| early.started).unwrap_or_default(),
            );
            let around = hooks.as_mut().and_then(|hooks| hooks.around_calls());
            run_calls(scope, &batch, calls, &mut conversation.open_calls, around).await;
            let endings = batch.endings(&reply, &conversation.open_calls);
            let stuck = is_checked.then(|| slips.review(&reply, &mut conversation.open_calls));
            let results = conversation.settle();
            let has_called = results.is_some();
            let is_empty = is_checked && wants_text && reply.is_blank();
            // Before the hooks hear of the reply, so that they can tell an attempt from the answer.
            let mut verdict = None;
            if !has_called && !is_empty && fault.is_none() {
                verdict = Some(judge(asking, expected, &reply, &step, conversation).await);
            }
            scope
                .run
                .or_halt(conversation.checkpoint(scope, settings, CheckpointReason::Turn).await)
                .await;

            let after = match &mut hooks {
                Some(hooks) => {
                    hooks
                        .after_turn(
                            Exchange { next_turn, reply: reply.clone(), results, endings },
                            conversation,
                        )
                        .await
                }
                None => After::AsUsual,
            };
            match (fault, after) {
                // Told that its calls were cut off, the model can try something shorter.
                (Some(fault), _) if !has_called || fault.kind() == ErrorKind::Refusal => {
                    return Err(fault);
                }
                (_, After::End(ended)) => return ended,
                _ if let Some(Some(error)) = stuck => return Err(error),
                (_, After::AsUsual) if is_empty => {
                    let error = Error::new(ErrorKind::InvalidReply, "the model's reply was empty");
                    slips.lose_turn(error, next_turn.is_some(), conversation)?;
                }
                (_, After::AsUsual) if let Some(verdict) = verdict => {
                    let (error, form) = match verdict {
                        Ok(answer) => return Ok(Some(answer)),
                        Err(rejection) => rejection,
                    };
                    if corrections_left == 0 || next_turn.is_none() {
                        return Err(error);
                    }
                    corrections_left -= 1;
                    conversation.request.purpose = Purpose::Correction;
                    conversation.instruct(format!("Error: {error}. Answer again{form}."));
                }
                _ => {}
            }
        }
        Err(Error::new(
            ErrorKind::TurnLimit,
            format!("the model had not answered after {max_turns} turns"),
        ))
    })
}

/// Reads and validates a reply as the answer. One that fails is withdrawn, and its error comes with
/// the end of the sentence that asks for another.
async fn judge(
    Asking { scope, setup, .. }: Asking<'_>,
    expected: &dyn ReadAnswer,
    reply: &Message,
    step: &StepPath,
    conversation: &mut Conversation,
) -> Result<Box<AnyAnswer>, (Error, &'static str)> {
    let validators = &setup.config.validators;
    let read = match expected.read_text(&reply.text()) {
        Ok(answer) if validators.is_empty() => return Ok(answer),
        read => read,
    };
    // At once, since the run may be stopped while a validator works.
    let original = conversation.withdraw();
    let (error, form) = match read {
        Ok(mut answer) => match validate(scope, validators, &mut *answer).await {
            Ok(()) => {
                original.into_iter().for_each(|reply| conversation.reinstate(reply));
                return Ok(answer);
            }
            Err(denial) => (denial, ""),
        },
        Err(misfit) => (misfit, ", with JSON alone"),
    };
    scope.emit_at(step, |meta| Event::AnswerWithdrawn { meta, reason: error.to_string() });
    Err((error, form))
}
