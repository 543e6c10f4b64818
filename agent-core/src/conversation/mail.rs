//! Bringing the messages that were sent to a running agent into its conversation.

use super::state::Conversation;
use crate::engine::{MAIL, Scope, screen};
use crate::steps::{StepSettings, record};
use crate::values::platform::never_bare;
use crate::values::{Error, Event, Message, Result};

/// Whether messages wait for this turn, or did when an earlier attempt came to it.
pub(crate) async fn has_mail(scope: &Scope, turn: u32) -> bool {
    // Which of two branches came to a message first would differ from one attempt to the next.
    if scope.branch().is_some() {
        return false;
    }
    let run = &scope.run;
    if let Some((log, next)) = run.log().map(|log| (log, scope.next_path()))
        && (run.is_replaying() || log.earlier().has_within(&next))
    {
        return scope.earlier(&next.optional(turn)).is_some();
    }
    // Whoever watches the reply may be about to send something.
    run.sink().drained().await;
    screen_mail(scope).await;
    run.handle().0.inbox.wants_turn()
}

/// Puts the messages that wait for the guardrails through them.
pub(super) async fn screen_mail(scope: &Scope) {
    let inbox = &scope.run.handle().0.inbox;
    if inbox.first_unscreened().is_none() {
        return;
    }
    Box::pin(never_bare(async {
        let _turn = inbox.screening.lock().await;
        while let Some(message) = inbox.first_unscreened() {
            let screened = screen(&scope.rules.guardrails.input, &scope.run, message).await;
            let tell = |error: Error| {
                let reason = error.to_string();
                scope.emit_at(&scope.run.frame.path, |meta| Event::MessageBlocked { meta, reason });
            };
            inbox.admit(screened.map_err(tell).ok());
        }
    }))
    .await
}

/// Gives the messages that joined the conversation.
pub(crate) async fn receive_mail(
    scope: &Scope,
    turn: u32,
    settings: &StepSettings,
    conversation: &mut Conversation,
) -> Result<Vec<Message>> {
    if !has_mail(scope, turn).await {
        return Ok(Vec::new());
    }
    let (inbox, at) = (&scope.run.handle().0.inbox, scope.optional(turn));
    let mail = Box::pin(record(&at, MAIL, async { Ok(inbox.unread()) })).await?;
    for message in &mail {
        inbox.mark_read(message, conversation.is_nested());
        scope.emit(|meta| Event::MessageReceived { meta, message: message.clone() });
        conversation.push(message.clone());
    }
    scope.run.or_halt(conversation.announce(scope, settings).await).await;
    Ok(mail)
}
