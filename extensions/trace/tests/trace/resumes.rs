//! Runs that suspend, and are resumed.

use amphi_store::MemoryJournal;
use amphi_trace::Telemetry;

use crate::common::*;
use crate::telemetry::{family, get, spans};

fn cashier(journal: &MemoryJournal) -> Agent {
    let model = ScriptedModel::new([
        Reply::call("echo", json!({})).usage(1, 1),
        Reply::call("charge", json!({"cents": 5})).usage(10, 1),
        Reply::text("Paid.").usage(100, 1),
    ]);
    Agent::new(model).name("cashier").tools(tools![echo, charge]).journal(journal.clone())
}

#[tokio::test]
async fn each_attempt_is_kept_and_replayed_tokens_count_once() {
    let (dir, journal, id) = (tempfile::tempdir().unwrap(), MemoryJournal::new(), RunId::random());
    let (agent, recorder) = (cashier(&journal), Recorder::in_dir(&dir).unwrap());
    recorder.watch(&agent);
    let suspended = agent.run("go").with_id(id).await.unwrap_err();
    let wait = &suspended.waits()[0];
    assert_has(recorder.trace(id).unwrap(), &format!("waits: {}", wait.id));
    journal.resolve(wait, Decision::approve()).unwrap();
    let outcome = agent.resume(id).await.unwrap();

    let trace = recorder.trace(id).unwrap();
    assert_eq!(
        outline(&trace),
        [
            "Agent cashier: Suspended",
            "  Model scripted: Done",
            "  Tool echo: Failed, not run",
            "  Model scripted: Done",
            "  Tool charge: Suspended, not run",
            "    Approval charge: Suspended",
            "Agent cashier: Done",
            "  Model scripted: Done, not run",
            "  Tool echo: Failed, not run",
            "  Model scripted: Done, not run",
            "  Tool charge: Done",
            "    Approval charge: Done, not run",
            "  Model scripted: Done",
        ]
    );
    let replayed: Vec<_> =
        trace.steps().filter(|step| step.replayed).map(|step| &step.path).collect();
    assert_eq!(replayed, ["0", "1", "2", "3.0"]);
    assert_eq!((trace.usage().input, outcome.usage.input), (111, 111));
    assert_has(&trace, "attempt 2 of 2");
    assert_has(&trace, "0 model scripted  replayed");
}

#[tokio::test]
async fn replayed_steps_have_no_spans() {
    let (journal, id, telemetry) = (MemoryJournal::new(), RunId::random(), Telemetry::new());
    let agent = cashier(&journal);
    let first = spans(agent.run("go").with_id(id), &telemetry).await;
    let ends: Vec<_> =
        first[3..5].iter().map(|span| (&*span.name, get(span, "amphi.status"))).collect();
    let suspended = json!("suspended");
    assert_eq!(ends, [("approval charge", suspended.clone()), ("invoke_agent cashier", suspended)]);

    let suspended = agent.resume(id).await.unwrap_err();
    journal.resolve(&suspended.waits()[0], Decision::approve()).unwrap();
    assert_eq!(
        family(&spans(agent.resume(id), &telemetry).await),
        [
            "execute_tool charge < invoke_agent cashier",
            "chat scripted < invoke_agent cashier",
            "invoke_agent cashier < request",
        ]
    );
}
