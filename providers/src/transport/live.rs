//! A model that is asked over HTTP.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use amphi_core::platform::{sleep, timeout};
use amphi_core::{Delta, Deltas, Error, ErrorKind, Provider, Request, Response, Result};
use http::header::{CONTENT_TYPE, HeaderMap, LOCATION};
use url::Url;

use super::assets::{Assets, resolve};
use super::auth::{DynAuth, Outgoing};
use super::backend::{self, Broken, Chunks, Client};
use super::learning::Learned;
use super::limiter::Limiter;
use super::patience::{Patience, Timeouts, silent};
use super::recording::{Recorder, Tape};
use super::retry::{Advice, Failure, Retries};
use super::secrets::Secrets;
use crate::decode::{Asked, rejection};
use crate::encode::{Body, Encoder};
use crate::error::misconfigured;

const MOST_ERROR_BYTES: usize = 64 << 10;
const MOST_CHUNKS_PAST_END: u8 = 4;
/// The longest wait for the end of a body once the outcome is known.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_AUTH: Duration = Duration::from_secs(30);
/// For all who share a limiter, after a 429 that names no delay.
const USUAL_PAUSE: Duration = Duration::from_millis(500);

pub(crate) struct Http {
    pub name: String,
    pub encoder: Learned,
    pub assets: Option<Assets>,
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

impl Provider for Http {
    fn name(&self) -> &str {
        &self.name
    }

    fn context_window(&self) -> Option<u64> {
        self.encoder.begin().encoder.options.profile.window.map(Into::into)
    }

    async fn respond(&self, asked: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let resolved = resolve(asked, &self.assets).await?;
        let request = resolved.as_deref().unwrap_or(asked);
        let (mut trial, mut attempt, mut retries) = (self.encoder.begin(), 0, 0);
        loop {
            let mut tape = self.recorder.as_ref().map(|_| Box::<Tape>::default());
            let outcome = self.attempt(&trial.encoder, request, deltas, tape.as_deref_mut()).await;
            let mut failure = match outcome {
                Ok(response) => {
                    self.encoder.keep(&trial);
                    return self.record(&trial.encoder, asked, tape).map(|()| response);
                }
                Err(failure) => {
                    Failure { error: self.secrets.redact_error(failure.error), ..failure }
                }
            };
            attempt += 1;
            let delay = if deltas.started() {
                // What the consumer has seen would come twice.
                None
            } else if let Some(rules) = trial.learn(request, &failure.error) {
                failure.error = failure.error.with_context(format_args!("trying `{rules}`"));
                Some(Duration::ZERO)
            } else {
                retries += 1;
                self.retries.delay(retries, &failure).filter(|_| !deltas.has_fallback())
            };
            let Some(delay) = delay else {
                if failure.error.kind() != ErrorKind::Transport {
                    self.record(&trial.encoder, asked, tape)?;
                }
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
        encoder: &Encoder,
        request: &Request,
        deltas: &mut Deltas<'_>,
        mut tape: Option<&mut Tape>,
    ) -> Result<Response, Failure> {
        let (body, asked) = encoder.encode(request)?;
        if let Some(tape) = &mut tape {
            (tape.sent, tape.answer_tool) = (body.to_vec(), asked.answer_tool.clone());
            tape.has_renames = asked.has_renames;
        }
        let patience =
            if deltas.has_fallback() { Duration::ZERO } else { self.retries.longest_delay };
        let pass = match &self.limiter {
            Some(limiter) => {
                Some(Box::pin(limiter.admit(body.remaining() as u64 / 4, patience)).await?)
            }
            None => None,
        };
        let start = match deltas.has_fallback() && encoder.begins_promptly(request) {
            true => self.timeouts.prompt_start(body.remaining()),
            false => self.timeouts.silence,
        };
        let outcome = self.exchange(encoder, (body, asked), start, deltas, tape).await;
        match (&pass, &outcome) {
            (Some(pass), Ok(reply)) if reply.usage.total() > 0 => pass.used(reply.usage.total()),
            (Some(pass), Err(Failure { error, .. })) if error.kind() == ErrorKind::RateLimit => {
                pass.pause(error.retry_after().unwrap_or(USUAL_PAUSE));
            }
            _ => {}
        }
        outcome
    }

    /// The reply must begin within `start`.
    async fn exchange(
        &self,
        encoder: &Encoder,
        (body, asked): (Body, Asked),
        start: Duration,
        deltas: &mut Deltas<'_>,
        mut tape: Option<&mut Tape>,
    ) -> Result<Response, Failure> {
        let (silence, mut patience) = (self.timeouts.silence, Patience::default());
        let grace = silence.min(GRACE);
        let (mut chunks, mut reader) = {
            let signed = match &self.auth {
                Some(auth) => Some(Box::pin(self.authorised(&**auth, &body)).await?),
                None => None,
            };
            let headers = signed.as_ref().unwrap_or(&self.headers);
            let sending = backend::post(&self.client, &self.url, headers, body);
            let response = timeout(start, pin!(sending)).await.ok_or_else(|| silent(start))?;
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
            let reader = Box::new(encoder.reader(content_type, asked));
            (Chunks::new(response), reader)
        };
        // Reading past the last event frees the connection for the next request.
        let mut chunks_past_end = 0;
        while chunks_past_end < MOST_CHUNKS_PAST_END {
            // Most chunks come in bursts, and need no timer.
            let next = match chunks.arrived() {
                Some(chunk) => Some(chunk),
                None => {
                    let limit = if reader.is_done() { grace } else { silence };
                    timeout(limit, pin!(chunks.next())).await
                }
            };
            match next {
                Some(Ok(Some(chunk))) => {
                    if let Some(tape) = &mut tape {
                        tape.reply.extend_from_slice(&chunk);
                    }
                    let has_progressed = reader.feed(&chunk, deltas)? || reader.is_done();
                    patience.hear(has_progressed, self.timeouts.keep_alives)?;
                }
                Some(Err(why)) if !reader.is_done() => return Err(self.broken(why).into()),
                None if !reader.is_done() => return Err(silent(silence).into()),
                _ => break,
            }
            if reader.is_done() {
                chunks_past_end += 1;
            }
            deltas.keep_pace().await;
        }
        Ok(reader.finish(deltas)?)
    }

    /// The headers of one attempt.
    async fn authorised(&self, auth: &dyn DynAuth, body: &Body) -> Result<HeaderMap> {
        let mut request = Outgoing { url: &self.url, headers: self.headers.clone(), body };
        let late = || Error::new(ErrorKind::Transport, "no credentials came within 30 s");
        timeout(LONGEST_AUTH, auth.authorise(&mut request)).await.ok_or_else(late)??;
        self.secrets.add_recent(&request.headers);
        Ok(request.headers)
    }

    fn record(&self, encoder: &Encoder, request: &Request, tape: Option<Box<Tape>>) -> Result<()> {
        match (&self.recorder, tape.filter(|tape| tape.status != 0)) {
            (Some(recorder), Some(tape)) => {
                recorder.add(&self.name, (request, &encoder.options), *tape, &self.secrets)
            }
            _ => Ok(()),
        }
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
    let reading = async {
        while body.len() < MOST_ERROR_BYTES
            && let Ok(Some(chunk)) = chunks.next().await
        {
            body.extend_from_slice(&chunk);
        }
    };
    timeout(grace * 2, reading).await;
    // Before the message is cut to size, which could leave half a key.
    let body = secrets.redact(&String::from_utf8_lossy(&body)).into_bytes();
    let failure = advice.apply(rejection(status.as_u16(), &body));
    if let Some(tape) = tape {
        tape.reply = body;
    }
    failure
}
