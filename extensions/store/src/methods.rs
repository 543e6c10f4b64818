//! The methods that users call on a store, with no trait to import.

/// Gives a [`Store`](crate::Store) the methods that Amphi's own stores have. Write it in an impl.
#[macro_export]
macro_rules! store_methods {
    () => {
        $crate::store_methods!($crate::core::Result<Vec<$crate::RunInfo>>, $crate::core::RunId);

        /// Answers a wait, and gives it back. The run is then due.
        ///
        /// # Errors
        /// A conflict if nothing waits under this id, as when somebody answered first, or if its
        /// deadline has passed.
        pub async fn resolve(
            &self,
            id: &str,
            resolution: impl Into<$crate::core::Resolution>,
        ) -> $crate::core::Result<$crate::core::Wait> {
            $crate::Store::resolve_wait(self, id, resolution.into()).await
        }
    };
    // All but `resolve`, which `MemoryJournal` has in a form of its own.
    ($runs:ty, $id:ty) => {
        /// Every run, oldest first.
        pub async fn runs(&self) -> $runs {
            self.list($crate::RunFilter::default()).await
        }

        /// The runs that have not finished, oldest first.
        pub async fn unfinished(&self) -> $runs {
            self.list($crate::RunFilter::unfinished()).await
        }

        /// The runs that `filter` picks, oldest first, each with its waits.
        pub async fn list(&self, filter: $crate::RunFilter) -> $runs {
            $crate::Store::list_runs(self, filter).await
        }

        /// The run of this id, if there is one.
        pub async fn run(&self, id: $id) -> $crate::core::Result<Option<$crate::RunInfo>> {
            Ok(self.list($crate::RunFilter::id(id)).await?.pop())
        }

        /// What the journal holds of a run's steps.
        pub async fn steps(&self, id: $id) -> $crate::core::Result<$crate::core::journal::Entries> {
            $crate::Store::steps_of(self, id).await
        }

        /// All that the unfinished runs wait for, the oldest run's first.
        pub async fn waits(&self) -> $crate::core::Result<Vec<$crate::core::Wait>> {
            $crate::Store::open_waits(self).await
        }

        /// Sends a value to a workflow's `signal` of this name. It is kept until the workflow asks.
        ///
        /// # Errors
        /// If the run is unknown, done or cancelled, or waits for this name with another type.
        pub async fn signal(
            &self,
            id: $id,
            name: &str,
            value: impl $crate::core::serde::Serialize,
        ) -> $crate::core::Result<()> {
            $crate::Store::signal_run(self, id, name, value).await
        }

        /// Cancels a run for good, in whichever process it is. False if it is unknown, done or cancelled.
        pub async fn cancel(&self, id: $id, reason: &str) -> $crate::core::Result<bool> {
            $crate::Store::cancel_run(self, id, reason).await
        }

        /// Has a worker try a run now that has failed, is parked or is retrying. False for any other.
        pub async fn retry(&self, id: $id) -> $crate::core::Result<bool> {
            $crate::Store::retry_run(self, id).await
        }

        /// The run as it is now, and again whenever that changes, until it has finished or is parked.
        pub fn follow(
            &self,
            id: $id,
        ) -> impl $crate::futures_util::Stream<Item = $crate::core::Result<$crate::RunInfo>>
        + Unpin
        + use<> {
            $crate::follow(self, id)
        }

        /// Waits for a run's answer, through all its waits and retries.
        ///
        /// # Errors
        /// If the run fails, is parked or is cancelled, or its answer is no `T`.
        pub async fn outcome<T: $crate::core::serde::de::DeserializeOwned>(
            &self,
            id: $id,
        ) -> $crate::core::Result<T> {
            $crate::outcome(self, id).await
        }

        /// Takes a run from a worker that is alive and stuck. That worker can write no more, so it
        /// stops before its next side effect. A call that it has begun is of unknown outcome.
        pub async fn evict(&self, id: $id) -> $crate::core::Result<()> {
            let is_known = $crate::Store::evict_run(self, id).await?;
            is_known.then_some(()).ok_or_else(|| $crate::RunInfo::not_found(id))
        }

        /// Deletes the runs that finished at least this long ago, and gives their number. Sessions stay.
        pub async fn prune(&self, age: std::time::Duration) -> $crate::core::Result<usize> {
            $crate::Store::prune_runs(self, age).await
        }

        /// Deletes a run wherever it stands. False if it is running, or there is none.
        pub async fn remove(&self, id: $id) -> $crate::core::Result<bool> {
            $crate::Store::remove_run(self, id).await
        }
    };
}
