//! The options of `createBrowserAgent`, as settings of an agent.

use std::time::Duration;

use amphi_core::{
    Agent, Compaction, Definition, Effort, Model, OutputFormat, Request, Result, ToolSet,
};
use serde::Deserialize;
use serde_json::Value;

use crate::hooks::{Hook, HookName};
use crate::host::Host;
use crate::model::{PageModel, encode_whole};
use crate::tool::PageTool;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Options {
    pub model: ModelOptions,
    system: Option<String>,
    tools: Vec<PageTool>,
    hooks: Vec<(String, HookName)>,
    max_turns: Option<u32>,
    token_limit: Option<u64>,
    time_limit_ms: Option<u64>,
    effort: Option<Effort>,
    response_format: Option<Format>,
    context_compaction: Option<CompactionOptions>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ModelOptions {
    /// The adapter's position.
    Adapter(usize),
    #[cfg(feature = "providers")]
    Provider(Box<crate::provider::ProviderOptions>),
    #[cfg(not(feature = "providers"))]
    Provider(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Format {
    name: Option<String>,
    schema: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CompactionOptions {
    window: u64,
    threshold: Option<f64>,
    keep: Option<usize>,
    prompt: Option<String>,
    model: Option<ModelOptions>,
    #[serde(rename = "estimateTokens")]
    has_estimator: bool,
}

impl ModelOptions {
    pub fn build(&self, host: &Host) -> Result<Model> {
        match self {
            Self::Adapter(index) => Ok(PageModel { host: host.clone(), index: *index }.into()),
            #[cfg(feature = "providers")]
            Self::Provider(options) => options.build(),
            #[cfg(not(feature = "providers"))]
            Self::Provider(_) => Err(amphi_core::Error::new(
                amphi_core::ErrorKind::Config,
                "this runtime has no providers: build it with amphi-web's `providers` feature",
            )),
        }
    }
}

impl Format {
    pub fn build(self) -> Result<OutputFormat> {
        OutputFormat::new(self.name.as_deref().unwrap_or("answer"), self.schema)
            .map_err(|error| error.with_context("`responseFormat`"))
    }
}

impl Options {
    pub fn take_format(&mut self) -> Result<Option<OutputFormat>> {
        self.response_format.take().map(Format::build).transpose()
    }

    /// Sets what the page gave, and leaves the rest as the agent has it.
    pub fn apply<A: Definition>(self, agent: Agent<A>, host: &Host) -> Result<Agent<A>> {
        let tools = self.tools.into_iter().zip(0..).map(|(tool, at)| tool.build(host.clone(), at));
        let mut agent = agent.tools(tools.collect::<Result<ToolSet>>()?);
        for (index, (owner, name)) in self.hooks.into_iter().enumerate() {
            agent = Hook { host: host.clone(), index, owner }.attach(name, agent);
        }
        let compaction = self.context_compaction.map(|it| it.build(host)).transpose()?;
        Ok(agent
            .with_some(self.system, Agent::system)
            .with_some(self.max_turns, Agent::max_turns)
            .with_some(self.token_limit, Agent::token_limit)
            .with_some(self.time_limit_ms.map(Duration::from_millis), Agent::time_limit)
            .with_some(self.effort, Agent::effort)
            .with_some(compaction, Agent::compaction))
    }
}

impl CompactionOptions {
    fn build(self, host: &Host) -> Result<Compaction> {
        let page = host.clone();
        let estimate = move |request: &Request| {
            page.estimate(&encode_whole(request).unwrap_or_default()) as u64
        };
        Ok(Compaction::new(self.window)
            .with_some(self.has_estimator.then_some(estimate), Compaction::estimator)
            .with_some(self.threshold, Compaction::threshold)
            .with_some(self.keep, Compaction::keep)
            .with_some(self.prompt, Compaction::prompt)
            .with_some(self.model.map(|model| model.build(host)).transpose()?, Compaction::model))
    }
}

/// Calls a builder's method if there is a value for it.
pub trait WithSome: Sized {
    fn with_some<T>(self, value: Option<T>, set: impl FnOnce(Self, T) -> Self) -> Self {
        match value {
            Some(value) => set(self, value),
            None => self,
        }
    }
}

impl<T> WithSome for T {}
