//! Files, citations, typed answers, withdrawn answers and guardrails.

use amphi::prelude::*;
use amphi::store::{DocumentStore, RunFilter, Store};
use amphi::testing::{Reply, ScriptedModel};
use amphi::{Citation, File, MemoryJournal, OutputFormat, Part, Screening};
use serde_json::{Value, json};

use crate::client::{Client, refunds, server};

#[tokio::test]
async fn files_go_in_and_files_and_citations_come_out() {
    let cite = |url: &str| {
        Part::Citation(Citation {
            url: Some(url.into()),
            title: Some("Terms".into()),
            ..Citation::default()
        })
    };
    let reply =
        Reply::text("See.").and(cite("https://example.com/terms")).and(cite("javascript:x"));
    let model = ScriptedModel::new([reply.and(Image::bytes("image/png", vec![1]))]);
    let client = Client::new(server(Agent::new(&model)).router());
    let file = json!({"type": "file", "mediaType": "application/pdf", "filename": "a.pdf", "url": "data:application/pdf;base64,AQI="});
    let events = client
        .post("/chat", json!({"id": "t", "message": {"id": "m", "role": "user", "parts": [file]}}))
        .await
        .all()
        .await;

    assert_eq!(
        model.requests()[0].messages[0].parts(),
        [File::bytes("application/pdf", vec![1, 2]).named("a.pdf").into()]
    );
    assert_eq!(events.one("source-url")["url"], "https://example.com/terms");
    assert_eq!(events.one("file")["url"], "data:image/png;base64,AQ==");
    assert!(!events.wire().contains("javascript"));
    assert_eq!(client.get("/chat/t").await.json().await["messages"][0]["parts"], json!([file]));
    let reload = client.get("/ag-ui/t").await.json().await;
    assert_eq!(reload["messages"][0]["content"][1]["source"]["value"], "AQI=");
    assert_eq!(reload["messages"][2]["content"]["url"], "https://example.com/terms");
}

#[tokio::test]
async fn a_typed_answer_grows_in_snapshots_of_linear_size() {
    let words = vec!["some words"; 5000];
    let text = json!({"value": words}).to_string();
    let typed = server(Agent::new(ScriptedModel::new([text.clone()])))
        .prepare(async |run, _| Ok(run.output::<Vec<String>>()));
    let events = Client::new(typed.router()).chat("list").await.all().await;
    let answers: Vec<_> = events.of("data-answer").iter().map(|event| &event["data"]).collect();
    assert_eq!(*answers[answers.len() - 1], json!({"value": words, "final": true}));
    assert!(
        answers.len() > 20 && answers.is_sorted_by_key(|it| it["value"].as_array().map(Vec::len))
    );
    assert!(events.text().is_empty() && events.wire().len() < 13 * text.len());
}

#[tokio::test]
async fn an_answer_of_the_wrong_shape_is_withdrawn() {
    let schema = json!({"type": "object", "properties": {"stars": {"type": "integer"}}, "required": ["stars"]});
    let format = OutputFormat::new("review", schema).unwrap();
    let agent = Agent::new(ScriptedModel::new([r#"{"words": "WRONG"}"#, r#"{"stars": 4}"#]));
    let typed = server(agent)
        .prepare(move |run, _| std::future::ready(Ok(run.output_format(format.clone()))));
    let client = Client::new(typed.router());
    assert_eq!(
        client.say("rate").await.all().await.one("RUN_FINISHED")["result"],
        json!({"stars": 4})
    );
    let reload = client.get("/ag-ui/t").await.json().await["messages"].clone();
    assert_eq!(
        (reload.as_array().unwrap().len(), &reload[1]["content"]["value"]),
        (2, &json!({"stars": 4}))
    );
}

#[tokio::test]
async fn what_a_guardrail_blocks_or_rewrites_is_neither_stored_nor_sent() {
    let (store, model) = (MemoryJournal::new(), ScriptedModel::new(["Said SECRET.", "Said BAD."]));
    let agent = Agent::new(&model)
        .input_guardrail(async |_, message| {
            Ok(match message.text() {
                text if text.contains("BAD") => Screening::Block("Not that.".into()),
                text => Screening::Rewrite(text.replace("SECRET", "*")),
            })
        })
        .output_guardrail(async |_, text| {
            Ok(if text.contains("BAD") {
                Screening::Block("Withheld.".into())
            } else {
                Screening::Rewrite(text.replace("SECRET", "*"))
            })
        });
    let client = Client::new(server(agent).store(store.clone()).on_error(|_| ()).router());
    let mut wires = Vec::new();
    for (id, text) in [("1", "BAD"), ("2", "my SECRET"), ("3", "more")] {
        let messages = json!([{"id": id, "role": "user", "content": text}]);
        wires.push(
            client.post("/ag-ui", json!({"threadId": "t", "messages": messages})).await.all().await,
        );
    }
    assert_eq!(
        *wires[0].one("RUN_ERROR"),
        json!({"type": "RUN_ERROR", "code": "blocked", "message": "Not that."})
    );
    assert_eq!(wires[2].one("RUN_ERROR")["message"], "Withheld.");
    assert_eq!(client.transcript().await, ["my *", "Said *.", "more"]);
    let stored =
        (store.documents("").await.unwrap(), store.list_runs(RunFilter::default()).await.unwrap());
    let everything =
        format!("{stored:?}{:?}", wires.iter().map(|events| events.wire()).collect::<Vec<_>>());
    assert!(!everything.contains("SECRET") && !everything.contains("BAD"), "{everything}");
}

#[tokio::test]
async fn a_handoff_is_told_once_and_a_client_cannot_replace_a_specialist_s_tool() {
    let model = ScriptedModel::new([
        Reply::call("transfer_to_billing", json!({})),
        Reply::call("refund", json!({})),
        "Paid.".into(),
    ]);
    let agent =
        Agent::new(&model).name("triage").handoff(refunds(&model).0.name("billing"), "Money.");
    let client = Client::new(server(agent).allow_client_tools().router());
    let tools = json!([{"name": "refund", "description": "Mine."}, {"name": "locate", "description": "Mine."}]);
    let post = json!({"threadId": "t", "messages": [{"id": "m", "role": "user", "content": "pay"}], "tools": tools});
    let asked = client.post("/ag-ui", post).await.all().await;
    assert_eq!(
        asked.one("ACTIVITY_SNAPSHOT")["content"],
        json!({"from": "triage", "to": "billing"})
    );

    let rest = client
        .resume(&asked.one("RUN_FINISHED")["outcome"]["interrupts"][0]["id"], json!(true))
        .await
        .all()
        .await;
    assert_eq!(
        (rest.of("ACTIVITY_SNAPSHOT"), &rest.one("TOOL_CALL_RESULT")["content"]),
        (Vec::<&Value>::new(), &json!("refund 1"))
    );
    assert!(model.requests()[2].tools().get("locate").is_some());
}
