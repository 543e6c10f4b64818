//! A model that answers from a recording, through the same encoder and decoder.

use amphi_core::{Deltas, Provider, Request, Response, Result};

use super::assets::{Assets, resolve};
use super::recording::Player;
use crate::decode::rejection;
use crate::encode::Encoder;

pub(crate) struct Replayed {
    pub name: String,
    pub encoder: Encoder,
    pub assets: Option<Assets>,
    pub player: Player,
}

impl Provider for Replayed {
    fn name(&self) -> &str {
        &self.name
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let resolved = resolve(request, &self.assets).await?;
        let request = resolved.as_deref().unwrap_or(request);
        match self.play(request, deltas).await {
            Err(error) if self.encoder.adapter.learns_from(&error) => {
                self.play(request, deltas).await
            }
            outcome => outcome,
        }
    }
}

impl Replayed {
    async fn play(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let (body, answer_tool) = self.encoder.encode(request)?;
        let exchange = self.player.answer(&self.name, &body.to_vec())?;
        if !(200..300).contains(&exchange.status) {
            return Err(rejection(exchange.status, exchange.reply.as_bytes()));
        }
        let mut reader = self.encoder.reader(&exchange.content_type, answer_tool);
        for line in exchange.reply.split_inclusive('\n') {
            reader.feed(line.as_bytes(), deltas)?;
            deltas.keep_pace().await;
        }
        reader.finish(deltas)
    }
}
