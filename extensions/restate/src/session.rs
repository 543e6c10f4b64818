//! The virtual object that is one session. Restate runs its `run` handler one call at a time.

use std::time::Duration;

use amphi_core::{Message, Session};
use restate_sdk::context::RequestTarget;
use restate_sdk::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::attempt::Request;
use crate::driver::is_cancellation;
use crate::status::{Phase, Status};

// The keys of a session's state.
const SESSION: &str = "session";
const CURRENT: &str = "current";

const CHECK_AFTER: Duration = Duration::from_millis(250);
const MOST_CHECKS: u32 = 240;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Turn {
    input: Value,
}

pub struct Sessions {
    pub workflow: String,
}

#[restate_sdk::object]
impl Sessions {
    /// Runs the agent on `{"input": ...}`, after the session's earlier runs.
    #[handler]
    pub async fn run(&self, cx: ObjectContext<'_>, turn: Json<Turn>) -> HandlerResult<Json<Value>> {
        let before = cx.get::<Json<Session>>(SESSION).await?.map(Json::into_inner);
        let session = Some((cx.key().to_owned(), before.unwrap_or_default()));
        // A client that only sends the call is given this id, and so can follow the run.
        let key = cx.invocation_id().to_owned();
        let target = |handler| RequestTarget::workflow(&self.workflow, &key, handler);
        cx.set(CURRENT, Json(key.clone()));
        let request = Json(Request { input: turn.0.input, session });
        let result = cx.request(target("run"), request).call().await;
        // A cancellation ends that wait at once, while the run still has to close its session.
        for _ in (0..MOST_CHECKS).take_while(|_| result.as_ref().is_err_and(is_cancellation)) {
            let status: Result<Json<Status>, _> = cx.request(target("status"), ()).call().await;
            if status
                .ok()
                .is_none_or(|status| matches!(status.0.phase, Phase::Done | Phase::Failed))
            {
                break;
            }
            cx.sleep(CHECK_AFTER).await?;
        }
        let Json::<Option<Session>>(after) = cx.request(target("session"), ()).call().await?;
        after.into_iter().for_each(|after| cx.set(SESSION, Json(after)));
        cx.clear(CURRENT);
        Ok(result?)
    }

    /// The key of the run that is under way, if there is one.
    #[handler]
    pub async fn current(
        &self,
        cx: SharedObjectContext<'_>,
    ) -> HandlerResult<Json<Option<String>>> {
        Ok(Json(cx.get::<Json<String>>(CURRENT).await?.map(Json::into_inner)))
    }

    /// The messages of the runs that have ended.
    #[handler]
    pub async fn history(&self, cx: SharedObjectContext<'_>) -> HandlerResult<Json<Vec<Message>>> {
        let session = cx.get::<Json<Session>>(SESSION).await?;
        Ok(Json(session.map(|session| session.0.messages).unwrap_or_default()))
    }
}
