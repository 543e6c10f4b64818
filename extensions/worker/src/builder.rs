//! A worker's agents and settings.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::journal::Start;
use amphi_core::platform::BoxFuture;
use amphi_core::{Agent, Definition, Result, RunHandle, RunId};
use amphi_store::Store;
use serde::de::DeserializeOwned;

use crate::backoff::Backoff;
use crate::lent::Lent;
use crate::report::Report;

/// Sets up an attempt, and gives its handle and its work.
pub type Launch<C> = dyn Fn(
        RunId,
        Start,
        Lent<C>,
    ) -> BoxFuture<'static, Result<(RunHandle, BoxFuture<'static, Result<()>>)>>
    + Send
    + Sync;

/// Takes runs from a store when they are due. See the [crate](crate)'s example.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker<S: Store> {
    pub(crate) store: S,
    pub(crate) agents: HashMap<String, Box<Launch<S::Claim>>>,
    /// A name that was given twice.
    pub(crate) repeated: Option<String>,
    pub(crate) concurrency: usize,
    pub(crate) backoff: Backoff,
    pub(crate) grace: Duration,
    pub(crate) report: Box<dyn Fn(&Report) + Send + Sync>,
}

impl<S: Store> Worker<S> {
    /// A worker with no agents yet.
    pub fn new(store: S) -> Self {
        Self {
            store,
            agents: HashMap::new(),
            repeated: None,
            concurrency: 100,
            backoff: Backoff { retries: 14, first_delay: Duration::from_secs(1) },
            grace: Duration::from_secs(25),
            report: Box::new(|report| {
                eprintln!("amphi: {}", amphi_core::text::printable(&report.to_string()))
            }),
        }
    }

    /// Takes the runs that have this agent's [name](Agent::journal_name). It leaves all others alone.
    pub fn agent<A: Definition<Input: DeserializeOwned>>(self, agent: Agent<A>) -> Self {
        self.agent_with(agent, |agent, id, _| async move { Ok(agent.resume(id)) })
    }

    /// Like [`agent`](Self::agent), with `prepare` to set each attempt up from the run's tenant and
    /// context. It gives `agent.resume(id)`, with any data or listeners. After an error of its own,
    /// the run is tried again later.
    pub fn agent_with<A, F>(
        mut self,
        agent: Agent<A>,
        prepare: impl Fn(Agent<A>, RunId, Start) -> F + Send + Sync + 'static,
    ) -> Self
    where
        A: Definition,
        F: Future<Output = Result<amphi_core::Run<A>>> + Send + 'static,
    {
        let (name, prepare) = (agent.journal_name().to_owned(), Arc::new(prepare));
        let launch = move |id, start, journal| -> BoxFuture<'static, _> {
            let (agent, prepare) = (agent.clone(), prepare.clone());
            Box::pin(async move {
                let run = prepare(agent, id, start).await?.journal(journal).with_id(id);
                let handle = run.handle();
                Ok((handle, Box::pin(async { run.await.map(drop) }) as BoxFuture<'static, _>))
            })
        };
        if self.agents.insert(name.clone(), Box::new(launch)).is_some() {
            self.repeated = Some(name);
        }
        self
    }

    /// The most runs at once. The default is 100. A run that waits does not count.
    pub fn concurrency(self, runs: usize) -> Self {
        Self { concurrency: runs, ..self }
    }

    /// How often in a row a run that fails and gets no further is tried again, before it is parked.
    /// The wait doubles from `first_delay` up to five minutes. The default, 14 times from one
    /// second, rides out about half an hour.
    pub fn retries(self, retries: u32, first_delay: Duration) -> Self {
        Self { backoff: Backoff { retries, first_delay }, ..self }
    }

    /// How long the calls under way may take at shutdown, before they are dropped. The default is 25 seconds.
    pub fn grace(self, grace: Duration) -> Self {
        Self { grace, ..self }
    }

    /// Who hears of failures. By default each is a line on standard error.
    pub fn on_report(self, report: impl Fn(&Report) + Send + Sync + 'static) -> Self {
        Self { report: Box::new(report), ..self }
    }
}
