//! The workflow that is one run.

use std::sync::Arc;
use std::time::Duration;

use amphi_core::journal::{Entries, Entry};
use amphi_core::{ErrorKind, Resolution, RunId, Session, Wait};
use restate_sdk::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::attempt::{Attempt, Batch, Launcher, Stored};

// The keys of a run's state.
const STATUS: &str = "status";
const WAITING: &str = "waiting";
const SESSION: &str = "session";

/// With the delays below, this rides out an outage of about half an hour.
const MOST_RETRIES: u32 = 14;
const LONGEST_DELAY: Duration = Duration::from_secs(300);

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub input: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<(String, Session)>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    id: String,
    resolution: Resolution,
}

/// What the `status` handler gives.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// The id in the run's events and idempotency keys.
    pub run: RunId,
    /// Where it stands.
    pub phase: Phase,
    /// How many steps the journal has.
    pub steps: usize,
    /// What it waits for.
    pub waits: Vec<Wait>,
    /// Why it failed, or is retrying.
    pub error: Option<amphi_core::Error>,
    /// Its answer.
    pub output: Option<Value>,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// A worker has it, or soon will.
    Running,
    /// It is suspended until a person answers.
    Waiting,
    /// The model is out of reach or the code has changed, and it will be tried again.
    Retrying,
    /// It ended with an answer.
    Done,
    /// It ended with an error, or was cancelled.
    Failed,
}

pub struct Runs {
    pub launch: Arc<Launcher>,
    pub heartbeat: Duration,
}

#[restate_sdk::workflow]
impl Runs {
    /// Runs the agent on `{"input": ...}`.
    #[handler]
    pub async fn run(
        &self,
        cx: WorkflowContext<'_>,
        request: Json<Request>,
    ) -> HandlerResult<Json<Value>> {
        let Json(run) = cx.run(async || Ok(Json(RunId::random()))).name("id").await?;
        let (steps, waits, error, output) = Default::default();
        let status = Status { run, phase: Phase::Running, steps, waits, error, output };
        let entries = Entries::new();
        let mut driver = Driver { runs: self, cx: &cx, request: request.0, entries, status };
        let result = driver.drive().await;
        cx.clear(WAITING);
        if result.as_ref().is_err_and(is_cancellation) {
            driver.keep_finished_calls().await?;
        }
        match &result {
            Ok(output) => driver.status.output = Some(output.clone()),
            Err(why) => {
                _ = driver
                    .status
                    .error
                    .get_or_insert(amphi_core::Error::new(ErrorKind::Cancelled, why.message()))
            }
        }
        driver.publish(if result.is_ok() { Phase::Done } else { Phase::Failed });
        Ok(Json(result?))
    }

    /// Tells where the run stands, and what it waits for.
    #[handler]
    pub async fn status(&self, cx: SharedWorkflowContext<'_>) -> HandlerResult<Json<Status>> {
        let unknown = || TerminalError::new_with_code(404, "no run of this key has begun");
        let Json(mut status) = cx.get::<Json<Status>>(STATUS).await?.ok_or_else(unknown)?;
        for wait in waiting(&cx).await?.iter().filter_map(Entry::wait) {
            match cx.peek_promise::<Json<Resolution>>(&wait.id).await? {
                None => status.waits.push(wait.clone()),
                Some(_) if status.phase == Phase::Waiting => status.phase = Phase::Running,
                Some(_) => {}
            }
        }
        Ok(Json(status))
    }

    /// Answers a wait with `{"id": ..., "resolution": ...}`.
    #[handler]
    pub async fn resolve(
        &self,
        cx: SharedWorkflowContext<'_>,
        answer: Json<Answer>,
    ) -> HandlerResult<()> {
        let Answer { id, resolution } = answer.0;
        let not_open = || TerminalError::new_with_code(409, Wait::not_open(&id).message());
        let is_asked = |entry: &Entry| entry.wait().is_some_and(|wait| wait.id == id);
        let mut entry = waiting(&cx).await?.into_iter().find(is_asked).ok_or_else(not_open)?;
        let fits = entry.resolve(&id, resolution.clone());
        fits.map_err(|why| TerminalError::new_with_code(400, why.message()))?;
        if cx.peek_promise::<Json<Resolution>>(&id).await?.is_some() {
            return Err(not_open().into());
        }
        // Of two answers at the same moment the first one holds, and the other must hear of it.
        cx.resolve_promise(&id, Json(resolution.clone()));
        let Json(held) = cx.promise::<Json<Resolution>>(&id).await?;
        let is_ours = serde_json::to_string(&held)? == serde_json::to_string(&resolution)?;
        if is_ours { Ok(()) } else { Err(not_open().into()) }
    }

    /// The session as the run left it.
    #[handler]
    pub async fn session(
        &self,
        cx: SharedWorkflowContext<'_>,
    ) -> HandlerResult<Json<Option<Session>>> {
        Ok(Json(cx.get::<Json<Session>>(SESSION).await?.map(Json::into_inner)))
    }
}

async fn waiting(cx: &SharedWorkflowContext<'_>) -> Result<Vec<Entry>, TerminalError> {
    Ok(cx.get::<Json<Vec<Entry>>>(WAITING).await?.map(Json::into_inner).unwrap_or_default())
}

/// All that it does follows from what Restate has stored, so a replay does the same.
struct Driver<'a> {
    runs: &'a Runs,
    cx: &'a WorkflowContext<'a>,
    request: Request,
    entries: Entries,
    status: Status,
}

impl Driver<'_> {
    async fn drive(&mut self) -> Result<Value, TerminalError> {
        let (mut attempt, mut retries) = (None, 0);
        self.publish(Phase::Running);
        loop {
            match self.next(&mut attempt).await? {
                Batch::Steps(steps) => {
                    attempt.iter_mut().for_each(Attempt::confirm);
                    self.entries.extend(steps);
                    if self.entries.len() > self.status.steps {
                        retries = 0;
                        self.publish(Phase::Running);
                    }
                    continue;
                }
                Batch::Suspended(waits) => self.wait_for_one(&waits).await?,
                Batch::Ended { result: Err(error), .. } if may_pass(error.kind(), retries) => {
                    self.status.error = Some(error);
                    self.publish(Phase::Retrying);
                    let delay = Duration::from_secs(1 << retries.min(16)).min(LONGEST_DELAY);
                    retries += 1;
                    self.status.error = None;
                    self.cx.sleep(delay).await?;
                }
                Batch::Ended { result, session } => {
                    session.into_iter().for_each(|session| self.cx.set(SESSION, Json(session)));
                    self.status.error = result.as_ref().err().cloned();
                    return result.map_err(|error| TerminalError::new(format!("{error:?}")));
                }
            }
            attempt = None;
            self.publish(Phase::Running);
        }
    }

    /// The next batch: a stored one, or else the agent's, which is started if need be.
    async fn next(&self, attempt: &mut Option<Attempt>) -> Result<Batch, TerminalError> {
        let Self { runs, request, entries, status, .. } = self;
        let next = async move {
            let attempt = match attempt {
                Some(attempt) => attempt,
                None => match Attempt::launch(
                    &*runs.launch,
                    status.run,
                    request,
                    entries.clone(),
                    false,
                )
                .await
                {
                    Ok(launched) => attempt.insert(launched),
                    Err(error) => return Batch::Ended { result: Err(error), session: None },
                },
            };
            attempt.next(runs.heartbeat).await
        };
        let stored = self.cx.run(|| async { Ok(Json(Stored::V1(next.await))) }).name("steps");
        let Json(Stored::V1(batch)) = stored.await?;
        Ok(batch)
    }

    /// Gives the session what a cancelled run had done, so that its next run knows of it.
    async fn keep_finished_calls(&self) -> Result<(), TerminalError> {
        let Self { runs, request, entries, status, cx } = self;
        if request.session.is_none() {
            return Ok(());
        }
        let wind_down = async || {
            let attempt =
                Attempt::launch(&*runs.launch, status.run, request, entries.clone(), true);
            Ok(Json(match attempt.await {
                Ok(attempt) => attempt.wind_down(runs.heartbeat).await,
                Err(_) => None,
            }))
        };
        let Json(session) = cx.run(wind_down).name("cancelled").await?;
        session.into_iter().for_each(|session| cx.set(SESSION, Json(session)));
        Ok(())
    }

    async fn wait_for_one(&mut self, waits: &[Wait]) -> Result<(), TerminalError> {
        let open = waits.iter().filter_map(|wait| self.entries.get(&wait.step).cloned());
        self.cx.set(WAITING, Json(open.collect::<Vec<_>>()));
        self.publish(Phase::Waiting);
        let mut answers: DurableFuturesUnordered<_> =
            waits.iter().map(|wait| self.cx.promise::<Json<Resolution>>(&wait.id)).collect();
        if let Some((index, answer)) = answers.next().await?
            && let Some(entry) = self.entries.get_mut(&waits[index].step)
        {
            entry.resolve(&waits[index].id, answer?.0).map_err(TerminalError::from_error)?;
        }
        Ok(())
    }

    fn publish(&mut self, phase: Phase) {
        (self.status.phase, self.status.steps) = (phase, self.entries.len());
        self.cx.set(STATUS, Json(self.status.clone()));
    }
}

/// Code that disagrees with the journal is tried until it is rolled back, or the run is cancelled.
fn may_pass(kind: ErrorKind, retries: u32) -> bool {
    let is_outage = matches!(kind, ErrorKind::RateLimit | ErrorKind::Server | ErrorKind::Transport);
    kind == ErrorKind::Journal || (is_outage && retries < MOST_RETRIES)
}

/// Restate gives this code to whatever a cancelled invocation is waiting for.
pub fn is_cancellation(error: &TerminalError) -> bool {
    error.code() == 409
}
