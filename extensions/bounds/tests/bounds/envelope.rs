//! Arming, the kill switch, caps, proposals and reports.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use amphi_bounds::{Bounds, Envelope, Halt, Status};
use amphi_core::prelude::*;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{ApprovalRequest, Error, ErrorKind, Result, ToolCall};
use serde_json::json;

use crate::world::*;

fn one_by_one(names: &[&str]) -> ScriptedModel {
    ScriptedModel::new(names.iter().map(|name| calls(&[name])).chain([Reply::text("Done.")]))
}

/// Bounds without contracts around one tool named `job`.
fn with_job<F>(
    world: &World,
    model: ScriptedModel,
    envelope: Envelope,
    job: impl Fn(ToolContext) -> F + Send + Sync + 'static,
) -> Agent
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let tool = Tool::new("job", "Work.", json!({"type": "object"}), move |_, cx| job(cx)).unwrap();
    let bounds = Bounds::without_contracts(envelope, world.ledger.clone()).period(|| Ok(period()));
    Agent::new(model).tools(all_tools()).tools(tool).guard(bounds)
}

#[tokio::test]
async fn disarmed_it_only_looks() {
    let world = World::new();
    let agent = world.agent(one_by_one(&["probe", "restart", "flush"]), world.disarmed());
    world.run(&agent.approver(async |_| panic!("nobody is asked in vain"))).await.unwrap();
    assert_eq!(world.ran(), ["probe"]);
    assert_eq!(
        world.story().await,
        ["probe observed", "restart halted disarmed", "flush proposed", "flush halted disarmed"]
    );
    assert!(!fs::read_to_string(world.ledger.path(&period())).unwrap().contains("private reading"));
}

#[tokio::test]
async fn the_intent_is_on_the_disk_before_the_action_and_the_report_comes_after() {
    let world = Arc::new(World::new());
    let inside = world.clone();
    let agent = with_job(&world, asking(&["job"]), world.armed(), move |_| {
        let world = inside.clone();
        async move {
            assert_eq!((world.story().await, world.reports()), (vec!["job intent".into()], vec![]));
            Ok(())
        }
    });
    world.run(&agent).await.unwrap();
    assert_eq!(world.story().await, ["job intent", "job executed-ok"]);
    assert_eq!(world.reports(), ["job executed-ok"]);
}

#[tokio::test]
async fn without_its_intent_an_action_does_not_run() {
    let world = World::new();
    fs::create_dir(world.ledger.path(&period())).unwrap();
    let error = world.run(&world.agent(asking(&["restart"]), world.armed())).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Hook);
    assert!(error.message().contains("`restart` did not run: the ledger, at "), "{error}");
    assert!(world.ran().is_empty());
}

#[tokio::test]
async fn an_outcome_that_cannot_be_written_is_still_reported() {
    let world = World::new();
    let path = world.ledger.path(&period());
    let agent = with_job(&world, asking(&["job"]), world.armed(), move |_| {
        let replaced = fs::remove_file(&path).and_then(|()| fs::create_dir(&path));
        async { Ok(replaced?) }
    });
    let error = world.run(&agent).await.unwrap_err();
    assert!(error.message().contains("after `executed-ok job"), "{error}");
    assert_eq!(world.reports(), ["job executed-ok"]);
}

#[tokio::test]
async fn a_kill_switch_that_appears_in_mid_run_stops_every_later_call() {
    let world = World::new();
    let (stop, model) = (world.path("STOP"), one_by_one(&["job", "restart", "probe"]));
    let agent = with_job(&world, model, world.armed().max_actions(5), move |_| {
        let written = fs::write(&stop, "");
        async { Ok(written?) }
    });
    world.run(&agent).await.unwrap();
    assert!(world.ran().is_empty());
    assert_eq!(
        world.story().await[2..],
        ["restart halted kill-switch", "probe halted kill-switch"]
    );
}

#[tokio::test]
async fn a_kill_switch_that_appears_during_an_approval_wins() {
    let world = World::new();
    let stop = world.path("STOP");
    let agent = world.agent(asking(&["flush"]), world.armed()).approver(move |_| {
        fs::write(&stop, "").unwrap();
        async { Decision::approve() }
    });
    world.run(&agent).await.unwrap();
    assert!(world.ran().is_empty());
    assert_eq!(world.story().await, ["flush proposed", "flush halted kill-switch"]);
}

#[tokio::test]
async fn a_kill_switch_that_cannot_be_checked_counts_as_present() {
    let world = World::new();
    let armed = |path| Envelope::new(path).arm(async |_| Ok(()));
    assert_eq!(armed(world.path("STOP")).halted().await, None);
    assert_eq!(world.disarmed().halted().await, Some(Halt::Disarmed));

    let mut paths = ["unmounted/STOP", "book.yaml/STOP", "ledger"].map(|p| world.path(p)).to_vec();
    paths.extend(["".into(), world.path(&"long".repeat(100))]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("nowhere", world.path("dangling")).unwrap();
        paths.push(world.path("dangling"));
    }
    for path in paths {
        let envelope = armed(path.clone());
        assert!(matches!(envelope.halted().await, Some(Halt::KillSwitch(_))), "{path:?}");
        world.run(&world.agent(asking(&["restart"]), envelope)).await.unwrap();
        assert_eq!(world.story().await.pop().unwrap(), "restart halted kill-switch");
    }
    assert!(world.ran().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_cap_goes_to_the_first_of_parallel_calls_and_each_run_has_its_own() {
    let world = World::new();
    let model = asking(&["restart"; 24]);
    let agent = world.agent(&model, world.armed().max_actions(3)).max_parallel_tools(24);
    let outcome = world.run(&agent).await.unwrap();
    let succeeded: Vec<_> = outcome.messages[2].tool_results().map(|end| !end.is_error).collect();
    assert_eq!(succeeded, (0..24).map(|position| position < 3).collect::<Vec<_>>());
    assert_eq!(world.story().await.iter().filter(|line| *line == "restart halted cap").count(), 21);

    model.push(calls(&["restart"; 4]));
    model.push("Done.");
    world.run(&agent).await.unwrap();
    assert_eq!(world.ran().len(), 6);
}

#[tokio::test]
async fn failures_spend_the_cap_and_refusals_and_looks_do_not() {
    let world = World::new();
    let model = one_by_one(&["probe", "nothing", "job", "restart", "probe"]);
    let agent = with_job(&world, model, world.armed(), |_| async { Err(Error::other("jammed")) });
    world.run(&agent).await.unwrap();
    assert_eq!(
        world.story().await[1..],
        [
            "nothing refused",
            "job intent",
            "job executed-failed",
            "restart halted cap",
            "probe observed"
        ]
    );
    assert_eq!(world.reports(), ["nothing refused", "job executed-failed", "restart halted cap"]);
}

#[tokio::test]
async fn a_proposal_runs_only_if_a_person_approves() {
    let world = World::new();
    let unattended = || world.agent(asking(&["flush"]), world.armed());
    world.run(&unattended()).await.unwrap();
    assert!(world.ran().is_empty());
    assert_eq!(world.reports(), ["flush proposed", "flush denied"]);

    let approve = async |request: Arc<ApprovalRequest>| {
        assert_eq!(
            request.question.reason,
            "the contract `cache` lets the agent only propose this"
        );
        Decision::approve()
    };
    world.run(&unattended().approver(approve)).await.unwrap();
    assert_eq!(world.ran(), ["flush"]);
    assert_eq!(world.story().await[2..], ["flush proposed", "flush intent", "flush executed-ok"]);
    assert!(world.records().await.iter().all(|record| record.contract.as_deref() == Some("cache")));
}

#[tokio::test]
async fn no_approval_lifts_the_observe_tier() {
    let world = World::new();
    let agent =
        world.agent(asking(&["tune"]), world.armed()).approver(async |_| Decision::approve());
    world.run(&agent).await.unwrap();
    assert!(world.ran().is_empty());
    assert_eq!(world.story().await, ["tune refused"]);
}

#[tokio::test]
async fn a_notifier_that_fails_panics_or_hangs_is_recorded_and_ends_the_run() {
    for (fault, expected) in [("fail", "pager down"), ("panic", "pager bug"), ("hang", "no answer")]
    {
        let world = World::new();
        let envelope = world.disarmed().max_actions(2).notify_timeout(Duration::from_millis(10));
        let envelope = envelope.arm(move |_| async move {
            match fault {
                "fail" => Err(Error::other("pager down")),
                "panic" => panic!("pager bug"),
                _ => std::future::pending().await,
            }
        });
        let agent = world.agent(one_by_one(&["restart", "restart"]), envelope);
        let error = world.run(&agent).await.unwrap_err().to_string();
        assert!(error.contains("executed-ok restart") && error.contains(expected), "{error}");
        assert_eq!(world.ran(), ["restart"]);
        assert_eq!(
            world.story().await,
            ["restart intent", "restart executed-ok", "restart notify-failed"]
        );
        assert!(world.records().await[2].detail.contains(expected));
    }
}

#[tokio::test]
async fn an_action_that_is_cancelled_or_panics_has_an_unknown_outcome() {
    for cancels in [true, false] {
        let world = World::new();
        let agent = with_job(&world, asking(&["job"]), world.armed(), move |cx| async move {
            assert!(cancels, "the tool breaks");
            cx.handle().cancel("enough");
            std::future::pending().await
        });
        assert_eq!(world.run(&agent).await.is_err(), cancels);
        assert_eq!(world.story().await, ["job intent", "job outcome-unknown"]);
        assert_eq!(world.reports(), ["job outcome-unknown"]);
    }
}

#[tokio::test]
async fn a_run_cancelled_while_its_intent_is_written_closes_the_record() {
    let world = World::new();
    let handle = Arc::new(std::sync::OnceLock::<amphi_core::RunHandle>::new());
    let cancelled = handle.clone();
    let bounds = world.bounds(world.armed()).on_record(move |_| cancelled.wait().cancel("enough"));
    let agent = Agent::new(asking(&["restart"])).tools(all_tools()).guard(bounds);
    let run = agent.run("Go.").data(world.ran.clone());
    handle.get_or_init(|| run.handle());
    assert_eq!(run.await.unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(world.ran().is_empty());
    assert_eq!(world.story().await, ["restart intent", "restart not-run"]);
}

#[tokio::test]
async fn whatever_a_model_sends_is_recorded_readably_and_printed_as_one_plain_line() {
    let world = World::new();
    let deep = format!("{}1{}", "{\"a\":".repeat(126), "}".repeat(126));
    let huge = json!({"a": "é".repeat(1 << 20)}).to_string();
    let sent =
        [("x\n\u{1b}[2J\u{202e}", "{}"), ("restart", "{\"a\": nope"), ("x", &deep), ("x", &huge)];
    let reply = sent.iter().fold(Reply::default(), |reply, &(name, arguments)| {
        reply.and(ToolCall { id: String::new(), name: name.into(), arguments: arguments.into() })
    });
    let agent = world.agent(ScriptedModel::new([reply, Reply::text("Done.")]), world.armed());
    world.run(&agent.max_parallel_tools(1)).await.unwrap();

    let records = world.records().await;
    assert_eq!(
        records.iter().map(|record| record.status).collect::<Vec<_>>(),
        [Status::Refused; 4]
    );
    assert_eq!((&records[1].arguments, &records[2].arguments), (&json!(sent[1].1), &json!(deep)));
    for line in records.iter().map(ToString::to_string) {
        assert!(line.len() < 1000 && !line.contains(['\n', '\u{1b}', '\u{202e}']), "{line:?}");
    }
}

#[tokio::test]
async fn file_tools_are_told_to_leave_the_book_the_ledger_and_the_switch_alone() {
    let world = World::new();
    let own = ["book.yaml", "ledger", "STOP"].map(|name| world.path(name));
    let protected = || own.clone().map(|path| amphi_core::hook::Protected::paths().contains(&path));
    let agent = Agent::new(ScriptedModel::default()).guard(world.bounds(world.armed()));
    assert_eq!(protected(), [true; 3]);
    drop(agent);
    assert_eq!(protected(), [false; 3]);
}
