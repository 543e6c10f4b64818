//! Serves an agent from stateless workers, with [Restate](https://restate.dev) as its journal.
//!
//! ```no_run
//! # async fn example(agent: amphi_core::Agent) -> amphi_core::Result<()> {
//! amphi_restate::Service::new("Support", agent).serve("127.0.0.1:9080").await
//! # }
//! ```

mod attempt;
mod dispatch;
mod driver;
mod session;
mod signals;
mod status;
mod workflow;

use std::sync::Arc;
use std::time::Duration;

use amphi_core::{Agent, Definition, Error, ErrorKind, Result, Run};
pub use restate_sdk as sdk;
use restate_sdk::endpoint::{Builder, Endpoint, HandlerOptions, ServiceOptions};
use restate_sdk::http_server::HttpServer;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::net::{TcpListener, ToSocketAddrs};

use crate::attempt::Launch;
use crate::session::Sessions;
pub use crate::status::{Phase, Status};
use crate::workflow::Runs;

/// An agent as two Restate services: the workflow `NAME`, keyed by run, and the virtual object
/// `NAMESession`, keyed by session.
#[must_use]
pub struct Service<A: Definition> {
    name: String,
    agent: Agent<A>,
    prepare: Box<dyn Fn(Run<A>) -> Run<A> + Send + Sync>,
    heartbeat: Duration,
    retention: Duration,
}

impl<A> Service<A>
where
    A: Definition<Argument: DeserializeOwned + Into<A::Input>, Output: Serialize>,
{
    /// Restate takes the place of any journal or session store that the agent has.
    pub fn new(name: impl Into<String>, agent: Agent<A>) -> Self {
        let (heartbeat, retention) = (Duration::from_secs(10), Duration::from_secs(7 * 24 * 3600));
        Self { name: name.into(), agent, prepare: Box::new(|run| run), heartbeat, retention }
    }

    /// Sets up each attempt at a run, as with [`Run::data`] or [`Run::on_event`].
    pub fn prepare(self, prepare: impl Fn(Run<A>) -> Run<A> + Send + Sync + 'static) -> Self {
        Self { prepare: Box::new(prepare), ..self }
    }

    /// How often a long call tells Restate that it is alive. The default is 10 seconds. A worker
    /// that misses six in a row is asked to stop, and after six more loses the run.
    pub fn heartbeat(self, every: Duration) -> Self {
        Self { heartbeat: every, ..self }
    }

    /// How long a finished run's result is kept, and its key stays used. The default is 7 days.
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// Adds both services to an endpoint, which may have others, and an identity key.
    pub fn bind(self, endpoint: Builder) -> Result<Builder> {
        let Self { name, agent, prepare, heartbeat, retention } = self;
        if !(Duration::from_millis(1)..=Duration::from_secs(3600)).contains(&heartbeat) {
            let why = "the heartbeat must be from a millisecond to an hour";
            return Err(Error::new(ErrorKind::Config, why));
        }
        let launch = move |Launch { id, input, journal, session, is_cancelled }| {
            let input: A::Argument = serde_json::from_value(input).map_err(|why| {
                Error::new(ErrorKind::Config, format!("the input does not fit the agent: {why}"))
            })?;
            let run = match session {
                Some((session, store)) => agent.clone().sessions(store).run(input).session(session),
                None => agent.run(input),
            };
            let run = prepare(run).journal(journal).with_id(id);
            if is_cancelled {
                run.handle().cancel("cancelled");
            }
            Ok(tokio::spawn(async { Ok(serde_json::to_value(run.await?.output)?) }))
        };
        let timeouts =
            ServiceOptions::new().inactivity_timeout(heartbeat * 6).abort_timeout(heartbeat * 6);
        let options = (timeouts.clone())
            .handler("run", HandlerOptions::new().workflow_retention(retention))
            .handler("session", HandlerOptions::new().ingress_private(true));
        let runs = dispatch::define(&name, Runs { launch: Arc::new(launch), heartbeat })?;
        let sessions = dispatch::define(&format!("{name}Session"), Sessions { workflow: name })?;
        Ok(endpoint.bind(runs.options(options)).bind(sessions.options(timeouts)))
    }

    /// Serves this agent alone, until the future is dropped. Only the Restate server should be able
    /// to reach the address.
    pub async fn serve(self, address: impl ToSocketAddrs) -> Result<()> {
        let server = HttpServer::new(self.bind(Endpoint::builder())?.build());
        let listener = TcpListener::bind(address).await?;
        server.serve_with_cancel(listener, std::future::pending::<()>()).await;
        Ok(())
    }
}
