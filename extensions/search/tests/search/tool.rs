//! The search tool, and whose documents it sees.

use std::sync::atomic::Ordering::SeqCst;

use amphi_core::ToolCall;
use amphi_search::SearchTool;

use crate::common::*;

async fn plans() -> Index {
    let index = Index::in_memory();
    for (owner, name) in
        [(index.clone(), "public"), (index.tenant("a"), "of a"), (index.tenant("b"), "of b")]
    {
        let plan =
            |group| Document::text(group, format!("plan {name} for {group}")).with("group", group);
        owner.add([plan("staff"), plan("board")]).await.unwrap();
    }
    index
}

/// The texts that a call finds, or its error.
async fn call(tool: &SearchTool, tenant: Option<&str>, group: Option<&str>) -> String {
    let agent = Agent::new(ScriptedModel::new([search("plan"), Reply::text("Done.")]))
        .extension(tool.clone());
    let run = agent.run("?").context(group.map(String::from));
    let run = if let Some(tenant) = tenant { run.tenant(tenant) } else { run };
    let text = |line: &str| {
        serde_json::from_str(line)
            .map_or(line.into(), |it: serde_json::Value| it["text"].as_str().unwrap().to_owned())
    };
    results(&run.await.unwrap().messages)[0].lines().map(text).collect::<Vec<_>>().join(", ")
}

#[tokio::test]
async fn the_application_picks_the_tenant_and_the_filter() {
    let index = plans().await;
    let (staff, board) = (Filter::is("group", "staff"), Filter::is("group", "board"));
    let by_group = index
        .tool()
        .per_tenant()
        .filter_from(|cx| Some(Filter::is("group", cx.context::<String>().ok()?)));
    assert_eq!(
        call(&index.tool().filter(staff.clone()), Some("a"), None).await,
        "plan public for staff"
    );
    assert_eq!(
        call(&index.tenant("b").tool().filter(staff), None, None).await,
        "plan of b for staff"
    );
    assert_eq!(call(&by_group, Some("a"), Some("board")).await, "plan of a for board");
    assert!(
        call(&by_group.clone().filter(board), Some("a"), Some("staff"))
            .await
            .starts_with("No passage")
    );

    for (tool, tenant, group, cause) in [
        (&by_group, None, Some("staff"), "no tenant"),
        (&by_group, Some(""), Some("staff"), "a tenant's id"),
        (&by_group, Some("a"), None, "no filter"),
        (&index.tenant("b").tool().per_tenant(), Some("a"), None, "another tenant"),
    ] {
        let result = call(tool, tenant, group).await;
        assert!(result.starts_with("Error") && result.contains(cause), "{result}");
    }
}

#[tokio::test]
async fn a_model_can_give_nothing_but_words() {
    let agent = Agent::new(ScriptedModel::default())
        .tools(plans().await.tool().per_tenant().plain().unwrap());
    let call = ToolCall::new("search_documents", json!({"query": "plan", "tenant": "b"}));
    assert_eq!(agent.call(call).tenant("a").await.unwrap_err().kind(), ErrorKind::InvalidArguments);
}

#[tokio::test]
async fn searching_first_saves_a_request_and_obeys_hooks() {
    let tool = shop().await.tool().search_first();
    let model = ScriptedModel::new(["Soon [1].", "Unknown [1]."]);
    let agent = Agent::new(model.clone()).extension(tool);
    let outcome = agent.run("When is my refund due?").await.unwrap();
    assert_eq!(
        (cited(&outcome.messages), model.requests().len()),
        (vec!["Soon <- Terms: Refunds".into()], 1)
    );

    let outcome = agent.run("When is my refund due?").retain_tools(|_| false).await.unwrap();
    assert!(results(&outcome.messages).is_empty() && cited(&outcome.messages).is_empty());
}

#[tokio::test]
async fn a_nested_agent_searches_as_its_parent_s_tenant_and_keeps_its_passages() {
    let inner = ScriptedModel::new([search("staff"), Reply::text("A plan [1].")]);
    let inner = Agent::new(inner).extension(plans().await.tool().per_tenant());
    let ask = Tool::new("ask", "Ask.", json!({"type": "object"}), move |_, cx| {
        let run = inner.run("?");
        async move { cx.delegate(run).await }
    });
    let outer = ScriptedModel::new([
        Reply::call("ask", json!({})),
        search("parcels"),
        Reply::text("A plan [1]. By sea [2]."),
    ]);
    let agent = Agent::new(outer).tools(ask.unwrap()).extension(shop().await.tool());
    let outcome = agent.run("?").tenant("a").await.unwrap();
    assert_eq!(cited(&outcome.messages), ["By sea <- shipping"]);
}

#[tokio::test]
async fn a_specialist_cites_after_a_handoff() {
    let specialist =
        Agent::new(ScriptedModel::new([search("parcels"), Reply::text("By sea [1].")]));
    let specialist = specialist.name("post").extension(shop().await.tool());
    let front = Agent::new(ScriptedModel::new([Reply::call("transfer_to_post", json!({}))]));
    let outcome = front.handoff(specialist, "For parcels.").run("?").await.unwrap();
    assert_eq!(cited(&outcome.messages), ["By sea <- shipping"]);
}

#[tokio::test]
async fn a_failed_search_goes_back_to_the_model_and_a_slow_one_can_be_cancelled() {
    let (index, embedder) = Watched::index();
    index.add([Document::text("a", "A cat.")]).await.unwrap();
    embedder.fails_at.store(1, SeqCst);
    embedder.hangs_at.store(1, SeqCst);
    let run = Agent::new(ScriptedModel::new([search("pet"), search("pets")]))
        .extension(index.tool())
        .run("?");
    let handle = run.handle();
    let cancel = async {
        embedder.is_hanging.notified().await;
        handle.cancel("enough");
    };
    let error = tokio::join!(run.into_future(), cancel).0.unwrap_err();
    assert_eq!(
        (error.kind(), &*results(error.messages())[0]),
        (ErrorKind::Cancelled, "Error: slow down")
    );
}
