//! Taking up the runs that are due with no request: those of a process that died, and those that
//! were answered, signalled or cancelled in the store, or have slept.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use amphi_core::journal::{Ending, Entry};
use amphi_core::{Result, RunId, StepPath};
use amphi_store::{RunState, Store, Taken};
use tokio::time::{Instant, sleep};

use super::turns::{Claimed, go_on};
use crate::record::ThreadKey;
use crate::shared::Shared;

const LOOK_EVERY: Duration = Duration::from_millis(500);
const AT_ONCE: usize = 256;
/// How long a run that is not the server's is left to whoever it belongs to.
const SKIP_FOR: Duration = Duration::from_secs(60);
/// A run that no conversation lists after this many looks, two minutes, never will be.
const LOOKS_FOR_ORPHAN: u32 = 7;

/// It ends when the server is dropped or shuts down.
pub async fn sweep<S: Store>(shared: Weak<Shared<S>>) {
    let mut skipped = HashMap::<RunId, Instant>::new();
    while let Some(shared) = shared.upgrade().filter(|shared| !shared.is_stopping()) {
        shared.feeds.forget_unused();
        shared.quotas.forget_idle();
        skipped.retain(|_, since| since.elapsed() < SKIP_FOR);
        let except: Vec<_> = skipped.keys().copied().collect();
        let due =
            shared.store.claim_due(std::slice::from_ref(&shared.agent), &except, AT_ONCE).await;
        for run in
            due.inspect_err(|error| shared.report(error)).into_iter().flat_map(|due| due.runs)
        {
            let id = run.id;
            if !take(&shared, run).await.inspect_err(|error| shared.report(error)).unwrap_or(true) {
                skipped.insert(id, Instant::now());
            }
        }
        drop(shared);
        sleep(LOOK_EVERY).await;
    }
}

/// False if the run is not the server's.
async fn take<S: Store>(shared: &Arc<Shared<S>>, run: Taken<S::Claim>) -> Result<bool> {
    let (store, Taken { id, state, claim, entries, .. }) = (&shared.store, run);
    let entries = entries.inspect_err(|error| shared.report(error)).unwrap_or_default();
    let start = entries.get(&StepPath::default()).and_then(Entry::start);
    let Some(key) = start.and_then(|start| ThreadKey::of_session(start.session?)) else {
        let as_it_was = |state: &mut RunState, now| state.ended(&Ending::Interrupted, now);
        return store.release_run(&claim, Box::new(as_it_was)).await.map(|()| false);
    };
    let thread = key.load(store).await?;
    match thread.position(id) {
        Some(number) if number <= thread.done => {
            go_on(shared, key, Some(Claimed { thread, number, claim: (claim, entries) }));
        }
        // The turn before it makes it due again. One that is not listed is still being accepted.
        later => {
            let put_off = |state: &mut RunState, now: u64| {
                state.due_ms = Some(now + (1000 << state.failures.min(12)));
                state.failures += 1;
            };
            store.release_run(&claim, Box::new(put_off)).await?;
            if later.is_none() && state.failures >= LOOKS_FOR_ORPHAN {
                store.remove_run(id).await?;
            }
        }
    }
    Ok(true)
}
