//! The settings of one run, which do not depend on the agent's type.

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;

use super::config::Config;
use crate::engine::{Listener, LogSource, Rules, RunHandle};
use crate::values::{Effort, Message, Mode, Result, RunId, Start, ToolChoice};

pub(crate) struct Options {
    pub id: RunId,
    pub config: Arc<Config>,
    pub handle: RunHandle,
    pub history: Vec<Message>,
    pub session: Option<String>,
    pub mode: Option<Mode>,
    pub effort: Option<Effort>,
    pub tool_choice: ToolChoice,
    pub context: Result<Value>,
    pub tenant: Option<String>,
    /// Each value with the name of its type.
    pub data: Vec<(&'static str, Arc<dyn Any + Send + Sync>)>,
    pub rules: Arc<Rules>,
    pub journal: Option<Arc<dyn LogSource>>,
    pub listeners: Vec<Listener>,
}

impl Options {
    pub fn new(config: Arc<Config>) -> Self {
        let (handle, history, session, mode, tool_choice, data) = Default::default();
        let (effort, rules, journal) =
            (config.effort, config.rules.clone(), config.journal.clone());
        let (id, context, listeners) =
            (RunId::random(), Ok(Value::Null), config.listeners.snapshot());
        Self {
            id,
            config,
            handle,
            history,
            session,
            mode,
            effort,
            tool_choice,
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
        (start.effort, start.tool_choice, start.tenant) =
            (self.effort, self.tool_choice.clone(), self.tenant.clone());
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
        (self.effort, self.tool_choice) = (start.effort, start.tool_choice);
    }
}
