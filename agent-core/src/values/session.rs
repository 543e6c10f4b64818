//! A conversation that outlives its runs.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::Message;
use super::version::Version;

/// A stored conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Session {
    format: Version<1>,
    /// How many times it has been saved. It is 0 for a new session.
    pub version: u64,
    /// The whole history. Runs only ever add to it.
    pub messages: Vec<Message>,
    /// What stands in for the older messages in requests.
    pub summary: Option<Summary>,
    /// The application's own data. See [`RunContext::session_data`](crate::RunContext::session_data).
    pub data: Value,
    /// The first [tenant](crate::Run::tenant) whose run saved it. Another tenant's run is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
}

/// Text that replaces the start of a history in requests. The history itself stays whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// The text.
    pub text: String,
    /// How many messages it replaces.
    pub covers: usize,
    /// How many messages there were when it was made. Their signed reasoning is no longer valid.
    pub made_at: usize,
}
