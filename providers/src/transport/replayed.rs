//! A model that answers from a recording, through the same decoder.

use amphi_core::{Deltas, Provider, Request, Response, Result};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::assets::{Assets, resolve};
use super::learning::Learned;
use super::player::Player;
use super::recording::{self, Exchange, settled};
use crate::decode::{Asked, rejection};
use crate::encode::Encoder;
use crate::error::unreadable;

pub(crate) struct Replayed {
    pub name: String,
    pub encoder: Learned,
    pub assets: Option<Assets>,
    pub player: Player,
}

impl Provider for Replayed {
    fn name(&self) -> &str {
        &self.name
    }

    fn context_window(&self) -> Option<u64> {
        self.encoder.begin().encoder.options.profile.window.map(Into::into)
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        if self.player.is_v1 {
            return Box::pin(self.respond_by_body(request, deltas)).await;
        }
        let encoder = self.encoder.begin().encoder;
        let exchange =
            self.player.answer(&self.name, recording::asked(request, &encoder.options)?)?;
        let asked = Asked::new(request, exchange.answer_tool.clone(), exchange.has_renames);
        play(exchange, &encoder, asked, deltas).await
    }
}

impl Replayed {
    /// Format 1 also holds a refusal that was learned from, before the request that cured it.
    async fn respond_by_body(
        &self,
        request: &Request,
        deltas: &mut Deltas<'_>,
    ) -> Result<Response> {
        let resolved = resolve(request, &self.assets).await?;
        let request = resolved.as_deref().unwrap_or(request);
        let (mut trial, mut refusal) = (self.encoder.begin(), None);
        loop {
            let (body, asked) = trial.encoder.encode(request)?;
            let found =
                self.player.answer(&self.name, settled(serde_json::from_slice(&body.to_vec())?));
            let exchange = found.map_err(|missing| refusal.take().unwrap_or(missing))?;
            match play(exchange, &trial.encoder, asked, deltas).await {
                Err(error) if !deltas.started() && trial.learn(request, &error).is_some() => {
                    refusal = Some(error);
                }
                outcome => return outcome.inspect(|_| self.encoder.keep(&trial)),
            }
        }
    }
}

async fn play(
    exchange: &Exchange,
    encoder: &Encoder,
    asked: Asked,
    deltas: &mut Deltas<'_>,
) -> Result<Response> {
    if !(200..300).contains(&exchange.status) {
        return Err(rejection(exchange.status, exchange.reply.as_bytes()));
    }
    let mut reader = encoder.reader(&exchange.content_type, asked);
    let binary =
        exchange.is_base64.then(|| BASE64_STANDARD.decode(&exchange.reply).map_err(unreadable));
    let binary = binary.transpose()?;
    for line in binary
        .as_deref()
        .unwrap_or(exchange.reply.as_bytes())
        .split_inclusive(|byte| *byte == b'\n')
    {
        reader.feed(line, deltas)?;
        deltas.keep_pace().await;
    }
    reader.finish(deltas)
}
