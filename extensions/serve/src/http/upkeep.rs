//! Stopping a conversation's turn, and deleting a conversation.

use amphi_core::{Result, Session};
use amphi_store::Store;

use super::gate::Visit;
use super::refusal::Refusal;
use crate::record::{Thread, ThreadKey, load};
use crate::run::wake;

impl<S: Store> Visit<S> {
    /// Cancels the turn that runs or waits. Messages behind it keep their places.
    pub async fn stop(&self, key: ThreadKey) -> Result<()> {
        let thread = key.load(&self.shared.store).await?;
        if let Some(turn) = thread.turns.get(thread.done) {
            self.shared.store.cancel_run(turn.run, "the user stopped it").await?;
            wake(&self.shared, key);
        }
        Ok(())
    }

    pub async fn delete(&self, key: ThreadKey) -> Result<(), Refusal> {
        let (store, key) = (&self.shared.store, key.as_str());
        let busy =
            || Refusal::conflict("the conversation has a turn that has not ended: stop it first");
        let Some((thread, version)) = load::<Thread>(store, key).await? else { return Ok(()) };
        if thread.done < thread.turns.len() {
            return Err(busy());
        }
        // The list goes last, so that after a failure a second try finds what is left.
        let _lock = store.lock(key).await?;
        let mut empty = Session::default();
        empty.version = store.load(key).await?.version;
        store.save(key, empty, 0).await?;
        for turn in &thread.turns {
            store.remove_run(turn.run).await?;
            self.shared.feeds.open(turn.run).erase(store).await?;
        }
        store.swap_document(key, Some(version), None).await?.then_some(()).ok_or_else(busy)
    }
}
