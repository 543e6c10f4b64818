//! Acting on a post: its answers go to the run that waits, and its message joins the queue.

use amphi_core::text::clip;
use amphi_core::{ErrorKind, Result};
use amphi_store::Store;
use axum::http::StatusCode;

use super::gate::Visit;
use super::post::{Answer, Post, Posted};
use super::refusal::Refusal;
use crate::record::{
    Chunk, Cursor, End, PageTool, Pause, Position, Thread, ThreadKey, Turn, update,
};
use crate::run::{Begin, failure, wake};

const MOST_CLIENT_TOOLS: usize = 64;

/// What a post turned out to be.
pub enum Accepted {
    /// The message of the turn of this number.
    Message {
        turn: usize,
        is_new: bool,
    },
    /// Answers to the pause before this place. It is `is_late` if the run had gone on already.
    Answers {
        after: Cursor,
        is_late: bool,
    },
    /// A message that the agent did not take.
    Rejected(End),
    Nothing,
}

impl<S: Store> Visit<S> {
    pub async fn accept(&self, key: &ThreadKey, post: Post) -> Result<(Thread, Accepted), Refusal> {
        let thread = key.load(&self.shared.store).await?;
        let answered = self.answer(key, &thread, &post.answers).await?;
        let known =
            post.message.as_ref().and_then(|posted| thread.position(key.run_of(&posted.id)));
        let stray = post.answers.iter().find(|answer| !answer.may_be_old);
        let accepted = match (post.message, known, answered, stray) {
            (Some(posted), None, ..) => return self.enqueue(key, thread, posted, post.tools).await,
            (Some(Posted { is_rewrite: true, .. }), Some(turn), ..) if turn < thread.done => {
                let why = "a message that was answered cannot be edited or answered again: send a new one";
                return Err(Refusal::conflict(why));
            }
            (_, _, Some(answered), _) => answered,
            (.., Some(Answer { id, .. })) => {
                return Err(Refusal::conflict(format!(
                    "nothing waits under the id `{}`",
                    clip(id, 100)
                )));
            }
            (_, Some(turn), ..) => Accepted::Message { turn, is_new: false },
            _ => Accepted::Nothing,
        };
        Ok((thread, accepted))
    }

    /// Only ids that this conversation's own log asks about get as far as the store.
    async fn answer(
        &self,
        key: &ThreadKey,
        thread: &Thread,
        answers: &[Answer],
    ) -> Result<Option<Accepted>, Refusal> {
        let is_answered =
            |pause: &Pause| pause.asks.iter().any(|ask| answers.iter().any(|it| it.is_for(ask)));
        let recent = thread.turns.iter().enumerate().take(thread.done + 1).skip(thread.busy_since);
        for (number, turn) in recent.rev().filter(|_| !answers.is_empty()).collect::<Vec<_>>() {
            let feed = self.shared.feeds.load(&self.shared.store, turn.run).await?;
            let (after, open) = {
                let log = feed.log();
                let is_it =
                    |chunk: &Chunk| matches!(chunk, Chunk::Pause(pause) if is_answered(pause));
                let Some(index) = log.chunks().rposition(is_it) else { continue };
                let after = Position::before(index + 1);
                (log.cursor(number, after), log.pause().filter(|_| log.tail() == after).cloned())
            };
            if let Some(pause) = &open {
                let resolved = self.resolve(turn, pause, answers).await;
                wake(&self.shared, key.clone());
                resolved?;
            }
            return Ok(Some(Accepted::Answers { after, is_late: open.is_none() }));
        }
        Ok(None)
    }

    async fn resolve(&self, turn: &Turn, pause: &Pause, answers: &[Answer]) -> Result<(), Refusal> {
        let (store, most_bytes) = (&self.shared.store, self.shared.settings.limits.text_bytes);
        let mut checked = Vec::new();
        for ask in &pause.asks {
            if let Some(answer) = answers.iter().rfind(|answer| answer.is_for(ask)) {
                checked.push((&ask.id, answer.resolution(&ask.need, &self.caller.id, most_bytes)?));
            }
        }
        for (id, resolution) in checked {
            let resolved = match resolution {
                Some(resolution) => store.resolve_wait(id, resolution).await.map(drop),
                None => store.cancel_run(turn.run, "the user did not answer").await.map(drop),
            };
            // Somebody was quicker, or it is too late. The stream shows what came of it.
            resolved.or_else(|error| {
                if error.kind() == ErrorKind::Conflict { Ok(()) } else { Err(error) }
            })?;
        }
        Ok(())
    }

    async fn enqueue(
        &self,
        key: &ThreadKey,
        thread: Thread,
        posted: Posted,
        tools: Vec<PageTool>,
    ) -> Result<(Thread, Accepted), Refusal> {
        let (shared, limits) = (&self.shared, &self.shared.settings.limits);
        let message = posted.message(limits.text_bytes)?;
        self.check_room(&thread)?;
        if shared.runs() >= limits.runs {
            let why = format!("the server has its limit of {} runs under way", limits.runs);
            return Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, why));
        }
        let turn =
            Turn { run: key.run_of(&posted.id), message: posted.id, tools: self.offered(tools)? };
        let preparing = shared.launcher.launch(Begin::New(key, message), &turn, &self.caller);
        // The guardrails see the message here, before anything has stored it.
        let run = preparing.map_err(|why| Refusal::bad(why.message()))?.await?;
        if let Err(error) = run.queue().await {
            if error.kind() != ErrorKind::Blocked {
                shared.report(&error);
            }
            return Ok((thread, Accepted::Rejected(failure(&shared.settings, &error))));
        }
        let join = |thread: &mut Thread| {
            if thread.position(turn.run).is_some() {
                return Ok(false);
            }
            if thread.done == thread.turns.len() {
                thread.busy_since = thread.done;
            }
            self.check_room(thread).map(|()| thread.turns.push(turn.clone())).map(|()| true)
        };
        let thread = update(&shared.store, key.as_str(), join).await?;
        let turn = thread.position(turn.run).unwrap_or(thread.done);
        if turn == thread.done {
            wake(shared, key.clone());
        }
        Ok((thread, Accepted::Message { turn, is_new: true }))
    }

    fn check_room(&self, thread: &Thread) -> Result<(), Refusal> {
        let limits = &self.shared.settings.limits;
        if thread.turns.len() >= limits.turns {
            let why = format!(
                "the conversation has its limit of {} messages: start another",
                limits.turns
            );
            return Err(Refusal::conflict(why));
        }
        if thread.turns.len().saturating_sub(thread.done) > limits.queued_messages {
            let why = format!(
                "the limit is {} messages that wait for their turn",
                limits.queued_messages
            );
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, why));
        }
        Ok(())
    }

    /// The client's tools that the agent lacks. It cannot replace one that the agent has.
    fn offered(&self, mut tools: Vec<PageTool>) -> Result<Vec<PageTool>, Refusal> {
        let settings = &self.shared.settings;
        tools.retain(|tool| self.shared.launcher.tools.get(&tool.name).is_none());
        let names: std::collections::HashSet<_> = tools.iter().map(|tool| &tool.name).collect();
        let bytes = serde_json::to_vec(&tools).map_or(0, |json| json.len());
        Err(Refusal::bad(match tools.first() {
            None => return Ok(tools),
            Some(PageTool { name, .. }) if !settings.takes_client_tools => format!(
                "the agent has no tool `{}`: declare it with `page_tool`, or `allow_client_tools`",
                clip(name, 100)
            ),
            _ if names.len() < tools.len() => "two of the client's tools have one name".into(),
            _ if tools.len() > MOST_CLIENT_TOOLS || bytes > settings.limits.text_bytes => format!(
                "the limit is {MOST_CLIENT_TOOLS} client tools, of {} bytes in all",
                settings.limits.text_bytes
            ),
            _ => return Ok(tools),
        }))
    }
}
