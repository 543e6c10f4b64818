//! Public sets of tools and queries. They are not part of this repository.

use std::path::Path;

use amphi_core::testing::ScriptedModel;
use amphi_core::text::is_name_char;
use amphi_core::{Agent, Tool, ToolCall, ToolSet};
use serde_json::{Value, json};

pub fn dataset(name: &str) -> Vec<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/datasets").join(name);
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn text<'a>(row: &'a Value, field: &str) -> &'a str {
    row[field].as_str().unwrap_or_default()
}

pub fn portable(name: &str) -> String {
    name.replace(|c| !is_name_char(c), "_")
}

/// Recall at 5 on the queries that the weights were chosen on, which are every other one, and on the rest.
pub async fn recall(defer: impl FnOnce(ToolSet) -> ToolSet) -> [f64; 2] {
    let tool = |row: &Value| {
        let (name, schema) = (portable(text(row, "name")), json!({"type": "object"}));
        Tool::new(name, text(row, "description"), schema, async |_, _| Ok(())).unwrap()
    };
    let tools = defer(dataset("metatool-tools.jsonl").iter().map(tool).collect());
    let (agent, queries) =
        (Agent::new(ScriptedModel::default()).tools(tools), dataset("metatool-queries.jsonl"));
    let mut hits = [0; 2];
    for (nth, row) in queries.iter().enumerate() {
        let call = ToolCall::new("search_tools", json!({"query": row["query"], "limit": 5}));
        let found = agent.call(call).await.unwrap().output.to_string();
        hits[nth % 2] += u32::from(found.contains(&format!("`{}`", portable(text(row, "tool")))));
    }
    let recall = hits.map(|hits| f64::from(hits) * 2.0 / queries.len() as f64);
    println!("recall at 5: {recall:?}");
    recall
}
