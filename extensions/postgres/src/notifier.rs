//! Telling other processes of a change, after it is committed.
//!
//! A commit that notifies holds one lock of the whole server while it flushes, so changes that
//! notified by themselves would take turns at the disk. A notice alone has nothing to flush.

use amphi_core::RunId;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use crate::database::Database;

const MOST_AT_ONCE: usize = 1000;

/// The payload, and a sender that is dropped once it has gone out.
type Notice = (String, oneshot::Sender<()>);

pub struct Notifier(mpsc::UnboundedSender<Notice>);

impl Notifier {
    pub fn start(db: Database, tasks: &mut JoinSet<()>) -> Self {
        let (sender, mut receiver) = mpsc::unbounded_channel::<Notice>();
        tasks.spawn(async move {
            let mut notices = Vec::new();
            while receiver.recv_many(&mut notices, MOST_AT_ONCE).await > 0 {
                let runs: Vec<_> = notices.iter().map(|(run, _)| run).collect();
                let sql = "SELECT count(pg_notify($1, run)) FROM unnest($2::text[]) AS run";
                // Polling makes up for a notice that is lost.
                let _ = db.attempt(sql, &[&db.schema(), &runs]).await;
                notices.clear();
            }
        });
        Self(sender)
    }

    /// Says that this run has changed, or with `None` that any may have. It waits until that is
    /// sent, since the process may end next.
    pub async fn notify(&self, run: Option<RunId>) {
        let (sent, is_sent) = oneshot::channel();
        let _ = self.0.send((run.map_or(String::new(), |run| run.to_string()), sent));
        let _ = is_sent.await;
    }
}
