//! The connections that one runtime has to one server.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use amphi_core::Result;
use amphi_core::platform::sleep;
use http::header::{ACCEPT, HOST};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};
use http_body_util::Full;
use tokio::runtime::{Handle, Id};

use super::chunks::Chunks;
use super::connect::Server;
use super::http1::{self, Idle};
#[cfg(feature = "http2")]
use super::lanes::Lanes;
use crate::encode::Body;
use crate::sync::lock;

/// How often connections that wait for a request are looked at.
const SWEEP: Duration = Duration::from_secs(5);

pub(super) struct Pool {
    server: Server,
    idle: Arc<Idle>,
    #[cfg(feature = "http2")]
    lanes: Lanes,
}

impl Pool {
    pub fn of(server: &Server) -> Arc<Self> {
        // A socket works only while its runtime does, so runtimes share no pool.
        static POOLS: Mutex<Vec<(Id, Server, Weak<Pool>)>> = Mutex::new(Vec::new());
        let (runtime, mut pools) = (Handle::current().id(), lock(&POOLS));
        let found = pools.iter().find(|(id, known, _)| *id == runtime && known == server);
        if let Some(pool) = found.and_then(|(.., pool)| pool.upgrade()) {
            return pool;
        }
        let pool = Arc::new(Self {
            server: server.clone(),
            idle: Arc::default(),
            #[cfg(feature = "http2")]
            lanes: Lanes::default(),
        });
        pools.retain(|(.., pool)| pool.strong_count() > 0);
        pools.push((runtime, server.clone(), Arc::downgrade(&pool)));
        tokio::spawn(pool.clone().tend());
        pool
    }

    /// Keeps the pool for as long as it has a connection or a request.
    async fn tend(mut self: Arc<Self>) {
        loop {
            sleep(SWEEP).await;
            // Open replies and lanes hold `idle` too.
            let is_used = self.idle.sweep() || Arc::strong_count(&self.idle) > 1;
            #[cfg(feature = "http2")]
            let is_used = self.lanes.sweep() || is_used;
            if !is_used {
                let Err(still_held) = Arc::try_unwrap(self) else { return };
                self = still_held;
            }
        }
    }

    pub async fn post(
        &self,
        uri: &Uri,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Response<Chunks>> {
        #[cfg(feature = "http2")]
        if self.server.has_tls() && suits_http2(headers) {
            let length = (http::header::CONTENT_LENGTH, body.len().into());
            let head = || head(uri.clone(), headers, length.clone());
            let sending = self.lanes.send(&self.server, &self.idle, head, &body);
            if let Some(response) = Box::pin(sending).await? {
                return Ok(response);
            }
        }
        let path = uri.path_and_query().cloned().map(Uri::from).unwrap_or_default();
        let head = head(path, headers, (HOST, self.server.host.clone()));
        http1::send(&self.server, &self.idle, head.map(|()| Full::new(body))).await
    }
}

/// With the header that its protocol needs, unless the user has set that.
fn head(uri: Uri, headers: &HeaderMap, (name, value): (HeaderName, HeaderValue)) -> Request<()> {
    let mut head = Request::new(());
    (*head.method_mut(), *head.uri_mut()) = (Method::POST, uri);
    *head.headers_mut() = headers.clone();
    head.headers_mut().entry(name).or_insert(value);
    head.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    head
}

/// HTTP/2 has none of these headers.
#[cfg(feature = "http2")]
fn suits_http2(headers: &HeaderMap) -> bool {
    const OF_HTTP1: [&str; 7] = [
        "host",
        "connection",
        "keep-alive",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ];
    !headers.keys().any(|name| OF_HTTP1.contains(&name.as_str()))
}
