//! One session with a server, from its handshake to its end.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use amphi_core::Result;
use rmcp::model::{
    CancelledNotificationParam, ClientRequest, ProtocolVersion, RequestId, ServerCapabilities,
    ServerResult, SubscriptionFilter,
};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, PeerRequestOptions};
use rmcp::{Peer, RoleClient, ServiceError};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::exchange::{Exchange, Greeting, Service};
use super::failure;
use super::remote::Remote;
use super::transport::Route;
use crate::lock;

const TIME_TO_CLOSE: Duration = Duration::from_secs(5);

pub struct Session {
    pub peer: Peer<RoleClient>,
    pub exchange: Arc<Exchange>,
    /// How many subscribers each resource has.
    pub subscribers: Mutex<HashMap<String, usize>>,
    /// With the task that owns a child, and kills what it leaves as soon as it ends.
    running: Mutex<Option<(Service, Option<AbortOnDropHandle<()>>)>>,
    listening: Option<AbortOnDropHandle<()>>,
}

impl Session {
    pub async fn open(
        route: &Route,
        remote: &Remote,
        tool_changes: &watch::Sender<u64>,
    ) -> Result<Self> {
        let greet = async |mode| {
            let exchange = Exchange::new(tool_changes.clone());
            let (handshake, tree) = route.open(remote, Greeting(exchange.clone(), mode)).await?;
            Result::<_>::Ok(handshake.map(|service| (service, tree, exchange)))
        };
        // The older handshake goes first, because the newer one stalls or crashes older servers.
        let mut opened = greet(ClientLifecycleMode::Initialize).await?;
        if let Err(ClientInitializeError::JsonRpcError(_)) = opened {
            let preferred_versions = vec![ProtocolVersion::LATEST];
            let newer = greet(ClientLifecycleMode::Discover { preferred_versions }).await;
            opened = newer.ok().filter(Result::is_ok).unwrap_or(opened);
        }
        let (service, tree, exchange) = opened.map_err(failure::of_handshake)?;
        let child = tree.map(|mut tree| spawn(async move { _ = tree.finish(Duration::MAX).await }));
        let peer = service.peer().clone();
        let (running, subscribers) = (Mutex::new(Some((service, child))), Mutex::default());
        let mut session = Self { peer, exchange, subscribers, running, listening: None };
        let has_changes = session.offers().tools.is_some_and(|it| it.list_changed == Some(true));
        if has_changes && session.is_sessionless() {
            let mut filter = SubscriptionFilter::default();
            filter.tools_list_changed = Some(true);
            session.listening = session.listen(filter).await.ok();
        }
        Ok(session)
    }

    pub fn offers(&self) -> ServerCapabilities {
        self.peer.peer_info().map(|info| info.capabilities.clone()).unwrap_or_default()
    }

    /// Whether it speaks the protocol of 2026-07-28 or later, where news comes only on request.
    pub fn is_sessionless(&self) -> bool {
        self.peer.peer_info().is_some_and(|info| !info.protocol_version.has_initialize())
    }

    /// Asks for news, which the exchange hears, until the result is dropped.
    pub async fn listen(&self, filter: SubscriptionFilter) -> Result<AbortOnDropHandle<()>> {
        let mut news = self.peer.listen(filter).await.map_err(failure::of_request)?;
        Ok(spawn(async move { while let Ok(Some(_)) = news.next().await {} }))
    }

    pub fn has_ended(&self) -> bool {
        let child_has_ended = |(_, child): &(_, Option<AbortOnDropHandle<()>>)| {
            child.as_ref().is_some_and(AbortOnDropHandle::is_finished)
        };
        self.exchange.ended.is_cancelled()
            || self.peer.is_transport_closed()
            // Only a new session asks for the news again.
            || self.listening.as_ref().is_some_and(AbortOnDropHandle::is_finished)
            || lock(&self.running).as_ref().is_none_or(child_has_ended)
    }

    pub async fn request(&self, request: ClientRequest) -> Result<ServerResult> {
        let send = async {
            let options = PeerRequestOptions::no_options();
            let sent = self.peer.send_cancellable_request(request, options).await?;
            let mut pending = Pending(&self.peer, Some(sent.id.clone()));
            let response = sent.await_response().await;
            pending.1 = None;
            response
        };
        // A request can learn this a moment before the peer says so.
        let note = |error: &ServiceError| {
            if matches!(error, ServiceError::TransportClosed) {
                self.exchange.ended.cancel();
            }
        };
        send.await.inspect_err(note).map_err(failure::of_request)
    }

    pub async fn close(&self) {
        let Some((mut service, child)) = lock(&self.running).take() else { return };
        // This closes a child's input, which is how it is asked to end.
        _ = service.close_with_timeout(TIME_TO_CLOSE).await;
        if let Some(mut child) = child
            && tokio::time::timeout(TIME_TO_CLOSE, &mut child).await.is_err()
        {
            child.abort();
            _ = child.await;
        }
    }
}

fn spawn(work: impl Future<Output = ()> + Send + 'static) -> AbortOnDropHandle<()> {
    AbortOnDropHandle::new(tokio::spawn(work))
}

/// Tells the server when nobody waits for a request any more.
struct Pending<'a>(&'a Peer<RoleClient>, Option<RequestId>);

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if let (Some(id), Ok(runtime)) = (self.1.take(), tokio::runtime::Handle::try_current()) {
            let (peer, notice) = (self.0.clone(), CancelledNotificationParam::new(Some(id), None));
            runtime.spawn(async move { peer.notify_cancelled(notice).await });
        }
    }
}
