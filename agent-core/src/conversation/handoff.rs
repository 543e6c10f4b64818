//! Giving a run's conversation to another member of its team.

use std::sync::Arc;

use super::setup::{Seat, Setup};
use super::state::Conversation;
use crate::engine::Scope;
use crate::steps::hook;
use crate::values::{BoxFuture, Event, Result, ToolChoice};

impl Seat {
    /// Sets the member up, and begins those of its extensions that the run has not met yet.
    pub async fn take(self, at: &Scope, conversation: &mut Conversation) -> Result<Setup> {
        let (members, input) = (&self.team.members, &self.input);
        let config = members[self.member].config.clone();
        let known = conversation.late_extensions.len();
        for extension in &config.steps.extensions[members[0].config.steps.extensions.len()..] {
            if !conversation.late_extensions.iter().any(|other| Arc::ptr_eq(other, extension)) {
                conversation.late_extensions.push(extension.clone());
                hook!(at, extension.load_state()).await?;
            }
        }
        for extension in &conversation.late_extensions[known..] {
            hook!(at, extension.on_run_start(input)).await?;
        }
        Setup::new(at, config, &self.overrides.clone(), Some(Box::new(self))).await
    }

    /// The seat of `member`, with `conversation` readied for its first request.
    pub fn hand_to<'a>(
        &'a self,
        member: usize,
        scope: &'a Scope,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, Result<Arc<Setup>>> {
        Box::pin(async move {
            let name = |index: usize| self.team.members[index].name.clone();
            scope.emit(|meta| Event::HandedOff { meta, from: name(self.member), to: name(member) });
            let next = Self { member, handoffs: self.handoffs + 1, ..self.clone() };
            let setup = next.take(scope, conversation).await?;
            conversation.start(&setup);
            conversation.request.tool_choice = ToolChoice::Auto;
            Ok(Arc::new(setup))
        })
    }

    /// `scope`, with the member's own guards and guardrails too.
    pub fn oversee(&self, scope: &Scope) -> Scope {
        scope
            .with_rules(|rules| *rules = rules.around(&self.team.members[self.member].config.rules))
    }

    /// The run's limit holds for all members together.
    pub fn turns_left(&self, used: usize) -> u32 {
        self.team.max_turns.saturating_sub(used.try_into().unwrap_or(u32::MAX))
    }
}
