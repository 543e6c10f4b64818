//! What needs reqwest's native client: sockets, proxies and a body in pieces.

use std::cell::RefCell;
use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use amphi_core::text::is_this_machine;
use amphi_core::{Error, ErrorKind, Result};
use bytes::Bytes;
use http::header::{AUTHORIZATION, HeaderMap};
use http_body::{Frame, SizeHint};
use reqwest::redirect::Policy;
pub(crate) use reqwest::{Client, Error as Broken, Response};
use reqwest::{Method, Proxy, Request, Url};

pub(super) use super::chunks::Chunks;
use crate::encode::Body;
use crate::error::misconfigured;

pub(crate) fn own_header(_vendor: &str) -> Option<(&'static str, &'static str)> {
    Some(("user-agent", concat!("amphi/", env!("CARGO_PKG_VERSION"))))
}

#[derive(Clone, PartialEq)]
struct Settings {
    connect_timeout: Duration,
    proxy: Option<String>,
    /// Plain HTTP to this machine needs no certificates, and the system's proxy could not reach it.
    is_local: bool,
}

/// A client that follows no redirect. Loading the trust store is slow, so models share clients;
/// but only on one thread, because a pooled connection dies with the runtime that opened it.
pub(crate) fn client(
    url: &Url,
    connect_timeout: Duration,
    proxy: Option<String>,
) -> Result<Client> {
    const MOST_KEPT: usize = 4;
    thread_local!(static KEPT: RefCell<Vec<(Settings, Client)>> = RefCell::default());

    if url.scheme() == "https" && cfg!(not(feature = "rustls")) {
        return Err(misconfigured(
            "https needs the `rustls` feature, or a `.client(...)` with TLS",
        ));
    }
    let is_local = is_this_machine(url.host_str()) && url.scheme() == "http" && proxy.is_none();
    let settings = Settings { connect_timeout, proxy, is_local };
    KEPT.with_borrow_mut(|kept| {
        if let Some((_, client)) = kept.iter().find(|(known, _)| *known == settings) {
            return Ok(client.clone());
        }
        let client = build(&settings).map_err(|why| {
            let error = Error::other(why.without_url()).with_kind(ErrorKind::Config);
            error.with_context("the HTTP client cannot be set up")
        })?;
        kept.truncate(MOST_KEPT - 1);
        kept.insert(0, (settings, client.clone()));
        Ok(client)
    })
}

fn build(settings: &Settings) -> reqwest::Result<Client> {
    let mut builder =
        Client::builder().redirect(Policy::none()).connect_timeout(settings.connect_timeout);
    if let Some(proxy) = &settings.proxy {
        builder = builder.proxy(Proxy::all(proxy)?);
    }
    if settings.is_local {
        builder = builder.no_proxy();
        #[cfg(feature = "rustls")]
        return builder.tls_certs_only([]).build();
    }
    builder.build()
}

/// On a redirect to another origin, reqwest takes out `Authorization` and no other key.
pub(crate) fn checked(client: Client, headers: &HeaderMap, has_auth: bool) -> Result<Client> {
    let secret =
        headers.iter().find(|(name, value)| value.is_sensitive() && *name != AUTHORIZATION);
    match secret.map(|(name, _)| name.as_str()).or(has_auth.then_some("its credentials")) {
        Some(name) if follows_redirects(&client) => Err(misconfigured(format!(
            "this client follows redirects, and would pass `{name}` on to another server: build \
             it with `.redirect(reqwest::redirect::Policy::none())`"
        ))),
        _ => Ok(client),
    }
}

/// Whether a user's client may follow redirects. reqwest tells that only in its `Debug` text, and
/// if that text changes the answer errs on the safe side.
fn follows_redirects(client: &Client) -> bool {
    !format!("{client:?}").contains(&format!("{:?}", Policy::none()))
}

pub(super) fn post(
    client: &Client,
    url: &Url,
    headers: &HeaderMap,
    body: Body,
) -> impl Future<Output = reqwest::Result<Response>> + use<> {
    let mut post = Request::new(Method::POST, url.clone());
    *post.headers_mut() = headers.clone();
    *post.body_mut() = Some(reqwest::Body::wrap(Pieces(body)));
    client.execute(post)
}

pub(crate) fn describe(why: Broken) -> Error {
    Error::other(why.without_url()).with_kind(ErrorKind::Transport)
}

struct Pieces(Body);

impl http_body::Body for Pieces {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        Poll::Ready(self.0.next_piece().map(|piece| Ok(Frame::data(piece))))
    }

    fn is_end_stream(&self) -> bool {
        self.0.remaining() == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.0.remaining() as u64)
    }
}
