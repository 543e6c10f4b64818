//! A server that has started.

use std::sync::Arc;

use amphi_store::Store;
use axum::Router;

use crate::ag_ui::AgUi;
use crate::http::{cors, routes};
use crate::run::{relay, sweep};
use crate::shared::Shared;
use crate::vercel::Vercel;

/// A [`Server`](crate::Server) that has started. Clones share it.
#[derive(Clone)]
pub struct Service<S: Store>(Arc<Shared<S>>);

impl<S: Store> Service<S> {
    pub(crate) fn start(shared: Arc<Shared<S>>) -> Self {
        tokio::spawn(sweep(Arc::downgrade(&shared)));
        tokio::spawn(relay(Arc::downgrade(&shared)));
        Self(shared)
    }

    /// The routes under `/ag-ui` and `/chat`.
    pub fn router(&self) -> Router {
        let both = routes::<S, AgUi>("/ag-ui").merge(routes::<S, Vercel>("/chat"));
        cors(both.with_state(self.0.clone()), &self.0.settings.origins)
    }

    /// Refuses new requests and breaks off the streams, whose clients reconnect. It returns when the
    /// steps under way have finished, and their runs are due for the next process.
    pub async fn shutdown(&self) {
        self.0.stopping.send_replace(true);
        self.0.stopping.closed().await;
    }
}
