//! Who decided on a call, in the trace and in the journal.

use std::sync::Arc;

use amphi_core::approval::Signing;
use amphi_core::{Action, Approvals, Guard, RunContext, Verdict};
use amphi_store::MemoryJournal;

use crate::common::*;

fn till() -> Agent {
    let model = ScriptedModel::new([Reply::call("charge", json!({"cents": 5})), "ok".into()]);
    Agent::new(model).tools(tools![charge])
}

fn deciders(trace: &Trace) -> Vec<&str> {
    let last = trace.attempts.last().unwrap();
    last.steps.iter().filter_map(|step| step.decided_by.as_deref()).collect()
}

struct Frugal;

impl Guard for Frugal {
    async fn check(&self, _: &RunContext, _: &Action) -> Result<Verdict> {
        Ok(Verdict::Refuse("too much".into()))
    }
}

#[tokio::test]
async fn a_denial_says_who_decided() {
    let unnamed = async |_: Arc<ApprovalRequest>| Decision::deny("no");
    let named = Signing(async |_: Arc<ApprovalRequest>| Decision::deny("no").by("ann"));
    let abandoned = Approvals::new().approver();
    let approvals = Approvals::new();
    let by_id = till().run("go").approver(approvals.approver()).on_event(move |event| {
        if let Event::ApprovalRequested { request, .. } = event {
            assert!(approvals.rule(&request.id, Decision::deny("no").by("bob")));
        }
    });
    for (run, who) in [
        (till().run("go"), "nobody being there"),
        (till().run("go").approver(abandoned), "nobody being there"),
        (till().run("go").approver(unnamed), "the application"),
        (till().run("go").approver(named), "the person `ann`"),
        (by_id, "the person `bob`"),
    ] {
        let trace = traced(run).await;
        assert_eq!(deciders(&trace), [who, who], "the call and its approval");
        assert_has(&trace, &format!("decided by: {who}"));
    }
    assert_eq!(deciders(&traced(till().guard(Frugal).run("go")).await), ["the guard `Frugal`"]);
}

#[tokio::test]
async fn the_journal_keeps_who_decided_and_the_model_is_not_told() {
    let (journal, id) = (MemoryJournal::new(), RunId::random());
    let agent = till().journal(journal.clone());
    let wait = agent.run("go").with_id(id).await.unwrap_err().waits()[0].clone();
    journal.resolve(&wait, Decision::deny("no").by("Annabel")).unwrap();
    assert_eq!(deciders(&traced(agent.resume(id)).await), ["the person `Annabel`"; 2]);
    assert!(!format!("{:?}", agent.resume(id).await.unwrap().messages).contains("Annabel"));

    let (agent, id) = (till().guard(Frugal).journal(journal), RunId::random());
    agent.run("go").with_id(id).await.unwrap();
    let replayed = traced(agent.resume(id)).await;
    assert!(replayed.steps().skip(1).all(|step| step.replayed));
    assert_eq!(deciders(&replayed), ["the guard `Frugal`"]);
}
