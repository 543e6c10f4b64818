//! The settings of one stretch of thinking.

use std::fmt::Write;

use serde::Serialize;

use super::definition::{Definition, Record, Unit};
use crate::conversation::{Config, OnError};
use crate::steps::{Delegate, ToolSet};
use crate::values::{
    Error, ErrorKind, Fingerprint, IntoModel, MaybeSend, MaybeSync, Message, Result, ToolOutput,
};

impl<A: Definition> Unit<A> {
    /// A unit whose instructions join the conversation as a user message, unless they are empty.
    pub fn new(instructions: impl Into<String>) -> Self {
        let (system, max_attempts, tools, model, delegate, until, on_error, format) =
            Default::default();
        let (instructions, inputs) = (instructions.into(), Ok(Vec::new()));
        Self {
            instructions,
            inputs,
            system,
            max_attempts,
            tools,
            model,
            delegate,
            until,
            on_error,
            format,
        }
    }

    /// Adds a named value to the instructions.
    pub fn input(mut self, name: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.inputs = self.inputs.and_then(|mut inputs| {
            inputs.push((name.into(), ToolOutput::json(value)?));
            Ok(inputs)
        });
        self
    }

    /// A system prompt in place of the agent's.
    pub fn system(self, prompt: impl Into<String>) -> Self {
        Self { system: Some(prompt.into()), ..self }
    }

    /// The most model calls. Running out is [`ErrorKind::TurnLimit`], never an answer.
    pub fn max_attempts(self, attempts: u32) -> Self {
        Self { max_attempts: Some(attempts), ..self }
    }

    /// Offers only the agent's tools of these names.
    pub fn tools<S: Into<String>>(self, names: impl IntoIterator<Item = S>) -> Self {
        Self { tools: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// A model in place of the agent's.
    pub fn model(self, model: impl IntoModel) -> Self {
        Self { model: Some(model.into_model()), ..self }
    }

    /// Hands the unit to something that runs its own loop. Unless [`tools`](Self::tools) says
    /// otherwise, it gets the agent's tools except the built-in ones.
    pub fn delegate(self, delegate: impl Delegate) -> Self {
        Self { delegate: Some(Box::new(delegate)), ..self }
    }

    /// Is asked after each round of calls. Once it holds, a unit that returns `()` ends, and any
    /// other asks the model for its answer with no more calls allowed.
    pub fn until(
        self,
        done: impl Fn(&A, &Record<A>) -> bool + MaybeSend + MaybeSync + 'static,
    ) -> Self {
        Self { until: Some(Box::new(done)), ..self }
    }

    /// What to do when a request to the model fails.
    pub fn on_error(self, on_error: OnError) -> Self {
        Self { on_error, ..self }
    }

    /// The instructions and inputs, unless there are none.
    pub(super) fn message(&self) -> Result<Option<Message>> {
        let (mut text, mut identity) =
            (self.instructions.clone(), Fingerprint::of(&self.instructions));
        let inputs = self.inputs.as_ref().map_err(Error::clone)?;
        for (name, value) in inputs {
            let _ = write!(text, "\n\n{name}: {value}");
            // A map or a set is written in another order in each attempt.
            identity = Fingerprint::of(&(
                identity,
                name,
                Fingerprint::of_meaning(&value.parse().unwrap_or_default()),
            ));
        }
        let text = Some(text.trim()).filter(|text| !text.is_empty());
        Ok(text.map(|text| {
            if inputs.is_empty() {
                Message::user(text).internal()
            } else {
                Message::known_by(identity, text)
            }
        }))
    }

    pub(super) fn most_turns(&self, config: &Config) -> u32 {
        self.max_attempts
            .into_iter()
            .chain(config.max_turns)
            .min()
            .unwrap_or(Config::DEFAULT_MAX_TURNS)
    }

    /// The tools that it offers, of those that the run has.
    pub(super) fn pick(&self, available: &ToolSet, config: &Config) -> Result<ToolSet> {
        let Some(names) = &self.tools else {
            return Ok(match self.delegate {
                Some(_) => available.filtered(|tool| !tool.policy().built_in),
                None => available.clone(),
            });
        };
        // A hook may have hidden a tool for this run, which is no mistake.
        match names.iter().find(|name| available.get(name).or(config.tools.get(name)).is_none()) {
            Some(name) => {
                Err(Error::new(ErrorKind::Config, format!("the agent has no tool named `{name}`")))
            }
            None => Ok(available.filtered(|tool| names.iter().any(|name| name == tool.name()))),
        }
    }
}
