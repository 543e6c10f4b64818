//! A model that is asked over HTTP.

use std::pin::pin;
use std::time::Duration;

use amphi_core::platform::{sleep, timeout};
use amphi_core::{Delta, Deltas, ErrorKind, Provider, Request, Response, Result};

use super::assets::{Assets, resolve};
use super::learning::Learned;
use super::link::{GRACE, Link, content_type};
use super::patience::{Patience, silent};
use super::recording::{self, Tape};
use super::retry::Failure;
use crate::decode::Asked;
use crate::encode::{Body, Encoder};

const MOST_CHUNKS_PAST_END: u8 = 4;

pub(crate) struct Http {
    pub name: String,
    pub encoder: Learned,
    pub assets: Option<Assets>,
    pub link: Link,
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
            let mut tape = self.link.recorder.as_ref().map(|_| Box::<Tape>::default());
            let outcome = self.attempt(&trial.encoder, request, deltas, tape.as_deref_mut()).await;
            let mut failure = match outcome {
                Ok(response) => {
                    self.encoder.keep(&trial);
                    return self.record(&trial.encoder, asked, tape).map(|()| response);
                }
                Err(failure) => {
                    Failure { error: self.link.secrets.redact_error(failure.error), ..failure }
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
                self.link.retries.delay(retries, &failure).filter(|_| !deltas.has_fallback())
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
            if deltas.has_fallback() { Duration::ZERO } else { self.link.retries.longest_delay };
        let pass = self.link.admit(&body, patience).await?;
        let start = match deltas.has_fallback() && encoder.begins_promptly(request) {
            true => self.link.timeouts.prompt_start(body.len()),
            false => self.link.timeouts.silence,
        };
        let outcome = self.exchange(encoder, (body, asked), start, deltas, tape).await;
        if let Some(pass) = pass {
            pass.end(outcome.as_ref().map(|reply| &reply.usage).map_err(|failure| &failure.error));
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
        let (silence, mut patience) = (self.link.timeouts.silence, Patience::default());
        let grace = silence.min(GRACE);
        let (mut chunks, mut reader) = {
            let response = self.link.open(body, start, tape.as_deref_mut()).await?;
            let reader = Box::new(encoder.reader(content_type(response.headers()), asked));
            (response.into_body(), reader)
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
                    patience.hear(has_progressed, self.link.timeouts.keep_alives)?;
                }
                Some(Err(why)) if !reader.is_done() => return Err(self.link.broken(why).into()),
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

    fn record(&self, encoder: &Encoder, request: &Request, tape: Option<Box<Tape>>) -> Result<()> {
        match (&self.link.recorder, tape.filter(|tape| tape.status != 0)) {
            (Some(recorder), Some(tape)) => {
                let asked = recording::asked(request, &encoder.options)?;
                recorder.add(&self.name, &asked, *tape, &self.link.secrets)
            }
            _ => Ok(()),
        }
    }
}
