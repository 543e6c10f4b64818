//! Asking for tokens, and telling a service that is down from credentials that are wrong.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use amphi_core::text::is_this_machine;
use amphi_core::{Error, ErrorKind, Result};
use bytes::Bytes;
use reqsign_core::{Context, HttpSend, ProvideCredential};
use reqsign_http_send_reqwest::ReqwestHttpSend;
use url::Url;

use crate::error::misconfigured;

/// Outside a cloud, its metadata address may never answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);

/// Sends the requests for tokens. `reqsign` takes some outages for refusals, so they are marked here.
#[derive(Debug)]
pub(super) struct TokenClient(ReqwestHttpSend);

impl TokenClient {
    /// `endpoint` is the service's URL, if the user names one.
    pub fn new(endpoint: Option<&str>) -> Result<Self> {
        // A redirect would carry the secret on to another server.
        let mut builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
        match endpoint.map(Url::parse) {
            None => {}
            Some(Ok(url)) if url.scheme() == "https" => {}
            Some(Ok(url)) if url.scheme() == "http" && is_this_machine(url.host_str()) => {
                builder = builder.no_proxy()
            }
            Some(_) => return Err(misconfigured("the URL of a token service must be https")),
        }
        let client = builder.connect_timeout(CONNECT_TIMEOUT).timeout(TIMEOUT).build();
        let client = client.map_err(|why| Error::other(why).with_kind(ErrorKind::Config))?;
        Ok(Self(ReqwestHttpSend::new(client)))
    }
}

impl HttpSend for TokenClient {
    async fn http_send(
        &self,
        request: http::Request<Bytes>,
    ) -> reqsign_core::Result<http::Response<Bytes>> {
        let response = self.0.http_send(request).await.map_err(|why| why.set_retryable(true))?;
        match response.status() {
            status if status.is_server_error() || status == 429 => {
                Err(passing(format!("its token service answered {status}")))
            }
            _ => Ok(response),
        }
    }
}

fn passing(why: String) -> reqsign_core::Error {
    reqsign_core::Error::unexpected(why).set_retryable(true)
}

/// An outage is retried, and makes a fallback move on.
pub(super) fn failed(cloud: &str, why: reqsign_core::Error) -> Error {
    let kind = if why.is_retryable() { ErrorKind::Transport } else { ErrorKind::Auth };
    let details: String = why.context().iter().map(|detail| format!(", {detail}")).collect();
    Error::new(kind, format!("{cloud} gave no credentials: {why}{details}"))
}

/// A chain of sources, which hides why each of them failed. If one has worked before, it is more
/// likely down than gone.
#[derive(Debug)]
pub(super) struct Chain<P> {
    sources: P,
    key_variable: &'static str,
    has_worked: AtomicBool,
}

impl<P> Chain<P> {
    pub fn new(sources: P, key_variable: &'static str) -> Self {
        Self { sources, key_variable, has_worked: false.into() }
    }
}

impl<P: ProvideCredential> ProvideCredential for Chain<P> {
    type Credential = P::Credential;

    async fn provide_credential(
        &self,
        context: &Context,
    ) -> reqsign_core::Result<Option<Self::Credential>> {
        match self.sources.provide_credential(context).await? {
            None if self.has_worked.load(Relaxed) => {
                Err(passing("they could not be renewed".into()))
            }
            None => Err(reqsign_core::Error::credential_invalid(format!(
                "none were found, and {} is not set",
                self.key_variable
            ))),
            found => {
                self.has_worked.store(true, Relaxed);
                Ok(found)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has a credential only when it is asked for the second time.
    #[derive(Debug, Default)]
    struct Once(std::sync::atomic::AtomicU8);

    impl ProvideCredential for Once {
        type Credential = ();

        async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<()>> {
            Ok((self.0.fetch_add(1, Relaxed) == 1).then_some(()))
        }
    }

    #[tokio::test]
    async fn a_chain_that_has_worked_is_taken_to_be_down() {
        let chain = Chain::new(Once::default(), "KEY");
        for expected in [Some(ErrorKind::Auth), None, Some(ErrorKind::Transport)] {
            let error = chain.provide_credential(&Context::new()).await.err();
            assert_eq!(error.map(|why| failed("Cloud", why).kind()), expected);
        }
    }
}
