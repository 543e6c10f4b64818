//! The files of a model, as sentence-transformers saves them.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use amphi_core::text::stable_hash;
use amphi_core::{Error, Result};
use serde::de::DeserializeOwned;

use crate::error::misconfigured;

pub(super) const NETWORK: &str = "config.json";
pub(super) const MODULES: &str = "modules.json";
pub(super) const POOLING: &str = "1_Pooling/config.json";
pub(super) const INPUT: &str = "sentence_bert_config.json";
pub(super) const PROMPTS: &str = "config_sentence_transformers.json";
pub(super) const TOKENIZER_SETTINGS: &str = "tokenizer_config.json";
pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const WEIGHTS: &str = "model.safetensors";

/// The small files, which say whether the large ones are worth fetching.
pub(super) const SETTINGS: [&str; 6] =
    [NETWORK, MODULES, POOLING, INPUT, PROMPTS, TOKENIZER_SETTINGS];

pub(super) fn unusable(file: &str, why: impl Display) -> Error {
    misconfigured(format!("its {file} cannot be used: {why}"))
}

pub(super) fn missing(file: &str) -> Error {
    misconfigured(format!("it has no {file}"))
}

fn unread(file: &str, why: io::Error) -> Error {
    if why.kind() == io::ErrorKind::NotFound { missing(file) } else { unusable(file, why) }
}

pub(super) fn bytes(folder: &Path, file: &str) -> Result<Vec<u8>> {
    fs::read(folder.join(file)).map_err(|why| unread(file, why))
}

pub(super) fn text(folder: &Path, file: &str) -> Result<String> {
    let text = fs::read_to_string(folder.join(file)).map_err(|why| unread(file, why))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// `None` if there is no such file.
pub(super) fn json<T: DeserializeOwned>(folder: &Path, file: &str) -> Result<Option<T>> {
    if !folder.join(file).exists() {
        return Ok(None);
    }
    serde_json::from_str(&text(folder, file)?).map_err(|why| unusable(file, why))
}

/// Tells models apart wherever their folders are. It samples the weights, so it is quick.
pub(crate) fn fingerprint(folder: &Path) -> Result<u64> {
    const SAMPLES: u64 = 256;
    const SAMPLE_BYTES: u64 = 256;
    let mut seen = Vec::new();
    for file in SETTINGS.into_iter().filter(|file| *file == NETWORK || folder.join(file).exists()) {
        seen.extend(text(folder, file)?.bytes().filter(|byte| !byte.is_ascii_whitespace()));
    }
    let mut sample = || {
        let mut weights = File::open(folder.join(WEIGHTS))?;
        let length = weights.metadata()?.len();
        seen.extend(length.to_le_bytes());
        for at in 0..SAMPLES {
            weights.seek(SeekFrom::Start(length / SAMPLES * at))?;
            (&weights).take(SAMPLE_BYTES).read_to_end(&mut seen)?;
        }
        Ok(())
    };
    sample().map_err(|why| unread(WEIGHTS, why))?;
    Ok(stable_hash(&seen))
}
