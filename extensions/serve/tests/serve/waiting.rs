//! Approvals, questions, and tools that run in the page.

use std::sync::atomic::Ordering::SeqCst;

use amphi::MemoryJournal;
use amphi::prelude::*;
use amphi::store::Store;
use amphi::testing::{Reply, ScriptedModel};
use amphi_serve::page_tool;
use serde_json::json;

use crate::client::{Client, refunds, server, settles};

fn script() -> ScriptedModel {
    ScriptedModel::new([
        Reply::call("refund", json!({"cents": 5})),
        "Settled.".into(),
        "Next.".into(),
    ])
}

#[tokio::test]
async fn a_reload_shows_the_approval_and_a_message_keeps_its_place_behind_it() {
    let (agent, count) = refunds(script());
    let client = Client::new(server(agent).router());
    let asked = client.chat("refund").await.all().await;
    let id = &asked.one("tool-approval-request")["approvalId"];
    assert_eq!(client.chat("also").await.all().await.status(), "queued");

    let history = client.get("/chat/t").await.json().await;
    let part = &history["messages"][1]["parts"][1];
    assert_eq!((&part["state"], &part["approval"]["id"]), (&json!("approval-requested"), id));
    assert_eq!((&part["input"], count.load(SeqCst)), (&json!({"cents": 5}), 0));
    assert_eq!(history["messages"][2]["parts"][0]["text"], "also");
    assert_eq!(client.get("/ag-ui/t").await.json().await["interrupts"][0]["id"], *id);

    let (once, twice) = tokio::join!(client.approve(id, true), client.approve(id, true));
    for answered in [once.all().await, twice.all().await] {
        assert_eq!((&*answered.text(), answered.of("tool-input-available").len()), ("Settled.", 0));
    }
    settles(&client, "done").await;
    assert_eq!(client.transcript().await, ["refund", "refund 1", "Settled.", "also", "Next."]);
    assert_eq!(count.load(SeqCst), 1);
}

#[tokio::test]
async fn only_a_clear_yes_approves() {
    let model = script();
    let (agent, count) = refunds(&model);
    let client = Client::new(server(agent).router());
    let asked = client.say("refund").await.all().await;
    let id = &asked.one("RUN_FINISHED")["outcome"]["interrupts"][0]["id"];
    for unclear in [
        json!(null),
        json!("yes"),
        json!({"approved": "no"}),
        json!({"approved": true, "editedArgs": {}}),
    ] {
        client.resume(id, unclear).await.refused(400, "must be").await;
    }
    let denied =
        client.resume(id, json!({"approved": false, "reason": "too much"})).await.all().await;
    assert_eq!(denied.one("TOOL_CALL_RESULT")["content"], "The call was denied.");
    client.resume(id, json!(true)).await.all().await;
    assert_eq!(count.load(SeqCst), 0);
    assert!(format!("{:?}", model.requests()[1].messages).contains("too much"));
}

#[tokio::test]
async fn a_stop_ends_a_pending_approval_for_good() {
    let (agent, count) = refunds(script());
    let client = Client::new(server(agent).router());
    let asked = client.chat("refund").await.all().await;
    client.request("POST", "/chat/t/stop", ()).await;
    let late =
        client.approve(&asked.one("tool-approval-request")["approvalId"], true).await.all().await;
    assert_eq!((late.status(), late.of("tool-output-error").len()), (&json!("cancelled"), 1));
    assert_eq!(
        (&*client.chat("go on").await.all().await.text(), count.load(SeqCst)),
        ("Settled.", 0)
    );
}

#[tokio::test]
async fn an_approval_that_is_not_the_caller_s_waits_in_the_store() {
    let ((agent, count), store) = (refunds(script()), MemoryJournal::new());
    let client = Client::new(
        server(agent).store(store.clone()).may_approve(|caller, _| caller.id == "staff").router(),
    );
    let asked = client.chat("refund").await.all().await;
    let wait = store.open_waits().await.unwrap().remove(0);
    assert!(asked.status() == "waiting" && !asked.wire().contains(&wait.id));
    client.approve(&wait.id.as_str().into(), true).await.refused(409, "nothing waits").await;
    assert_eq!(count.load(SeqCst), 0);

    store.resolve(&wait, Decision::approve()).unwrap();
    assert_eq!(client.get("/chat/t/stream").await.all().await.text(), "Settled.");
    assert_eq!(count.load(SeqCst), 1);
}

struct Survey;

#[agent]
impl Survey {
    async fn on_workflow(&self, flow: &mut Flow<Self>) -> amphi::Result<String> {
        let draft: String = flow.llm("Note something private.").await?;
        let colour = flow.human("Which colour?").await?;
        flow.sleep(std::time::Duration::from_millis(10)).await?;
        Ok(format!("{colour}, {} bytes", draft.len()))
    }
}

#[tokio::test]
async fn a_workflow_asks_and_answers_and_keeps_its_drafts() {
    let client =
        Client::new(server(Survey.into_agent(ScriptedModel::new(["private"; 3]))).router());
    let asked = client.chat("one").await.all().await;
    let question = asked.of("tool-input-available")[1];
    assert_eq!(
        (&question["input"], &question["providerExecuted"]),
        (&json!({"question": "Which colour?"}), &json!(false))
    );
    let part =
        json!({"state": "output-available", "toolCallId": question["toolCallId"], "output": "red"});
    assert_eq!(client.respond(part).await.all().await.text(), "red, 7 bytes");

    let asked = client.say("two").await.all().await;
    let id = &asked.one("RUN_FINISHED")["outcome"]["interrupts"][0]["id"];
    assert_eq!(client.resume(id, json!("blue")).await.all().await.text(), "blue, 7 bytes");
    let told = [
        "one",
        "Which colour?",
        "red",
        "red, 7 bytes",
        "two",
        "Which colour?",
        "blue",
        "blue, 7 bytes",
    ];
    assert_eq!(client.transcript().await, told);

    let asked = client.say("three").await.all().await;
    let resume = json!([{"interruptId": asked.one("RUN_FINISHED")["outcome"]["interrupts"][0]["id"], "status": "cancelled"}]);
    let declined =
        client.post("/ag-ui", json!({"threadId": "t", "resume": resume})).await.all().await;
    assert_eq!(declined.one("RUN_FINISHED")["outcome"]["type"], "cancelled");
}

#[tokio::test]
async fn the_page_gets_a_call_only_once_it_is_valid() {
    let schema =
        json!({"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]});
    let model = ScriptedModel::new([
        Reply::call("scroll", json!({})),
        Reply::call("scroll", json!({"id": "top"})),
        "There.".into(),
    ]);
    let client = Client::new(
        server(Agent::new(&model).tools(page_tool("scroll", "Scroll.", schema).unwrap())).router(),
    );
    let asked = client.chat("up").await.all().await;
    let due: Vec<_> =
        asked.seen.iter().filter(|event| event["providerExecuted"] == false).collect();
    assert_eq!((due.len(), &due[0]["input"]), (1, &json!({"id": "top"})));

    let part = json!({"state": "output-error", "toolCallId": due[0]["toolCallId"], "errorText": "no such element"});
    assert_eq!(client.respond(part).await.all().await.text(), "There.");
    assert!(format!("{:?}", model.requests()[2].messages).contains("no such element"));
}

#[tokio::test]
async fn a_client_s_own_tools_need_the_application_s_leave() {
    let model = ScriptedModel::new([Reply::call("locate", json!({})), "Noted.".into()]);
    let user = json!({"id": "m", "role": "user", "content": "where"});
    let mut post = json!({"threadId": "t", "messages": [user], "tools": [{"name": "locate", "description": "Locate."}]});
    Client::new(server(Agent::new(&model)).router())
        .post("/ag-ui", post.clone())
        .await
        .refused(400, "allow_client_tools")
        .await;

    let client = Client::new(server(Agent::new(&model)).allow_client_tools().router());
    let asked = client.post("/ag-ui", post.clone()).await.all().await;
    let id = &asked.one("RUN_FINISHED")["outcome"]["pendingToolCallIds"][0];
    post["messages"] =
        json!([user, {"id": "r", "role": "tool", "toolCallId": id, "content": "at home"}]);
    assert_eq!(client.post("/ag-ui", post).await.all().await.text(), "Noted.");
    assert!(format!("{:?}", model.requests()[1].messages).contains("at home"));
}

#[tokio::test]
async fn the_journal_says_that_a_person_approved() {
    let store = MemoryJournal::new();
    let client = Client::new(server(refunds(script()).0).store(store.clone()).router());
    let asked = client.chat("refund").await.all().await;
    let run = store.open_waits().await.unwrap()[0].run;
    client.approve(&asked.one("tool-approval-request")["approvalId"], true).await.all().await;
    let steps = serde_json::to_string(&Vec::from_iter(store.steps_of(run).await.unwrap())).unwrap();
    assert!(steps.contains(r#""by":{"person":"#), "{steps}");
}
