//! Who had the last word on a call.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Who approved, denied or refused a call. Text converts into a person's name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Decider {
    /// A person whom the application names.
    Person(String),
    /// The application, which named nobody.
    Application,
    /// The guard of this name.
    Guard(String),
    /// Whoever ran `amphi runs`, and gave no name.
    Command,
    /// There was nobody to ask.
    Nobody,
}

impl From<String> for Decider {
    fn from(name: String) -> Self {
        Self::Person(name)
    }
}

impl From<&str> for Decider {
    fn from(name: &str) -> Self {
        Self::Person(name.to_owned())
    }
}

impl fmt::Display for Decider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(name) => write!(f, "the person `{name}`"),
            Self::Application => f.write_str("the application"),
            Self::Guard(name) => write!(f, "the guard `{name}`"),
            Self::Command => f.write_str("the command `amphi runs`"),
            Self::Nobody => f.write_str("nobody being there"),
        }
    }
}
