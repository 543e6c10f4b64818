//! Taking a conversation's turns in order. The claim on a run decides which process does.

use std::sync::Arc;
use std::time::Duration;

use amphi_core::journal::Entries;
use amphi_core::{ErrorKind, Result};
use amphi_store::Store;
use tokio::sync::watch::Receiver;

use super::attempt::attempt;
use crate::record::{Thread, ThreadKey};
use crate::shared::Shared;

/// A sweeper may hold a run for a moment. Whoever holds it for longer goes on with it.
const CLAIM_TRIES: u32 = 3;

/// A turn whose run is claimed.
pub struct Claimed<C> {
    pub thread: Thread,
    pub number: usize,
    pub claim: (C, Entries),
}

/// Goes on with a conversation in a task of its own, unless somebody else does.
pub fn wake<S: Store>(shared: &Arc<Shared<S>>, key: ThreadKey) {
    go_on(shared, key, None);
}

pub fn go_on<S: Store>(shared: &Arc<Shared<S>>, key: ThreadKey, first: Option<Claimed<S::Claim>>) {
    let (shared, stopping) = (shared.clone(), shared.stopping.subscribe());
    tokio::spawn(async move {
        // After a failure the run is still due, and a sweeper takes it up.
        take_turns(&shared, &key, first, stopping)
            .await
            .unwrap_or_else(|error| shared.report(&error));
    });
}

async fn take_turns<S: Store>(
    shared: &Shared<S>,
    key: &ThreadKey,
    mut next: Option<Claimed<S::Claim>>,
    mut stopping: Receiver<bool>,
) -> Result<()> {
    while !shared.is_stopping() {
        if next.is_none() {
            next = claim_current(&shared.store, key).await?;
        }
        let Some(Claimed { thread, number, claim }) = next.take() else { break };
        if !Box::pin(attempt(shared, (key, thread, number), claim, &mut stopping)).await? {
            break;
        }
    }
    Ok(())
}

async fn claim_current<S: Store>(store: &S, key: &ThreadKey) -> Result<Option<Claimed<S::Claim>>> {
    for _ in 0..CLAIM_TRIES {
        let thread = key.load(store).await?;
        let Some(turn) = thread.turns.get(thread.done) else { break };
        match store.claim(turn.run).await {
            Ok(claim) => return Ok(Some(Claimed { number: thread.done, thread, claim })),
            Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
            Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
        }
    }
    Ok(None)
}
