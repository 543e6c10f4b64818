//! What each `sslmode` checks of a server's certificate.

use std::fmt::Display;
use std::sync::Arc;

use amphi_core::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::address::misconfigured;

pub fn connector(
    mode: &str,
    roots: Option<&[u8]>,
    root_file: Option<String>,
    certificate_file: Option<String>,
    key_file: Option<String>,
) -> Result<MakeRustlsConnect> {
    let provider = CryptoProvider::get_default().cloned();
    let provider = provider.unwrap_or_else(|| crypto::aws_lc_rs::default_provider().into());
    let checks = |roots| {
        let algorithms = provider.signature_verification_algorithms;
        Arc::new(Checks { roots, checks_name: mode == "verify-full", algorithms })
    };
    let verifier: Arc<dyn ServerCertVerifier> = match (roots, root_file.as_deref(), mode) {
        (.., "disable") => checks(None),
        (Some(pem), ..) => checks(Some(root_store(pem)?)),
        (None, None | Some("system"), "verify-full") => {
            Arc::new(rustls_platform_verifier::Verifier::new(provider.clone()).map_err(unusable)?)
        }
        // Anybody can get some certificate that the system trusts.
        (None, Some("system"), _) | (None, None, "verify-ca") => {
            return Err(misconfigured(
                "the system's roots need `sslmode=verify-full`: use that, or give `sslrootcert` a file",
            ));
        }
        (None, Some(path), _) => checks(Some(root_store(&read(path)?)?)),
        (None, None, _) => checks(None),
    };
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    let mut config = match (certificate_file, key_file) {
        (None, None) => config.with_no_client_auth(),
        (Some(chain), Some(key)) => {
            let key = PrivateKeyDer::from_pem_slice(&read(&key)?)
                .map_err(|_| unusable("`sslkey` holds no private key in PEM"))?;
            config.with_client_auth_cert(certificates(&read(&chain)?)?, key).map_err(unusable)?
        }
        _ => return Err(misconfigured("`sslcert` and `sslkey` go together")),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn unusable(why: impl Display) -> Error {
    misconfigured(format!("TLS cannot be set up: {why}"))
}

fn read(path: &str) -> Result<Vec<u8>> {
    std::fs::read(path).map_err(|why| unusable(format_args!("{path}: {why}")))
}

fn certificates(pem: &[u8]) -> Result<Vec<CertificateDer<'static>>> {
    let all: Vec<_> =
        CertificateDer::pem_slice_iter(pem).collect::<Result<_, _>>().map_err(unusable)?;
    if all.is_empty() { Err(unusable("there is no certificate in the PEM")) } else { Ok(all) }
}

fn root_store(pem: &[u8]) -> Result<RootCertStore> {
    let mut store = RootCertStore::empty();
    certificates(pem)?.into_iter().try_for_each(|root| store.add(root)).map_err(unusable)?;
    Ok(store)
}

/// As in libpq: the chain is checked if there are roots, and the name only for `verify-full`.
#[derive(Debug)]
struct Checks {
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Checks {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        if let Some(roots) = &self.roots {
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, chain, now, algorithms)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
