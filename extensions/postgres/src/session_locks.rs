//! A session's lock is a leased row, so a process that stops loses it.

use std::time::Duration;

use amphi_core::Result;
use amphi_core::session::SessionLock;
use tokio::time::sleep;
use uuid::Uuid;

use crate::Store;
use crate::leases::Lease;
use crate::text::escape;

const RETRY_AFTER: Duration = Duration::from_millis(50);

/// It looks before it writes, so that those who wait cost the server no commit.
const LOCK: &str = "
INSERT INTO {schema}.session_locks AS held (hash, claim, lease_ms)
SELECT {hash of $1}, $2, {now} + $3 WHERE NOT EXISTS (
    SELECT FROM {schema}.session_locks WHERE hash = {hash of $1} AND claim <> $2 AND lease_ms > {cutoff}
)
ON CONFLICT (hash) DO UPDATE SET claim = $2, lease_ms = excluded.lease_ms
WHERE held.claim = $2 OR held.lease_ms <= {cutoff}
RETURNING claim";

const UNLOCK: &str = "DELETE FROM {schema}.session_locks WHERE claim = $1";

impl Store {
    pub(crate) async fn lock_session(&self, id: &str) -> Result<SessionLock> {
        let mut place = self.0.session_queue.lock(id).await;
        loop {
            // If the caller has gone, the lock is dropped and so freed.
            match self.0.db.detach(self.clone().try_lock(escape(id), place)).await? {
                Ok(locked) => return Ok(SessionLock::new(locked)),
                Err(kept) => place = kept,
            }
            sleep(RETRY_AFTER).await;
        }
    }

    /// Gives the place in the queue back if another process has the lock.
    async fn try_lock(self, id: String, place: SessionLock) -> Result<Result<Locked, SessionLock>> {
        let (leases, token) = (&self.0.leases, Uuid::new_v4());
        if self.0.db.query(LOCK, &[&id, &token, &leases.length_ms()]).await?.is_empty() {
            return Ok(Err(place));
        }
        let lease = leases.hold(token, None);
        Ok(Ok(Locked(Some((self, lease, place)))))
    }
}

struct Locked(Option<(Store, Lease, SessionLock)>);

impl Drop for Locked {
    fn drop(&mut self) {
        let Some((store, lease, place)) = self.0.take() else { return };
        drop(store.0.db.clone().detach(async move {
            store.0.db.query(UNLOCK, &[&lease.token]).await?;
            // The next in the queue now finds the row gone.
            drop((lease, place));
            Ok(())
        }));
    }
}
