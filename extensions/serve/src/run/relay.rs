//! Live text for a client whose run is in another process. A reply's text is stored early only
//! while somebody asks for it, in one document that all processes read.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, Weak};
use std::time::Duration;

use amphi_core::platform::clock_millis;
use amphi_core::{Error, Result, RunId};
use amphi_store::Store;

use crate::record::update;
use crate::shared::{Shared, lock};

pub const RELAY_EVERY: Duration = Duration::from_millis(200);
const KEY: &str = "amphi-serve/watched";
/// Long enough that clocks need not agree well.
const WATCH_MS: u64 = 60_000;

/// The runs that clients here have waited for since the last round, and that are not running here.
#[derive(Default)]
pub struct Watching(Mutex<HashSet<RunId>>);

impl Watching {
    pub fn ask_for(&self, run: RunId) {
        lock(&self.0).insert(run);
    }
}

/// It ends when the server is dropped.
pub async fn relay<S: Store>(shared: Weak<Shared<S>>) {
    let mut has_failed = false;
    loop {
        tokio::time::sleep(RELAY_EVERY).await;
        let Some(shared) = shared.upgrade() else { return };
        let failure = round(&shared).await.err();
        failure.iter().filter(|_| !has_failed).for_each(|error| shared.report(error));
        has_failed = failure.is_some();
    }
}

async fn round<S: Store>(shared: &Shared<S>) -> Result<()> {
    let asked = std::mem::take(&mut *lock(&shared.watching.0));
    if asked.is_empty() && shared.runs() == 0 {
        return Ok(());
    }
    let now = clock_millis();
    let renew = |until: &mut BTreeMap<RunId, u64>| {
        let is_lapsing = |run| until.get(run).is_none_or(|until| *until < now + WATCH_MS / 2);
        let must_write = asked.iter().any(is_lapsing);
        until.retain(|_, until| *until > now);
        until.extend(asked.iter().map(|run| (*run, now + WATCH_MS)));
        Ok::<_, Error>(must_write)
    };
    let watched = update(&shared.store, KEY, renew).await?;
    watched
        .keys()
        .filter_map(|run| shared.feeds.get(*run))
        .for_each(|feed| feed.wanted.notify_one());
    Ok(())
}
