//! The state machine above the steps. It does no I/O.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;

use serde::{Deserialize, Serialize};

/// Which of an agent's bodies a run uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// `on_agent` alone.
    Agent,
    /// `on_workflow`, whose failed steps are its own errors.
    Workflow,
    /// `on_workflow`, whose failed steps go to `on_agent`.
    Amphibious,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// The workflow's code decides what happens.
    Workflow,
    /// The agent is looking for the result of a failed step.
    Recovering,
    /// A model decides what happens.
    Agent,
    /// It waits for a person, a signal, or a time that is far off.
    Waiting,
    /// It ended with an answer.
    Done,
    /// It ended with an error.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// It has a journal and was dropped. This attempt is over, and another can resume it.
    Interrupted,
}

/// What can move the machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Trigger {
    StepSucceeded,
    StepFailed,
    /// The workflow goes on after a recovery or a nested agent.
    Return,
    GiveUp,
    EnterAgent,
    HandOver,
    Ask,
    Answered,
    Finish,
    Fail,
    Cancel,
    Interrupt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Machine {
    /// Never `Waiting`, which stands over another state while `questions` are open.
    base: State,
    questions: u32,
    /// Whether the workflow waits for the agent to come back.
    nested: bool,
    has_agent: bool,
    /// Recoveries in a row so far, and the most allowed. `None` means no fallback.
    recoveries: Option<(u32, u32)>,
}

impl Machine {
    pub fn new(mode: Mode, has_agent: bool, max_recoveries: u32) -> Self {
        let base = if mode == Mode::Agent { State::Agent } else { State::Workflow };
        let recoveries = (mode == Mode::Amphibious).then_some((0, max_recoveries));
        Self { base, questions: 0, nested: false, has_agent, recoveries }
    }

    pub fn state(self) -> State {
        if self.questions > 0 { State::Waiting } else { self.base }
    }

    /// The state without regard to open questions, which a call in the background may have.
    pub fn base(self) -> State {
        self.base
    }

    /// Whether a failed step of the workflow goes to the agent.
    pub fn recovers(self) -> bool {
        self.recoveries.is_some()
    }

    /// The machine of a branch that begins now.
    pub fn for_branch(self) -> Self {
        Self { questions: 0, ..self }
    }

    /// Goes on with the longest row of recoveries that any of its branches ended with.
    pub fn after_branches(self, branches: impl Iterator<Item = Self>) -> Self {
        Self {
            recoveries: branches.map(|branch| branch.recoveries).max().unwrap_or(self.recoveries),
            ..self
        }
    }

    /// The one transition function. `None` means that the trigger cannot happen in this state.
    pub fn next(self, trigger: Trigger) -> Option<Self> {
        use {State::*, Trigger::*};
        let to = |base, nested| Self { base, nested, ..self };
        let end = |base| Self { base, questions: 0, nested: false, ..self };
        Some(match (self.base, trigger) {
            (Done | Failed | Cancelled | Interrupted, _) => return None,
            (_, Fail) => end(Failed),
            (_, Cancel) => end(Cancelled),
            (_, Interrupt) => end(Interrupted),
            (_, Ask) => Self { questions: self.questions + 1, ..self },
            (_, Answered) => Self { questions: self.questions.checked_sub(1)?, ..self },
            (Workflow, StepSucceeded) => {
                Self { recoveries: self.recoveries.map(|(_, most)| (0, most)), ..self }
            }
            (Workflow, StepFailed) => match self.recoveries {
                None => self,
                Some((used, most)) if used < most => {
                    Self { recoveries: Some((used + 1, most)), ..to(Recovering, true) }
                }
                Some(_) => to(Agent, false),
            },
            (Workflow, EnterAgent) if self.has_agent => to(Agent, true),
            (Workflow, HandOver) if self.has_agent => to(Agent, false),
            (Recovering, GiveUp) => to(Agent, false),
            (Recovering | Agent, Return) if self.nested => to(Workflow, false),
            (Workflow | Agent, Finish) if !self.nested => end(Done),
            _ => return None,
        })
    }

    /// Every move between two different states that can follow from here.
    pub fn edges(self) -> BTreeSet<(State, State, Trigger)> {
        use Trigger::*;
        // More than one recovery in a row reaches no state that one does not.
        let start = Self { recoveries: self.recoveries.map(|(_, most)| (0, most.min(1))), ..self };
        let (mut edges, mut seen, mut open) = (BTreeSet::new(), HashSet::new(), vec![start]);
        while let Some(from) = open.pop() {
            let work = [StepSucceeded, StepFailed, Return, GiveUp, EnterAgent, HandOver];
            let work = work.into_iter().chain([Finish]).filter(|_| from.questions == 0);
            for trigger in work.chain([Ask, Answered, Fail, Cancel]) {
                let Some(to) = from.next(trigger).filter(|to| to.questions < 2) else { continue };
                if from.state() != to.state() {
                    edges.insert((from.state(), to.state(), trigger));
                }
                open.extend(seen.insert(to).then_some(to));
            }
        }
        edges
    }

    pub fn mermaid(self) -> String {
        let mut diagram = format!("stateDiagram-v2\n    [*] --> {:?}\n", self.state());
        let edges: Vec<_> = self.edges().into_iter().collect();
        for group in edges.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let (from, to, _) = group[0];
            let labels: Vec<_> = group.iter().filter_map(|edge| edge.2.label(to)).collect();
            let colon = if labels.is_empty() { "" } else { ": " };
            let _ = writeln!(diagram, "    {from:?} --> {to:?}{colon}{}", labels.join(", "));
        }
        diagram
    }
}

impl Trigger {
    fn label(self, to: State) -> Option<&'static str> {
        Some(match self {
            Self::StepFailed if to == State::Agent => "too many failures",
            Self::StepFailed => "a step fails",
            Self::Return => "returns",
            Self::GiveUp => "gives up",
            Self::EnterAgent => "enter_agent",
            Self::HandOver => "hand_over",
            Self::Ask => "asks",
            Self::Answered => "answered",
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{State::*, Trigger::*, *};

    fn path(mode: Mode, most: u32, triggers: &[Trigger]) -> Option<Vec<State>> {
        let mut machine = Machine::new(mode, true, most);
        let step = |&trigger| machine.next(trigger).map(|next| (machine = next, next.state()).1);
        triggers.iter().map(step).collect()
    }

    #[test]
    fn the_failure_after_the_last_recovery_is_a_takeover() {
        let states =
            path(Mode::Amphibious, 2, &[StepFailed, Return, StepFailed, Return, StepFailed]);
        assert_eq!(states.unwrap(), [Recovering, Workflow, Recovering, Workflow, Agent]);
        assert_eq!(path(Mode::Amphibious, 0, &[StepFailed, Finish]).unwrap(), [Agent, Done]);
    }

    #[test]
    fn a_success_resets_the_count() {
        let states = path(Mode::Amphibious, 1, &[StepFailed, Return, StepSucceeded, StepFailed]);
        assert_eq!(states.unwrap(), [Recovering, Workflow, Workflow, Recovering]);
    }

    #[test]
    fn a_takeover_never_returns_to_the_workflow() {
        assert_eq!(path(Mode::Amphibious, 2, &[StepFailed, GiveUp, Return]), None);
        assert_eq!(path(Mode::Workflow, 2, &[HandOver, Return]), None);
        assert_eq!(path(Mode::Workflow, 2, &[EnterAgent, Finish]), None);
    }

    #[test]
    fn waiting_ends_with_the_last_answer_in_the_state_it_left() {
        let states = path(Mode::Workflow, 2, &[EnterAgent, Ask, Ask, Answered, Answered, Return]);
        assert_eq!(states.unwrap(), [Agent, Waiting, Waiting, Waiting, Agent, Workflow]);
    }

    #[test]
    fn nothing_follows_an_ending() {
        for ending in [Finish, Fail, Cancel] {
            for after in [Ask, Finish, Fail, Cancel] {
                assert_eq!(path(Mode::Agent, 2, &[ending, after]), None);
            }
        }
    }

    #[test]
    fn a_workflow_without_an_agent_reaches_neither_agent_state() {
        let edges = Machine::new(Mode::Workflow, false, 2).edges();
        let reached: BTreeSet<_> = edges.iter().map(|edge| edge.1).collect();
        assert_eq!(reached, BTreeSet::from([Workflow, Waiting, Done, Failed, Cancelled]));
    }
}
