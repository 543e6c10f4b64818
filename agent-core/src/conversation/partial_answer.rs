//! A typed answer while it arrives.

use serde_json::Value;

use crate::values::{Event, OutputFormat, PartialJson, StepPath};

/// Follows a run's events, and holds its typed answer as far as the model has written it. The time
/// that it takes is linear in the answer's length.
///
/// ```
/// # use amphi_core::{Agent, Result, run::PartialAnswer};
/// # async fn example(agent: Agent) -> Result<()> {
/// let mut events = agent.run("Name three rivers.").output::<Vec<String>>().stream();
/// let mut answer = PartialAnswer::default();
/// while let Some(event) = events.next().await {
///     if answer.hear(&event) {
///         println!("{:?}", answer.value()); // ["Ni"], then ["Nile", "Am"], ...
///     }
/// }
/// # Ok(()) }
/// ```
#[derive(Debug, Default)]
pub struct PartialAnswer {
    /// The request whose reply is being read.
    step: Option<(StepPath, OutputFormat)>,
    json: PartialJson,
    /// The nested agents under way, whose answers are not the run's.
    nested: Vec<StepPath>,
}

impl PartialAnswer {
    /// Says whether [`value`](Self::value) has changed.
    pub fn hear(&mut self, event: &Event) -> bool {
        let (at, had_value) = (&event.meta().step, self.value().is_some());
        let is_followed = self.step.as_ref().is_some_and(|(step, _)| step == at);
        match event {
            Event::AgentStarted { .. } => self.nested.push(at.clone()),
            Event::AgentFinished { .. } => self.nested.retain(|agent| agent != at),
            Event::ModelStarted { output: Some(format), .. }
                if !self.nested.iter().any(|agent| at.is_within(agent)) =>
            {
                (self.step, self.json) =
                    (Some((at.clone(), format.clone())), PartialJson::default());
            }
            _ if !is_followed => {}
            Event::TextDelta { text, .. } => return self.json.push(text) && self.value().is_some(),
            // A hook may have changed the reply, and not every provider streams.
            Event::ModelCompleted { response, .. } => {
                let (streamed, reply) = (std::mem::take(&mut self.json), &response.message);
                if reply.tool_calls().next().is_none() {
                    self.json.push(&reply.text());
                }
                return streamed.value() != self.json.value()
                    && (had_value || self.value().is_some());
            }
            Event::Retry { .. } | Event::ModelFailed { .. } | Event::AnswerWithdrawn { .. } => {
                self.json = PartialJson::default();
            }
            _ => {}
        }
        had_value && self.value().is_none()
    }

    /// The answer so far. Texts and lists grow, and a number appears once it is whole. It has not
    /// been validated, and is `None` again when an attempt is withdrawn.
    pub fn value(&self) -> Option<&Value> {
        let (value, (_, format)) = (self.json.value()?, self.step.as_ref()?);
        if format.is_wrapped() && value.is_object() { value.get("value") } else { Some(value) }
    }
}
