//! Serving over TLS as the vendors' edges do: HTTP/2 with 128 streams a connection, or HTTP/1.1.

use std::sync::Arc;

use anyhow::Result;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

pub const CERTIFICATE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../providers/tests/providers/made-up-certificate.txt");
const KEY: &[u8] = include_bytes!("../../providers/tests/providers/made-up-key.txt");

pub fn serve(listener: TcpListener, router: axum::Router) -> Result<impl Future<Output = ()>> {
    let (certificate, key) =
        (CertificateDer::from_pem_file(CERTIFICATE)?, PrivateKeyDer::from_pem_slice(KEY)?);
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
    let mut config = config.with_single_cert(vec![certificate], key)?;
    config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    Ok(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let _ = socket.set_nodelay(true);
            let (accepting, service) =
                (acceptor.accept(socket), TowerToHyperService::new(router.clone()));
            tokio::spawn(async move {
                let Ok(stream) = accepting.await else { return };
                let mut server = auto::Builder::new(TokioExecutor::new());
                server.http2().max_concurrent_streams(128);
                let _ = server.serve_connection(TokioIo::new(stream), service).await;
            });
        }
    })
}
