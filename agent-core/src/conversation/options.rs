//! The settings of one run, which do not depend on the agent's type.

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;

use super::config::Config;
use crate::engine::{Listener, LogSource, Rules, RunHandle};
use crate::steps::ToolSet;
use crate::values::{
    Effort, Message, Mode, Model, Result, RunId, RunSettings, Start, ToolChoice, maybe_sync,
};

pub(crate) struct Options {
    pub id: RunId,
    pub config: Arc<Config>,
    pub handle: RunHandle,
    pub history: Vec<Message>,
    pub session: Option<String>,
    pub mode: Option<Mode>,
    pub overrides: Overrides,
    pub context: Result<Value>,
    pub tenant: Option<String>,
    /// Each value with the name of its type.
    pub data: Vec<(&'static str, Arc<dyn Any + Send + Sync>)>,
    pub rules: Arc<Rules>,
    pub journal: Option<Arc<dyn LogSource>>,
    pub listeners: Vec<Listener>,
}

/// What one run has in place of its agent's settings.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    pub settings: RunSettings,
    pub effort: Option<Effort>,
    pub tool_choice: ToolChoice,
    pub model: Option<Model>,
    pub tools: Option<ToolSet>,
    pub keep_tools: Vec<Arc<ToolFilter>>,
}

type ToolFilter = maybe_sync!(Fn(&str) -> bool);

impl Overrides {
    /// The methods of `Run` that gave what no journal can keep.
    pub fn unstorable(&self) -> impl Iterator<Item = &'static str> {
        let given = [self.model.is_some(), self.tools.is_some(), !self.keep_tools.is_empty()];
        ["model", "tools", "retain_tools"]
            .into_iter()
            .zip(given)
            .filter_map(|(name, is)| is.then_some(name))
    }
}

impl Options {
    pub fn new(config: Arc<Config>) -> Self {
        let (handle, history, session, mode, overrides, data) = Default::default();
        let (rules, journal) = (config.rules.clone(), config.journal.clone());
        let (id, context, listeners) =
            (RunId::random(), Ok(Value::Null), config.listeners.snapshot());
        Self {
            id,
            config,
            handle,
            history,
            session,
            mode,
            overrides,
            context,
            tenant: None,
            data,
            rules,
            journal,
            listeners,
        }
    }

    /// What a journal keeps of a run that begins with these settings.
    pub fn start(&self, input: Message, mode: Mode, context: Value) -> Start {
        let mut start = Start::new(input, mode, self.session.clone(), context);
        (start.effort, start.tool_choice, start.tenant) = (
            self.overrides.effort.or(self.config.effort),
            self.overrides.tool_choice.clone(),
            self.tenant.clone(),
        );
        let needs = self.overrides.unstorable().map(Into::into).collect();
        start.settings = RunSettings { needs, ..self.overrides.settings.clone() };
        start.data_types = self.data.iter().map(|(name, _)| (*name).into()).collect();
        start
    }

    /// Takes over what an earlier attempt began with.
    pub fn continue_from(&mut self, start: Start) {
        // It only goes over its steps again, in case its session was never saved.
        start.cancelled.into_iter().for_each(|reason| self.handle.cancel(reason));
        self.tenant = start.tenant.or(self.tenant.take());
        self.mode = self.mode.or(Some(start.mode));
        self.session = self.session.take().or(start.session);
        let overrides = &mut self.overrides;
        // A specialist has an effort of its own, unless the run chose one.
        overrides.effort = start.effort.filter(|effort| Some(*effort) != self.config.effort);
        overrides.tool_choice = start.tool_choice;
        overrides.settings.fill_in(start.settings);
    }
}
