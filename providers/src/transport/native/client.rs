//! Choosing how a model's requests are sent.

use std::time::Duration;

use amphi_core::Result;
use amphi_core::text::is_this_machine;
use http::header::{AUTHORIZATION, HeaderMap};
use http::{Response, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use url::Url;

use super::chunks::Chunks;
use super::connect::Server;
use super::pool::Pool;
use super::with_reqwest;
use crate::encode::Body;
use crate::error::misconfigured;

pub(crate) fn own_header(_vendor: &str) -> Option<(&'static str, &'static str)> {
    Some(("user-agent", concat!("amphi/", env!("CARGO_PKG_VERSION"))))
}

/// Posts to one URL, and follows no redirect.
pub(crate) enum Client {
    Direct(Server, Uri),
    Reqwest(reqwest::Client, Url),
}

pub(crate) fn client(
    url: &Url,
    connect_timeout: Duration,
    proxy: Option<String>,
) -> Result<Client> {
    let uri = Uri::try_from(url.as_str())
        .map_err(|why| misconfigured(format!("the base URL is not valid: {why}")))?;
    // The system's proxy could not reach a server on this machine.
    let is_local = url.scheme() == "http" && is_this_machine(url.host_str());
    if proxy.is_some() || (!is_local && Matcher::from_system().intercept(&uri).is_some()) {
        return Ok(Client::Reqwest(
            with_reqwest::client(url, connect_timeout, proxy)?,
            url.clone(),
        ));
    }
    Ok(Client::Direct(Server::new(&uri, connect_timeout)?, uri))
}

/// A user's own client. On a redirect to another origin, reqwest takes out `Authorization` and no
/// other key.
pub(crate) fn checked(
    client: reqwest::Client,
    url: &Url,
    headers: &HeaderMap,
    has_auth: bool,
) -> Result<Client> {
    let secret =
        headers.iter().find(|(name, value)| value.is_sensitive() && *name != AUTHORIZATION);
    match secret.map(|(name, _)| name.as_str()).or(has_auth.then_some("its credentials")) {
        Some(name) if with_reqwest::follows_redirects(&client) => Err(misconfigured(format!(
            "this client follows redirects, and would pass `{name}` on to another server: build \
             it with `.redirect(reqwest::redirect::Policy::none())`"
        ))),
        _ => Ok(Client::Reqwest(client, url.clone())),
    }
}

impl Client {
    pub async fn post(&self, headers: &HeaderMap, body: Body) -> Result<Response<Chunks>> {
        match self {
            Self::Direct(server, uri) => Pool::of(server).post(uri, headers, body).await,
            Self::Reqwest(client, url) => with_reqwest::post(client, url, headers, body).await,
        }
    }
}
