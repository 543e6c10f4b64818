//! Reading vectors from a reply. No two vendors' forms clash, so one reading serves all.

use std::fmt;

use amphi_core::embedding::Embeddings;
use amphi_core::{Error, ErrorKind, Result, Usage};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::decode::{excerpt, stream_error};
use crate::error::unreadable;
use crate::json::{Raw, parse};
use crate::transport::Whole;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply<'a> {
    #[serde(alias = "predictions")]
    data: Option<Vec<Vector>>,
    /// A list, or Cohere's lists for each type of number.
    #[serde(borrow)]
    embeddings: Raw<'a>,
    embedding: Option<Vector>,
    #[serde(alias = "usageMetadata")]
    usage: Value,
    #[serde(alias = "inputTextTokenCount")]
    prompt_eval_count: Option<u64>,
    truncated: Option<bool>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ByType {
    float: Vec<Vector>,
}

/// llama.cpp answers with a list of these if the base URL lacks `/v1`, which for a chat it may.
#[derive(Deserialize)]
struct Row {
    index: Option<usize>,
    embedding: [Vec<f32>; 1],
}

/// Numbers, base64 of little-endian floats, or an object around either.
#[derive(Default)]
struct Vector {
    values: Vec<f32>,
    index: Option<usize>,
    /// Vertex's.
    statistics: Value,
}

pub(super) fn decode(
    Whole { body, input_tokens }: Whole<'_>,
    may_be_cut: bool,
) -> Result<Embeddings> {
    let text = str::from_utf8(body).map_err(unreadable)?.trim_start_matches('\u{feff}');
    let no_vectors = || unreadable(format_args!("it has no vectors: {}", excerpt(body)));
    let reply: Reply = if text.trim_start().starts_with('{') {
        parse(text)?
    } else {
        let rows: Vec<Row> = parse(text).map_err(|_| no_vectors())?;
        let vector =
            |Row { index, embedding: [values] }| Vector { values, index, ..Vector::default() };
        Reply { data: Some(rows.into_iter().map(vector).collect()), ..Reply::default() }
    };
    let mut vectors = match (reply.data, reply.embeddings.map(|raw| raw.get()), reply.embedding) {
        (Some(list), ..) if !list.is_empty() => list,
        _ if reply.error.is_some() => return Err(stream_error(text)),
        (_, Some(by_type), _) if by_type.starts_with('{') => parse::<ByType>(by_type)?.float,
        (_, Some(list), _) => parse(list)?,
        (.., Some(only)) => vec![only],
        _ => return Err(no_vectors()),
    };

    for (at, vector) in vectors.iter_mut().enumerate() {
        vector.index.get_or_insert(at);
    }
    vectors.sort_by_key(|vector| vector.index);
    if vectors.iter().enumerate().any(|(at, vector)| vector.index != Some(at)) {
        return Err(unreadable("its indexes do not say which vector is of which text"));
    }
    let is_cut = |vector: &Vector| vector.statistics["truncated"] == true;
    if !may_be_cut && (reply.truncated == Some(true) || vectors.iter().any(is_cut)) {
        return Err(Error::new(ErrorKind::ContextOverflow, "the model read only its start"));
    }

    let names = ["prompt_tokens", "total_tokens", "promptTokenCount"];
    let in_usage =
        names.into_iter().find_map(|name| reply.usage[name].as_u64().filter(|it| *it > 0));
    let each = vectors.iter().filter_map(|vector| vector.statistics["token_count"].as_f64());
    let input = in_usage.or(reply.prompt_eval_count).or(input_tokens);
    let mut usage = Usage::tokens(input.unwrap_or(each.sum::<f64>() as u64), 0);
    usage.model_calls = 1;
    Ok(Embeddings::new(vectors.into_iter().map(|vector| vector.values).collect(), usage))
}

impl<'de> Deserialize<'de> for Vector {
    fn deserialize<D: de::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Vector {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a vector")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut numbers: A) -> Result<Self, A::Error> {
        while let Some(value) = numbers.next_element()? {
            self.values.push(value);
        }
        self.values.shrink_to_fit();
        Ok(self)
    }

    fn visit_str<E: de::Error>(self, base64: &str) -> Result<Self, E> {
        let bytes = BASE64_STANDARD.decode(base64).map_err(E::custom)?;
        let (floats, []) = bytes.as_chunks() else {
            return Err(E::custom("a vector ends inside a number"));
        };
        Ok(Self { values: floats.iter().copied().map(f32::from_le_bytes).collect(), ..self })
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            match &*name {
                "embedding" | "values" => self.values = fields.next_value::<Self>()?.values,
                "embeddings" => self = fields.next_value()?,
                "index" => self.index = fields.next_value()?,
                "statistics" => self.statistics = fields.next_value()?,
                _ => drop(fields.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}
