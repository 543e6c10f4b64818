//! What the suite's tests share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use amphi_core::platform::{sleep, timeout};
use amphi_core::serde_json::json;
use amphi_core::testing::{Reply, ScriptedModel};
use amphi_core::{Agent, RunId, Tool};

use crate::contract::Store;
use crate::runs::{RunFilter, RunInfo};

/// An agent whose model pays once and answers, and the count of its payments.
pub fn payer(
    store: &impl Store,
    tool: impl FnOnce(Tool) -> Tool,
    stalls: bool,
) -> (Agent, Arc<AtomicU32>) {
    let payments = Arc::new(AtomicU32::new(0));
    let count = payments.clone();
    let pay = Tool::new("pay", "Pay.", json!({"type": "object"}), move |_, _| {
        count.fetch_add(1, SeqCst);
        async move {
            if stalls {
                std::future::pending::<()>().await;
            }
            Ok("paid")
        }
    });
    let model = ScriptedModel::new([Reply::call("pay", json!({})), "done".into()]);
    (Agent::new(model).tools(tool(pay.unwrap())).journal(store.clone()), payments)
}

pub async fn info(store: &impl Store, id: RunId) -> RunInfo {
    store.list_runs(RunFilter::id(id)).await.unwrap().pop().expect("the run is listed")
}

pub async fn until(what: &str, holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            sleep(Duration::from_millis(5)).await;
        }
    };
    timeout(Duration::from_secs(60), waiting).await.unwrap_or_else(|| panic!("never: {what}"));
}
