//! A model that is asked over HTTP.

use std::pin::pin;
use std::time::Duration;

use amphi_core::platform::{sleep, timeout};
use amphi_core::{Delta, Deltas, Error, ErrorKind, Provider, Request, Response, Result};
use http::header::{CONTENT_TYPE, HeaderMap, LOCATION};
use url::Url;

use super::assets::{Assets, resolve};
use super::backend::{self, Broken, Chunks, Client};
use super::recording::{Recorder, Tape};
use super::retry::{Advice, Failure, Retries};
use super::secrets::Secrets;
use crate::decode::rejection;
use crate::encode::Encoder;
use crate::error::misconfigured;

const MOST_ERROR_BYTES: usize = 64 << 10;
const MOST_CHUNKS_PAST_END: u8 = 4;
/// The longest wait for the end of a body once the outcome is known.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Http {
    pub name: String,
    pub encoder: Encoder,
    pub assets: Option<Assets>,
    pub client: Client,
    pub url: Url,
    pub headers: HeaderMap,
    pub secrets: Secrets,
    pub retries: Retries,
    pub idle_timeout: Duration,
    pub recorder: Option<Recorder>,
}

impl Provider for Http {
    fn name(&self) -> &str {
        &self.name
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let resolved = resolve(request, &self.assets).await?;
        let request = resolved.as_deref().unwrap_or(request);
        let (mut attempt, mut has_learned) = (0, false);
        loop {
            let mut tape = self.recorder.as_ref().map(|_| Box::<Tape>::default());
            let failure = match self.attempt(request, deltas, tape.as_deref_mut()).await {
                Ok(response) => return self.record(tape).map(|()| response),
                Err(failure) => {
                    Failure { error: self.secrets.redact_error(failure.error), ..failure }
                }
            };
            attempt += 1;
            // What the consumer has seen would come twice.
            let delay = self.retries.delay(attempt, &failure).filter(|_| !deltas.started());
            if delay.is_none() && failure.error.kind() != ErrorKind::Transport {
                self.record(tape)?;
            }
            let learns = !has_learned
                && !deltas.started()
                && self.encoder.adapter.learns_from(&failure.error);
            has_learned |= learns;
            let Some(delay) = delay.or(learns.then_some(Duration::ZERO)) else {
                return Err(failure.error);
            };
            deltas.send(Delta::Retry { attempt, delay, error: &failure.error });
            sleep(delay).await;
        }
    }
}

impl Http {
    async fn attempt(
        &self,
        request: &Request,
        deltas: &mut Deltas<'_>,
        mut tape: Option<&mut Tape>,
    ) -> Result<Response, Failure> {
        let grace = self.idle_timeout.min(GRACE);
        let (mut chunks, mut reader) = {
            let (sending, answer_tool) = self.send(request, tape.as_deref_mut())?;
            let response =
                timeout(self.idle_timeout, pin!(sending)).await.ok_or_else(|| self.stalled())?;
            let response = response.map_err(|why| self.broken(why))?;
            let content_type =
                response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
            let content_type = content_type.unwrap_or_default();
            if let Some(tape) = &mut tape {
                (tape.status, tape.content_type) =
                    (response.status().as_u16(), content_type.to_owned());
            }
            if !response.status().is_success() {
                return Err(Box::pin(rejected(response, grace, &self.secrets, tape)).await);
            }
            let reader = Box::new(self.encoder.reader(content_type, answer_tool));
            (Chunks::new(response), reader)
        };
        // Reading past the last event frees the connection for the next request.
        let mut chunks_past_end = 0;
        while chunks_past_end < MOST_CHUNKS_PAST_END {
            // Most chunks come in bursts, and need no timer.
            let next = match chunks.arrived() {
                Some(chunk) => Some(chunk),
                None => {
                    let limit = if reader.is_done() { grace } else { self.idle_timeout };
                    timeout(limit, pin!(chunks.next())).await
                }
            };
            match next {
                Some(Ok(Some(chunk))) => {
                    if let Some(tape) = &mut tape {
                        tape.reply.extend_from_slice(&chunk);
                    }

                    reader.feed(&chunk, deltas)?;
                }
                Some(Err(why)) if !reader.is_done() => return Err(self.broken(why).into()),
                None if !reader.is_done() => return Err(self.stalled().into()),
                _ => break,
            }
            if reader.is_done() {
                chunks_past_end += 1;
            }
            deltas.keep_pace().await;
        }
        Ok(reader.finish(deltas)?)
    }

    fn send(
        &self,
        request: &Request,
        tape: Option<&mut Tape>,
    ) -> Result<(impl Future<Output = Result<backend::Response, Broken>> + use<>, Option<String>)>
    {
        let (body, answer_tool) = self.encoder.encode(request)?;
        if let Some(tape) = tape {
            tape.request = body.to_vec();
        }
        Ok((backend::post(&self.client, &self.url, &self.headers, body), answer_tool))
    }

    fn record(&self, tape: Option<Box<Tape>>) -> Result<()> {
        match (&self.recorder, tape.filter(|tape| tape.status != 0)) {
            (Some(recorder), Some(tape)) => recorder.add(&self.name, &tape, &self.secrets),
            _ => Ok(()),
        }
    }

    fn stalled(&self) -> Error {
        let why = format!("the provider sent nothing for {:?}", self.idle_timeout);
        Error::new(ErrorKind::Transport, why)
    }

    fn broken(&self, why: Broken) -> Error {
        // The rest of the URL may hold a secret.
        let origin = self.url.origin().ascii_serialization();
        backend::describe(why).with_context(origin)
    }
}

async fn rejected(
    response: backend::Response,
    grace: Duration,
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
    let (mut chunks, mut body) = (Chunks::new(response), Vec::new());
    while body.len() < MOST_ERROR_BYTES
        && let Some(Ok(Some(chunk))) = timeout(grace, chunks.next()).await
    {
        body.extend_from_slice(&chunk);
    }
    // Before the message is cut to size, which could leave half a key.
    let body = secrets.redact(&String::from_utf8_lossy(&body)).into_bytes();
    let failure = advice.apply(rejection(status.as_u16(), &body));
    if let Some(tape) = tape {
        tape.reply = body;
    }
    failure
}
