//! The workflow that is one run.

use std::sync::Arc;
use std::time::Duration;

use amphi_core::journal::{Entry, Signal};
use amphi_core::platform::clock_millis;
use amphi_core::{Resolution, RunId, Session, Wait};
use restate_sdk::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::attempt::{Launcher, Request};
use crate::driver::{Driver, SESSION, STATUS, WAITING};
use crate::signals;
use crate::status::{Phase, Status};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Answer {
    id: String,
    resolution: Resolution,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    name: String,
    #[serde(default)]
    value: Value,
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
        Ok(Json(Driver::new(&cx, &*self.launch, self.heartbeat, request.0, run).finish().await?))
    }

    /// Tells where the run stands, and what it waits for.
    #[handler]
    pub async fn status(&self, cx: SharedWorkflowContext<'_>) -> HandlerResult<Json<Status>> {
        let mut status = stored_status(&cx).await?;
        for wait in waiting(&cx).await?.iter().filter_map(Entry::wait) {
            match cx.peek_promise::<Json<Resolution>>(&wait.id).await? {
                None => status.waits.push(wait.clone()),
                Some(_) if status.phase == Phase::Waiting => status.phase = Phase::Running,
                Some(_) => {}
            }
        }
        status.waits.retain(|wait| wait.check_in_time(clock_millis()).is_ok());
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
        if let Some(wait) = entry.wait().filter(|wait| wait.due_ms.is_some()) {
            let now_ms = cx.run(async || Ok(clock_millis())).name("now").await?;
            wait.check_in_time(now_ms).map_err(refusal(409))?;
        }
        let fits = entry.resolve(&id, resolution.clone());
        fits.map_err(refusal(400))?;
        if cx.peek_promise::<Json<Resolution>>(&id).await?.is_some() {
            return Err(not_open().into());
        }
        // Of two answers at the same moment the first one holds, and the other must hear of it.
        cx.resolve_promise(&id, Json(resolution.clone()));
        let Json(held) = cx.promise::<Json<Resolution>>(&id).await?;
        let is_ours = serde_json::to_string(&held)? == serde_json::to_string(&resolution)?;
        if is_ours { Ok(()) } else { Err(not_open().into()) }
    }

    /// Sends the run a signal, as `{"name": ..., "value": ...}`.
    #[handler]
    pub async fn signal(
        &self,
        cx: SharedWorkflowContext<'_>,
        sent: Json<Sent>,
    ) -> HandlerResult<()> {
        if matches!(stored_status(&cx).await?.phase, Phase::Done | Phase::Failed) {
            return Err(TerminalError::new_with_code(409, "the run has ended").into());
        }
        let Sent { name, value } = sent.0;
        let stamp = async || Ok(Json(Signal::new(&name, &value).map_err(refusal(400))?));
        let Json(signal) = cx.run(stamp).name("signal").await?;
        let waits: Vec<_> = waiting(&cx).await?.iter().filter_map(Entry::wait).cloned().collect();
        Wait::check_signal(&waits, &signal).map_err(refusal(400))?;
        Ok(signals::send(&cx, signal).await?)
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

async fn stored_status(cx: &SharedWorkflowContext<'_>) -> Result<Status, TerminalError> {
    let unknown = || TerminalError::new_with_code(404, "no run of this key has begun");
    Ok(cx.get::<Json<Status>>(STATUS).await?.ok_or_else(unknown)?.0)
}

fn refusal(code: u16) -> impl Fn(amphi_core::Error) -> TerminalError {
    move |why| TerminalError::new_with_code(code, why.to_string())
}
