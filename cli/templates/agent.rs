//! An agent with one tool. `cargo run -- OTHER TASK` asks it something else.

use amphi::prelude::*;
use amphi::serde_json::json;
use amphi::testing::{Reply, ScriptedModel};
use amphi::trace::Recorder;

/// What the agent is asked, unless the command line says otherwise.
const TASK: &str = "{task}";

/// Count the words in a text.
///
/// Args:
///     text: The text whose words to count.
#[tool(read_only)]
fn count_words(text: &str) -> usize {
    text.split_whitespace().count()
}

struct Assistant;

// The model reads the doc comments: this one is the system prompt, and a think unit's is its
// instructions.
/// You are a careful assistant. Use a tool wherever one helps.
#[agent(tools(count_words))]
impl Assistant {
    /// Do what is asked above, then answer briefly.
    #[think(max_attempts = 10)]
    async fn solve(&self, cx: &mut Think<Self>) -> amphi::Result<String>;

    async fn on_agent(&self, cx: &mut Think<Self>) -> amphi::Result<String> {
        self.solve(cx).await
    }
}

/// Stands in for a real model: it calls the tool once, and then answers.
fn scripted_model() -> ScriptedModel {
    ScriptedModel::new([
        Reply::call("count_words", json!({ "text": "to be or not to be" })),
        Reply::text("This reply is scripted. Set AMPHI_MODEL to ask a real model."),
    ])
}

#[tokio::main]
async fn main() -> amphi::Result<()> {
    // For example AMPHI_MODEL=anthropic:claude-sonnet-5-5, with ANTHROPIC_API_KEY set.
    let model = match std::env::var_os("AMPHI_MODEL") {
        Some(_) => amphi::model_from_env()?,
        None => scripted_model().into(),
    };
    let agent = Assistant.into_agent(model);
    // Keeps each run under runs/, where `amphi trace` finds it.
    Recorder::in_dir(".")?.watch(&agent);

    let asked = std::env::args().skip(1).collect::<Vec<_>>().join(" ");
    let task = if asked.is_empty() { TASK } else { &asked };
    println!("{}", agent.run(task).await?.output);
    Ok(())
}

#[tokio::test]
async fn the_model_gets_the_task_and_the_count() -> amphi::Result<()> {
    let model = scripted_model();
    Assistant.into_agent(&model).run(TASK).await?;

    let seen = &model.requests()[1].messages;
    assert_eq!(seen[0].text(), TASK);
    let result = seen.iter().flat_map(Message::tool_results).next();
    assert_eq!(result.expect("the tool ran").text(), "6");
    Ok(())
}
