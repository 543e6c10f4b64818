//! The neutral pieces of a turn, which both protocols encode. They hold only what a client may see,
//! and the step paths by which a later attempt knows what was told.

use amphi_core::StepPath;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Chunk {
    /// The message, as the guardrails left it.
    User {
        text: String,
        files: Vec<File>,
    },
    /// A process has taken up the run.
    Attempt,
    /// A model's reply begins. Replies never overlap.
    Step(StepPath),
    Open(Voice),
    Delta(String),
    Close,
    /// A typed answer, in place of any before it.
    Answer {
        value: Value,
        is_final: bool,
    },
    File(File),
    Source(Source),
    StepEnd,
    /// The last reply does not count.
    Withdraw,
    /// A call, in place of any of its id.
    Call(Call),
    Output {
        call: String,
        outcome: Outcome,
        is_from_page: bool,
    },
    Question {
        id: String,
        step: StepPath,
        prompt: String,
    },
    Reply {
        question: String,
        text: String,
    },
    Handoff {
        from: String,
        to: String,
    },
    /// It is streamed, and no part of the history.
    Data {
        name: String,
        value: Value,
    },
    Pause(Pause),
    End(End),
}

impl Chunk {
    /// Whether it may be shown before it is stored, and so be lost in a crash.
    pub fn is_volatile(&self) -> bool {
        use Chunk::*;
        matches!(self, Open(_) | Delta(_) | Close | Data { .. } | Answer { is_final: false, .. })
    }

    /// Whether a client can go no further, if this is the last.
    pub fn is_ending(&self) -> bool {
        matches!(self, Self::Pause(_) | Self::End(_))
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        match self {
            Self::Delta(text) => text.len(),
            other => size_of::<Self>() + serde_json::to_vec(other).map_or(0, |json| json.len()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Voice {
    Text,
    Reasoning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct File {
    pub media_type: String,
    /// An `http`, `https` or `data` URL.
    pub url: String,
    pub name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub url: Option<String>,
    pub title: Option<String>,
    pub cited_text: Option<String>,
    pub supports: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// No other call of the conversation has it.
    pub id: String,
    pub step: StepPath,
    pub name: String,
    pub input: Value,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Value(Value),
    Error(String),
    Denied,
}

/// The run is suspended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    /// What its caller can answer.
    pub asks: Vec<Ask>,
    /// The ids of all that it waits for.
    pub waits: Vec<String>,
    /// When it goes on by itself.
    pub due_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ask {
    /// The wait's id.
    pub id: String,
    pub need: Need,
}

impl Ask {
    /// The call that it is about.
    pub fn call(&self) -> Option<&Call> {
        match &self.need {
            Need::Approval { call, .. } | Need::PageResult(call) => Some(call),
            Need::Answer { .. } => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Approval { call: Call, reason: String, data: Value },
    Answer { prompt: String },
    PageResult(Call),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Done,
    Cancelled,
    Failed { code: String, message: String },
}
