//! An embedding model that is asked over HTTP.

use std::ops::Range;

use amphi_core::embedding::{EmbeddingProvider, Embeddings, TextKind};
use amphi_core::{Error, ErrorKind, Result};
use serde_json::{Value, json};

use super::batches::{batches, in_order};
use super::decode::decode;
use super::format::Format;
use super::options::{EmbedOptions, Prefixes};
use crate::encode::drop_nulls_in_lists;
use crate::error::misconfigured;
use crate::transport::{Route, Whole};

/// For one call. A limiter bounds all calls together.
const REQUESTS_AT_ONCE: usize = 4;

/// How servers refuse a text or a batch for its size, beside the ways that they refuse a prompt.
const TOO_MUCH: &[&str] = &[
    "batch size",
    "can be in one batch",
    "exceeding max",
    "expected maximum item count",
    "expected maxlength",
    "maximum input length",
    "more batches",
    "tokens per request",
    "too many inputs",
    "but the model supports up to",
];

pub(crate) struct Hosted {
    pub name: String,
    pub model: String,
    pub format: Format,
    pub options: EmbedOptions,
    pub prefixes: Prefixes,
    pub extra_body: Value,
    pub route: Route,
}

impl EmbeddingProvider for Hosted {
    fn name(&self) -> &str {
        &self.name
    }

    async fn embed(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
        EmbedOptions::check(texts)?;
        if let Some(most) = self.format.silent_cut(&self.model).filter(|_| !self.options.truncate)
            && let Some(at) = texts.iter().position(|text| text.split_whitespace().count() > most)
        {
            let why = format!("it has more words than the {most} tokens that the model reads");
            return Err(too_long(Error::other(why), at, texts));
        }
        let (most_texts, most_bytes) = self.format.limits();
        let chosen = self.options.batch_size.filter(|_| !self.format.is_single());
        let sizes = texts.iter().map(|text| self.prefixes.of(kind).len() + text.len());
        let batches = batches(sizes, chosen.unwrap_or(most_texts), most_bytes);
        let ask = |batch| self.ask_or_halve(texts, batch, kind);
        Ok(joined(in_order(batches, REQUESTS_AT_ONCE, ask).await?))
    }
}

impl Hosted {
    /// Halving gets under a limit that is lower than we thought, or finds the text that is too long.
    async fn ask_or_halve(
        &self,
        texts: &[&str],
        batch: Range<usize>,
        kind: TextKind,
    ) -> Result<Embeddings> {
        let (mut left, mut done) = (vec![batch], Vec::new());
        while let Some(batch) = left.pop() {
            match self.ask(&texts[batch.clone()], kind).await {
                Ok(made) => done.push(made),
                Err(why) if !is_too_much(&why) => return Err(why),
                Err(why) if batch.len() == 1 => return Err(too_long(why, batch.start, texts)),
                Err(_) => {
                    let middle = batch.start + batch.len() / 2;
                    left.extend([middle..batch.end, batch.start..middle]);
                }
            }
        }
        Ok(joined(done))
    }

    async fn ask(&self, texts: &[&str], kind: TextKind) -> Result<Embeddings> {
        let body = {
            let prefix = self.prefixes.of(kind);
            let texts: Vec<_> = texts.iter().map(|text| format!("{prefix}{text}")).collect();
            let mut body = self.format.body(&self.model, &texts, kind, &self.options);
            drop_nulls_in_lists(&mut body, true);
            json_patch::merge(&mut body, &self.extra_body);
            serde_json::to_vec(&body)?
        };
        // This is part of the recordings' format.
        let asked = || json!({"embed": texts, "is_query": kind == TextKind::Query, "extra_body": self.extra_body});
        let read =
            |reply: Whole<'_>| self.checked(decode(reply, self.options.truncate)?, texts.len());
        self.route.ask(&self.name, asked, body.into(), read).await
    }

    /// A wrong count in one batch would give every later text another's vector.
    fn checked(&self, made: Embeddings, texts: usize) -> Result<Embeddings> {
        let (name, count) = (&self.name, made.vectors.len());
        if count != texts {
            let why = format!("`{name}` gave {count} vectors for {texts} texts");
            return Err(Error::new(ErrorKind::InvalidReply, why));
        }
        match (self.options.dimensions, made.vectors.first().map(Vec::len)) {
            (Some(asked), Some(given)) if asked != given => Err(misconfigured(format!(
                "`{name}` gave vectors of {given} dimensions: its server does not take `dimensions`"
            ))),
            _ => Ok(made),
        }
    }
}

fn is_too_much(error: &Error) -> bool {
    let said = error.message().to_lowercase();
    match error.kind() {
        ErrorKind::BadRequest => TOO_MUCH.iter().any(|sign| said.contains(sign)),
        kind => kind == ErrorKind::ContextOverflow,
    }
}

fn too_long(why: Error, at: usize, texts: &[&str]) -> Error {
    let context = format!("text {} of {} is too long", at + 1, texts.len());
    why.with_kind(ErrorKind::ContextOverflow).with_context(context)
}

fn joined(parts: Vec<Embeddings>) -> Embeddings {
    let mut all = Embeddings::default();
    for part in parts {
        all.vectors.extend(part.vectors);
        all.usage += part.usage;
    }
    all
}
