//! What is stored of an attempt. It is apart from `Event`, so that events can change while the
//! format stays.

use amphi_core::{Error, Finish, RunId, State, Usage};
use serde::{Deserialize, Serialize};

use crate::request::{Diff, Item};
use crate::{Kind, Status};

#[derive(Clone)]
pub(crate) struct Log {
    pub run_id: RunId,
    pub diagram: Option<String>,
    pub records: Vec<Record>,
    /// When the attempt's process was last known to live, or 0.
    pub alive_ms: u64,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub time_ms: u64,
    pub step: Vec<u32>,
    #[serde(flatten)]
    pub change: Change,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Change {
    Begin {
        kind: Kind,
        name: String,
        input: String,
        /// Version 1 lacks it.
        ran: Option<bool>,
    },
    /// A call that waited for its approval runs.
    Start,
    End(Box<Ending>),
    /// Items and requests are numbered in the order of their records.
    Item(Item),
    Request(Diff),
    /// Tokens that no reply reports.
    Spent {
        usage: Usage,
    },
    FirstToken,
    Note {
        label: String,
        text: String,
    },
    Transition {
        from: State,
        to: State,
    },
    Moment {
        name: String,
        text: String,
    },
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ending {
    pub status: Status,
    pub ran: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish: Option<Finish>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answered_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
    /// In the attempt's own ending, the usage of the whole run so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub total: Option<Usage>,
}

impl Ending {
    pub fn new(status: Status, output: impl ToString) -> Self {
        Self { status, output: output.to_string(), ..Self::default() }
    }

    pub fn done(output: impl ToString) -> Self {
        Self::new(Status::Done, output)
    }

    pub fn failed(error: &Error) -> Self {
        // Made anew, so as not to keep the run's whole history alive.
        let mut bare = Error::new(error.kind(), error.message());
        if let Some(status) = error.status() {
            bare = bare.with_status(status);
        }
        let decided_by = error.decided_by().map(ToString::to_string);
        Self { error: Some(bare), decided_by, ..Self::new(Status::of(error), "") }
    }

    pub fn of(result: &Result<impl std::fmt::Display, Error>) -> Self {
        result.as_ref().map_or_else(Self::failed, Self::done)
    }
}
