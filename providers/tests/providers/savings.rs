//! How many bytes tool search and clearing save on the wire, and how well the search finds.

use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, Clearing, Request, Tool, ToolSet};
use serde_json::{Value, json};

use crate::datasets::{dataset, portable, recall, text};
use crate::server::Server;

const MODELS: [&str; 5] = [
    "openai-chat:gpt-4o",
    "openai:gpt-5.4",
    "anthropic:claude-sonnet-4-5",
    "gemini:gemini-3-flash",
    "ollama:qwen3",
];

async fn bodies(spec: &str, requests: &[Request]) -> Vec<String> {
    let server = Server::rejecting().await;
    let model = server.model(spec).build().unwrap();
    for request in requests {
        assert_eq!(model.complete(request).await.unwrap_err().status(), Some(400), "{spec}");
    }
    server.received().into_iter().map(|received| received.body).collect()
}

fn bytes(bodies: &[String]) -> usize {
    bodies.iter().map(String::len).sum()
}

#[tokio::test]
async fn clearing_sends_a_fifth_of_a_long_run_and_seldom_changes_its_prefix() {
    let requests = async |change: fn(Agent) -> Agent| {
        let calls = (0..200).map(|page| Reply::call("fetch", json!({ "page": page })));
        let model = ScriptedModel::new(calls.chain(["Done.".into()]));
        let page = async |_, _| Ok("x".repeat(4096));
        let fetch = Tool::new("fetch", "Fetch a page.", json!({"type": "object"}), page).unwrap();
        change(Agent::new(&model).tools(fetch).max_turns(201)).run("Read.").await.unwrap();
        model.requests()
    };
    let whole = requests(|agent| agent).await;
    let cleared = requests(|agent| agent.clear_results(Clearing::default())).await;
    for spec in MODELS {
        let (whole, cleared) = (bytes(&bodies(spec, &whole).await), bodies(spec, &cleared).await);
        // The settings follow the list of messages.
        let is_kept = |pair: &[String]| {
            let shared = pair[0].bytes().zip(pair[1].bytes()).take_while(|(a, b)| a == b).count();
            pair[0][shared..].starts_with(']') && pair[0].len() - shared < 200
        };
        let changes = cleared.windows(2).filter(|pair| !is_kept(pair)).count();
        println!("{spec}: {} of {whole} bytes, and {changes} changes", bytes(&cleared));
        assert!(bytes(&cleared) * 5 <= whole && changes <= 20, "{spec}");
    }
}

/// Names repeat between servers, so each gets as much of its server's as fits.
fn mcp_tools() -> ToolSet {
    let tool = |row: &Value| {
        let (own, mut server) =
            (portable(text(row, "name")), format!("_{}", portable(text(row, "server"))));
        server.truncate(62 - own.len());
        let (name, schema) = (format!("{server}__{own}"), row["input_schema"].clone());
        Tool::new(name, text(row, "description"), schema, async |_, _| Ok(())).unwrap()
    };
    dataset("mcp-tools.jsonl").iter().map(tool).collect()
}

/// For each step of a task, the script searches with the step's words. Then it calls each tool that
/// the task needs. Without deferring it only calls.
#[tokio::test]
#[ignore = "needs the data sets in ../shared"]
async fn deferring_the_real_tools_sends_a_tenth() {
    let tools = mcp_tools();
    let (deferred, all, few) =
        (tools.clone().deferred(), ScriptedModel::default(), ScriptedModel::default());
    let (mut needed, mut found) = (0, 0);
    for task in dataset("mcp-tasks.jsonl") {
        let steps = text(&task, "steps");
        for step in steps.lines().filter(|step| !step.trim().is_empty()) {
            few.push(Reply::call("search_tools", json!({ "query": step })));
        }
        let wanted = task["tools"].as_array().unwrap().iter().filter_map(Value::as_str);
        let wanted: Vec<_> = wanted.map(|name| format!("__{}", portable(name))).collect();
        for (model, tools) in [(&all, &tools), (&few, &deferred)] {
            for (nth, ending) in wanted.iter().enumerate() {
                let name = tools.names().into_iter().find(|name| name.ends_with(ending));
                model.push(Reply::call(name.unwrap_or(ending), json!({ "call": nth })));
            }
            model.push("Done.");
            Agent::new(model).tools(tools.clone()).max_turns(99).run(steps).await.unwrap();
        }
        let last = few.requests().pop().unwrap();
        let is_found = |ending: &&String| last.tools().iter().any(|it| it.name.ends_with(*ending));
        (needed, found) = (needed + wanted.len(), found + wanted.iter().filter(is_found).count());
    }
    println!("{found} of {needed} needed tools were found, among {}", tools.len());
    assert!(found >= 75);
    for spec in MODELS {
        let (all, few) = (bodies(spec, &all.requests()).await, bodies(spec, &few.requests()).await);
        println!(
            "{spec}: {} bytes in {} requests, for {} in {}",
            bytes(&few),
            few.len(),
            bytes(&all),
            all.len()
        );
        assert!(bytes(&few) * 10 <= bytes(&all), "{spec}");
    }
}

#[tokio::test]
#[ignore = "needs the data sets in ../shared"]
async fn keywords_find_the_right_tool() {
    assert!(recall(ToolSet::deferred).await.iter().all(|half| *half >= 0.55));
}
