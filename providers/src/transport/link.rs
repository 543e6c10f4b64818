//! One endpoint, and what every request to it goes through: the limiter, credentials and the
//! reading of a refusal.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::platform::timeout;
use amphi_core::{Error, ErrorKind, Result};
use http::Response;
use http::header::{CONTENT_TYPE, HeaderMap, LOCATION};
use url::Url;

use super::auth::{DynAuth, Outgoing};
use super::backend::{Chunks, Client};
use super::limiter::{Limiter, Pass};
use super::patience::{Timeouts, silent};
use super::recording::{Recorder, Tape};
use super::retry::{Advice, Failure, Retries};
use super::secrets::Secrets;
use crate::decode::rejection;
use crate::encode::Body;
use crate::error::misconfigured;

const MOST_ERROR_BYTES: usize = 64 << 10;
/// The longest wait for the end of a body once the outcome is known.
pub(super) const GRACE: Duration = Duration::from_secs(2);
const LONGEST_AUTH: Duration = Duration::from_secs(30);

pub(crate) struct Link {
    pub client: Client,
    pub url: Url,
    pub headers: HeaderMap,
    pub auth: Option<Arc<dyn DynAuth>>,
    pub limiter: Option<Limiter>,
    pub secrets: Secrets,
    pub retries: Retries,
    pub timeouts: Timeouts,
    pub recorder: Option<Recorder>,
}

impl Link {
    /// Waits for a turn, if there is a limiter.
    pub(super) async fn admit(&self, body: &Body, patience: Duration) -> Result<Option<Pass>> {
        let Some(limiter) = &self.limiter else { return Ok(None) };
        Box::pin(limiter.admit(body.len() as u64 / 4, patience)).await.map(Some)
    }

    /// Sends a body, and gives a successful reply that has begun within `start`.
    pub(super) async fn open(
        &self,
        body: Body,
        start: Duration,
        mut tape: Option<&mut Tape>,
    ) -> Result<Response<Chunks>, Failure> {
        let signed = match &self.auth {
            Some(auth) => Some(Box::pin(self.authorised(&**auth, &body)).await?),
            None => None,
        };
        let headers = signed.as_ref().unwrap_or(&self.headers);
        let sending = self.client.post(headers, body);
        let response = timeout(start, pin!(sending)).await.ok_or_else(|| silent(start))?;
        let response = response.map_err(|why| self.broken(why))?;
        if let Some(tape) = &mut tape {
            tape.status = response.status().as_u16();
            tape.content_type = content_type(response.headers()).to_owned();
        }
        if !response.status().is_success() {
            return Err(
                Box::pin(rejected(response, self.timeouts.silence, &self.secrets, tape)).await
            );
        }
        Ok(response)
    }

    /// The headers of one attempt.
    async fn authorised(&self, auth: &dyn DynAuth, body: &Body) -> Result<HeaderMap> {
        let mut request = Outgoing { url: &self.url, headers: self.headers.clone(), body };
        let late = || Error::new(ErrorKind::Transport, "no credentials came within 30 s");
        timeout(LONGEST_AUTH, auth.authorise(&mut request)).await.ok_or_else(late)??;
        self.secrets.add_recent(&request.headers);
        Ok(request.headers)
    }

    pub(super) fn broken(&self, why: Error) -> Error {
        // The rest of the URL may hold a secret.
        let origin = self.url.origin().ascii_serialization();
        why.with_context(origin)
    }
}

pub(super) fn content_type(headers: &HeaderMap) -> &str {
    headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub(crate) async fn rejected(
    response: Response<Chunks>,
    silence: Duration,
    secrets: &Secrets,
    tape: Option<&mut Tape>,
) -> Failure {
    let (status, advice) = (response.status(), Advice::of(response.headers()));
    if status.is_redirection() {
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let target = location.and_then(|url| url.split('?').next()).unwrap_or("another place");
        let why =
            format!("the server redirects to {target}, which is not followed: change the base URL");
        return misconfigured(why).with_status(status.as_u16()).into();
    }
    let (mut chunks, mut body) = (response.into_body(), Vec::new());
    let reading = async {
        while body.len() < MOST_ERROR_BYTES
            && let Ok(Some(chunk)) = chunks.next().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    timeout(silence.min(GRACE) * 2, reading).await;
    // Before the message is cut to size, which could leave half a key.
    let body = secrets.redact(&String::from_utf8_lossy(&body)).into_bytes();
    let failure = advice.apply(rejection(status.as_u16(), &body));
    if let Some(tape) = tape {
        tape.reply = body;
    }
    failure
}
