//! Sending requests outside a browser.
//!
//! Amphi keeps its own connections, on hyper and h2. reqwest's client puts all requests on one
//! HTTP/2 connection, where those past the server's limit wait, and passes each chunk between
//! tasks. It still serves a proxy, and a client that the user brings.

mod chunks;
mod client;
mod connect;
mod http1;
#[cfg(feature = "http2")]
mod http2;
#[cfg(feature = "http2")]
mod lanes;
mod pool;
#[cfg(feature = "rustls")]
mod tls;
pub(crate) mod with_reqwest;

pub(crate) use chunks::Chunks;
pub(crate) use client::{Client, checked, client, own_header};
