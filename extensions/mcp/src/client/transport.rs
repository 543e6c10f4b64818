//! The two ways to reach a server.

use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use amphi_core::text::is_this_machine;
use amphi_core::{Error, Result};
use amphi_toolbox::process::{Environment, Tree};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Url, redirect};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::FixedInterval;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;

use super::exchange::{Greeting, Handshake};
use super::remote::{Login, Remote};
use crate::misconfigured;

const MOST_RECONNECTS: usize = 3;

pub enum Route {
    Stdio(OverStdio),
    Http(OverHttp),
}

impl Route {
    pub fn describe(&self) -> Remote {
        match self {
            Self::Stdio(child) => {
                Remote::new(child.program.display().to_string(), child.environment.clone(), None)
            }
            Self::Http(server) => server.describe(),
        }
    }

    /// Its own error means that no handshake could be tried.
    pub async fn open(
        &self,
        remote: &Remote,
        greeting: Greeting,
    ) -> Result<(Handshake, Option<Tree>)> {
        match self {
            Self::Stdio(child) => child.open(remote, greeting).await,
            Self::Http(server) => Ok((server.open(greeting).await?, None)),
        }
    }
}

/// Marks a [`Client`](crate::Client) of a child process.
#[derive(Clone, Default)]
pub struct OverStdio {
    pub(super) program: PathBuf,
    pub(super) args: Vec<OsString>,
    pub(super) folder: Option<PathBuf>,
    pub(super) environment: Environment,
}

impl OverStdio {
    async fn open(&self, remote: &Remote, greeting: Greeting) -> Result<(Handshake, Option<Tree>)> {
        let mut command = self.environment.command(&self.program);
        command.args(&self.args);
        if let Some(folder) = &self.folder {
            if !folder.is_dir() {
                return Err(misconfigured(format!("there is no folder `{}`", folder.display())));
            }
            command.current_dir(folder);
        }
        let (tree, pipes) = Tree::spawn(command).map_err(|why| {
            misconfigured(format!("{} cannot start: {why}", remote.calls(&self.program)))
        })?;
        remote.listen_to(pipes.stderr);
        Ok((greeting.over((pipes.stdout, pipes.stdin)).await, Some(tree)))
    }
}

/// Marks a [`Client`](crate::Client) of a server on the network.
#[derive(Clone)]
pub struct OverHttp {
    pub(super) url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) login: Option<Arc<dyn Login>>,
}

impl OverHttp {
    fn describe(&self) -> Remote {
        let mut secrets = Environment::default();
        for (name, value) in &self.headers {
            secrets.set(name, value.strip_prefix("Bearer ").unwrap_or(value));
        }
        // Hosted servers put keys in the path and the query.
        let Ok(mut url) = Url::parse(&self.url) else {
            return Remote::new("?".into(), secrets, None);
        };
        let (path, password) = (url.path_segments().into_iter().flatten(), url.password());
        let values = url.query().unwrap_or_default().split(['&', '=']);
        for (number, part) in (1..).zip(path.chain(values).chain(password)) {
            secrets.set(format!("URL_PART_{number}"), part);
        }
        secrets.set("URL_AS_GIVEN", &self.url);
        _ = (url.set_username(""), url.set_password(None));
        secrets.set("URL", url.as_str());
        let port = url.port().map(|port| format!(":{port}")).unwrap_or_default();
        Remote::new(format!("{}{port}", url.host_str().unwrap_or("?")), secrets, self.login.clone())
    }

    async fn open(&self, greeting: Greeting) -> Result<Handshake> {
        let url = Url::parse(&self.url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| misconfigured("its address is not an http or https URL"))?;
        let header = |(name, value): &(String, String)| {
            let parsed = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            let (name, mut value) =
                parsed.ok_or_else(|| misconfigured(format!("the header `{name}` is not valid")))?;
            value.set_sensitive(true);
            Ok((name, value))
        };
        let headers = self.headers.iter().map(header).collect::<Result<_>>()?;

        // Headers must not follow a redirect to another host, and only these two keep a POST.
        let origin = url.origin();
        let redirects = redirect::Policy::custom(move |to| {
            let is_same = matches!(to.status().as_u16(), 307 | 308) && to.url().origin() == origin;
            if is_same && to.previous().len() < 10 { to.follow() } else { to.stop() }
        });
        // No idle connections, as in rmcp's own client: it leaves event streams half read.
        let mut http = reqwest::Client::builder().redirect(redirects).pool_max_idle_per_host(0);
        // Over HTTP/2, calls past the server's limit for one connection would wait for others.
        http = http.http1_only();
        if is_this_machine(url.host_str()) {
            http = http.no_proxy();
        }
        let http = http.default_headers(headers).build().map_err(Error::other)?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url.as_str());
        // Without a limit, a call to a server that has gone would last until its deadline.
        let mut retries = FixedInterval::default();
        retries.max_times = Some(MOST_RECONNECTS);
        config.retry_config = Arc::new(retries);
        match &self.login {
            Some(login) => login.open(http, config, greeting).await,
            None => {
                Ok(greeting.over(StreamableHttpClientTransport::with_client(http, config)).await)
            }
        }
    }
}

// Arguments, URLs and headers all carry keys.
impl fmt::Debug for OverStdio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OverStdio").field(&self.program).finish_non_exhaustive()
    }
}

impl fmt::Debug for OverHttp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OverHttp").field(&self.describe().name).finish_non_exhaustive()
    }
}
