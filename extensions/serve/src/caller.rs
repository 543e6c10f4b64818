//! Who a request is from.

use std::net::SocketAddr;

use amphi_core::text::is_this_machine;
use amphi_core::{Error, ErrorKind, Result};
use axum::extract::ConnectInfo;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Version, header};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const PROXY_HEADERS: [&str; 6] =
    ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip"];

/// Who a request is from. Conversations belong to the pair of its tenant and its id. It is the
/// run's context, so tools and guardrails read it with `cx.context::<Caller>()`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// The user, within the tenant.
    pub id: String,
    /// The user's organisation. It is also the run's [tenant](amphi_core::Run::tenant).
    pub tenant: Option<String>,
    /// Whatever else the application knows. It is stored with each run, so it must hold no secret.
    pub data: Value,
}

impl Caller {
    /// The user of this id.
    pub fn new(id: impl Into<String>) -> Self {
        Self { id: id.into(), tenant: None, data: Value::Null }
    }

    /// The same user id, of this tenant.
    pub fn of_tenant(self, tenant: impl Into<String>) -> Self {
        Self { tenant: Some(tenant.into()), ..self }
    }

    /// With the application's own [data](Self::data).
    pub fn with_data(self, data: impl Into<Value>) -> Self {
        Self { data: data.into(), ..self }
    }

    /// The one user `local`, for a request straight from this machine.
    ///
    /// # Errors
    /// [`ErrorKind::Denied`] if it comes from elsewhere, shows signs of a proxy, or names another
    /// host, as a page does that has pointed its own name at this machine.
    pub fn local(request: &Parts) -> Result<Self> {
        let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
        let host = request.headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let host = host.and_then(|host| host.parse::<Authority>().ok());
        // nginx by default adds no header and rewrites the host, but speaks HTTP/1.0.
        let is_proxied = request.version < Version::HTTP_11
            || PROXY_HEADERS.iter().any(|name| request.headers.contains_key(*name));
        let why = match peer {
            None => "the peer is unknown, since the router is served without `ConnectInfo`",
            Some(peer) if !peer.ip().to_canonical().is_loopback() => "it is from another machine",
            _ if is_proxied => "it came through a proxy",
            _ if !is_this_machine(
                host.as_ref().or(request.uri.authority()).map(Authority::host),
            ) =>
            {
                "it names another host"
            }
            _ => return Ok(Self::new("local")),
        };
        let why = format!("this request needs a signed-in caller: {why}");
        Err(Error::new(ErrorKind::Denied, why))
    }
}
