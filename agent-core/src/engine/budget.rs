//! What one agent may spend, and has spent.

use std::sync::Mutex;
use std::time::Duration;

use crate::values::{Error, ErrorKind, Instant, Result, Usage, lock};

pub(crate) struct Budget {
    usage: Mutex<Usage>,
    token_limit: Option<u64>,
    /// The time limit, and when it is reached.
    deadline: Option<(Duration, Instant)>,
}

impl Budget {
    /// `worked` is the time that earlier attempts took.
    pub fn new(token_limit: Option<u64>, time_limit: Option<Duration>, worked: Duration) -> Self {
        let deadline = |limit: Duration| Instant::now().checked_add(limit.saturating_sub(worked));
        let deadline = time_limit.and_then(|limit| Some((limit, deadline(limit)?)));
        Self { usage: Mutex::default(), token_limit, deadline }
    }

    pub fn usage(&self) -> Usage {
        *lock(&self.usage)
    }

    pub fn spend(&self, usage: Usage) {
        *lock(&self.usage) += usage;
    }

    pub fn check_tokens(&self) -> Result<()> {
        let Some(limit) = self.token_limit else { return Ok(()) };
        let used = self.usage().total();
        let why = || format!("the run has used {used} tokens, and its limit is {limit}");
        if used < limit { Ok(()) } else { Err(Error::new(ErrorKind::TokenLimit, why())) }
    }

    pub fn time_left(&self) -> Option<Duration> {
        self.deadline.map(|(_, end)| end.saturating_duration_since(Instant::now()))
    }

    pub fn out_of_time(&self) -> Error {
        let limit = self.deadline.map(|(limit, _)| limit).unwrap_or_default();
        Error::new(ErrorKind::TimeLimit, format!("the run passed its time limit of {limit:?}"))
    }
}
