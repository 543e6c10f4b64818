//! An agent and its specialists, who hand one conversation to each other.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;

use super::config::{Config, Member, Team};
use crate::engine::{CostBudget, Rules};
use crate::steps::{Tool, ToolSet};
use crate::values::platform::unless_bare;
use crate::values::{Error, ErrorKind, Fingerprint, Message, Result, add_missing};

/// How a transfer's own result begins, and not one that a hook gave in its place. Sessions store it.
const HANDED: &str = "You are now";

impl Config {
    /// Checked and put together only once. `None` for an agent without specialists.
    pub fn team(&self) -> Result<Option<Arc<Team>>> {
        if unless_bare(self.specialists.first()).is_none() {
            return Ok(None);
        }
        let build = || {
            self.verify_names(&mut HashSet::new())?;
            let max_turns = self.max_turns.unwrap_or(Self::DEFAULT_MAX_TURNS);
            let mut team = Team { members: Vec::new(), max_turns, max_handoffs: self.max_handoffs };
            team.add(self.clone(), ToolSet::new()).map(|()| Arc::new(team))
        };
        self.team.get_or_init(build).clone().map(Some)
    }

    fn verify_names(&self, tools: &mut HashSet<String>) -> Result<()> {
        if self.name.is_none() && !tools.is_empty() {
            return Err(misconfigured("a specialist needs a `.name(...)`"));
        }
        if !tools.insert(tool_name(name_of(self))) {
            return Err(misconfigured(format!(
                "two agents of one team are named `{}`",
                name_of(self)
            )));
        }
        self.specialists.iter().try_for_each(|(own, _)| own.verify_names(tools))
    }

    /// This specialist's settings, with all that carries over from the agent that it works for.
    fn under(&self, outer: &Self) -> Result<Self> {
        fn differs<T: PartialEq>(own: Option<T>, outer: Option<T>) -> bool {
            own.is_some() && own != outer
        }
        let name = name_of(self);
        let is_shared = |own: &CostBudget| outer.cost_budget.as_ref().is_some_and(|it| it.is(own));
        if differs(self.token_limit, outer.token_limit)
            || differs(self.time_limit, outer.time_limit)
            || differs(self.cost_limit, outer.cost_limit)
            || !self.cost_budget.as_ref().is_none_or(is_shared)
        {
            return Err(misconfigured(format!(
                "the specialist `{name}` has a limit of its own, but a run has only its first agent's"
            )));
        }
        let mut own = self.clone();
        own.change(|own| {
            (own.token_limit, own.time_limit) = (outer.token_limit, outer.time_limit);
            (own.cost_limit, own.cost_budget) = (outer.cost_limit, outer.cost_budget.clone());
            own.compaction = own.compaction.take().or(outer.compaction.clone());
            own.clearing = own.clearing.take().or(outer.clearing.clone());
            own.max_turns = own.max_turns.or(outer.max_turns);
            let always_suspends = own.rules.always_suspends || outer.rules.always_suspends;
            own.rules = Arc::new(Rules { always_suspends, ..outer.rules.around(&own.rules) });
            let steps = Arc::make_mut(&mut own.steps);
            steps.extensions = add_missing(&outer.steps.extensions, &steps.extensions);
            steps.tool_timeout = steps.tool_timeout.or(outer.steps.tool_timeout);
            own.validators = add_missing(&outer.validators, &own.validators);
        });
        Ok(own)
    }
}

impl Team {
    /// Adds an agent who can also hand to those of `ways_out`, and then its specialists.
    fn add(&mut self, mut config: Config, ways_out: ToolSet) -> Result<()> {
        let (name, specialists) =
            (name_of(&config).to_owned(), std::mem::take(&mut config.specialists));
        let tool = tool_name(&name);
        let inner =
            specialists.iter().map(|(own, _)| own.under(&config)).collect::<Result<Vec<_>>>()?;
        let transfers = specialists.iter().map(|(own, when)| transfer(name_of(own), when));
        let transfers: ToolSet = transfers.collect::<Result<_>>()?;
        let back = transfer(&name, "Do so if the request is not yours, and fits no other agent.")?;

        let ways_out = ways_out.filtered(|other| other.name() != tool);
        config.change(|it| it.tools = it.tools.clone().with(transfers.clone()).with(ways_out));
        config.template().map_err(|why| why.with_context(format_args!("the agent `{name}`")))?;
        self.members.push(Member { name, tool, config: Arc::new(config) });
        inner.into_iter().try_for_each(|own| self.add(own, transfers.clone().with(back.clone())))
    }

    /// The member to whom `messages` last handed the conversation. The history is the only record
    /// of that, so it holds in every kind of store.
    pub fn holder(&self, messages: &[Message]) -> Option<usize> {
        messages.iter().rev().find_map(|message| {
            let transfers =
                message.tool_results().filter_map(|it| Some((self.reached_by(&it.name)?, it)));
            let made = transfers
                .filter(|(_, result)| !result.is_error && result.text().starts_with(HANDED));
            made.last().map(|(member, _)| member)
        })
    }

    pub fn reached_by(&self, tool: &str) -> Option<usize> {
        self.members.iter().position(|member| member.tool == tool)
    }
}

fn name_of(config: &Config) -> &str {
    config.name.as_deref().unwrap_or("Agent")
}

fn tool_name(agent: &str) -> String {
    let portable = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '_' };
    let name = format!("transfer_to_{}", agent.chars().map(portable).collect::<String>());
    // Names in other scripts would all come out alike.
    if agent.is_ascii() {
        name
    } else {
        format!("{name}_{:06x}", Fingerprint::of(&agent) & 0xff_ffff)
    }
}

fn transfer(agent: &str, when: &str) -> Result<Tool> {
    let description = format!("Hand the conversation to `{agent}`. {when}");
    let result = format!("{HANDED} `{agent}`. Go on with the user's request.");
    let work = move |_, _| std::future::ready(Ok(result.clone()));
    Tool::new(tool_name(agent), description, json!({ "type": "object" }), work).map(Tool::read_only)
}

fn misconfigured(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, why)
}
