//! Keeping a recovering model at its task.

use amphi::{MemoryJournal, MemoryStore, ToolChoice};

use crate::common::*;
use crate::evidence::{Shop, offer};

#[tokio::test]
async fn a_model_that_goes_round_in_circles_is_asked_for_the_value_in_what_it_found() {
    let read = || Reply::call("page", json!({ "order": "A-42" }));
    let model = ScriptedModel::new([offer(0), read(), read(), Reply::json(json!({"value": 75}))]);
    let shop = Shop { step: "total", error: "gone", page: "Total: 75 cents" };
    assert_eq!(shop.into_agent(&model).run("A-42").await.unwrap().output, 75);
    let requests = model.requests();
    let choices: Vec<_> = requests.iter().map(|request| request.tool_choice.clone()).collect();
    assert_eq!(
        choices,
        [ToolChoice::Auto, ToolChoice::Required, ToolChoice::Required, ToolChoice::None]
    );
    let last = &requests[3].messages;
    assert!(results(last).is_empty());
    assert_has(last.last().unwrap().text(), "Total: 75 cents");
}

#[tokio::test]
async fn giving_up_beside_a_call_that_finds_something_does_not_count() {
    let both = Reply::call("page", json!({ "order": "A-42" }))
        .and_call("give_up", json!({"reason": "no"}));
    let model = ScriptedModel::new([both, Reply::json(json!({"value": 75}))]);
    let shop = Shop { step: "total", error: "gone", page: "Total: 75 cents" };
    assert_eq!(shop.into_agent(model).run("A-42").await.unwrap().output, 75);
}

#[tokio::test]
async fn giving_up_beside_a_side_effect_counts() {
    let both = marking("told support").and_call("give_up", json!({"reason": "no"}));
    let shop = Shop { step: "total", error: "gone", page: "" };
    let agent = shop.into_agent(ScriptedModel::new([both])).tools(tools![mark]);
    let outcome = agent.approver(async |_| Decision::approve()).run("A-42").await.unwrap();
    assert_eq!((outcome.output, outcome.usage.tool_calls), (json!("given up"), 3));
}

#[tokio::test]
async fn a_run_that_is_dropped_while_its_value_is_asked_for_resumes_there() {
    let read = || Reply::call("page", json!({ "order": "A-42" }));
    let (stall, value) = (Reply::text("{").then_stall(), Reply::json(json!({"value": 75})));
    let (model, sessions) =
        (ScriptedModel::new([read(), read(), stall, value]), MemoryStore::new());
    let shop = Shop { step: "total", error: "gone", page: "Total: 75 cents" };
    let agent = shop.into_agent(&model).journal(MemoryJournal::new()).sessions(sessions.clone());
    drop_at(agent.run("A-42").with_id("one".into()).session("s"), "text_delta").await;
    for _ in 0..2 {
        assert_eq!(agent.resume("one".into()).await.unwrap().output, 75);
    }
    assert_eq!(model.requests().len(), 4);
    assert_eq!(texts(&sessions.get("s").unwrap().messages), ["A-42", "75"]);
}
