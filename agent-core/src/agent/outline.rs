//! What an `#[agent]` impl declares.

use crate::values::{Error, ErrorKind, Machine, Mode, Result, State};

/// What an `#[agent]` impl declares.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Outline {
    /// The type's name.
    pub name: &'static str,
    /// Whether it has `on_agent`.
    pub has_agent: bool,
    /// Whether it has `on_workflow`.
    pub has_workflow: bool,
    /// The most recoveries in a row.
    pub max_consecutive_fallbacks: u32,
    /// The tools that a recovery or takeover may use without approval.
    pub free_in_fallback: &'static [&'static str],
    /// The names of its think units.
    pub think_units: &'static [&'static str],
    /// Whether it has a human channel, or its code asks a person.
    pub asks_people: bool,
    /// The names of its human channels.
    pub human_channels: &'static [&'static str],
}

impl Outline {
    #[doc(hidden)]
    pub const PLAIN: Self = Self {
        name: "Agent",
        has_agent: true,
        has_workflow: false,
        max_consecutive_fallbacks: 2,
        free_in_fallback: &[],
        think_units: &[],
        asks_people: false,
        human_channels: &[],
    };

    /// The mode that uses every body.
    pub fn mode(&self) -> Mode {
        match (self.has_agent, self.has_workflow) {
            (true, true) => Mode::Amphibious,
            (false, true) => Mode::Workflow,
            (_, false) => Mode::Agent,
        }
    }

    /// The states that a run in that mode can reach.
    pub fn states(&self) -> Vec<State> {
        let edges = self.machine(self.mode()).edges();
        let states: std::collections::BTreeSet<_> =
            edges.iter().flat_map(|edge| [edge.0, edge.1]).collect();
        states.into_iter().collect()
    }

    /// Those states and the moves between them, as a Mermaid diagram.
    pub fn diagram(&self) -> String {
        self.machine(self.mode()).mermaid()
    }

    pub(crate) fn machine(&self, mode: Mode) -> Machine {
        Machine::new(mode, self.has_agent, self.max_consecutive_fallbacks)
    }

    pub(crate) fn verify(&self, mode: Mode) -> Result<()> {
        match mode {
            Mode::Agent | Mode::Amphibious if !self.has_agent => Err(self.lacks("on_agent")),
            Mode::Workflow | Mode::Amphibious if !self.has_workflow => {
                Err(self.lacks("on_workflow"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn lacks(&self, body: &str) -> Error {
        Error::new(
            ErrorKind::Config,
            format!("this mode needs `{body}`, which `{}` does not have", self.name),
        )
    }
}
