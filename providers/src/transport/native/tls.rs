//! TLS, with the system's trust store.

use std::sync::{Arc, OnceLock};

use amphi_core::{Error, ErrorKind, Result};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, aws_lc_rs};
use tokio_rustls::rustls::pki_types::ServerName;

use super::chunks::broken;

/// Reading the trust store is slow, so a process does it once.
pub(super) fn load() -> Result<&'static TlsConnector> {
    static LOADED: OnceLock<TlsConnector> = OnceLock::new();
    if let Some(connector) = LOADED.get() {
        return Ok(connector);
    }
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.unwrap_or_else(|| aws_lc_rs::default_provider().into());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.and_then(BuilderVerifierExt::with_platform_verifier).map_err(|why| {
        Error::other(why).with_kind(ErrorKind::Config).with_context("TLS cannot be set up")
    })?;
    Ok(LOADED.get_or_init(|| Arc::new(builder.with_no_client_auth()).into()))
}

pub(super) async fn secure(
    socket: TcpStream,
    host: &str,
    offers_http2: bool,
) -> Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(host.trim_matches(['[', ']'])).map_err(broken)?.to_owned();
    let protocols = offers_http2.then_some("h2").into_iter().chain(["http/1.1"]);
    let connector = load()?.with_alpn(protocols.map(Into::into).collect());
    connector.connect(name, socket).await.map_err(broken)
}
