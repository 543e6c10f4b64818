//! A request for approval, as a step.

use std::sync::Arc;

use futures_util::future::join;
use serde_json::{Value, json};

use super::wait::suspend_unless;
use crate::engine::{Scope, Step, run_step};
use crate::values::{
    ApprovalRequest, Decision, Event, Fingerprint, Identity, Need, Question, Result, StepKind,
    ToolCall, sort_sets,
};

/// A call that can be put to a person.
#[derive(Clone, Copy)]
pub(crate) struct Proposal<'a> {
    pub call: &'a ToolCall,
    /// As the tool gets them.
    pub arguments: &'a Value,
    pub schema: &'a Value,
}

impl Proposal<'_> {
    /// Asks whether the call at `at` may begin.
    pub async fn ask_to_begin(self, at: &Scope, reason: String) -> Result<Decision> {
        self.ask(at, reason.into(), false).await
    }

    /// Whether an earlier attempt asked that. Its answer holds even if nothing would ask today.
    pub fn was_asked_to_begin(self, at: &Scope) -> bool {
        let earlier = at.run.log().and_then(|_| at.earlier(&at.next_path()));
        earlier.filter(|earlier| earlier.kind == StepKind::Approval).is_some_and(|earlier| {
            let Identity { signature, v1_fingerprint, .. } = self.identity(None);
            [Some(signature.fingerprint), v1_fingerprint].contains(&Some(earlier.fingerprint))
        })
    }

    /// With `is_from_inside` the question is the running tool's own, such as a diff, and so a part
    /// of what is approved.
    pub async fn ask(
        self,
        at: &Scope,
        question: Question,
        is_from_inside: bool,
    ) -> Result<Decision> {
        let at = at.child();
        let (call_id, tool) = (self.call.id.clone(), self.call.name.clone());
        let request = ApprovalRequest {
            id: at.key(),
            call_id,
            tool,
            arguments: self.arguments.clone(),
            question,
        };
        run_step(&at, ApprovalStep { proposal: self, request: Arc::new(request), is_from_inside })
            .await
    }

    fn identity(self, question: Option<&Question>) -> Identity {
        let mut asked = json!([self.arguments, question]);
        let unsorted = Fingerprint::of_json(asked.clone());
        sort_sets(&mut asked[0], self.schema, self.schema);
        Identity::new(StepKind::Approval, &self.call.name, Fingerprint::of_json(asked), "")
            .in_v1(unsorted)
    }
}

struct ApprovalStep<'a> {
    proposal: Proposal<'a>,
    request: Arc<ApprovalRequest>,
    is_from_inside: bool,
}

impl Step for ApprovalStep<'_> {
    type Output = Decision;

    fn identity(&self) -> Identity {
        self.proposal.identity(self.is_from_inside.then_some(&self.request.question))
    }

    async fn execute(&mut self, at: &Scope) -> Result<Decision> {
        let (request, approver) =
            (&self.request, at.rules.approver.as_ref().or(at.rules.last_approver.as_ref()));
        let announce =
            || at.emit(|meta| Event::ApprovalRequested { meta, request: request.clone() });
        suspend_unless(at, approver.is_some(), || Need::Approval(request.clone()), announce).await;
        let Some(approver) = approver else {
            announce();
            let around = at.run.log().and_then(|log| log.unrepeatable_around(&at.path));
            let why = around.map(|name| {
                format!("; the run cannot suspend inside `{name}`, which is not idempotent")
            });
            let why = why.unwrap_or_default();
            return Ok(Decision::deny(format!(
                "it needs approval, and there is nobody to ask{why}"
            )));
        };
        let _waiting = at.wait_for_person();
        // The approver is polled first, so that whoever sees the event can already answer.
        Ok(join(approver.decide(request.clone()), async { announce() }).await.0)
    }

    fn report(&mut self, at: &Scope, result: &Result<Decision>) {
        if let Ok(decision) = result {
            let id = self.request.id.clone();
            at.emit(|meta| Event::ApprovalResolved { meta, id, decision: decision.clone() });
        }
    }
}
