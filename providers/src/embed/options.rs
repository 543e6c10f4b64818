//! The settings of every embedding model, and the texts that none of them takes.

use amphi_core::embedding::TextKind;
use amphi_core::text::stable_hash;
use amphi_core::{Error, ErrorKind, Result};

use crate::error::misconfigured;

/// Twice what the models with the longest window can read.
const MOST_TEXT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Default)]
pub(crate) struct EmbedOptions {
    pub dimensions: Option<usize>,
    pub truncate: bool,
    pub prefixes: Option<Prefixes>,
    pub batch_size: Option<usize>,
}

/// What a model was trained to find before each kind of text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Prefixes {
    pub query: String,
    pub document: String,
}

impl Prefixes {
    pub fn of(&self, kind: TextKind) -> &str {
        if kind == TextKind::Query { &self.query } else { &self.document }
    }
}

impl EmbedOptions {
    pub fn verify(&self) -> Result<()> {
        match (self.dimensions, self.batch_size) {
            (Some(0), _) => Err(misconfigured("`dimensions` must be at least 1")),
            (_, Some(0)) => Err(misconfigured("`batch_size` must be at least 1")),
            _ => Ok(()),
        }
    }

    /// The model's name with the settings that make its vectors unlike its others. Indexes store it.
    pub fn name(&self, model: &str) -> String {
        let mut name = model.to_owned();
        if let Some(dimensions) = self.dimensions {
            name += &format!(" dimensions={dimensions}");
        }
        if let Some(Prefixes { query, document }) = &self.prefixes {
            let hash = stable_hash(format!("{query}\0{document}").as_bytes());
            name += &format!(" prefixes={:08x}", hash >> 32);
        }
        name
    }

    /// Finds a text that would fail, before anything is spent on the others.
    pub fn check(texts: &[&str]) -> Result<()> {
        for (at, text) in texts.iter().enumerate() {
            let (kind, fault) = if text.len() > MOST_TEXT_BYTES {
                let bytes = text.len();
                let fault = format!("has {bytes} bytes, and the most is 1 MiB: split it");
                (ErrorKind::ContextOverflow, fault)
            } else if text.trim().is_empty() {
                (ErrorKind::BadRequest, "is empty, so it has no vector".into())
            } else {
                continue;
            };
            return Err(Error::new(kind, format!("text {} of {} {fault}", at + 1, texts.len())));
        }
        Ok(())
    }
}
