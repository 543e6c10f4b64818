//! A model whose reply is whatever a fuzzer made, with no socket between.

use amphi_core::{Deltas, Model, Provider, Request, Response, Result};

use super::builder::ModelBuilder;
use crate::encode::Encoder;

struct Fuzzed {
    encoder: Encoder,
    content_type: &'static str,
    reply: Vec<u8>,
    piece_bytes: usize,
}

impl ModelBuilder {
    /// A model that reads `reply` in pieces of `piece_bytes`, whatever it is asked.
    pub fn fuzzed(
        self,
        content_type: &'static str,
        reply: &[u8],
        piece_bytes: usize,
    ) -> Result<Model> {
        let (_, _, _, encoder) = self.encoder()?;
        Ok(Model::new(Fuzzed { encoder, content_type, reply: reply.to_vec(), piece_bytes }))
    }
}

impl Provider for Fuzzed {
    fn name(&self) -> &str {
        "fuzzed"
    }

    async fn respond(&self, request: &Request, deltas: &mut Deltas<'_>) -> Result<Response> {
        let (body, asked) = self.encoder.encode(request)?;
        serde_json::from_slice::<serde::de::IgnoredAny>(&body.to_vec()).expect("a request is JSON");
        let mut reader = self.encoder.reader(self.content_type, asked);
        self.reply
            .chunks(self.piece_bytes)
            .try_for_each(|piece| reader.feed(piece, deltas).map(drop))?;
        reader.finish(deltas)
    }
}
