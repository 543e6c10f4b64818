//! Offering tools, resources and prompts to clients.

mod caller;
mod catalogue;
mod handler;
mod http;
mod prompt;
mod resource;
mod running;
mod shelf;

use std::fmt;
use std::sync::Arc;

use amphi_core::{
    Agent, Definition, Deltas, Error, ErrorKind, Event, IntoTools, Provider, Request, Response,
    Result, ToolSet,
};
pub(crate) use caller::Dispatch;
pub use caller::form;
use catalogue::{Catalogue, Offer};
use futures_util::FutureExt;
use handler::Handler;
pub use http::{Http, Listening};
pub use prompt::Prompt;
pub use resource::{Arguments, Changes, Resource};
use rmcp::ServiceExt;

use crate::misconfigured;

/// An MCP server. Each call is a run of one step, so it is validated and passes the agent's hooks,
/// guards and approver. Where the agent has nobody to ask, the client's user is asked.
#[derive(Clone)]
#[must_use = "a server does nothing until it is served over `stdio` or `http`"]
pub struct Server(Offer);

impl Server {
    /// Serves these tools. To let clients run a whole agent, give it `agent.into_tool(...)`.
    pub fn new(tools: impl IntoTools) -> Self {
        Self::for_agent(Agent::new(NoModel).tools(tools))
    }

    /// Serves an agent's tools, under its hooks, guards, approver and listeners.
    pub fn for_agent<A: Definition>(agent: Agent<A>) -> Self {
        let tools = agent.tool_set().clone();
        let dispatch: Arc<Dispatch> = Arc::new(move |call, caller| {
            let mut run = agent.call(call).data(caller.files_read.clone());
            if let Some(user) = caller.user.clone() {
                run = run.or_ask(user.clone(), move |prompt| user.clone().answer(prompt));
            }
            async move {
                if !caller.wants_progress {
                    return Ok(run.await?.output);
                }
                let mut events = run.stream();
                while let Some(event) = events.next().await {
                    if let Event::ToolProgress { data, .. } = event {
                        caller.report(data).await;
                    }
                }
                Ok(events.await?.output)
            }
            .boxed()
        });
        Self(Offer { keeps_files_read: true, may_ask: true, ..Offer::new(tools, dispatch) })
    }

    pub(crate) fn dispatching(tools: ToolSet, dispatch: Arc<Dispatch>) -> Self {
        Self(Offer::new(tools, dispatch))
    }

    /// The name that clients show. The default is `amphi`.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self(Offer { name: name.into(), ..self.0 })
    }

    /// Advice for the client's model. The default is the tools' snippets and guidelines.
    pub fn instructions(self, text: impl Into<String>) -> Self {
        Self(Offer { instructions: Some(text.into()), ..self.0 })
    }

    /// Offers a resource, or a family of them.
    pub fn resource(mut self, resource: Resource) -> Self {
        self.0.resources.push(resource);
        self
    }

    /// Offers a prompt.
    pub fn prompt(mut self, prompt: Prompt) -> Self {
        self.0.prompts.push(prompt);
        self
    }

    /// A handle that tells subscribed clients when a resource has changed.
    pub fn changes(&self) -> Changes {
        self.0.changes.clone()
    }

    /// Never asks a client's user, for a server whose clients must not approve their own calls.
    pub fn without_elicitation(self) -> Self {
        Self(Offer { may_ask: false, ..self.0 })
    }

    /// Serves one client on standard input and output, until it leaves. Nothing else may print to
    /// standard output meanwhile.
    ///
    /// # Errors
    /// If two tools, resources or prompts share a name, or the handshake fails.
    pub async fn stdio(self) -> Result<()> {
        let handler = Handler::new(Catalogue::new(self.0)?, true);
        let _stop = handler.stop_on_drop();
        let failed = |error| Error::other(error).with_kind(ErrorKind::Transport);
        let running = handler.serve(rmcp::transport::io::stdio_pipes()).await.map_err(failed)?;
        running.waiting().await.map(drop).map_err(Error::other)
    }

    /// Listens for streamable HTTP at `/mcp`, until the result is dropped.
    ///
    /// # Errors
    /// If two tools, resources or prompts share a name, the token is unusable or the address cannot be bound.
    pub async fn http(self, settings: Http) -> Result<Listening> {
        settings.listen(Catalogue::new(self.0)?).await
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Server").field(&self.0.name).field(&self.0.tools).finish()
    }
}

/// For an agent that only ever makes direct calls.
struct NoModel;

impl Provider for NoModel {
    fn name(&self) -> &str {
        "none"
    }

    async fn respond(&self, _: &Request, _: &mut Deltas<'_>) -> Result<Response> {
        Err(misconfigured("a server of plain tools has no model"))
    }
}
