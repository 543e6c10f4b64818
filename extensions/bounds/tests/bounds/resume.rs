//! A resumed run keeps what its earlier attempts have spent.

use amphi_bounds::Period;
use amphi_core::prelude::*;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{ErrorKind, RunId};
use amphi_store::MemoryJournal;

use crate::world::*;

/// Leaves a run unfinished: its next reply never comes, and it is dropped.
async fn interrupt(world: &World, agent: Agent, id: RunId) {
    let (sender, mut ended) = tokio::sync::mpsc::unbounded_channel();
    let run = agent.run("Go.").with_id(id).data(world.ran.clone());
    let mut events =
        run.on_event(move |event| _ = event.is_terminal().then(|| sender.send(()))).stream();
    while !matches!(events.next().await.unwrap(), Event::TextDelta { .. }) {}
    drop(events);
    ended.recv().await;
}

fn restart_then_stall() -> ScriptedModel {
    ScriptedModel::new([calls(&["restart"]), Reply::text("Hm").then_stall()])
}

#[tokio::test]
async fn the_cap_counts_an_earlier_attempt_even_in_an_earlier_period() {
    let (world, journal, id) = (World::new(), MemoryJournal::new(), RunId::random());
    let agent = |model, period| {
        let bounds = world.bounds(world.armed().max_actions(2)).period(move || Period::new(period));
        Agent::new(model).tools(all_tools()).guard(bounds).journal(journal.clone())
    };
    interrupt(&world, agent(restart_then_stall(), "yesterday"), id).await;
    assert_eq!(world.ran(), ["restart"]);

    let resumed = agent(asking(&["restart", "restart"]), "test");
    resumed.run("Go.").with_id(id).data(world.ran.clone()).await.unwrap();
    assert_eq!(world.ran(), ["restart", "restart"]);
    assert_eq!(
        world.sorted_story().await,
        ["restart executed-ok", "restart halted cap", "restart intent"]
    );
}

#[tokio::test]
async fn entering_a_nested_agent_again_is_not_charged_again() {
    let (world, journal, id) = (World::new(), MemoryJournal::new(), RunId::random());
    let agent = |outer: Reply, inner| {
        let helper = Agent::new(inner).tools(all_tools()).into_tool("helper", "Help.");
        let agent = world.agent(ScriptedModel::new([outer]), world.armed().max_actions(3));
        agent.tools(helper).journal(journal.clone())
    };
    let enter = Reply::call("helper", serde_json::json!({"input": "Fix it."}));
    interrupt(&world, agent(enter, restart_then_stall()), id).await;

    let resumed = agent(Reply::text("Done."), asking(&["restart", "restart"]));
    resumed.run("Go.").with_id(id).data(world.ran.clone()).await.unwrap();
    assert_eq!(world.ran(), ["restart", "restart"]);
    assert!(world.story().await.contains(&"restart halted cap".into()));
}

#[tokio::test]
async fn the_same_id_without_a_journal_shares_one_cap() {
    let (world, id) = (World::new(), RunId::random());
    let agent = world.agent(ScriptedModel::default(), world.armed());
    let restart = || agent.call(call("restart")).with_id(id).data(world.ran.clone());
    restart().await.unwrap();
    assert_eq!(restart().await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(world.ran(), ["restart"]);
}

#[tokio::test]
async fn a_proposal_is_notified_once_however_often_the_run_is_resumed() {
    let (world, journal, id) = (World::new(), MemoryJournal::new(), RunId::random());
    let model = asking(&["flush"]);
    let attempt = async || {
        let agent = world.agent(model.clone(), world.armed()).journal(journal.clone());
        agent.run("Go.").with_id(id).data(world.ran.clone()).await
    };
    let suspended = attempt().await.unwrap_err();
    for _ in 0..2 {
        assert_eq!(attempt().await.unwrap_err().kind(), ErrorKind::Suspended);
    }
    assert_eq!(world.reports(), ["flush proposed"]);

    journal.resolve(&suspended.waits()[0], Decision::approve()).unwrap();
    attempt().await.unwrap();
    assert_eq!(world.ran(), ["flush"]);
    assert_eq!(world.reports(), ["flush proposed", "flush executed-ok"]);
}
