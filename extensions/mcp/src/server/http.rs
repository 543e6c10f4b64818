//! Serving over streamable HTTP.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use amphi_core::{Error, Result};
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::DropGuard;

use super::catalogue::Catalogue;
use super::handler::Handler;
use crate::misconfigured;

const MOST_REQUEST_BYTES: usize = 16 << 20;

/// Where and for whom [`Server::http`](crate::Server::http) listens. The default is a free port
/// on loopback, with a random token, and no web page of another origin.
#[derive(Clone)]
#[must_use]
pub struct Http {
    address: SocketAddr,
    token: Option<String>,
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Default for Http {
    fn default() -> Self {
        let token = Some(uuid::Uuid::new_v4().simple().to_string());
        let hosts = ["localhost", "127.0.0.1", "[::1]"].map(String::from).into();
        Self { address: (Ipv4Addr::LOCALHOST, 0).into(), token, hosts, origins: Vec::new() }
    }
}

impl Http {
    /// The defaults, on this port.
    pub fn port(port: u16) -> Self {
        let mut settings = Self::default();
        settings.address.set_port(port);
        settings
    }

    /// Listens on this address in place of loopback. There is no TLS, so put a proxy in front, and
    /// name the host that clients use with [`allow_host`](Self::allow_host).
    pub fn bind(mut self, address: impl Into<IpAddr>) -> Self {
        self.address.set_ip(address.into());
        self
    }

    /// The bearer token that clients must send, in place of a random one.
    pub fn token(self, token: impl AsRef<str>) -> Self {
        Self { token: Some(token.as_ref().trim().to_owned()), ..self }
    }

    /// Lets in every program that can reach the port.
    pub fn without_token(self) -> Self {
        Self { token: None, ..self }
    }

    /// Accepts this `Host`, such as `tools.example.com`, beside loopback's names.
    pub fn allow_host(mut self, host: impl Into<String>) -> Self {
        self.hosts.push(host.into());
        self
    }

    /// Accepts this `Origin`, such as `https://app.example.com:443`, beside the server's own.
    pub fn allow_origin(mut self, origin: impl Into<String>) -> Self {
        self.origins.push(origin.into());
        self
    }

    pub(super) async fn listen(self, catalogue: Arc<Catalogue>) -> Result<Listening> {
        let Self { address, token, mut hosts, mut origins } = self;
        let is_usable =
            |token: &str| !token.is_empty() && token.bytes().all(|c| c.is_ascii_graphic());
        if !token.as_deref().is_none_or(is_usable) {
            return Err(misconfigured("the token must be ASCII, without spaces and not empty"));
        }
        let unbound =
            |why| misconfigured(format!("the MCP server cannot listen on {address}: {why}"));
        let listener = TcpListener::bind(address).await.map_err(unbound)?;
        let address = listener.local_addr()?;
        hosts.push(address.to_string());
        origins
            .extend([format!("http://{address}"), format!("http://localhost:{}", address.port())]);

        let stop = catalogue.stop.clone();
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(hosts)
            .with_allowed_origins(origins)
            .with_max_request_body_bytes(MOST_REQUEST_BYTES)
            .with_cancellation_token(stop.clone());
        let sessions = Arc::new(LocalSessionManager::default());
        let service = StreamableHttpService::new(
            move || Ok(Handler::new(catalogue.clone(), false)),
            sessions,
            config,
        );
        let wanted = token.clone();
        let answer = async move |request: Request| {
            if wanted.is_some_and(|token| !bears(request.headers(), &token)) {
                let challenge = [(WWW_AUTHENTICATE, "Bearer")];
                return (StatusCode::UNAUTHORIZED, challenge, "a bearer token is needed")
                    .into_response();
            }
            service.handle(request).await.into_response()
        };
        let routes = axum::Router::new().route("/mcp", axum::routing::any(answer));
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        let serve =
            axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
        let task = tokio::spawn(serve.into_future());
        Ok(Listening {
            url: format!("http://{address}/mcp"),
            token,
            task,
            _stop: stop.drop_guard(),
        })
    }
}

fn bears(headers: &HeaderMap, token: &str) -> bool {
    let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer")
            && given.trim().as_bytes().ct_eq(token.as_bytes()).into()
    })
}

/// A server that is listening. Dropping it stops the server and cancels the calls under way.
#[must_use = "the server stops when this is dropped"]
pub struct Listening {
    url: String,
    token: Option<String>,
    task: JoinHandle<std::io::Result<()>>,
    _stop: DropGuard,
}

impl Listening {
    /// The address for clients, such as `http://127.0.0.1:8080/mcp`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The bearer token that clients must send, unless there is none.
    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    /// Serves until this future is dropped.
    ///
    /// # Errors
    /// If the server's task fails.
    pub async fn wait(mut self) -> Result<()> {
        Ok((&mut self.task).await.map_err(Error::other)??)
    }
}

impl fmt::Debug for Http {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Http").field(&self.address).finish_non_exhaustive()
    }
}

impl fmt::Debug for Listening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Listening").field(&self.url).finish_non_exhaustive()
    }
}
