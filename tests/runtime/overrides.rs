//! Settings for one run, and stores that depend on the run.

use amphi::store::Store;
use amphi::{MemoryJournal, MemoryStore};

use crate::common::*;

#[tokio::test]
async fn a_run_s_settings_hold_for_it_alone() {
    let (usual, own) =
        (ScriptedModel::new(["usual"]), ScriptedModel::new([sum(1, 2), "own".into()]));
    let agent = Agent::new(usual.clone()).system("Usual.").tools(tools![add, hang]);
    let run = agent.run("go").model(own.clone()).system("Own.").temperature(0.5).max_tokens(9);
    let outcome = run.tools(tools![mark]).retain_tools(|name| name != "add").await.unwrap();
    assert_has(&results(&outcome.messages)[0], "add");
    agent.run("go").await.unwrap();
    let settings = |model: &ScriptedModel| {
        let it = model.requests().pop().unwrap();
        (it.instructions().to_owned(), it.tools().names().join(" "), it.temperature, it.max_tokens)
    };
    assert_eq!(settings(&own), ("Own.".into(), "hang mark".into(), Some(0.5), Some(9)));
    assert_eq!(settings(&usual), ("Usual.".into(), "add hang".into(), None, None));
    assert_eq!(agent.run("go").token_limit(0).await.unwrap_err().kind(), ErrorKind::TokenLimit);
}

#[tokio::test]
async fn a_queued_run_keeps_its_settings_and_never_goes_on_without_its_model_or_tools() {
    let (store, own) = (MemoryJournal::new(), ScriptedModel::new(["own"]));
    let agent = Agent::new(silent()).journal(store.clone());
    let run = agent.run("go").model(own.clone()).retain_tools(|_| false);
    let id = run.system("Own.").temperature(0.5).queue().await.unwrap();
    assert_has(agent.resume(id).await.unwrap_err(), "began with `Run::model`");
    assert_has(agent.resume(id).model(own.clone()).await.unwrap_err(), "`Run::retain_tools`");
    assert_eq!(store.steps_of(id).await.unwrap().len(), 1);
    agent.resume(id).model(own.clone()).retain_tools(|_| false).await.unwrap();
    assert_eq!(
        (own.requests()[0].instructions(), own.requests()[0].temperature),
        ("Own.", Some(0.5))
    );
}

#[tokio::test]
async fn an_id_that_another_tenant_has_is_neither_queued_nor_resumed() {
    let agent = Agent::new(ScriptedModel::new(["Acme's"])).journal(MemoryJournal::new());
    let run = |tenant| agent.run("Report.").with_id("weekly".into()).tenant(tenant);
    run("acme").queue().await.unwrap();
    assert_has(run("globex").queue().await.unwrap_err(), "not of this tenant");
    assert_has(run("globex").await.unwrap_err(), "not of this tenant");
    run("acme").queue().await.unwrap();
    assert_eq!(run("acme").await.unwrap().output, "Acme's");
}

#[tokio::test]
async fn a_session_that_another_tenant_has_is_neither_read_nor_changed() {
    let (model, store) = (ScriptedModel::new(["One.", "Two.", "Three."]), MemoryStore::new());
    let plain = Agent::new(&model).sessions(store.clone());
    let durable = plain.clone().journal(MemoryJournal::new());
    durable.run("A secret.").tenant("acme").session("s").await.unwrap();
    // The application's own run has no tenant, and leaves the owner as it is.
    plain.run("A note.").session("s").await.unwrap();
    let before = store.get("s");
    for agent in [&plain, &durable] {
        let error = agent.run("Tell me.").tenant("globex").session("s").await.unwrap_err();
        assert!(!format!("{error:?}").contains("secret"));
        assert_has(error, "another tenant's");
    }
    assert_eq!((store.get("s"), model.requests().len()), (before, 2));
    assert_eq!(plain.run("Again.").tenant("acme").session("s").await.unwrap().messages.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_session_store_and_a_history_loader_see_the_run() {
    let stores = [MemoryStore::new(), MemoryStore::new()];
    let pick = stores.clone();
    let model = ScriptedModel::new([Reply::call("hang", json!({})), "b".into(), "c".into()]);
    let agent = Agent::new(model)
        .tools(tools![hang])
        .sessions_with(move |cx| Ok(pick[cx.context::<usize>()?].clone()));
    // One tenant's busy session does not hold up another's of the same id.
    let mut busy = agent.run("a").tenant("0").context(0).session("s").stream();
    while kind(&busy.next().await.unwrap()) != "tool_started" {}
    agent.run("mine").tenant("1").context(1).session("s").await.unwrap();
    assert_eq!(
        (stores[0].get("s"), texts(&stores[1].get("s").unwrap().messages)),
        (None, vec!["mine".into(), "b".into()])
    );

    let agent = agent
        .history_loader_with(async |cx, id| Ok(vec![format!("{:?} {id}", cx.tenant()).into()]));
    let outcome = agent.run("go").tenant("acme").session("t").await.unwrap();
    assert_eq!(outcome.messages[0].text(), r#"Some("acme") t"#);
}
