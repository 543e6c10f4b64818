//! A request whose reply is read in one piece, from the provider or from a recording.

use std::pin::pin;

use amphi_core::embedding::Embeddings;
use amphi_core::platform::{sleep, timeout};
use amphi_core::{ErrorKind, Result};
use bytes::Bytes;
use serde_json::Value;

use super::link::Link;
use super::patience::{Patience, silent};
use super::player::Player;
use super::recording::{Tape, settled};
use super::retry::Failure;
use crate::decode::rejection;
use crate::encode::Body;
use crate::error::unreadable;

const MOST_REPLY_BYTES: usize = 256 << 20;

pub(crate) enum Route {
    Live(Box<Link>),
    Replayed(Player),
}

/// A successful reply.
pub(crate) struct Whole<'a> {
    pub body: &'a [u8],
    /// The count that came in a header.
    pub input_tokens: Option<u64>,
}

impl Route {
    /// A recording knows the exchange by the model's name and what was `asked`.
    pub async fn ask(
        &self,
        model: &str,
        asked: impl Fn() -> Value,
        body: Bytes,
        read: impl Fn(Whole<'_>) -> Result<Embeddings>,
    ) -> Result<Embeddings> {
        let link = match self {
            Self::Live(link) => link,
            Self::Replayed(player) => {
                let found = player.answer(model, settled(asked()))?;
                let (body, input_tokens) = (found.reply.as_bytes(), found.input_tokens);
                return match found.status {
                    200..300 => read(Whole { body, input_tokens }),
                    status => Err(rejection(status, body)),
                };
            }
        };
        let mut attempt = 0;
        loop {
            let (mut tape, body_to_send) = (Tape::default(), Body::whole(body.clone()));
            let outcome = async {
                let pass = link.admit(&body_to_send, link.retries.longest_delay).await?;
                let outcome = fetch(link, body_to_send, &mut tape).await.and_then(|()| {
                    Ok(read(Whole { body: &tape.reply, input_tokens: tape.input_tokens })?)
                });
                if let Some(pass) = pass {
                    pass.end(outcome.as_ref().map(|made| &made.usage).map_err(|it| &it.error));
                }
                outcome
            };
            let outcome: Result<_, Failure> = outcome.await;
            attempt += 1;
            if let Some(delay) =
                outcome.as_ref().err().and_then(|it| link.retries.delay(attempt, it))
            {
                sleep(delay).await;
                continue;
            }
            let outcome = outcome.map_err(|failure| link.secrets.redact_error(failure.error));
            let is_broken = outcome.as_ref().is_err_and(|why| why.kind() == ErrorKind::Transport);
            if let Some(recorder) =
                link.recorder.as_ref().filter(|_| tape.status != 0 && !is_broken)
            {
                let tape = Tape { sent: body.to_vec(), ..tape };
                recorder.add(model, &settled(asked()), tape, &link.secrets)?;
            }
            return outcome;
        }
    }
}

/// Leaves the reply on the tape.
async fn fetch(link: &Link, body: Body, tape: &mut Tape) -> Result<(), Failure> {
    let (silence, mut patience) = (link.timeouts.silence, Patience::default());
    let response = link.open(body, silence, Some(tape)).await?;
    let counted = response.headers().get("x-amzn-bedrock-input-token-count");
    tape.input_tokens = counted.and_then(|count| count.to_str().ok()?.parse().ok());
    let mut chunks = response.into_body();
    loop {
        let next = timeout(silence, pin!(chunks.next())).await.ok_or_else(|| silent(silence))?;
        let Some(chunk) = next.map_err(|why| link.broken(why))? else { return Ok(()) };
        if tape.reply.len() + chunk.len() > MOST_REPLY_BYTES {
            return Err(unreadable("it has more than 256 MiB").into());
        }
        // Gateways send blank lines while they wait.
        patience.hear(!chunk.trim_ascii().is_empty(), link.timeouts.keep_alives)?;
        tape.reply.extend_from_slice(&chunk);
    }
}
