//! A step's dealings with the log: recalling it, recording it and suspending it.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::to_raw_value;

use super::log::{ABANDONED, Recall, Record, StepLog, journal_error};
use super::scope::{ABANDONED_SLOT, Scope};
use super::stop::until_dropped;
use crate::values::platform::sleep;
use crate::values::{BoxFuture, Error, Identity, Need, StepKind};

/// A step that the log knows to be under way, until this is dropped.
pub(crate) struct Logged<'a> {
    pub at: &'a Scope,
    pub log: &'a dyn StepLog,
    /// Whether dropping it now would leave the step without an ending that the body has seen.
    pub is_open: bool,
}

impl<'a> Logged<'a> {
    pub async fn enter(at: &'a Scope, log: &'a dyn StepLog, asked: Identity) -> (Self, Recall) {
        let recall = at.run.or_halt(log.enter(&at.path, at.as_logged(asked))).await;
        if let Recall::Finished(_, traces) | Recall::Abandoned(_, traces) = &recall {
            at.mark_replayed(true);
            at.run.spend(traces.usage);
            traces.mail.iter().for_each(|message| at.run.handle().0.inbox.mark_read(message, true));
            at.run.session_state().restore(traces.data.clone());
        }
        (Self { at, log, is_open: matches!(recall, Recall::Nothing | Recall::Unknown) }, recall)
    }

    pub async fn read<T: DeserializeOwned>(&self, json: &str) -> T {
        let read =
            serde_json::from_str(json).map_err(|why| journal_error(&self.at.path, why.into()));
        self.at.run.or_halt(read).await
    }

    /// Keeps a step that the body once gave up on from ending, so that the body does so again.
    pub async fn stay_pending<Never>(&self, worked: Duration) -> Never {
        sleep(worked * 2 + Duration::from_secs(5)).await;
        let why = "the body once stopped waiting for this step, and now does not: race a step only \
                   against a timer, or against something that `record` gave";
        self.at.run.or_halt(Err(journal_error(&self.at.path, Error::other(why)))).await
    }

    /// Notes that a step which cannot be repeated is about to run.
    pub async fn record_intent(&self) {
        let notes = self.at.run.frame.shared.notes.take_unlogged();
        let record = Record { result: None, may_retry: false, data: None, notes };
        self.at.run.or_halt(self.log.record(&self.at.path, record).await).await;
    }

    pub fn record_result<T: Serialize>(&self, result: &T, may_retry: bool) -> BoxFuture<'_, ()> {
        let (Self { at, log, .. }, json) = (self, to_raw_value(result));
        Box::pin(async move {
            let json =
                at.run.or_halt(json.map_err(|why| journal_error(&at.path, why.into()))).await;
            let data = at.run.session_state().unlogged();
            // A failure may be withdrawn, and its copy of the data with it.
            let edits = data.as_ref().filter(|_| !may_retry).map_or(0, |(edits, _)| *edits);
            let notes = at.run.frame.shared.notes.take_unlogged();
            let record = Record { result: Some(json), may_retry, data, notes };
            at.run.or_halt(log.record(&at.path, record).await).await;
            at.run.session_state().mark_logged(edits);
        })
    }
}

impl Drop for Logged<'_> {
    fn drop(&mut self) {
        let goes_on =
            self.at.run.root().handle.0.stop.reason().is_none() && !std::thread::panicking();
        self.log.leave(&self.at.path, self.is_open && goes_on);
    }
}

/// Tells the log that the body gave up on the step at `at` before it began.
pub(crate) fn abandon_unstarted(at: &Scope, asked: impl FnOnce() -> Identity) {
    if let Some(log) = at.run.log().filter(|log| !log.earlier().has_within(&at.path))
        && log.enter(&at.path, asked()).is_ok()
    {
        drop(Logged { at, log, is_open: true });
    }
}

/// Runs an agent's work at `at`, which is no step but holds some. If the body once dropped it, it
/// stays pending: a replay is faster, and could get further inside it than the first attempt did.
pub(crate) async fn abandonable<T>(at: &Scope, work: impl Future<Output = T>) -> T {
    struct MarkOnDrop(Option<Scope>);
    impl Drop for MarkOnDrop {
        fn drop(&mut self) {
            self.0.iter().for_each(|mark| abandon_unstarted(mark, identity));
        }
    }
    fn identity() -> Identity {
        Identity::new(StepKind::Recorded, ABANDONED, 0, "")
    }
    let mark = at.run.log().map(|log| (log, at.inside(ABANDONED_SLOT)));
    if let Some((log, mark)) = mark.as_ref().filter(|(_, mark)| at.earlier(&mark.path).is_some())
        && let (logged, Recall::Abandoned(worked, _)) = Logged::enter(mark, *log, identity()).await
    {
        return logged.stay_pending(worked).await;
    }
    let mut guard = MarkOnDrop(mark.map(|(_, mark)| mark));
    (work.await, guard.0 = None).0
}

/// Parks the step at `at` before it begins, if the run is to suspend.
pub(super) async fn yield_to_suspension(at: &Scope, log: &dyn StepLog) {
    let handle = &at.run.root().handle;
    if log.has_stale_waits() {
        handle.suspend();
    }
    if handle.0.is_suspending.load(Relaxed) && log.unrepeatable_around(&at.path).is_none() {
        log.park(&at.path, true);
        until_dropped().await
    }
}

/// Leaves what the step at `at` needs in the log, with any time that ends its wait, and waits to be dropped with the run.
pub(crate) async fn suspend<Never>(
    at: &Scope,
    log: &dyn StepLog,
    (need, until_ms): (Need, Option<u64>),
    announce: impl FnOnce(),
) -> Never {
    at.stop_if_late().await;
    let due_ms = until_ms.into_iter().chain(at.due_ms()).min();
    let _waiting = at.wait_for_person();
    at.mark_replayed(!at.run.or_halt(log.open_wait(&at.path, need, due_ms).await).await);
    announce();
    log.park(&at.path, true);
    until_dropped().await
}
