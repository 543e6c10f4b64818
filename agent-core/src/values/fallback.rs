//! A model that falls back to another.

use std::sync::Mutex;
use std::time::Duration;

use super::deltas::{Delta, Deltas};
use super::error::{Error, ErrorKind, Result};
use super::platform::Instant;
use super::provider::{Model, Provider};
use super::request::Request;
use super::response::{Response, Usage};
use super::sync::lock;

/// How long a model is passed over, unless its provider names a time.
const AFTER_OUTAGE: Duration = Duration::from_secs(30);
const AFTER_QUOTA: Duration = Duration::from_secs(300);
const LONGEST: Duration = Duration::from_secs(3600);

impl Model {
    /// A model that asks `other` at once when this one is down, limited or out of quota, and for a
    /// while asks `other` first. It does not move on once the consumer has seen part of a reply.
    ///
    /// ```
    /// # use amphi_core::{Agent, Model};
    /// # fn example(first: Model, second: Model, third: Model) {
    /// let agent = Agent::new(first.or(second).or(third));
    /// # }
    /// ```
    pub fn or(self, other: impl Into<Self>) -> Self {
        let models = [self, other.into()];
        let both = models.clone();
        // Until one has answered, the dearer one is the estimate.
        let dearer = move |usage: &Usage| Some(both[0].cost(usage)?.max(both[1].cost(usage)?));
        Self::new(Fallback { models, down_until: Mutex::default() }).priced(dearer)
    }
}

struct Fallback {
    models: [Model; 2],
    down_until: Mutex<[Option<Instant>; 2]>,
}

impl Fallback {
    fn order(&self) -> [usize; 2] {
        let down_until = *lock(&self.down_until);
        match down_until.map(|end| end.is_some_and(|end| end > Instant::now())) {
            [true, false] => [1, 0],
            _ => [0, 1],
        }
    }

    async fn ask(
        &self,
        which: usize,
        request: &Request,
        deltas: &mut Deltas<'_>,
    ) -> Result<Response> {
        let result = self.models[which].respond(request, deltas).await;
        let rest = result.as_ref().err().and_then(rest_after);
        lock(&self.down_until)[which] = rest.map(|rest| Instant::now() + rest);
        result
    }
}

/// How long to pass a model over, if this error is about the provider and not about the request.
fn rest_after(error: &Error) -> Option<Duration> {
    match error.kind() {
        ErrorKind::Quota => Some(AFTER_QUOTA),
        ErrorKind::RateLimit | ErrorKind::Server | ErrorKind::Transport => {
            Some(error.retry_after().unwrap_or(AFTER_OUTAGE).min(LONGEST))
        }
        _ => None,
    }
}

impl Provider for Fallback {
    fn name(&self) -> &str {
        self.models[self.order()[0]].name()
    }

    fn context_window(&self) -> Option<u64> {
        self.models.iter().filter_map(Model::context_window).min()
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let ([first, second], outer) =
            (self.order(), std::mem::replace(&mut deltas.has_fallback, true));
        let result = self.ask(first, request, deltas).await;
        deltas.has_fallback = outer;
        // A stand-in that cannot take the request, for a file in it say, does not make it a bad one.
        let is_unfit = |which, error: &Error| which == 1 && error.kind() == ErrorKind::Config;
        let moves_on = |error: &Error| rest_after(error).is_some() || is_unfit(first, error);
        let error = match result {
            Err(error) if moves_on(&error) && !deltas.started() => {
                error.with_context(self.models[first].name())
            }
            result => return result,
        };
        deltas.send(Delta::Retry { attempt: 1, delay: Duration::ZERO, error: &error });
        match self.ask(second, request, deltas).await {
            Err(unfit) if is_unfit(second, &unfit) => {
                Err(error.with_context(format_args!("no model can stand in ({unfit})")))
            }
            result => result,
        }
    }
}
