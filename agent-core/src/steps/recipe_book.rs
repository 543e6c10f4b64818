//! The seam for answering a failure that has been recovered before, without a model.

use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::call::{Batch, identify};
use super::recorded::record;
use super::tool_set::ToolSet;
use crate::engine::{RunContext, Scope};
use crate::values::{
    BoxFuture, Error, Evidence, MaybeSend, MaybeSync, Result, StepPath, ToolCall, ToolOutput, lock,
    object_safe,
};

/// Learns from an agent's recoveries, and answers like failures in its place. The `recipes` feature
/// has one. An error of either method is an event, and the run goes on without the book.
pub trait RecipeBook: MaybeSend + MaybeSync + 'static {
    /// The recipe that fits and its value, if any. The value is checked as an agent's would be.
    fn apply(
        &self,
        incident: &Incident,
    ) -> impl Future<Output = Result<Option<(String, Value)>>> + MaybeSend;

    /// Hears of a value that was accepted on evidence alone, once, with the recipe that gave it.
    fn learn(
        &self,
        incident: &Incident,
        value: &Value,
        evidence: &[Evidence],
        recipe: Option<&str>,
    ) -> impl Future<Output = Result<()>> + MaybeSend;
}

object_safe!(DynRecipeBook for RecipeBook {
    fn apply(incident: &'a Incident) -> Result<Option<(String, Value)>>;
    fn learn(incident: &'a Incident, value: &'a Value, evidence: &'a [Evidence], recipe: Option<&'a str>) -> Result<()>;
});

/// A workflow's call that failed, and the calls that were made to find its result.
#[non_exhaustive]
pub struct Incident {
    /// The agent's name.
    pub agent: String,
    /// The call.
    pub call: ToolCall,
    /// How it failed. The message is the text of [`Source::Error`](crate::recovery::Source::Error).
    pub error: Error,
    /// The JSON Schema of the value that is wanted.
    pub schema: Value,
    pub(crate) at: Scope,
    pub(crate) batch: Batch,
    pub(crate) lookups: Arc<Mutex<Vec<Lookup>>>,
}

/// A call that a recovery made.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lookup {
    /// Its position, as in [`Source::Call`](crate::recovery::Source::Call).
    pub step: StepPath,
    /// The call.
    pub call: ToolCall,
    /// Its result or its error, as text.
    pub text: String,
    /// Whether it failed.
    pub is_error: bool,
}

impl Lookup {
    pub(crate) fn new(at: &Scope, call: &ToolCall, result: &Result<ToolOutput>) -> Self {
        let text = result.as_ref().map_or_else(ToString::to_string, ToString::to_string);
        Self { step: at.path.clone(), call: call.clone(), text, is_error: result.is_err() }
    }
}

impl Incident {
    /// The run.
    pub fn run(&self) -> &RunContext {
        &self.at.run
    }

    /// The context and the session of this agent and of each one around it that has either.
    pub fn owners(&self) -> Vec<(&Value, Option<&str>)> {
        let owners =
            self.run().lineage().map(|frame| (&frame.context, frame.session_id.as_deref()));
        owners.filter(|(context, session)| !context.is_null() || session.is_some()).collect()
    }

    /// Whether the application gave the run any [`data`](crate::Run::data), which may be a tenant's.
    pub fn has_data(&self) -> bool {
        self.run().lineage().any(|frame| frame.data.was_given)
    }

    /// The tools that [`look_up`](Self::look_up) reaches: the run's read-only ones.
    pub fn tools(&self) -> &ToolSet {
        &self.batch.tools
    }

    /// The calls that have been made so far.
    pub fn lookups(&self) -> Vec<Lookup> {
        lock(&self.lookups).clone()
    }

    /// Makes a call as a step of the run, with its hooks, guards and events. It is for `apply`.
    pub async fn look_up(&self, mut call: ToolCall) -> Lookup {
        let at = self.at.child();
        identify(&mut call, &at);
        let lookup =
            Lookup::new(&at, &call, &self.batch.call(&at, Arc::new(call.clone()), None).await);
        lock(&self.lookups).push(lookup.clone());
        lookup
    }

    /// Runs `work` as a step, so that a resume goes on with the same recipes. It is for `apply`.
    pub async fn record<T: Serialize + DeserializeOwned>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        record(&self.at.child(), "recipes", work).await
    }
}
