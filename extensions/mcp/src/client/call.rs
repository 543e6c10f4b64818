//! One call of a server's tool, with its progress and its questions.

use std::pin::pin;
use std::time::Duration;

use amphi_core::{Error, ErrorKind, Result, ToolContext, ToolOutput};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, GetExtensions,
    InputRequest, InputResponses, ServerResult,
};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc};

use super::exchange::{Heard, Listener};
use super::link::Link;
use super::session::Session;
use super::{failure, form};
use crate::content;

/// How many reports may wait for a slow consumer. Later ones are dropped.
const MOST_REPORTS: usize = 1024;
/// How often a server may send a call back with questions.
const MOST_ROUNDS: usize = 100;
const PAUSE_WITHOUT_QUESTIONS: Duration = Duration::from_millis(250);

pub async fn call(
    link: &Link,
    name: &str,
    arguments: Value,
    read_only: bool,
    cx: &ToolContext,
) -> Result<ToolOutput> {
    let mut params = CallToolRequestParams::new(name.to_owned());
    if let Value::Object(arguments) = arguments {
        params.arguments = Some(arguments);
    }
    let mut was_sent = false;
    let work = async {
        let session = link.session().await?;
        was_sent = true;
        rounds(link, &session, params, cx).await
    };
    let error = match work.await {
        Ok(result) => {
            link.has_answered();
            return content::decode(result).map_err(|error| link.remote.conceal(error));
        }
        Err(error) => error,
    };
    let was_refused = matches!(error.kind(), ErrorKind::Tool | ErrorKind::Auth);
    let error = link.remote.explain(error).await;
    Err(if read_only || was_refused || !was_sent {
        error.with_kind(ErrorKind::Tool)
    } else {
        let error = error.with_context("the call may or may not have taken effect");
        error.with_kind(ErrorKind::OutcomeUnknown)
    })
}

/// A server without sessions asks by sending the call back, to be made again with the answers.
async fn rounds(
    link: &Link,
    session: &Session,
    mut params: CallToolRequestParams,
    cx: &ToolContext,
) -> Result<CallToolResult> {
    for _ in 0..MOST_ROUNDS {
        let needed = match link.signed_in(|| send(link, session, params.clone(), cx)).await? {
            ServerResult::CallToolResult(result) => return Ok(result),
            ServerResult::InputRequiredResult(needed) => needed,
            _ => return Err(failure::unexpected("a tool's result")),
        };
        let mut answers = InputResponses::new();
        for (key, request) in needed.input_requests.unwrap_or_default() {
            let InputRequest::Elicitation(question) = request else {
                return Err(Error::new(
                    ErrorKind::Tool,
                    "it needs sampling or roots, which Amphi lacks",
                ));
            };
            let answer = form::fill_in(&link.remote.name, &question.params, cx).await;
            answers.insert(key, serde_json::to_value(answer)?);
        }
        if answers.is_empty() {
            tokio::time::sleep(PAUSE_WITHOUT_QUESTIONS).await;
        }
        params.input_responses = Some(answers).filter(|answers| !answers.is_empty());
        params.request_state = needed.request_state;
    }
    Err(Error::new(ErrorKind::Server, format!("it sent the call back {MOST_ROUNDS} times")))
}

async fn send(
    link: &Link,
    session: &Session,
    params: CallToolRequestParams,
    cx: &ToolContext,
) -> Result<ServerResult> {
    let (heard, mut said) = mpsc::channel(MOST_REPORTS);
    let mut request = ClientRequest::from(CallToolRequest::new(params));
    request.extensions_mut().insert(Listener { run: cx.run_id(), heard });
    let (mut response, one_form) = (pin!(session.request(request)), Mutex::new(()));
    let mut forms = FuturesUnordered::new();
    loop {
        tokio::select! {
            // What was said before the answer is passed on before it.
            biased;
            Some(()) = forms.next() => {}
            Some(heard) = said.recv() => match heard {
                Heard::Progress(data) => cx.progress(data).await,
                Heard::Question(question, mut reply) => {
                    let one_form = &one_form;
                    forms.push(async move {
                        let fill_in = async {
                            let _turn = one_form.lock().await;
                            form::fill_in(&link.remote.name, &question, cx).await
                        };
                        tokio::select! {
                            () = reply.closed() => {}
                            answer = fill_in => drop(reply.send(answer)),
                        }
                    });
                }
            },
            response = &mut response => {
                while let Ok(Heard::Progress(data)) = said.try_recv() {
                    cx.progress(data).await;
                }
                return response;
            }
        }
    }
}
