//! What a run gives back.

use serde_json::Value;

use crate::values::{Error, Evidence, Message, RunId, StepPath, Usage};

/// What a run that ended well gives back.
///
/// ```
/// # async fn example(agent: amphi_core::Agent) -> amphi_core::Result<()> {
/// let first = agent.run("Name a river.").await?;
/// println!("{}, for {} tokens", first.output, first.usage.total());
/// agent.run("How long is it?").history(first.messages).await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outcome<T = String> {
    /// The answer.
    pub output: T,
    /// Everything that the run used, nested agents included.
    pub usage: Usage,
    /// The name of the model that gave the agent's last reply, if it asked any.
    pub model: Option<String>,
    /// The whole history, without the system prompt. To continue, give it to
    /// [`Run::history`](crate::Run::history).
    pub messages: Vec<Message>,
    /// The run's id.
    pub run_id: RunId,
    /// The workflow's steps whose results the agent supplied.
    pub recovered: Vec<Recovered>,
    /// Whether failures made the agent finish in the workflow's place.
    pub took_over: bool,
}

/// A workflow's step that failed, and whose result the agent supplied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recovered {
    /// Its position.
    pub step: StepPath,
    /// The tool's name, or `llm`.
    pub name: String,
    /// How it failed.
    pub error: Error,
    /// What the workflow went on with.
    pub value: Value,
    /// What each part of that rests on.
    pub evidence: Vec<Evidence>,
    /// The id of the recipe that answered, if no model was asked.
    pub recipe: Option<String>,
}

/// Shows the output.
impl<T: std::fmt::Display> std::fmt::Display for Outcome<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.output.fmt(f)
    }
}
