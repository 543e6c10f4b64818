//! Bringing the messages that were sent to a running agent into its conversation.

use super::state::Conversation;
use crate::engine::Scope;
use crate::steps::record;
use crate::values::{Event, Result};

/// Whether messages wait for this turn, or did when an earlier attempt came to it.
pub(crate) async fn has_mail(scope: &Scope, turn: u32) -> bool {
    let run = &scope.run;
    if let Some((log, next)) = run.log().map(|log| (log, scope.next_path()))
        && (run.is_replaying() || log.earlier().has_within(&next))
    {
        return scope.earlier(&next.optional(turn)).is_some();
    }
    // Whoever watches the reply may be about to send something.
    run.sink().drained().await;
    !run.handle().0.inbox.unread().is_empty()
}

pub(crate) async fn receive_mail(
    scope: &Scope,
    turn: u32,
    conversation: &mut Conversation,
) -> Result<()> {
    if has_mail(scope, turn).await {
        let (inbox, at) = (&scope.run.handle().0.inbox, scope.optional(turn));
        for message in Box::pin(record(&at, "messages", async { Ok(inbox.unread()) })).await? {
            inbox.mark_read(&message, conversation.is_nested());
            scope.emit(|meta| Event::MessageReceived { meta, message: message.clone() });
            conversation.push(message);
        }
    }
    Ok(())
}
