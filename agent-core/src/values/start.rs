//! What a journaled run starts from, kept so that any process can start from the same.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::machine::Mode;
use super::message::Message;
use super::request::{Effort, ToolChoice};
use super::session::Summary;

/// What a run began with. It is the result of the entry at the empty path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Start {
    /// The input, as a message.
    pub input: Message,
    /// Which bodies the run uses.
    pub mode: Mode,
    /// The id of its session.
    pub session: Option<String>,
    /// What [`Run::context`](crate::Run::context) was given, or null.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub context: Value,
    /// What [`Run::tenant`](crate::Run::tenant) was given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    /// Whether it has not begun. Then `history` is only what the run was given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_queued: bool,
    /// The fingerprint of the input as it was given, if guardrails have screened it since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) unscreened: Option<u64>,
    #[serde(default, skip_serializing_if = "RunSettings::is_empty")]
    pub(crate) settings: RunSettings,
    pub(crate) effort: Option<Effort>,
    pub(crate) tool_choice: ToolChoice,
    /// The history is this many of the session's messages, which are not copied, and then `history`.
    pub(crate) kept: usize,
    pub(crate) history: Vec<Message>,
    pub(crate) summary: Option<Summary>,
    pub(crate) data: Value,
    /// Noted before each save of the session, so that no resume adds the same messages twice.
    pub(crate) saves: Vec<Save>,
    /// The messages that were sent to the run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) mail: Vec<Message>,
    /// Whether the agent ended with some of them unread. They then stay so, or a resume would go on.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_mail_late: bool,
    /// The digest of the whole history, by which a resume sees that the store now gives another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) digest: Option<u64>,
    /// The names of the types that `Run::data` was given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) data_types: Vec<String>,
    /// Why the run was cancelled, if it was. Such a run never resumes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) cancelled: Option<String>,
}

impl Start {
    pub(crate) fn new(input: Message, mode: Mode, session: Option<String>, context: Value) -> Self {
        let (effort, tool_choice, kept, history, summary, data) = Default::default();
        let (saves, mail, is_mail_late, digest, data_types, cancelled) = Default::default();
        Self {
            input,
            mode,
            session,
            context,
            tenant: None,
            is_queued: false,
            unscreened: None,
            settings: RunSettings::default(),
            effort,
            tool_choice,
            kept,
            history,
            summary,
            data,
            saves,
            mail,
            is_mail_late,
            digest,
            data_types,
            cancelled,
        }
    }
}

/// What one run has in place of its agent's settings, as far as a journal can keep it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct RunSettings {
    pub system: Option<String>,
    pub temperature: Option<f64>,
    pub max_tokens: Option<u32>,
    pub token_limit: Option<u64>,
    /// The methods of `Run` whose values cannot be kept, so that a resume must call them again.
    pub needs: Vec<String>,
}

impl RunSettings {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Takes from `earlier` what is not given again.
    pub fn fill_in(&mut self, earlier: Self) {
        self.system = self.system.take().or(earlier.system);
        self.temperature = self.temperature.or(earlier.temperature);
        self.max_tokens = self.max_tokens.or(earlier.max_tokens);
        self.token_limit = self.token_limit.or(earlier.token_limit);
    }
}

/// One save of the session: its messages `from..to` are the run's own, after `skipped` of those.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Save {
    pub from: usize,
    pub to: usize,
    #[serde(default)]
    pub skipped: usize,
    pub digest: u64,
    pub is_final: bool,
    /// The session's data as this run had it. Entries of format 1 lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
    /// Whether another run had changed the session's data.
    pub kept_data: bool,
}
