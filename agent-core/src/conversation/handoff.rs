//! Giving a run's conversation to another member of its team.

use std::sync::Arc;

use super::setup::{Seat, Setup};
use super::state::Conversation;
use crate::engine::{Rules, Scope};
use crate::steps::hook;
use crate::values::{BoxFuture, Error, ErrorKind, Event, Message, Result, ToolChoice};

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
            hook!(at, extension.on_run_start(input)).await.map_err(Error::into_veto)?;
        }
        Setup::new(at, config, &self.overrides.clone(), Some(Box::new(self))).await
    }

    /// The member whom these results of calls hand the conversation to, if any.
    pub fn hear_handoff(&self, scope: &Scope, results: &Message) -> Option<usize> {
        let member = self.team.holder(std::slice::from_ref(results))?;
        let name = |index: usize| self.team.members[index].name.clone();
        scope.emit(|meta| Event::HandedOff { meta, from: name(self.member), to: name(member) });
        Some(member)
    }

    /// The seat of `member`, with `conversation` readied for its first request.
    pub fn hand_to<'a>(
        &'a self,
        member: usize,
        scope: &'a Scope,
        conversation: &'a mut Conversation,
    ) -> BoxFuture<'a, Result<Arc<Setup>>> {
        Box::pin(async move {
            let next = Self { member, handoffs: self.handoffs + 1, ..self.clone() };
            let setup = next.take(scope, conversation).await?;
            conversation.start(&setup);
            conversation.request.tool_choice = ToolChoice::Auto;
            Ok(Arc::new(setup))
        })
    }

    /// `scope`, with the member's own guards and guardrails too.
    pub fn oversee(&self, scope: &Scope) -> Scope {
        let own = &self.team.members[self.member].config.rules;
        let always_suspends = scope.rules.always_suspends || own.always_suspends;
        scope.with_rules(|rules| *rules = Rules { always_suspends, ..rules.around(own) })
    }

    /// The run's limit holds for all members together.
    pub fn turns_left(&self, used: usize) -> Result<u32> {
        let most = self.team.max_turns;
        let left = most.checked_sub(used.try_into().unwrap_or(u32::MAX)).filter(|left| *left > 0);
        let why = || format!("no agent had answered after {most} turns");
        left.ok_or_else(|| Error::new(ErrorKind::TurnLimit, why()))
    }
}
