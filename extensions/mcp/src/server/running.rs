//! A call under way, which may outlast the request that began it.

use amphi_core::{Error, Result, ToolOutput};
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use rmcp::RoleServer;
use rmcp::model::{
    ClientResult, ElicitRequest, ElicitRequestParams, ElicitResult, ProgressNotificationParam,
    ServerRequest,
};
use rmcp::service::RequestContext;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::caller::Said;

/// Dropping it cancels the call.
pub struct Running {
    pub tool: String,
    /// The handle of the files that its client has read, if the result is to name it.
    pub files_handle: Option<String>,
    task: AbortOnDropHandle<Result<ToolOutput>>,
    said: mpsc::Receiver<Said>,
    reports: u32,
}

pub enum Pause {
    Done(Result<ToolOutput>),
    /// For a client without a session, which a server cannot send requests to.
    Question(Box<ElicitRequestParams>, oneshot::Sender<ElicitResult>),
}

impl Running {
    pub fn start(
        tool: String,
        work: BoxFuture<'static, Result<ToolOutput>>,
        said: mpsc::Receiver<Said>,
    ) -> Self {
        let task = AbortOnDropHandle::new(tokio::spawn(work));
        Self { tool, files_handle: None, task, said, reports: 0 }
    }

    /// Passes on what the call says, for as long as this request can.
    pub async fn attend(
        &mut self,
        context: &RequestContext<RoleServer>,
        has_session: bool,
    ) -> Pause {
        let mut questions = FuturesUnordered::new();
        loop {
            let said = tokio::select! {
                biased;
                Some(said) = self.said.recv() => said,
                Some(()) = questions.next() => continue,
                ended = &mut self.task => return Pause::Done(ended.map_err(Error::other).flatten()),
            };
            match said {
                // MCP wants a number that grows, so reports are counted and their data is the message.
                Said::Progress(message) => {
                    let Some(token) = context.meta.get_progress_token() else { continue };
                    self.reports = self.reports.saturating_add(1);
                    let notice = ProgressNotificationParam::new(token, self.reports.into());
                    _ = context.peer.notify_progress(notice.with_message(message)).await;
                }
                Said::Question(question, reply) if !has_session => {
                    return Pause::Question(question, reply);
                }
                Said::Question(question, reply) => questions.push(async move {
                    let request = ServerRequest::ElicitRequest(ElicitRequest::new(*question));
                    if let Ok(ClientResult::ElicitResult(answer)) =
                        context.peer.send_request(request).await
                    {
                        _ = reply.send(answer);
                    }
                }),
            }
        }
    }
}
