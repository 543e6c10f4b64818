//! A conversation: whose it is, and the order of its turns.

use std::collections::BTreeSet;

use amphi_core::{Result, RunId};
use amphi_store::DocumentStore;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::format::load;
use crate::caller::Caller;

const PREFIX: &str = "amphi-serve/thread/";
const SEPARATORS: &AsciiSet = &CONTROLS.add(b'/').add(b'%');

/// Names a conversation's session and its document. The caller is a part of it, so no id that a
/// client sends can name another's.
#[derive(Clone)]
pub struct ThreadKey(String);

impl ThreadKey {
    pub fn new(agent: &str, caller: &Caller, thread: &str) -> Self {
        let names =
            [agent].into_iter().chain(caller.tenant.as_deref()).chain([&*caller.id, thread]);
        let names: Vec<_> =
            names.map(|name| utf8_percent_encode(name, SEPARATORS).to_string()).collect();
        Self(format!("{PREFIX}{}", names.join("/")))
    }

    /// `None` for a session that no server made.
    pub fn of_session(session: String) -> Option<Self> {
        session.starts_with(PREFIX).then_some(Self(session))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// It is the same each time, so a message that is posted twice makes one run.
    pub fn run_of(&self, message: &str) -> RunId {
        RunId::from(format!("{}/{}", self.0, utf8_percent_encode(message, SEPARATORS)))
    }

    pub async fn load(&self, store: &impl DocumentStore) -> Result<Thread> {
        Ok(load(store, &self.0).await?.map(|(thread, _)| thread).unwrap_or_default())
    }
}

/// It holds no content, which is in each turn's run and log.
#[derive(Default, Serialize, Deserialize)]
pub struct Thread {
    pub turns: Vec<Turn>,
    /// How many have ended. Only the next one runs.
    pub done: usize,
    /// The last turn that did not have to wait for another.
    pub busy_since: usize,
    /// The calls of the turns that have ended. Some models use an id again, which clients cannot.
    pub call_ids: BTreeSet<String>,
}

impl Thread {
    pub fn position(&self, run: RunId) -> Option<usize> {
        self.turns.iter().rposition(|turn| turn.run == run)
    }

    /// The turn that runs, or else the last.
    pub fn current(&self) -> usize {
        self.done.min(self.turns.len().saturating_sub(1))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    /// The id that the client gave its message.
    pub message: String,
    pub run: RunId,
    /// What the client offered, until the turn has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<PageTool>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct PageTool {
    pub name: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub parameters: Value,
}
