//! Getting one reply: compacting first if need be, and asking again where that can help.

use serde::{Deserialize, Serialize};

use super::setup::Setup;
use super::state::Conversation;
use crate::engine::{Scope, run_step};
use crate::steps::{Early, ModelStep, RecordedStep, Turn};
use crate::values::{
    Error, ErrorKind, Event, Finish, Model, Response, Result, StepKind, set_aside,
};

/// How often one request is compacted and sent again after the provider says it is too long.
const MOST_OVERFLOWS: u32 = 2;

/// What a think unit does when a request to the model fails for a reason that may pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnError {
    /// Returns the error.
    #[default]
    Raise,
    /// Spends the attempt, and goes on to the next.
    Ignore,
    /// Asks again up to this many times without spending the attempt, then returns the error.
    Retry(u32),
}

/// Whom to ask, and under which settings.
#[derive(Clone, Copy)]
pub(crate) struct Asking<'a> {
    pub scope: &'a Scope,
    pub setup: &'a Setup,
    pub model: &'a Model,
    pub on_error: OnError,
}

impl Asking<'_> {
    /// `None` is a failure that `on_error` ignores.
    pub async fn ask(
        self,
        conversation: &mut Conversation,
        mut early: Option<&mut Early>,
    ) -> Result<Option<Turn>> {
        let config = &*self.setup.config;
        let (mut overflows, mut retries, mut overflow) = (0, 0, None);
        loop {
            let may_compact = config.compaction.is_some() || self.scope.run.log().is_some();
            let has_shrunk = may_compact && Box::pin(self.compact(conversation, overflows)).await?;
            if let Some(error) = overflow.take().filter(|_| !has_shrunk) {
                return Err(error);
            }
            let mut result = self.request(conversation, early.as_deref_mut()).await;
            let is_overflow =
                result.as_ref().is_err_and(|error| error.kind() == ErrorKind::ContextOverflow);
            if is_overflow && config.compaction.is_some() && overflows < MOST_OVERFLOWS {
                (overflows, overflow) = (overflows + 1, result.err());
                continue;
            }
            if is_rejected(&result) {
                result = Box::pin(self.without_leftovers(conversation)).await.map_or(result, Ok);
            }
            match (result, self.on_error) {
                (Ok(turn), _) => return Ok(Some(turn)),
                // The loop tells the model of it, which asking again here would not.
                (Err(error), _) if error.kind() == ErrorKind::MalformedCall => return Err(error),
                (Err(error), OnError::Ignore) if error.kind().is_recoverable() => return Ok(None),
                (Err(error), OnError::Retry(most))
                    if error.kind().is_recoverable() && retries < most =>
                {
                    retries += 1
                }
                (Err(error), _) => return Err(error),
            }
        }
    }

    async fn request(
        self,
        conversation: &mut Conversation,
        early: Option<&mut Early>,
    ) -> Result<Turn> {
        let has_summary = conversation.summary().is_some();
        let Conversation { request, context_len, partial_text, .. } = conversation;
        let (model, settings, context) = (self.model, &*self.setup.config.steps, *context_len);
        let step = ModelStep {
            model,
            settings,
            request,
            context,
            has_summary,
            partial_text,
            early,
            edited: None,
        };
        let at = self.scope.child();
        let mut turn = run_step(&at, step).await?;
        turn.step = at.path;
        match turn {
            turn if is_paused(&turn) => Box::pin(self.resume(turn, conversation)).await,
            turn => Ok(turn),
        }
    }

    /// Lets a paused turn go on, a step at a time. The history gets it whole, or not at all.
    async fn resume(self, mut turn: Turn, conversation: &mut Conversation) -> Result<Turn> {
        let (model, settings) = (self.model, &*self.setup.config.steps);
        let has_summary = conversation.summary().is_some();
        let Conversation { request: first, context_len, partial_text, .. } = conversation;
        for _ in 0..Response::MOST_PAUSES {
            let (request, context) = (&turn.response.resume(first), *context_len);
            let step = ModelStep {
                model,
                settings,
                request,
                context,
                has_summary,
                partial_text,
                early: None,
                edited: None,
            };
            let rest = run_step(&self.scope.child(), step).await?.response;
            // Each step has been paid for. What counts from here is the conversation's size.
            turn.response = Response { usage: rest.usage, ..turn.response.followed_by(rest) };
            if !is_paused(&turn) {
                break;
            }
        }
        Ok(turn)
    }

    /// Asks again without what earlier runs left unanswered in the session, which no provider has
    /// ever taken. If that is what it rejects, it stays aside, or it would fail every later run.
    async fn without_leftovers(self, conversation: &mut Conversation) -> Option<Turn> {
        let from = conversation.unanswered_from();
        let leftovers = conversation
            .messages()
            .get(from..conversation.session_input?)
            .filter(|it| !it.is_empty())?;
        let originals = conversation.replace(from, leftovers.iter().map(set_aside).collect());
        let result = self.request(conversation, None).await;
        if result.is_err() || is_rejected(&result) {
            conversation.replace(from, originals);
            return None;
        }
        result.ok()
    }

    /// True if the request is now smaller. Where an earlier attempt came by, its decision holds,
    /// whatever the system prompt and the settings are now.
    async fn compact(self, conversation: &mut Conversation, overflows: u32) -> Result<bool> {
        #[derive(Serialize, Deserialize)]
        struct Compacted {
            count: usize,
            summary: String,
        }
        let (Self { scope, setup, model, .. }, next) = (self, self.scope.next_path());
        let (compaction, live) = (setup.config.compaction.as_ref(), conversation.unsummarised());
        let earlier = scope.earlier(&next).map(|step| step.kind == StepKind::Compaction);
        // Format 1 has no entry of its own for a compaction, only those of its requests.
        let earlier = earlier.or(scope.earlier(&next.child(0)).map(|_| true));
        let estimated_tokens =
            compaction.map_or(0, |it| it.estimate(&conversation.request, conversation.last_count));
        let tokens = if earlier == Some(true) { u64::MAX } else { estimated_tokens };
        let count = compaction.map_or(0, |it| {
            it.decide(model, &conversation.unsummarised_as_sent(), tokens, overflows)
        });
        if !earlier.unwrap_or(count > 0) {
            return Ok(false);
        }
        let at = scope.child();
        at.emit(|meta| Event::CompactionStarted {
            meta,
            estimated_tokens,
            compacted: count,
            kept: live.len() - count,
        });
        let work = async {
            let compaction = compaction
                .ok_or_else(|| Error::new(ErrorKind::Config, "the agent no longer has it"))?;
            let so_far = conversation.summary().map(|summary| summary.text.clone());
            let plain = conversation.plain_from(conversation.covered());
            Ok(Compacted {
                count,
                summary: compaction
                    .summarise(&at, (model, &setup.config.steps), so_far, &plain[..count])
                    .await?,
            })
        };
        let compacted =
            run_step(&at, RecordedStep { kind: StepKind::Compaction, label: "", work: Some(work) })
                .await;
        let Compacted { count, summary } =
            compacted.map_err(|error| error.with_context("compaction failed"))?;
        at.emit(|meta| Event::CompactionCompleted { meta, summary: summary.clone() });
        conversation.replace_with_summary(count.min(live.len()), summary);
        if let (Some(compaction), Some(summary), false) =
            (compaction, conversation.summary(), conversation.is_nested())
        {
            compaction.remember(scope.run.session_id(), conversation.messages(), summary);
        }
        Ok(true)
    }
}

fn is_paused(turn: &Turn) -> bool {
    turn.response.finish == Finish::Paused && turn.response.message.tool_calls().next().is_none()
}

fn is_rejected(result: &Result<Turn>) -> bool {
    result.as_ref().map_or_else(
        |error| error.kind().is_rejection(),
        |turn| turn.response.finish == Finish::Refusal,
    )
}
