//! Authorising each attempt, for keys that expire and requests that are signed.

use amphi_core::Result;
use amphi_core::platform::{BoxFuture, MaybeSend, MaybeSync};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::encode::Body;
use crate::error::misconfigured;

/// Adds credentials to a request. Give it to [`ModelBuilder::auth`](crate::ModelBuilder::auth).
pub trait Auth: MaybeSend + MaybeSync + 'static {
    /// Is called before each attempt, retries included, and may take 30 s.
    fn authorise(&self, request: &mut Outgoing<'_>)
    -> impl Future<Output = Result<()>> + MaybeSend;
}

pub(crate) trait DynAuth: MaybeSend + MaybeSync {
    fn authorise<'a>(&'a self, request: &'a mut Outgoing<'_>) -> BoxFuture<'a, Result<()>>;
}

impl<A: Auth> DynAuth for A {
    fn authorise<'a>(&'a self, request: &'a mut Outgoing<'_>) -> BoxFuture<'a, Result<()>> {
        Box::pin(Auth::authorise(self, request))
    }
}

/// A `POST` that is about to be sent.
pub struct Outgoing<'a> {
    pub(crate) url: &'a Url,
    pub(crate) headers: HeaderMap,
    pub(super) body: &'a Body,
}

impl Outgoing<'_> {
    /// Where it goes.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Its headers so far.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()))
    }

    /// A copy of its body.
    pub fn body(&self) -> Vec<u8> {
        self.body.to_vec()
    }

    /// Sets a header, whose value is then kept out of errors and recordings.
    ///
    /// # Errors
    /// If either has a character that HTTP forbids.
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<()> {
        let invalid =
            || misconfigured(format!("the header {name:?} has a character that HTTP forbids"));
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        self.headers.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        Ok(())
    }
}
