//! Opening a socket to a server, with TLS if its URL asks for that.

use std::time::Duration;

use amphi_core::Result;
use amphi_core::platform::timeout;
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use tokio::io::{AsyncRead, AsyncWrite};
use tower_service::Service;

use super::chunks::broken;
use crate::error::misconfigured;

/// How long a connection is kept without a request.
pub(super) const LONGEST_IDLE: Duration = Duration::from_secs(90);
/// A silent socket is probed this often, so that a router does not forget it while a model thinks.
const PROBE: Duration = Duration::from_secs(15);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Protocol {
    Http1,
    #[cfg_attr(not(all(feature = "http2", feature = "rustls")), allow(dead_code))]
    Http2,
}

/// Models with equal ones share their connections.
#[derive(Clone, PartialEq)]
pub(crate) struct Server {
    origin: Uri,
    pub(super) host: HeaderValue,
    connect_timeout: Duration,
}

pub(super) fn require_tls(scheme: &str) -> Result<()> {
    if scheme == "https" && cfg!(not(feature = "rustls")) {
        return Err(misconfigured(
            "https needs the `rustls` feature, or a `.client(...)` with TLS",
        ));
    }
    Ok(())
}

impl Server {
    pub(super) fn new(uri: &Uri, connect_timeout: Duration) -> Result<Self> {
        let scheme = uri.scheme_str().unwrap_or_default();
        let host = uri.authority().map_or("", |authority| authority.as_str());
        require_tls(scheme)?;
        let invalid = || misconfigured("the base URL's host is not valid");
        let origin = format!("{scheme}://{host}").parse().map_err(|_| invalid())?;
        let server = Self { origin, host: host.parse().map_err(|_| invalid())?, connect_timeout };
        #[cfg(feature = "rustls")]
        if server.has_tls() {
            super::tls::load()?;
        }
        Ok(server)
    }

    pub(super) fn has_tls(&self) -> bool {
        self.origin.scheme_str() == Some("https")
    }

    /// Limits all that it takes to open a connection.
    pub(super) async fn in_time<T>(&self, opening: impl Future<Output = Result<T>>) -> Result<T> {
        let limit = self.connect_timeout;
        let late = || broken(format!("connecting timed out after {limit:?}"));
        timeout(limit, opening).await.ok_or_else(late)?
    }

    /// Offers the protocols up to `newest`, and says which one the server chose.
    #[cfg_attr(not(feature = "rustls"), allow(unused_variables))]
    pub(super) async fn connect(&self, newest: Protocol) -> Result<(Box<dyn Socket>, Protocol)> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // The connector shares this time out among the host's addresses.
        tcp.set_connect_timeout(Some(self.connect_timeout));
        tcp.set_keepalive(Some(PROBE));
        tcp.set_keepalive_interval(Some(PROBE));
        tcp.set_keepalive_retries(Some(3));
        #[cfg(any(target_os = "android", target_os = "linux"))]
        tcp.set_tcp_user_timeout(Some(PROBE * 2));
        let socket = tcp.call(self.origin.clone()).await.map_err(broken)?.into_inner();
        #[cfg(feature = "rustls")]
        if self.has_tls() {
            let host = self.origin.host().unwrap_or_default();
            let socket = super::tls::secure(socket, host, newest == Protocol::Http2).await?;
            let is_http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
            return Ok((
                Box::new(socket),
                if is_http2 { Protocol::Http2 } else { Protocol::Http1 },
            ));
        }
        Ok((Box::new(socket), Protocol::Http1))
    }
}
