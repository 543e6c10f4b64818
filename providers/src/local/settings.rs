//! What a model's own files say about how it is used.

use std::collections::HashMap;
use std::path::Path;

use amphi_core::Result;
use serde::Deserialize;
use serde_json::Value;

use super::folder::{self, INPUT, MODULES, NETWORK, POOLING, PROMPTS, TOKENIZER_SETTINGS};
use super::folder::{missing, unusable};
use super::network::Shape;
use crate::embed::Prefixes;

/// How the vectors of a text's tokens become one.
#[derive(Clone, Copy)]
pub(super) enum Pooling {
    First,
    Last,
    Max,
    Mean,
}

pub(super) struct Settings {
    pub shape: Shape,
    pub pooling: Pooling,
    pub normalises: bool,
    pub lowercases: bool,
    /// With the tokens that mark the start and the end.
    pub most_tokens: usize,
    pub prefixes: Prefixes,
}

#[derive(Deserialize)]
struct Module {
    #[serde(rename = "type")]
    class: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Prompts {
    prompts: HashMap<String, String>,
    default_prompt_name: Option<String>,
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        let value = |file| folder::json::<Value>(path, file).map(Option::unwrap_or_default);
        let shape = Shape::of(&folder::json(path, NETWORK)?.ok_or_else(|| missing(NETWORK))?)?;

        // Without any modules it is a plain encoder, whose tokens are averaged.
        let (mut pooling, mut normalises) = (Pooling::Mean, false);
        for Module { class } in folder::json::<Vec<_>>(path, MODULES)?.unwrap_or_default() {
            match class.rsplit('.').next().unwrap_or_default() {
                "Transformer" => {}
                "Pooling" => {
                    let config = folder::json(path, POOLING)?.ok_or_else(|| missing(POOLING))?;
                    pooling = Pooling::of(&config)?;
                }
                "Normalize" => normalises = true,
                other => return Err(unusable(MODULES, format!("Amphi runs no `{other}` module"))),
            }
        }

        let (input, tokenizer) = (value(INPUT)?, value(TOKENIZER_SETTINGS)?);
        let stated = input["max_seq_length"].as_f64().or(tokenizer["model_max_length"].as_f64());
        let most_tokens = stated.map_or(usize::MAX, |most| most as usize).min(shape.most_tokens());

        let Prompts { prompts, default_prompt_name } =
            folder::json(path, PROMPTS)?.unwrap_or_default();
        let prompt = |names: &[&str]| {
            let names = names.iter().copied().chain(default_prompt_name.as_deref());
            let mut known = names.filter_map(|name| prompts.get(name));
            known.find(|prompt| !prompt.is_empty()).cloned().unwrap_or_default()
        };
        let prefixes = Prefixes {
            query: prompt(&["query"]),
            document: prompt(&["document", "passage", "corpus"]),
        };
        let lowercases = input["do_lower_case"] == true;
        Ok(Self { shape, pooling, normalises, lowercases, most_tokens, prefixes })
    }
}

impl Pooling {
    fn of(config: &Value) -> Result<Self> {
        if config["include_prompt"] == false {
            return Err(unusable(POOLING, "Amphi cannot leave a prompt out of the pooling"));
        }
        // Older files have a flag for each mode.
        let flags = config.as_object().into_iter().flatten().filter(|(_, on)| **on == true);
        let flags = flags.filter_map(|(name, _)| name.strip_prefix("pooling_mode_"));
        let modes: Vec<_> = match &config["pooling_mode"] {
            Value::String(mode) => vec![&**mode],
            Value::Array(modes) => modes.iter().filter_map(Value::as_str).collect(),
            _ => flags.collect(),
        };
        match modes[..] {
            ["cls" | "cls_token"] => Ok(Self::First),
            ["lasttoken"] => Ok(Self::Last),
            ["max" | "max_tokens"] => Ok(Self::Max),
            ["mean" | "mean_tokens"] => Ok(Self::Mean),
            _ => Err(unusable(
                POOLING,
                format!("it pools by {modes:?}, and Amphi by one of mean, cls, max and lasttoken"),
            )),
        }
    }
}
