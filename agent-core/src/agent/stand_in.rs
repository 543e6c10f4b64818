//! The limits on an agent that stands in for a workflow, in a recovery or a takeover.

use std::sync::Arc;

use super::work_log::is_repeated;
use crate::engine::{Action, BRIEF_SLOT, Guard, RunContext, Scope, Verdict};
use crate::steps::record;
use crate::values::Result;

/// Gives the agent no power that the workflow's own gates would have withheld.
struct StandIn {
    free: &'static [&'static str],
}

impl Guard for StandIn {
    async fn check(&self, run: &RunContext, action: &Action) -> Result<Verdict> {
        Ok(match action {
            _ if action.policy.read_only => Verdict::Allow,
            _ if is_repeated(run, action) => {
                Verdict::Ask("this very call has already been made".into())
            }
            _ if self.free.contains(&&*action.call.name) => Verdict::Allow,
            _ => Verdict::Ask(
                "the agent is standing in for a workflow, and this tool is not read-only".into(),
            ),
        })
    }
}

/// The position of `scope`, for an agent that may call the tools in `free` without approval.
pub(super) fn standing_in(scope: &Scope, free: &'static [&'static str]) -> Scope {
    scope.with_rules(|rules| {
        rules.guards.0.push(Arc::new(StandIn { free }));
        rules.is_fallback = true;
    })
}

/// Makes a brief the same in every attempt. A replay alone would not: it skips nested calls,
/// parallel ones end in another order, and a later release may word it differently.
pub(super) async fn fix_brief(scope: &Scope, brief: String) -> String {
    if scope.run.log().is_none() {
        return brief;
    }
    let at = scope.optional(BRIEF_SLOT);
    scope.run.or_halt(Box::pin(record(&at, "brief", async { Ok(brief) })).await).await
}
