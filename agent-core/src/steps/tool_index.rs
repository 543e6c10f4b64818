//! Ranking tools against a query.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;

use super::spending::pay_for_embeddings;
use crate::engine::Scope;
use crate::ranking::{Hit, KeywordIndex, dot, fuse, normalize};
use crate::values::text::is_name_char;
use crate::values::{Embedder, Error, ErrorKind, Result, TextKind, ToolSpec};

/// How much a word counts in a name and in an argument, against one in a description.
const NAME_WEIGHT: f32 = 2.0;
const ARGUMENT_WEIGHT: f32 = 0.3;
/// The most of a query or of a tool that is embedded.
const MOST_TEXT_BYTES: usize = 2000;
/// How many tools are embedded at a time. A search that is stopped keeps those that are done.
const PORTION: usize = 128;
/// How many vectors of other tools an embedder may keep.
const MOST_OTHER_VECTORS: usize = 50_000;

pub(super) struct ToolIndex {
    pub specs: Vec<Arc<ToolSpec>>,
    keywords: KeywordIndex<usize>,
}

impl ToolIndex {
    pub fn new(specs: Vec<Arc<ToolSpec>>) -> Self {
        let mut keywords = KeywordIndex::new();
        for (position, spec) in specs.iter().enumerate() {
            let mut fields = vec![(&*spec.name, NAME_WEIGHT), (&*spec.description, 1.0)];
            let guidance = spec.snippet.iter().chain(&spec.guidelines).map(String::as_str);
            fields.extend(guidance.chain(arguments(spec)).map(|text| (text, ARGUMENT_WEIGHT)));
            keywords.insert_weighted(position, &fields);
        }
        Self { specs, keywords }
    }

    /// The names of the best tools. Those that the query names come first.
    pub fn rank(&self, query: &str, similar: &[Hit<usize>], limit: usize) -> Vec<&str> {
        // A name such as `search` or `Weather` is also a plain word, which names nothing in a sentence.
        let is_coined = |word: &&str| {
            *word == query.trim() || word.chars().skip(1).any(|c| !c.is_ascii_lowercase())
        };
        let words: HashSet<_> = query.split(|c| !is_name_char(c)).filter(is_coined).collect();
        let named = self.specs.iter().map(|spec| &*spec.name).filter(|name| words.contains(name));
        let ranked = fuse(&self.keywords.search(query, usize::MAX), similar, limit);
        let ranked = ranked.iter().map(|hit| &*self.specs[hit.key].name);
        named.chain(ranked.filter(|name| !words.contains(name))).take(limit).collect()
    }

    /// How near each tool is to `query` in meaning. The run pays for what is embedded.
    pub async fn similar(
        &self,
        at: &Scope,
        embedder: &Embedder,
        query: &str,
    ) -> Result<Vec<Hit<usize>>> {
        let embed = async |texts: &[&str], kind| {
            let mut made = embedder.embed(texts, kind).await?;
            pay_for_embeddings(at, made.usage);
            made.vectors.iter_mut().for_each(|vector| normalize(vector));
            Result::<_>::Ok(made.vectors)
        };
        let query = embed(&[start_of(query.trim())], TextKind::Query).await?.concat();
        let texts: Vec<_> = self.specs.iter().map(|spec| meaning(spec)).collect();
        // It is held while they are embedded, so that runs which begin together pay only once.
        let known = &mut *embedder.tool_vectors.lock().await;
        make_room(known, &texts);
        let new: Vec<_> =
            texts.iter().map(String::as_str).filter(|text| !known.contains_key(*text)).collect();
        for portion in new.chunks(PORTION) {
            let vectors = embed(portion, TextKind::Document).await?;
            known.extend(portion.iter().map(|text| (*text).to_owned()).zip(vectors));
        }
        if texts.iter().any(|text| known[text].len() != query.len()) {
            known.clear();
            let why = format!("`{}` gave vectors of different lengths", embedder.name());
            return Err(Error::new(ErrorKind::InvalidReply, why));
        }
        let hit = |(key, text)| Hit { key, score: dot(&query, &known[text]) };
        Ok(texts.iter().enumerate().map(hit).collect())
    }
}

fn make_room(known: &mut HashMap<String, Vec<f32>>, wanted: &[String]) {
    if known.len() > wanted.len() + MOST_OTHER_VECTORS {
        let wanted: HashSet<_> = wanted.iter().collect();
        known.retain(|text, _| wanted.contains(text));
    }
}

/// The names, descriptions and allowed words of a tool's arguments.
fn arguments(spec: &ToolSpec) -> impl Iterator<Item = &str> {
    spec.input_schema["properties"].as_object().into_iter().flatten().flat_map(|(name, schema)| {
        let allowed = schema["enum"].as_array().into_iter().flatten().take(20);
        allowed.chain([&schema["description"]]).filter_map(Value::as_str).chain([&**name])
    })
}

/// A tool's name as words, and its description.
fn meaning(ToolSpec { name, description, .. }: &ToolSpec) -> String {
    let mut text = String::new();
    for c in name.chars() {
        if c.is_uppercase() && text.ends_with(char::is_lowercase) {
            text.push(' ');
        }
        text.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    start_of(&(text + ": " + description)).into()
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(MOST_TEXT_BYTES)]
}
