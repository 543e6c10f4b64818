//! Using a server's tools, resources and prompts.

mod call;
mod connection;
mod exchange;
mod failure;
mod form;
mod library;
mod link;
mod listing;
mod names;
#[cfg(feature = "mcp-oauth")]
mod oauth;
mod pages;
mod remote;
mod schema;
mod session;
mod transport;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::{Result, Tool};
use amphi_toolbox::process::Environment;
pub use connection::Connection;
pub use library::{Document, PromptArgument, PromptInfo, ResourceInfo, Updates};
use link::Link;
pub(crate) use listing::Change;
use listing::Selection;
#[cfg(feature = "mcp-oauth")]
pub use oauth::OAuth;
use remote::Remote;
use transport::Route;
pub use transport::{OverHttp, OverStdio};

/// Sets up a connection to an MCP server, with [`stdio`](Self::stdio) or [`http`](Self::http).
#[derive(Clone, Debug)]
#[must_use = "a client does nothing until it connects"]
pub struct Client<T> {
    transport: T,
    selection: Selection,
    connect_timeout: Duration,
    /// What a file of servers calls it, and the values that were filled in there.
    entry: Option<(String, Environment)>,
}

impl Client<OverStdio> {
    /// A server that runs as a child process. It gets `PATH`, `HOME` and the like, but no other
    /// variables of this process.
    pub fn stdio(program: impl Into<PathBuf>) -> Self {
        Self::over(OverStdio { program: program.into(), ..OverStdio::default() })
    }

    /// Adds arguments for the program.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.transport.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for the program.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.transport.environment.set(name, value);
        self
    }

    /// Passes one of this process's variables on to the program.
    pub fn pass_env(mut self, name: impl Into<OsString>) -> Self {
        self.transport.environment.pass(name);
        self
    }

    /// The folder that the program starts in.
    pub fn current_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.transport.folder = Some(folder.into());
        self
    }

    /// Starts the server and lists its tools.
    ///
    /// # Errors
    /// If it does not start or answer, or a chosen tool is missing or unusable.
    pub async fn connect(self) -> Result<Connection> {
        self.connect_over(Route::Stdio).await
    }
}

impl Client<OverHttp> {
    /// A server that speaks streamable HTTP.
    pub fn http(url: impl Into<String>) -> Self {
        Self::over(OverHttp { url: url.into(), headers: Vec::new(), login: None })
    }

    /// Sends this bearer token with each request.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        self.header("authorization", format!("Bearer {}", token.as_ref().trim()))
    }

    /// Sends this header with each request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.transport.headers.push((name.into(), value.into()));
        self
    }

    /// Signs in with OAuth when the server asks for it.
    #[cfg(feature = "mcp-oauth")]
    pub fn oauth(mut self, settings: OAuth) -> Self {
        self.transport.login = Some(Arc::new(oauth::Account::new(&self.transport.url, settings)));
        self
    }

    /// Whether OAuth is safe for this address, and no other login was given.
    #[cfg(feature = "mcp-oauth")]
    pub(crate) fn can_sign_in(&self) -> bool {
        let mut names = self.transport.headers.iter().map(|(name, _)| name);
        oauth::is_private_channel(&self.transport.url)
            && !names.any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// Connects and lists the server's tools.
    ///
    /// # Errors
    /// If it refuses or does not answer, or a chosen tool is missing or unusable.
    pub async fn connect(self) -> Result<Connection> {
        self.connect_over(Route::Http).await
    }
}

impl<T> Client<T> {
    fn over(transport: T) -> Self {
        Self {
            transport,
            selection: Selection::default(),
            connect_timeout: Duration::from_secs(60),
            entry: None,
        }
    }

    /// Takes only the tools that the server calls by these names.
    pub fn only(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.only.get_or_insert_default().extend(names.into_iter().map(Into::into));
        self
    }

    /// Leaves out the tools that the server calls by these names.
    pub fn except(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.selection.except.extend(names.into_iter().map(Into::into));
        self
    }

    /// Puts this, such as `"github_"`, before each tool's name.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.selection.prefix = prefix.into();
        self
    }

    /// Believes the server when it says that a tool is read-only or idempotent. Such a tool may be
    /// repeated, and a read-only one needs no approval in a fallback.
    pub fn trusted(mut self) -> Self {
        self.selection.is_trusted = true;
        self
    }

    /// Changes each tool, as in `.map(|tool| tool.approval(true))`, those that the server adds
    /// later too.
    pub fn map(mut self, change: impl Fn(Tool) -> Tool + Send + Sync + 'static) -> Self {
        self.selection.changes.push(Change(Arc::new(change)));
        self
    }

    /// The longest that one call may take. The default is 60 seconds.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.selection.timeout = Some(limit);
        self
    }

    /// The longest that starting, or a page of a list, may take. The default is 60 seconds.
    pub fn connect_timeout(self, limit: Duration) -> Self {
        Self { connect_timeout: limit, ..self }
    }

    /// A name in `except` need not exist then, since such files outlive a server's tools.
    pub(crate) fn for_entry(mut self, name: &str, secrets: Environment) -> Self {
        self.selection.forgives_exceptions = true;
        Self { entry: Some((name.into(), secrets)), ..self }
    }

    async fn connect_over(self, route: fn(T) -> Route) -> Result<Connection> {
        let route = route(self.transport);
        let mut remote: Remote = route.describe();
        if let Some((name, secrets)) = self.entry {
            remote.rename(name, &secrets);
        }
        Connection::open(Link::new(route, remote, self.connect_timeout), self.selection).await
    }
}
