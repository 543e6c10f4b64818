//! What a server says unasked: progress, questions and changes.

use std::sync::{Arc, Mutex};

use amphi_core::RunId;
use rmcp::model::{
    ClientConfig, ElicitRequestParams, ElicitResult, ElicitationAction, GetExtensions, GetMeta,
    JsonRpcMessage, ProgressToken, ProtocolVersion, RequestId, ServerNotification,
};
use rmcp::service::{
    ClientInitializeError, ClientLifecycleMode, InboundStreamOrigin, RequestContext,
    RunningService, RxJsonRpcMessage, TxJsonRpcMessage, serve_client_with_lifecycle,
};
use rmcp::transport::{IntoTransport, Transport};
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{Value, json};
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{identity, lock};

/// How many changes of resources may wait for a subscriber.
const MOST_UPDATES: usize = 256;

pub type Service = RunningService<RoleClient, Handler>;
pub type Handshake = Result<Service, ClientInitializeError>;

/// What a server says during a call.
pub enum Heard {
    Progress(Value),
    Question(Box<ElicitRequestParams>, oneshot::Sender<ElicitResult>),
}

/// Goes in a request's extensions, to be given what is said about it.
#[derive(Clone)]
pub struct Listener {
    pub run: RunId,
    pub heard: mpsc::Sender<Heard>,
}

/// One session's open calls and news.
pub struct Exchange {
    calls: Mutex<Vec<(RequestId, Option<ProgressToken>, Listener)>>,
    /// Counts the reasons to list the tools again.
    tool_changes: watch::Sender<u64>,
    /// The URIs of resources that have changed.
    pub updates: broadcast::Sender<String>,
    pub ended: CancellationToken,
}

impl Exchange {
    pub fn new(tool_changes: watch::Sender<u64>) -> Arc<Self> {
        let (calls, ended) = Default::default();
        Arc::new(Self { calls, tool_changes, updates: broadcast::Sender::new(MOST_UPDATES), ended })
    }

    fn hear(&self, notification: &ServerNotification) {
        match notification {
            ServerNotification::ToolListChangedNotification(_) => {
                self.tool_changes.send_modify(|count| *count += 1);
            }
            ServerNotification::ResourceUpdatedNotification(notice) => {
                _ = self.updates.send(notice.params.uri.clone());
            }
            ServerNotification::ProgressNotification(notice) => {
                let (calls, said) = (lock(&self.calls), &notice.params);
                let call = calls.iter().find(|call| call.1.as_ref() == Some(&said.progress_token));
                let mut data = json!({"progress": said.progress});
                said.total.inspect(|total| data["total"] = json!(total));
                said.message.as_ref().inspect(|message| data["message"] = json!(message));
                // A consumer that is far behind must not hold up the answers to other calls.
                _ = call.map(|call| call.2.heard.try_send(Heard::Progress(data)));
            }
            _ => {}
        }
    }

    /// The call to put a question to. Only HTTP tells which one it belongs to, and a guess among
    /// several runs could ask the wrong person.
    fn asker(&self, origin: Option<&InboundStreamOrigin>) -> Option<Listener> {
        let calls = lock(&self.calls);
        let mut open = calls.iter().filter(|call| !call.2.heard.is_closed());
        if let Some(InboundStreamOrigin::OutboundRequest(id)) = origin {
            return open.find(|call| call.0 == *id).map(|call| call.2.clone());
        }
        let first = &open.next()?.2;
        open.all(|call| call.2.run == first.run).then(|| first.clone())
    }
}

/// How a session begins, over any transport.
pub struct Greeting(pub Arc<Exchange>, pub ClientLifecycleMode);

impl Greeting {
    pub async fn over<E, A>(self, transport: impl IntoTransport<RoleClient, E, A>) -> Handshake
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let Self(exchange, mode) = self;
        let (inner, _ends) = (transport.into_transport(), exchange.ended.clone().drop_guard());
        let tap = Tap { inner, exchange: exchange.clone(), _ends };
        serve_client_with_lifecycle(Handler(exchange), tap, mode).await
    }
}

/// rmcp gives each notification a task of its own. Here they are still in order, and ahead of the
/// answer that follows them.
struct Tap<T> {
    inner: T,
    exchange: Arc<Exchange>,
    _ends: DropGuard,
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Tap<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        mut message: TxJsonRpcMessage<RoleClient>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(sent) = &mut message
            && let Some(listener) = sent.request.extensions_mut().remove::<Listener>()
        {
            let mut calls = lock(&self.exchange.calls);
            calls.retain(|call| !call.2.heard.is_closed());
            calls.push((sent.id.clone(), sent.request.get_meta().get_progress_token(), listener));
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleClient>> {
        let message = self.inner.receive().await;
        match &message {
            Some(JsonRpcMessage::Notification(said)) => self.exchange.hear(&said.notification),
            Some(_) => {}
            None => self.exchange.ended.cancel(),
        }
        message
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

pub struct Handler(Arc<Exchange>);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let can = serde_json::from_value(json!({"elicitation": {"form": {}, "url": {}}}));
        let mut us = ClientConfig::new(can.unwrap_or_default(), identity("amphi"));
        // The last version that has this handshake.
        us.protocol_version = ProtocolVersion::V_2025_11_25;
        us
    }

    async fn create_elicitation(
        &self,
        question: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        let ask = async {
            // If the call that it was put to ends first, it belonged to another.
            while let Some(call) = self.0.asker(context.extensions.get()) {
                let (reply, answer) = oneshot::channel();
                _ = call.heard.send(Heard::Question(Box::new(question.clone()), reply)).await;
                if let Ok(answer) = answer.await {
                    return Some(answer);
                }
                call.heard.closed().await;
            }
            None
        };
        let answer = context.ct.run_until_cancelled(ask).await.flatten();
        Ok(answer.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)))
    }
}
