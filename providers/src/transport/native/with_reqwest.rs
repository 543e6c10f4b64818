//! Requests that go through reqwest, set up in the same way whichever of its features a build has.

use std::cell::RefCell;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use amphi_core::platform::BoxFuture;
use amphi_core::text::is_this_machine;
use amphi_core::{Error, ErrorKind, Result};
use http::{HeaderMap, Response};
use http_body::Body as _;
use reqwest::redirect::Policy;
use reqwest::{Client, Method, Proxy, Request};
use url::Url;

use super::chunks::{Chunk, Chunks, Source, broken};
use super::connect::require_tls;
use crate::encode::Body;

#[derive(Clone, PartialEq)]
struct Settings {
    connect_timeout: Duration,
    proxy: Option<String>,
    /// Plain HTTP to this machine needs no certificates, and the system's proxy could not reach it.
    is_local: bool,
}

/// A client that gives each open request a connection of its own. Loading the trust store is slow,
/// so clients are shared; but only on one thread, because a connection dies with its runtime.
pub(super) fn client(
    url: &Url,
    connect_timeout: Duration,
    proxy: Option<String>,
) -> Result<Client> {
    const MOST_KEPT: usize = 16;
    thread_local!(static KEPT: RefCell<Vec<(Settings, Client)>> = RefCell::default());

    let settings = Settings::new(url, connect_timeout, proxy)?;
    KEPT.with_borrow_mut(|kept| {
        if let Some((_, client)) = kept.iter().find(|(known, _)| *known == settings) {
            return Ok(client.clone());
        }
        let client = settings.client()?;
        kept.truncate(MOST_KEPT - 1);
        kept.insert(0, (settings, client.clone()));
        Ok(client)
    })
}

/// A client of its own, for a download.
#[cfg(feature = "local")]
pub(crate) fn downloader(
    url: &Url,
    connect_timeout: Duration,
    proxy: Option<String>,
) -> Result<Client> {
    Settings::new(url, connect_timeout, proxy)?.client()
}

impl Settings {
    fn new(url: &Url, connect_timeout: Duration, proxy: Option<String>) -> Result<Self> {
        require_tls(url.scheme())?;
        let is_local = is_this_machine(url.host_str()) && url.scheme() == "http" && proxy.is_none();
        Ok(Self { connect_timeout, proxy, is_local })
    }

    fn client(&self) -> Result<Client> {
        let client = self.build().map_err(|why| describe(why).with_kind(ErrorKind::Config));
        client.map_err(|why| why.with_context("the HTTP client cannot be set up"))
    }

    fn build(&self) -> reqwest::Result<Client> {
        let builder = Client::builder().redirect(Policy::none()).http1_only();
        let builder = builder.connect_timeout(self.connect_timeout).no_hickory_dns();
        // A server that compresses a stream holds its tokens back.
        let mut builder = builder.no_gzip().no_brotli().no_zstd().no_deflate();
        if let Some(proxy) = &self.proxy {
            builder = builder.proxy(Proxy::all(proxy)?);
        }
        if self.is_local {
            builder = builder.no_proxy();
        }
        #[cfg(feature = "rustls")]
        {
            builder = builder.tls_backend_rustls();
            if self.is_local {
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build()
    }
}

/// Whether a user's client may follow redirects. reqwest tells that only in its `Debug` text, and
/// if that text changes the answer errs on the safe side.
pub(super) fn follows_redirects(client: &Client) -> bool {
    !format!("{client:?}").contains(&format!("{:?}", Policy::none()))
}

pub(super) fn post(
    client: &Client,
    url: &Url,
    headers: &HeaderMap,
    body: Body,
) -> BoxFuture<'static, Result<Response<Chunks>>> {
    let mut post = Request::new(Method::POST, url.clone());
    *post.headers_mut() = headers.clone();
    *post.body_mut() = Some(body.to_vec().into());
    let sending = client.execute(post);
    Box::pin(async { sending.await.map(in_chunks).map_err(describe) })
}

pub(crate) fn in_chunks(response: reqwest::Response) -> Response<Chunks> {
    Response::from(response).map(|body: reqwest::Body| Chunks::new(body))
}

impl Source for reqwest::Body {
    fn poll_chunk(&mut self, waker: &Waker) -> Poll<Chunk> {
        let cx = &mut Context::from_waker(waker);
        let frame = ready!(Pin::new(self).poll_frame(cx)).transpose().map_err(describe)?;
        Poll::Ready(Ok(frame.map(|frame| frame.into_data().unwrap_or_default())))
    }
}

/// Without the URL, which may hold a secret.
pub(crate) fn describe(why: reqwest::Error) -> Error {
    broken(why.without_url())
}
