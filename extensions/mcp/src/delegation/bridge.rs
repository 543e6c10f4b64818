//! The server through which a delegate calls the agent's tools.

use std::pin::pin;
use std::sync::Arc;

use amphi_core::{Error, ErrorKind, Job, Result, Tool, ToolCall, ToolOutput};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};

use crate::server::Dispatch;
use crate::{Http, Listening, Server};

/// A typed answer comes as a call, so that one of the wrong shape goes back to the delegate's model.
const SUBMIT: &str = "submit_answer";

const NO_IMAGES: &str = "Any images in the messages and results above were left out. If the task \
    depends on one, do not guess: say that you cannot see it, and submit no answer. ";

type Request = (ToolCall, oneshot::Sender<Result<ToolOutput>>);

pub struct Bridge {
    job: Job,
    requests: mpsc::Receiver<Request>,
    pub server: Listening,
    pub tools: Vec<String>,
    /// The last valid answer that was submitted.
    pub submitted: Option<String>,
}

impl Bridge {
    pub async fn open(job: &Job) -> Result<Self> {
        let mut tools = job.tools().clone();
        if let Some(format) = job.output() {
            let about = "Submit your final answer to the task.";
            // Only listed: `serve_during` answers its calls.
            tools =
                tools.with(Tool::new(SUBMIT, about, format.schema().clone(), async |_, _| Ok(()))?);
        }
        let (sender, requests) = mpsc::channel(1);
        let dispatch: Arc<Dispatch> = Arc::new(move |call, _| {
            let sender = sender.clone();
            async move {
                let (reply, result) = oneshot::channel();
                _ = sender.send((call, reply)).await;
                let ended = || Error::new(ErrorKind::Cancelled, "the delegation has ended");
                result.await.unwrap_or_else(|_| Err(ended()))
            }
            .boxed()
        });
        let names = tools.names().into_iter().map(String::from).collect();
        // The tools' guidance is in the prompt already.
        let server =
            Server::dispatching(tools, dispatch).instructions("").http(Http::default()).await?;
        Ok(Self { job: job.clone(), requests, server, tools: names, submitted: None })
    }

    pub fn prompt(&self) -> String {
        let ending = match self.job.output() {
            Some(_) => {
                format!("When you are done, give your answer by calling the tool `{SUBMIT}`.")
            }
            None => "Your last message is taken as the answer.".into(),
        };
        // Some programs show their model a server's tools only once it looks for them.
        let tools = match self.tools.join(", ") {
            names if names.is_empty() => names,
            names => format!("The MCP server `amphi` has these tools for you: {names}. "),
        };
        let (task, images) =
            (self.job.prompt(), if self.job.has_images() { NO_IMAGES } else { "" });
        format!("{task}\n\n{images}{tools}Nobody can reply to questions. {ending}\n")
    }

    /// Runs calls until `program` ends. They run in this future and not in the server's tasks, so
    /// that none outlives the delegation.
    pub async fn serve_during<T>(&mut self, program: impl Future<Output = T>) -> T {
        let (job, mut program, mut calls) = (&self.job, pin!(program), FuturesUnordered::new());
        loop {
            let (call, mut reply) = tokio::select! {
                ended = &mut program => return ended,
                Some(()) = calls.next() => continue,
                Some(request) = self.requests.recv() => request,
            };
            match job.output().filter(|_| call.name == SUBMIT) {
                Some(format) => {
                    let checked = format.parse(&call.arguments);
                    if checked.is_ok() {
                        self.submitted = Some(call.arguments);
                    }
                    _ = reply.send(checked.map(|_| "Accepted. You are done.".into()));
                }
                None => calls.push(async move {
                    tokio::select! {
                        () = reply.closed() => {}
                        result = job.call(call) => drop(reply.send(result)),
                    }
                }),
            }
        }
    }
}
