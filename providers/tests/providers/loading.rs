//! Found tools on the wire: loaded where they were found, or else added to the list.

use std::path::Path;

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, Request, Tool, ToolChoice, ToolSet};
use serde_json::{Value, json};

use crate::fixtures::{ARGUMENTS, TEXT, calling, saying};
use crate::recordings::read;
use crate::server::{Answer, JSON, Server};
use crate::{PROTOCOLS, find, sent, weather};

const CLAUDE: &str = "anthropic:claude-sonnet-4-5";
const GPT: &str = "openai:gpt-5.4";
const QUERY: &str = r#"{"query":"weather"}"#;

fn named(name: &str, description: &str, schema: Value) -> Tool {
    Tool::new(name, description, schema, async |_, _| Ok(())).unwrap()
}

fn tools() -> ToolSet {
    weather().with(named("unwanted", "Sell shares.", json!({"type": "object"}))).deferred()
}

/// A search, the same search again, a call and an answer.
fn script(protocol: &str) -> [Answer; 4] {
    let search = calling(protocol, "search_tools", QUERY);
    [search.clone(), search, calling(protocol, "weather", ARGUMENTS), saying(protocol, TEXT)]
}

async fn bodies(spec: &str, protocol: &str) -> Vec<Value> {
    let server = Server::new(script(protocol)).await;
    let agent = Agent::new(server.model(spec).build().unwrap()).tools(tools());
    let last = agent.run("Hi").await.unwrap().messages.remove(6);
    assert!(last.tool_results().all(|result| result.text().starts_with("17 °C")), "{spec}");
    server.bodies()
}

fn items<'a>(list: &'a Value, kind: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().filter(|item| item["type"] == kind).collect()
}

fn extends(list: &Value, start: &Value) -> bool {
    list.as_array().unwrap().starts_with(start.as_array().unwrap())
}

/// The last request of a run whose calls no provider made.
pub async fn after_a_search(tools: ToolSet, query: &str) -> Request {
    let name = tools.names()[0].to_owned();
    let search = Reply::call("search_tools", json!({ "query": query }));
    let model =
        ScriptedModel::new([search, Reply::call(name, json!({"city": "Oslo"})), "Ok.".into()]);
    Agent::new(&model).tools(tools).run("Hi").await.unwrap();
    model.requests().pop().unwrap()
}

#[tokio::test]
async fn the_list_grows_where_a_model_cannot_load_tools() {
    let others = [
        ("openai:gpt-5.4-nano", "responses"),
        ("anthropic:claude-opus-4-1", "anthropic"),
        ("anthropic:kimi-k2", "anthropic"),
    ];
    for (spec, protocol) in PROTOCOLS.into_iter().filter(|(spec, _)| *spec != CLAUDE).chain(others)
    {
        let bodies = bodies(spec, protocol).await;
        assert_eq!(find(&bodies[0]["tools"], "name"), ["search_tools"], "{spec}");
        assert_eq!(find(&bodies[3]["tools"], "name"), ["search_tools", "weather"], "{spec}");
        assert_eq!(find(&bodies[3], "defer_loading"), [true; 0], "{spec}");
    }
}

#[tokio::test]
async fn claude_gets_a_reference_and_the_cached_tools_stay() {
    let bodies = bodies(CLAUDE, "anthropic").await;
    assert_eq!(find(&bodies[0]["tools"], "name"), ["search_tools", "_deferred"]);
    assert_eq!(find(&bodies[3]["tools"], "name"), ["search_tools", "_deferred", "weather"]);
    assert_eq!(find(&bodies[3]["tools"], "defer_loading"), [true; 2]);
    let result = |at: usize| &bodies[3]["messages"][at]["content"][0]["content"];
    assert_eq!(*result(2), json!([{"type": "tool_reference", "tool_name": "weather"}]));
    assert_eq!(*result(4), "You can now call `weather`.");
    assert!(bodies.windows(2).all(|pair| extends(&pair[1]["messages"], &pair[0]["messages"])));
}

#[tokio::test]
async fn gpt_gets_the_definition_once_and_each_request_extends_the_last() {
    let bodies = bodies(GPT, "responses").await;
    for pair in bodies.windows(2) {
        assert!(
            pair[1]["tools"] == pair[0]["tools"] && extends(&pair[1]["input"], &pair[0]["input"])
        );
    }
    let input = &bodies[3]["input"];
    let ([call], [output]) =
        (&items(input, "tool_search_call")[..], &items(input, "tool_search_output")[..])
    else {
        panic!("{input}")
    };
    assert_eq!(
        (&call["call_id"], find(&output["tools"], "name")),
        (&output["call_id"], vec![&json!("weather")])
    );
    assert_eq!(find(input, "namespace"), ["weather"]);
    assert!(!bodies[3].to_string().contains("unwanted"));
}

#[tokio::test]
async fn a_fallback_gets_found_tools_in_its_own_way() {
    for (spec, protocol, mark) in [
        (GPT, "responses", "tool_search_output"),
        ("gemini:gemini-3-flash", "gemini", "Tell the weather"),
    ] {
        let down = Answer::new(503, JSON, "{}");
        let first = Server::new([calling("anthropic", "search_tools", QUERY), down]).await;
        let second =
            Server::new([calling(protocol, "weather", ARGUMENTS), saying(protocol, TEXT)]).await;
        let model = first.model(CLAUDE).build().unwrap().or(second.model(spec).build().unwrap());
        let outcome = Agent::new(model).tools(tools()).run("Hi").await.unwrap();
        assert!(outcome.messages[4].tool_results().all(|result| !result.is_error));
        let body = &second.received()[0].body;
        assert!(body.contains(mark) && !body.contains("tool_reference"), "{body}");
    }
}

#[tokio::test]
async fn a_tool_that_cannot_load_late_is_listed() {
    let changes: [fn(&mut Request); 3] = [
        |request| drop(request.messages.drain(1..3)),
        |request| request.tool_choice = ToolChoice::Named("weather".into()),
        |request| request.retain_tools(|name| name == "weather"),
    ];
    let found = after_a_search(tools(), "weather").await;
    for (change, spec) in changes.into_iter().flat_map(|change| [(change, CLAUDE), (change, GPT)]) {
        // The same model first, so that what it has encoded could be used again.
        let (server, mut request) = (Server::rejecting().await, found.clone());
        let model = server.model(spec).build().unwrap();
        model.complete(&request).await.unwrap_err();
        change(&mut request);
        model.complete(&request).await.unwrap_err();
        let body = server.bodies().remove(1);
        let entry = body["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "weather");
        assert!(entry.unwrap().get("defer_loading").is_none(), "{body}");
        let text = body.to_string();
        assert!(
            !["tool_reference", "tool_search_", "namespace"].iter().any(|mark| text.contains(mark)),
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_server_that_refuses_deferred_tools_gets_a_list() {
    let refusal =
        json!({"error": {"message": "tools.1.defer_loading: Extra inputs are not permitted"}});
    let refusal = Answer::new(400, JSON, refusal.to_string());
    let server = Server::new([refusal].into_iter().chain(script("anthropic"))).await;
    Agent::new(server.model(CLAUDE).build().unwrap()).tools(tools()).run("Hi").await.unwrap();
    assert_eq!(find(&server.bodies()[4]["tools"], "name"), ["search_tools", "weather"]);
}

#[tokio::test]
async fn a_search_of_the_protocols_own_is_a_call_of_ours() {
    let item = json!({"type": "tool_search_call", "execution": "client", "call_id": "c", "arguments": {"query": "weather"}});
    let search =
        Answer::new(200, JSON, json!({"status": "completed", "output": [item]}).to_string());
    let server = Server::new([search, saying("responses", TEXT)]).await;
    Agent::new(server.model(GPT).build().unwrap()).tools(tools()).run("Hi").await.unwrap();
    assert_eq!(items(&server.bodies()[1]["input"], "tool_search_output").len(), 1);
}

#[tokio::test]
#[ignore = "needs the recordings in ../shared"]
async fn found_tools_are_written_as_in_the_recordings() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/feature-recordings");
    let claude = read(&root.join("anthropic/tool-search-by-client/3.request.json"));
    let gpt = read(&root.join("openai-responses/tool-search-by-client-streamed/3.request.json"));
    let entry = &claude["tools"][1];
    let [name, about] = ["name", "description"].map(|field| entry[field].as_str().unwrap());
    let tools = ToolSet::from_iter([named(name, about, entry["input_schema"].clone())]);
    let request = after_a_search(tools.deferred(), "exchange rate").await;

    let ours = sent(CLAUDE, &request).await;
    assert_eq!(ours["tools"][2], *entry);
    assert_eq!(
        ours["messages"][2]["content"][0]["content"],
        claude["messages"][2]["content"][0]["content"]
    );
    let ours = sent(GPT, &request).await;
    for (kind, free) in [
        ("tool_search_call", &["id", "call_id", "arguments"][..]),
        ("tool_search_output", &["call_id"]),
    ] {
        let [ours, theirs] = [&ours, &gpt].map(|body| {
            let mut item = items(&body["input"], kind)[0].as_object().unwrap().clone();
            item.retain(|field, _| !free.contains(&field.as_str()));
            item
        });
        assert_eq!(ours, theirs);
    }
    assert_eq!(find(&ours, "namespace"), find(&gpt, "namespace"));
}
