//! A connected server, and the latest list of its tools.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi_core::{IntoTools, Result, ToolSet};
use serde_json::Value;

use super::link::Link;
use super::listing::{Listing, Selection};
use super::pages;
use crate::lock;

/// Between two listings, for a server that announces a change whenever it is listed.
const LEAST_PAUSE: Duration = Duration::from_millis(250);
/// How long a run waits for a new list before it begins with the old one.
const MOST_WAIT: Duration = Duration::from_secs(5);

/// A connected server. Give it to `Agent::tools`. It stays connected until it is closed, or until
/// it and all of its tools are dropped.
#[derive(Clone)]
pub struct Connection(pub(super) Arc<Shared>);

pub(super) struct Shared {
    pub link: Arc<Link>,
    pub selection: Selection,
    listing: Mutex<Arc<Listing>>,
    /// The count of changes that was last acted on, and what the server listed then.
    listed: tokio::sync::Mutex<(u64, Vec<Value>)>,
}

impl Connection {
    pub(super) async fn open(link: Arc<Link>, selection: Selection) -> Result<Self> {
        let mut changes = link.tool_changes.subscribe();
        let first = async {
            link.session().await?;
            let count = *changes.borrow_and_update();
            let listed = list(&link).await?;
            let listing = selection.apply(&listed, &link);
            selection.verify(&listed, &listing).map(|()| (Arc::new(listing), (count, listed)))
        };
        let (listing, listed) = match first.await {
            Ok(first) => first,
            Err(error) => return Err(link.remote.explain(error).await),
        };
        link.has_answered();
        let shared =
            Arc::new(Shared { link, selection, listing: listing.into(), listed: listed.into() });
        let follower = Arc::downgrade(&shared);
        tokio::spawn(async move {
            while changes.changed().await.is_ok() {
                let Some(shared) = follower.upgrade() else { return };
                shared.follow().await;
                drop(shared);
                tokio::time::sleep(LEAST_PAUSE).await;
            }
        });
        Ok(Self(shared))
    }

    /// The server's tools. Each run of an agent that has them begins with the latest list, unless
    /// the set was mapped or filtered; [`Client::map`](crate::Client::map) covers later tools too.
    pub fn tools(&self) -> ToolSet {
        let (shared, given) = (self.0.clone(), self.0.listing());
        given.tools.clone().changing(move || {
            let (shared, given) = (shared.clone(), given.clone());
            async move {
                _ = tokio::time::timeout(MOST_WAIT, shared.follow()).await;
                let latest = shared.listing();
                (!Arc::ptr_eq(&latest, &given)).then(|| latest.tools.clone())
            }
        })
    }

    /// The tools that were left out because nothing could be made of them, each with the reason.
    pub fn skipped(&self) -> Vec<(String, String)> {
        self.0.listing().skipped.clone()
    }

    /// The server's advice on using it. No model sees it unless you put it in a prompt.
    pub fn instructions(&self) -> Option<String> {
        self.0.link.latest()?.peer.peer_info()?.instructions.clone()
    }

    /// Disconnects, and gives a child process five seconds to end before it is killed. Later calls
    /// of the tools fail.
    pub async fn close(self) {
        self.0.link.close().await;
    }
}

impl Shared {
    fn listing(&self) -> Arc<Listing> {
        lock(&self.listing).clone()
    }

    /// Lists the tools again if they may have changed. If that fails, the next run tries.
    async fn follow(&self) {
        let mut known = self.listed.lock().await;
        let count = *self.link.tool_changes.borrow();
        // Only a call starts a server again, or one that ends when it is listed would never rest.
        if count == known.0 || self.link.latest().is_none_or(|session| session.has_ended()) {
            return;
        }
        let Ok(listed) = list(&self.link).await else { return };
        if listed != known.1 {
            *lock(&self.listing) = Arc::new(self.selection.apply(&listed, &self.link));
        }
        *known = (count, listed);
    }
}

async fn list(link: &Link) -> Result<Vec<Value>> {
    match pages::all(link, "tools/list", "tools").await {
        // A server may have only resources or prompts. Some that have tools do not say so.
        Err(error)
            if matches!(
                error.kind(),
                amphi_core::ErrorKind::Tool | amphi_core::ErrorKind::Server
            ) && link.latest().is_some_and(|session| session.offers().tools.is_none()) =>
        {
            Ok(Vec::new())
        }
        listed => listed.map_err(|error| error.with_context("listing its tools")),
    }
}

impl IntoTools for Connection {
    fn into_tools(self) -> ToolSet {
        self.tools()
    }
}

impl IntoTools for &Connection {
    fn into_tools(self) -> ToolSet {
        self.tools()
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Connection").field(&self.0.listing().tools).finish()
    }
}
