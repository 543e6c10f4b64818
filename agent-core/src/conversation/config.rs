//! An agent's settings, shared by all its runs.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::clearing::Clearing;
use super::compaction::Compaction;
use super::open_session::Sessions;
use super::validator::Validator;
use crate::engine::{CostBudget, Listeners, LogSource, Rules};
use crate::steps::{DynRecipeBook, StepSettings, ToolSet, cost_of};
use crate::values::platform::unless_bare;
use crate::values::{Effort, Error, ErrorKind, Model, Request, Result, Usage};

#[derive(Clone)]
pub(crate) struct Config {
    pub name: Option<String>,
    pub model: Model,
    pub system: String,
    pub tools: ToolSet,
    pub effort: Option<Effort>,
    pub max_turns: Option<u32>,
    pub max_result_bytes: usize,
    pub output_retries: u32,
    pub token_limit: Option<u64>,
    pub cost_limit: Option<f64>,
    pub cost_budget: Option<CostBudget>,
    pub time_limit: Option<Duration>,
    pub session_wait: Duration,
    pub steps: Arc<StepSettings>,
    pub rules: Arc<Rules>,
    pub journal: Option<Arc<dyn LogSource>>,
    pub sessions: Option<Arc<Sessions>>,
    pub recipes: Option<Arc<dyn DynRecipeBook>>,
    pub compaction: Option<Compaction>,
    pub clearing: Option<Clearing>,
    pub listeners: Listeners,
    pub validators: Vec<Arc<Validator>>,
    /// Each with when to hand to it.
    pub specialists: Vec<(Arc<Config>, String)>,
    pub max_handoffs: u32,
    pub(super) team: OnceLock<Result<Arc<Team>>>,
    template: OnceLock<Result<Request>>,
}

impl Config {
    pub const DEFAULT_MAX_TURNS: u32 = 25;

    pub fn new(model: Model, system: String, tools: ToolSet) -> Self {
        Self {
            name: None,
            model,
            system,
            tools,
            effort: None,
            max_turns: None,
            max_result_bytes: 256 << 10,
            output_retries: 2,
            token_limit: None,
            cost_limit: None,
            cost_budget: None,
            time_limit: None,
            session_wait: Duration::from_secs(600),
            steps: Arc::new(StepSettings {
                extensions: Vec::new(),
                max_parallel_tools: 8,
                tool_timeout: None,
            }),
            rules: Arc::default(),
            journal: None,
            sessions: None,
            recipes: None,
            compaction: None,
            clearing: None,
            listeners: Listeners::default(),
            validators: Vec::new(),
            specialists: Vec::new(),
            max_handoffs: 5,
            team: OnceLock::new(),
            template: OnceLock::new(),
        }
    }

    pub fn change(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        (self.template, self.team) = Default::default();
    }

    /// A limit on money cannot be kept with a model whose prices are not known.
    pub fn verify_priced(&self, model: &Model) -> Result<()> {
        // A workflow without a model of its own may still limit the agents inside it.
        if (self.cost_limit.is_some() || self.cost_budget.is_some()) && model.name() != "none" {
            cost_of(model, &Usage::tokens(1, 1))?;
        }
        Ok(())
    }

    /// The system prompt and tools of every request: checked, composed and encoded only once.
    pub fn template(&self) -> Result<&Request> {
        let build = || {
            if self.max_turns == Some(0) || self.steps.max_parallel_tools == 0 {
                let why = "`max_turns` and `max_parallel_tools` must be at least 1";
                return Err(Error::new(ErrorKind::Config, why));
            }
            self.compaction.as_ref().map_or(Ok(()), Compaction::verify)?;
            unless_bare(self.clearing.as_ref()).map_or(Ok(()), Clearing::verify)?;
            if self.cost_limit.is_some_and(|dollars| dollars.is_nan() || dollars < 0.0) {
                return Err(Error::new(
                    ErrorKind::Config,
                    "`cost_limit` must be a number from 0 up",
                ));
            }
            self.tools.verify()?;
            let mut request = Request::default();
            request.set_instructions(&self.system);
            request.set_tools(&self.tools);
            Ok(request)
        };
        self.template.get_or_init(build).as_ref().map_err(Error::clone)
    }
}

/// An agent and all its specialists.
pub(crate) struct Team {
    /// The agent that runs begin with comes first.
    pub members: Vec<Member>,
    pub max_turns: u32,
    pub max_handoffs: u32,
}

pub(crate) struct Member {
    pub name: String,
    /// The tool that hands to it.
    pub tool: String,
    pub config: Arc<Config>,
}
