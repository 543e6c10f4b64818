//! Closing an agent's part of a run, however it ended: its history, its session, its hooks and its
//! last event.

use std::future::poll_fn;
use std::sync::Arc;

use super::mail::screen_mail;
use super::open::Lifecycle;
use super::outcome::Outcome;
use super::resume::StartEntry;
use super::state::Conversation;
use crate::engine::{StopReason, until_dropped};
use crate::steps::{CheckpointReason, hook};
use crate::values::platform::never_bare;
use crate::values::{
    BoxFuture, Ending, Error, ErrorKind, Event, Finish, Message, Need, Progress, Response, Result,
    Role, State, Trigger, clip, interrupted, set_aside, withhold,
};

/// How far an attempt's ending reaches.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    /// The agent waits in the log. It has not ended, so only its state is released.
    Suspended,
    /// The log refused the attempt, or it stopped while replaying. It adds nothing to the session.
    Void,
    Whole,
}

impl Lifecycle {
    /// Keeps each message that is sent to a journaled agent from being lost in a crash.
    pub async fn keep_mail<Never>(&mut self) -> Never {
        while let Some(entry) = &mut self.entry {
            self.at.run.handle().0.inbox.arrived.notified().await;
            screen_mail(&self.at).await;
            self.at.run.or_halt(Box::pin(never_bare(entry.keep_mail())).await).await;
        }
        until_dropped().await
    }

    /// `ended` holds the answer's text, where the output has one. It is boxed so that no user's
    /// crate has to compile it.
    pub fn close(
        mut self,
        mut conversation: Conversation,
        ended: Result<Result<Option<String>>, StopReason>,
    ) -> BoxFuture<'static, Result<Outcome<()>>> {
        Box::pin(async move {
            let run = self.at.run.clone();
            // Anything that still holds this run, such as a tool's thread, must go no further.
            run.handle().cancel("the run has ended");
            run.handle().0.inbox.close();
            poll_fn(|cx| run.frame.cleanup.poll(cx)).await;
            match self.unannounced.take() {
                Some((agent, mode)) => self.announce((&agent, mode), &Message::user("")),
                None => screen_mail(&self.at).await,
            }
            if !conversation.late_extensions.is_empty() {
                let steps = Arc::make_mut(&mut Arc::make_mut(&mut self.config).steps);
                steps.extensions.append(&mut conversation.late_extensions);
                self.loaded = steps.extensions.len();
            }

            let waits = if let Err(StopReason::Suspended(waits)) = &ended {
                waits.clone()
            } else {
                Vec::new()
            };
            let result = ended.unwrap_or_else(|reason| Err(self.error_for(reason)));
            let reach = match &result {
                _ if !waits.is_empty() => Reach::Suspended,
                Err(error)
                    if run.log().is_some()
                        && (error.kind() == ErrorKind::Journal || run.is_replaying()) =>
                {
                    Reach::Void
                }
                _ if self.input_at.is_none() => Reach::Void,
                _ => Reach::Whole,
            };
            run.go_live();
            let mut result = self.finish_history(&mut conversation, result).await;
            let whole = result.is_err().then(|| conversation.messages().to_vec());
            self.persist(&mut conversation, &mut result, reach).await;
            self.run_ending_hooks(&conversation, &mut result, reach).await;
            self.entry = None;
            if let Some(log) = run.log().filter(|_| !self.is_nested()) {
                let ending = match &result {
                    _ if reach == Reach::Suspended => Ending::Suspended {
                        due_ms: waits.iter().filter_map(|wait| wait.due_ms).min(),
                    },
                    Ok(answer) => Ending::Done(answer.clone()),
                    Err(error) => match error.kind() {
                        ErrorKind::Cancelled => Ending::Cancelled(error.to_string()),
                        ErrorKind::Journal | ErrorKind::Interrupted => Ending::Interrupted,
                        kind if reach == Reach::Void && kind != ErrorKind::Blocked => {
                            Ending::Interrupted
                        }
                        _ => Ending::Failed(error.clone()),
                    },
                };
                keep_first_error(&mut result, log.release(ending).await);
            }
            let partial_text = std::mem::take(&mut conversation.partial_text);
            let messages = whole.unwrap_or_else(|| conversation.into_messages());
            self.report(result, Progress { messages, usage: run.usage(), partial_text, waits })
        })
    }

    fn error_for(&self, reason: StopReason) -> Error {
        let id = self.at.run.run_id();
        match reason {
            StopReason::Error(error) => error,
            StopReason::Dropped if self.at.run.log().is_none() => {
                Error::new(ErrorKind::Cancelled, "the run was dropped")
            }
            StopReason::Dropped => Error::new(
                ErrorKind::Interrupted,
                format!("run {id} was dropped, and can be resumed"),
            ),
            StopReason::Suspended(waits) => {
                let is_unknown = waits.iter().any(|wait| matches!(wait.need, Need::Outcome { .. }));
                let kind =
                    if is_unknown { ErrorKind::OutcomeUnknown } else { ErrorKind::Suspended };
                let needs: Vec<_> = waits
                    .iter()
                    .map(|wait| clip(&wait.need.to_string(), 300).into_owned())
                    .collect();
                Error::new(kind, format!("run {id} waits for {}", needs.join(", and for ")))
            }
        }
    }

    /// Closes open calls, and adds the answer or what there is of it, and any unread mail.
    async fn finish_history(
        &self,
        conversation: &mut Conversation,
        result: Result<Option<String>>,
    ) -> Result<String> {
        let (at, inbox) = (&self.at, &self.at.run.handle().0.inbox);
        inbox.take_read_elsewhere().into_iter().for_each(|message| conversation.push(message));
        let result = result.map(|text| conversation.conclude(text));
        if !conversation.partial_text.is_empty() {
            // Half a reply must not get round the hooks that vet whole ones.
            let mut reply = Response::text(std::mem::take(&mut conversation.partial_text));
            reply.finish = Finish::Length;
            for extension in &self.config.steps.extensions {
                let vetted = &mut reply;
                if hook!(at, extension.after_model(vetted)).await.is_err() {
                    reply = Response::text("");
                }
            }
            conversation.partial_text = reply.message.text().into_owned();
        }
        if matches!(state_after(&result), State::Cancelled | State::Interrupted) {
            // The person saw this much, so the next turn should know of it.
            conversation.push(Message::assistant(conversation.partial_text.clone()));
        }
        inbox.unread().into_iter().for_each(|message| conversation.push(message));
        conversation.settle();
        result
    }

    /// Stores the ending in the log, the hooks' checkpoint and the session, whatever the others do.
    async fn persist(
        &mut self,
        conversation: &mut Conversation,
        result: &mut Result<String>,
        reach: Reach,
    ) {
        let (state, failure) = (state_after(result), result.as_ref().err().cloned());
        let has_log_failed =
            failure.as_ref().is_some_and(|error| error.kind() == ErrorKind::Journal);
        // A start whose history was never loaded is of no use to a resume, and none follows a cancel.
        let is_whole = |entry: &&mut StartEntry| {
            !entry.is_new || entry.start.digest.is_some() || state == State::Cancelled
        };
        if let Some(entry) = self.entry.as_mut().filter(|entry| !has_log_failed && is_whole(entry))
        {
            let reason = failure.as_ref().filter(|_| state == State::Cancelled).map(Error::message);
            let closed = never_bare(entry.close(state, reason)).await;
            *result = closed.and(result.clone());
        }
        if reach != Reach::Whole {
            self.session = None;
            return;
        }
        failure.inspect(|error| self.keep_out_rejected(conversation, error));
        let checkpoint = conversation
            .checkpoint(&self.at, &self.config.steps, CheckpointReason::Ended(state))
            .await;
        keep_first_error(result, checkpoint);
        self.save_session(conversation, result).await;
    }

    /// Saved as it is, what a provider or a hook rejected would be sent by the session's next run.
    fn keep_out_rejected(&mut self, conversation: &mut Conversation, error: &Error) {
        let is_providers = error.kind().is_rejection() && !error.is_from_hook();
        let Some(input_at) = self.input_at.filter(|_| error.is_veto() || is_providers) else {
            return;
        };
        let (from, usage) = (conversation.unanswered_from(), self.at.run.usage());
        if from <= input_at && usage.tool_calls == 0 && (error.is_veto() || self.session.is_some())
        {
            if error.is_veto() && self.has_passed_input && from < input_at {
                // The hook may have meant what earlier runs left unanswered, and would do so for ever.
                let leftovers = conversation.messages()[from..input_at].iter().map(set_aside);
                conversation.replace(from, leftovers.collect());
                return conversation.truncate(input_at);
            }
            // Nothing came of the input, so the session stays as it was.
            self.session = None;
            return conversation.truncate(if error.is_veto() { input_at } else { usize::MAX });
        }
        let from = from.max(input_at);
        let rejected = conversation.messages()[from..].iter();
        let results = |message: &Message| {
            if message.role() == Role::Tool { set_aside(message) } else { message.clone() }
        };
        let kept = if error.is_veto() {
            rejected.map(withhold).collect()
        } else {
            rejected.map(results).collect()
        };
        conversation.replace(from, kept);
    }

    async fn save_session(&mut self, conversation: &Conversation, result: &mut Result<String>) {
        let Some(session) = &mut self.session else { return };
        let data = self.at.run.frame.session_data.value();
        let saved = match &mut self.entry {
            Some(entry) => {
                Box::pin(never_bare(entry.save(session, conversation, data, result.is_ok()))).await
            }
            None => {
                Box::pin(never_bare(session.save(
                    conversation.messages().to_vec(),
                    conversation.summary().cloned(),
                    data,
                )))
                .await
            }
        };
        // A lost save matters more than why the run stopped.
        if let Err(error) = saved {
            (*result, self.session) = (Err(error), None);
        }
    }

    async fn run_ending_hooks(
        &mut self,
        conversation: &Conversation,
        result: &mut Result<String>,
        reach: Reach,
    ) {
        let (at, config) = (&self.at.clone(), self.config.clone());
        let extensions = &config.steps.extensions[..self.loaded];
        if reach != Reach::Suspended && !extensions.is_empty() {
            let data = at.run.frame.session_data.value();
            for extension in extensions {
                let state = state_after(result);
                keep_first_error(result, hook!(at, extension.on_run_end(state)).await);
            }
            if data != at.run.frame.session_data.value() {
                self.save_session(conversation, result).await;
            }
            for extension in extensions.iter().filter(|_| state_after(result) == State::Failed) {
                if let Err(error) = &*result {
                    let _ = hook!(at, extension.on_error(error)).await;
                }
            }
        }
        self.session = None;
        for extension in extensions {
            keep_first_error(result, hook!(at, extension.release_state()).await);
        }
    }

    fn report(&self, result: Result<String>, progress: Progress) -> Result<Outcome<()>> {
        let (run, state, usage) = (&self.at.run, state_after(&result), progress.usage);
        let is_suspended = !progress.waits.is_empty();
        match state {
            _ if is_suspended && self.is_nested() => return Err(interrupted()),
            _ if is_suspended => State::Waiting,
            State::Done => run.frame.fire(Trigger::Finish),
            State::Cancelled => run.frame.fire(Trigger::Cancel),
            State::Interrupted => run.frame.fire(Trigger::Interrupt),
            _ => run.frame.fire(Trigger::Fail),
        };
        let (result, messages) = match result {
            Ok(answer) => (Ok(answer), progress.messages),
            Err(error) => (Err(error.with_progress(progress)), Vec::new()),
        };
        let failure = result.as_ref().err().cloned();
        self.at.emit(|meta| match result {
            result if self.is_nested() => Event::AgentFinished { meta, result },
            Ok(output) => Event::RunCompleted { meta, output, usage },
            Err(error) if is_suspended => {
                Event::RunSuspended { meta, waits: error.waits().to_vec(), usage }
            }
            Err(_) if state == State::Interrupted => Event::RunInterrupted { meta, usage },
            Err(error) if state == State::Cancelled => Event::RunCancelled {
                meta,
                reason: error.to_string(),
                partial_text: error.partial_text().into(),
                usage,
            },
            Err(error) => Event::RunFailed { meta, error, usage },
        });
        let outcome = Outcome {
            output: (),
            usage,
            model: crate::values::lock(&run.frame.budget.answerer).take(),
            messages,
            run_id: run.run_id(),
            recovered: Vec::new(),
            took_over: false,
        };
        failure.map_or(Ok(outcome), Err)
    }
}

fn keep_first_error<T>(result: &mut Result<T>, next: Result<()>) {
    if let (Ok(_), Err(error)) = (&result, next) {
        *result = Err(error);
    }
}

fn state_after<T>(result: &Result<T>) -> State {
    match result.as_ref().map_err(Error::kind) {
        Ok(_) => State::Done,
        Err(ErrorKind::Cancelled) => State::Cancelled,
        Err(ErrorKind::Interrupted) => State::Interrupted,
        Err(_) => State::Failed,
    }
}
