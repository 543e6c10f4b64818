//! A loaded model: from texts to windows of tokens, and from those to vectors.

use std::path::Path;

use amphi_core::embedding::TextKind;
use amphi_core::{Error, Result};
use tokenizers::Tokenizer;

use super::folder::{self, TOKENIZER, WEIGHTS, unusable};
use super::network::Network;
use super::settings::{Pooling, Settings};
use crate::embed::EmbedOptions;
use crate::error::misconfigured;

pub(super) struct Model {
    settings: Settings,
    options: EmbedOptions,
    tokenizer: Tokenizer,
    /// The tokens that stand before and after every text.
    marks: [Vec<u32>; 2],
    network: Network,
}

impl Model {
    pub fn load(path: &Path, options: EmbedOptions) -> Result<Self> {
        let mut settings = Settings::read(path)?;
        settings.prefixes = options.prefixes.clone().unwrap_or(settings.prefixes);
        let width = settings.shape.width;
        if let Some(asked) = options.dimensions.filter(|asked| *asked > width) {
            return Err(misconfigured(format!("it has {width} dimensions, and not {asked}")));
        }
        let (tokenizer, marks) =
            tokenizer(&folder::text(path, TOKENIZER)?).map_err(|why| unusable(TOKENIZER, why))?;
        let network = Network::load(&settings.shape, &folder::bytes(path, WEIGHTS)?)?;
        Ok(Self { settings, options, tokenizer, marks, network })
    }

    fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        let text = text.trim();
        let encoded = match self.settings.lowercases {
            true => self.tokenizer.encode_fast(text.to_lowercase(), false),
            false => self.tokenizer.encode_fast(text, false),
        };
        Ok(encoded.map_err(|why| unusable(TOKENIZER, why))?.get_ids().to_vec())
    }

    /// Each text as one window, or as several of about one length if the model cannot take it whole.
    pub fn windows(&self, texts: &[String], kind: TextKind) -> Result<Vec<Vec<Vec<u32>>>> {
        let (prefix, [start, end]) = (self.settings.prefixes.of(kind), &self.marks);
        let (prefix_length, most) = (self.tokens(prefix)?.len(), self.settings.most_tokens);
        let room = most.saturating_sub(start.len() + prefix_length + end.len());
        if room == 0 {
            return Err(misconfigured(format!("its {most} tokens leave no room for a text")));
        }
        let windows = |text: &String| {
            let tokens = self.tokens(&format!("{prefix}{text}"))?;
            let (prefix, mut rest) = tokens.split_at(prefix_length.min(tokens.len()));
            if self.options.truncate {
                rest = &rest[..room.min(rest.len())];
            }
            let count = rest.len().div_ceil(room).max(1);
            let part = |at| &rest[at * rest.len() / count..(at + 1) * rest.len() / count];
            Ok((0..count).map(|at| [start, prefix, part(at), end].concat()).collect())
        };
        texts.iter().map(windows).collect()
    }

    /// The vector of each window.
    pub fn run(&self, windows: &[&[u32]]) -> Result<Vec<Vec<f32>>> {
        let pooled = || {
            let (state, mut start) = (self.network.run(windows)?, 0);
            let pool = |window: &&[u32]| {
                let rows = state.narrow(0, start, window.len())?;
                start += window.len();
                match self.settings.pooling {
                    Pooling::First => rows.get(0),
                    Pooling::Last => rows.get(window.len() - 1),
                    Pooling::Max => rows.max(0),
                    Pooling::Mean => rows.mean(0),
                }?
                .to_vec1()
            };
            windows.iter().map(pool).collect::<candle_core::Result<_>>()
        };
        pooled().map_err(|why| Error::other(why.to_string()))
    }

    /// A text's vector, from the mean of its windows'.
    pub fn finish(&self, mut vector: Vec<f32>) -> Vec<f32> {
        vector.truncate(self.options.dimensions.unwrap_or(usize::MAX));
        if self.settings.normalises {
            let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt().max(1e-12);
            vector.iter_mut().for_each(|value| *value /= length);
        }
        vector
    }
}

/// The tokenizer without the padding and the cut that its file may ask for, and its marks.
fn tokenizer(json: &str) -> tokenizers::Result<(Tokenizer, [Vec<u32>; 2])> {
    let mut tokenizer: Tokenizer = json.parse()?;
    tokenizer.with_padding(None).with_truncation(None)?;
    let probe = tokenizer.encode("a", true)?;
    let (ids, is_mark) = (probe.get_ids(), probe.get_special_tokens_mask());
    let first = is_mark.iter().position(|mark| *mark == 0).filter(|first| *first > 0);
    let (first, last) = first
        .zip(is_mark.iter().rposition(|mark| *mark == 0))
        .ok_or("it puts no token before a text, as those of the BERT family do")?;
    let marks = [ids[..first].to_vec(), ids[last + 1..].to_vec()];
    Ok((tokenizer, marks))
}
