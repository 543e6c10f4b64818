//! The builder of a server.

use std::net::SocketAddr;
use std::sync::Arc;

use amphi_core::text::printable;
use amphi_core::{Agent, ApprovalRequest, Definition, Error, ErrorKind, Event, Result, Run};
use amphi_store::{MemoryJournal, Store};
use axum::Router;
use axum::http::request::Parts;
use axum::serve::ListenerExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::net::{TcpListener, ToSocketAddrs};

use crate::caller::Caller;
use crate::limits::Limits;
use crate::run::{Launcher, Prepare, erase};
use crate::service::Service;
use crate::shared::{Settings, Shared};

const HIDDEN_STORE: &str = "the agent has a journal or sessions, which the server would replace with \
    memory: give the store to `Server::store`";

/// An agent behind HTTP. See the [crate](crate)'s example.
#[must_use = "a server does nothing until it listens or is started"]
pub struct Server<A: Definition = amphi_core::body::Plain, S: Store = MemoryJournal> {
    agent: Agent<A>,
    store: S,
    /// Whether the default store would replace one of the agent's, and so lose what should be kept.
    hides_store: bool,
    prepare: Prepare<A>,
    settings: Settings,
}

impl<A: Definition<Input: DeserializeOwned>> Server<A> {
    /// Serves `agent` to those whom `authenticate` knows. `None` is a 401, an error of kind
    /// [`Denied`](ErrorKind::Denied) a 403 with its message, and any other a 500.
    pub fn new<F>(
        agent: Agent<A>,
        authenticate: impl Fn(Parts) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<Caller>>> + Send + 'static,
    {
        let settings = Settings {
            authenticate: Box::new(move |request| Box::pin(authenticate(request))),
            is_local: false,
            origins: Vec::new(),
            limits: Limits::default(),
            takes_client_tools: false,
            may_approve: None,
            shows_call: Box::new(|_| true),
            shows_reasoning: true,
            forward: Box::new(|_| None),
            describe: Box::new(|_| None),
            report: Box::new(|error| eprintln!("amphi: {}", printable(error.message()))),
        };
        Self {
            hides_store: agent.has_store(),
            agent,
            store: MemoryJournal::new(),
            prepare: erase(async |run, _| Ok(run)),
            settings,
        }
    }

    /// Serves `agent` with no sign-in, to [this machine](Caller::local) only. Never put it behind a
    /// proxy or a tunnel.
    pub fn local(agent: Agent<A>) -> Self {
        let server = Self::new(agent, async |request| Caller::local(&request).map(Some));
        server.set(|settings| settings.is_local = true)
    }
}

impl<A: Definition<Input: DeserializeOwned>, S: Store> Server<A, S> {
    fn set(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    /// Where runs, sessions and conversations are kept. It takes the place of the agent's own journal
    /// and session store. The default is a [`MemoryJournal`], which ends with the process.
    pub fn store<T: Store>(self, store: T) -> Server<A, T> {
        Server {
            agent: self.agent,
            store,
            hides_store: false,
            prepare: self.prepare,
            settings: self.settings,
        }
    }

    /// Sets up each run for its caller: its model, tools, data or type of answer. It is called when a
    /// message is accepted and again for each attempt, in any process.
    pub fn prepare<B, F>(
        self,
        prepare: impl Fn(Run<A>, Caller) -> F + Send + Sync + 'static,
    ) -> Self
    where
        B: Definition<Input: DeserializeOwned>,
        F: Future<Output = Result<Run<B>>> + Send + 'static,
    {
        Self { prepare: erase(prepare), ..self }
    }

    /// Changes the [`Limits`], as in `.limits(|limits| limits.streams = 100)`.
    pub fn limits(self, change: impl FnOnce(&mut Limits)) -> Self {
        self.set(|settings| change(&mut settings.limits))
    }

    /// Lets pages of another origin, such as `https://app.example.com`, call it with their cookies.
    pub fn allow_origin(self, origin: impl Into<String>) -> Self {
        self.set(|settings| settings.origins.push(origin.into().trim_end_matches('/').into()))
    }

    /// Offers the model the tools that an AG-UI client declares. Their descriptions are then the
    /// client's words, and no guardrail sees them.
    pub fn allow_client_tools(self) -> Self {
        self.set(|settings| settings.takes_client_tools = true)
    }

    /// Which approvals are the caller's to give. The others wait in the store. The default is all but
    /// those of an agent that stands in for a workflow's failed step, or has taken it over.
    pub fn may_approve(
        self,
        may: impl Fn(&Caller, &ApprovalRequest) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| settings.may_approve = Some(Box::new(may)))
    }

    /// Which tools' calls and results clients see, by name. The default is all.
    pub fn show_calls(self, shows: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.set(|settings| settings.shows_call = Box::new(shows))
    }

    /// Keeps the model's reasoning on the server.
    pub fn hide_reasoning(self) -> Self {
        self.set(|settings| settings.shows_reasoning = false)
    }

    /// Lets out more. `forward` sees every new event, those of nested agents too, and what it gives
    /// is streamed as data named `event`.
    pub fn forward(
        self,
        forward: impl Fn(&Event) -> Option<Value> + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| settings.forward = Box::new(forward))
    }

    /// What clients are told of a tool's or a run's error, in place of a fixed sentence.
    pub fn describe_errors(
        self,
        describe: impl Fn(&Error) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        self.set(|settings| settings.describe = Box::new(describe))
    }

    /// Who hears of failed runs and of the store's failures. By default each is a line on standard error.
    pub fn on_error(self, report: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.set(|settings| settings.report = Box::new(report))
    }

    /// Begins to take up the runs that are due in the store, for as long as the service or a router
    /// of it lasts.
    ///
    /// # Panics
    /// Outside a Tokio runtime, or if the agent has a store and the server was given none.
    pub fn start(self) -> Service<S> {
        assert!(!self.hides_store, "{HIDDEN_STORE}");
        let Self { agent, store, prepare, settings, .. } = self;
        let (feeds, quotas, watching, stopping) = Default::default();
        Service::start(Arc::new(Shared {
            agent: agent.journal_name().to_owned(),
            launcher: Launcher::new(agent, store.clone(), prepare),
            store,
            settings,
            feeds,
            quotas,
            watching,
            stopping,
        }))
    }

    /// [Starts](Self::start) it, and gives its routes, to merge or nest in an application's.
    pub fn router(self) -> Router {
        self.start().router()
    }

    /// Serves at `address` until the future is dropped.
    ///
    /// # Errors
    /// If the address cannot be bound, or the server is [`local`](Self::local) and it is not loopback.
    pub async fn listen(self, address: impl ToSocketAddrs) -> Result<()> {
        if self.hides_store {
            return Err(Error::new(ErrorKind::Config, HIDDEN_STORE));
        }
        let addresses: Vec<_> = tokio::net::lookup_host(address).await?.collect();
        if let Some(open) =
            addresses.iter().find(|it| self.settings.is_local && !it.ip().is_loopback())
        {
            let why =
                format!("{open} is not loopback, so say who each caller is with `Server::new`");
            return Err(Error::new(ErrorKind::Config, why));
        }
        let listener =
            TcpListener::bind(&*addresses).await?.tap_io(|peer| _ = peer.set_nodelay(true));
        let routes = self.router().into_make_service_with_connect_info::<SocketAddr>();
        Ok(axum::serve(listener, routes).await?)
    }
}
