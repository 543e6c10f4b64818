//! Which parts of a run are addressed to its caller.

use amphi_core::{Event, Mode, State, StepPath};

#[derive(Default)]
pub struct Privacy {
    /// Whether the model speaks to the user. In a workflow it speaks to the code.
    is_speaking: bool,
    /// Nested agents, compactions and recoveries, whose insides stay on the server.
    private: Vec<StepPath>,
    /// Where the agent stands in for a workflow. What it asks there is for the operator.
    fallbacks: Vec<StepPath>,
}

impl Privacy {
    pub fn hear(&mut self, event: &Event) {
        let step = &event.meta().step;
        match *event {
            Event::RunStarted { mode, .. } => self.is_speaking = mode == Mode::Agent,
            Event::AgentStarted { .. } | Event::CompactionStarted { .. } => {
                self.private.push(step.clone())
            }
            Event::RecoveryStarted { .. } => {
                self.private.push(step.clone());
                self.fallbacks.push(step.clone());
            }
            Event::TakenOver { .. } => self.fallbacks.push(StepPath::default()),
            Event::Transition { to, .. } if step.segments().is_empty() => match to {
                State::Agent => self.is_speaking = true,
                State::Workflow | State::Recovering => self.is_speaking = false,
                _ => {}
            },
            _ => {}
        }
    }

    /// The innermost private part around `step`.
    pub fn around(&self, step: &StepPath) -> Option<&StepPath> {
        self.private.iter().rfind(|outer| step.is_within(outer))
    }

    pub fn is_private(&self, step: &StepPath) -> bool {
        self.around(step).is_some()
    }

    pub fn shows_reply(&self, step: &StepPath) -> bool {
        self.is_speaking && !self.is_private(step)
    }

    pub fn is_fallback(&self, step: &StepPath) -> bool {
        self.fallbacks.iter().any(|outer| step.is_within(outer))
    }
}
