//! What needs reqwest's native client: sockets, proxies and a body in pieces.

use std::cell::RefCell;
#[cfg(feature = "http2")]
use std::sync::Arc;
use std::time::Duration;

use amphi_core::text::is_this_machine;
use amphi_core::{Error, ErrorKind, Result};
use http::header::{AUTHORIZATION, HeaderMap};
use reqwest::redirect::Policy;
pub(crate) use reqwest::{Error as Broken, Response};
use url::{Origin, Url};

pub(super) use super::chunks::Chunks;
use super::connections::Settings;
#[cfg(feature = "http2")]
use super::pool::Pool;
use super::upload::request;
use crate::encode::Body;
use crate::error::misconfigured;

pub(crate) fn own_header(_vendor: &str) -> Option<(&'static str, &'static str)> {
    Some(("user-agent", concat!("amphi/", env!("CARGO_PKG_VERSION"))))
}

#[derive(Clone)]
pub(crate) enum Client {
    Single(reqwest::Client),
    #[cfg(feature = "http2")]
    Pool(Arc<Pool>),
}

/// A client that follows no redirect. Loading the trust store is slow, so models share clients;
/// but only on one thread, because a pooled connection dies with the runtime that opened it.
pub(crate) fn client(
    url: &Url,
    connect_timeout: Duration,
    proxy: Option<String>,
) -> Result<Client> {
    /// A pool serves one origin, and a single client all.
    type Key = (Settings, Option<Origin>);
    const MOST_KEPT: usize = 16;
    thread_local!(static KEPT: RefCell<Vec<(Key, Client)>> = RefCell::default());

    let is_pooled = cfg!(feature = "http2") && url.scheme() == "https";
    let key = (settings(url, connect_timeout, proxy)?, is_pooled.then(|| url.origin()));
    KEPT.with_borrow_mut(|kept| {
        if let Some((_, client)) = kept.iter().find(|(known, _)| *known == key) {
            return Ok(client.clone());
        }
        let client = match &key {
            #[cfg(feature = "http2")]
            (settings, Some(_)) => Pool::new(settings.clone()).map(Arc::new).map(Client::Pool),
            (settings, _) => settings.http1().map(Client::Single),
        };
        let client = client.map_err(unusable)?;
        kept.truncate(MOST_KEPT - 1);
        kept.insert(0, (key, client.clone()));
        Ok(client)
    })
}

/// A client of its own, for a download.
#[cfg(feature = "local")]
pub(crate) fn downloader(
    url: &Url,
    connect_timeout: Duration,
    proxy: Option<String>,
) -> Result<reqwest::Client> {
    settings(url, connect_timeout, proxy)?.http1().map_err(unusable)
}

fn settings(url: &Url, connect_timeout: Duration, proxy: Option<String>) -> Result<Settings> {
    if url.scheme() == "https" && cfg!(not(feature = "rustls")) {
        return Err(misconfigured(
            "https needs the `rustls` feature, or a `.client(...)` with TLS",
        ));
    }
    let is_local = is_this_machine(url.host_str()) && url.scheme() == "http" && proxy.is_none();
    Ok(Settings { connect_timeout, proxy, is_local })
}

fn unusable(why: Broken) -> Error {
    let error = Error::other(why.without_url()).with_kind(ErrorKind::Config);
    error.with_context("the HTTP client cannot be set up")
}

/// On a redirect to another origin, reqwest takes out `Authorization` and no other key.
pub(crate) fn checked(
    client: reqwest::Client,
    headers: &HeaderMap,
    has_auth: bool,
) -> Result<Client> {
    let secret =
        headers.iter().find(|(name, value)| value.is_sensitive() && *name != AUTHORIZATION);
    match secret.map(|(name, _)| name.as_str()).or(has_auth.then_some("its credentials")) {
        Some(name) if follows_redirects(&client) => Err(misconfigured(format!(
            "this client follows redirects, and would pass `{name}` on to another server: build \
             it with `.redirect(reqwest::redirect::Policy::none())`"
        ))),
        _ => Ok(Client::Single(client)),
    }
}

/// Whether a user's client may follow redirects. reqwest tells that only in its `Debug` text, and
/// if that text changes the answer errs on the safe side.
fn follows_redirects(client: &reqwest::Client) -> bool {
    !format!("{client:?}").contains(&format!("{:?}", Policy::none()))
}

pub(super) async fn post(
    client: &Client,
    url: &Url,
    headers: &HeaderMap,
    body: Body,
) -> reqwest::Result<Response> {
    match client {
        Client::Single(client) => client.execute(request(url, headers, body, None)).await,
        #[cfg(feature = "http2")]
        Client::Pool(pool) => Box::pin(pool.post(url, headers, body)).await,
    }
}

pub(crate) fn describe(why: Broken) -> Error {
    Error::other(why.without_url()).with_kind(ErrorKind::Transport)
}
