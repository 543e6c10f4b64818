//! Bringing the messages that were sent to a running agent into its conversation.

use super::state::Conversation;
use crate::engine::{MAIL, Scope};
use crate::steps::{StepSettings, record};
use crate::values::{Event, Message, Result};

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
    run.handle().0.inbox.wants_turn()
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
