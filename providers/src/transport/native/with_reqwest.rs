//! Setting up reqwest's clients, in the same way whichever of its features a build has.

use std::time::Duration;

use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Proxy, Result};

#[derive(Clone, PartialEq)]
pub(super) struct Settings {
    pub connect_timeout: Duration,
    pub proxy: Option<String>,
    /// Plain HTTP to this machine needs no certificates, and the system's proxy could not reach it.
    pub is_local: bool,
}

impl Settings {
    /// A client that gives each open request a connection of its own.
    pub fn http1(&self) -> Result<Client> {
        self.builder()?.http1_only().build()
    }

    pub fn builder(&self) -> Result<ClientBuilder> {
        let builder =
            Client::builder().redirect(Policy::none()).connect_timeout(self.connect_timeout);
        // A server that compresses a stream holds its tokens back.
        let mut builder = builder.no_gzip().no_brotli().no_zstd().no_deflate().no_hickory_dns();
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
        Ok(builder)
    }
}
