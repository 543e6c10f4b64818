//! What a run works with, once its overrides and its extensions have had their say.

use std::sync::Arc;

use super::config::{Config, Team};
use super::offer::searchable;
use super::options::Overrides;
use crate::engine::Scope;
use crate::steps::{Batch, Before, Tool, ToolSet, hook};
use crate::values::{Error, Message, Model, Request, Result, repair};

pub(crate) struct Setup {
    pub config: Arc<Config>,
    pub model: Model,
    /// The system prompt, tools and context messages that each conversation starts from.
    pub template: Request,
    /// The code behind the template's tools.
    pub tools: ToolSet,
    pub seat: Option<Box<Seat>>,
}

/// Which member of a team has the conversation.
#[derive(Clone)]
pub(crate) struct Seat {
    pub team: Arc<Team>,
    pub member: usize,
    /// How often this run has been handed on.
    pub handoffs: u32,
    pub input: Message,
    pub overrides: Overrides,
}

impl Setup {
    /// Runs the hooks that shape every request.
    pub async fn new(
        at: &Scope,
        config: Arc<Config>,
        overrides: &Overrides,
        seat: Option<Box<Seat>>,
    ) -> Result<Self> {
        let model = overrides.model.as_ref().unwrap_or(&config.model).clone();
        config.verify_priced(&model)?;
        let (mut template, mut tools) = (config.template()?.clone(), config.tools.clone());
        let (settings, is_first) =
            (&overrides.settings, seat.as_ref().is_none_or(|it| it.member == 0));
        if is_first && let Some(system) = &settings.system {
            template.set_instructions(system);
        }
        (template.temperature, template.max_tokens) = (settings.temperature, settings.max_tokens);
        template.tool_choice = overrides.tool_choice.clone();
        template.effort = settings.effort.or(config.effort);

        if let Some(more) = &overrides.tools {
            tools = tools.with(more.clone());
        }
        tools = tools.current().await;
        let mut before = Before::new();
        for extension in &config.steps.extensions {
            before.keep(at, &tools);
            let edited = &mut tools;
            hook!(at, extension.tools(edited)).await?;
            let is_same = |before: &ToolSet| {
                before.is(&tools) || before.iter().map(Tool::spec).eq(tools.iter().map(Tool::spec))
            };
            before.compare(at, (extension.name(), "tools"), is_same, false);
        }
        for keep in &overrides.keep_tools {
            tools = tools.filtered(|tool| keep(tool.name()));
        }
        // Whoever has the conversation now must answer, so no agents can pass it round for ever.
        if let Some(Seat { team, .. }) =
            seat.as_deref().filter(|it| it.handoffs >= it.team.max_handoffs)
        {
            tools = tools.filtered(|tool| team.reached_by(tool.name()).is_none());
        }
        if tools.has_deferred() {
            tools = searchable(tools, &template.tool_choice);
        }
        if !tools.is(&config.tools) {
            tools.verify()?;
            template.set_tools(&tools);
        }

        for extension in &config.steps.extensions {
            template.messages.extend(hook!(at, extension.context_messages()).await?);
        }
        template.merge_system_messages();
        template.messages = repair(template.messages)?;
        Ok(Self { config, model, template, tools, seat })
    }

    pub fn batch(&self, tools: ToolSet, turn: u32, blocked: Option<Error>) -> Batch {
        Batch { settings: self.config.steps.clone(), tools, turn, blocked }
    }
}
