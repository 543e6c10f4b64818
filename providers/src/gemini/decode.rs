//! The chunks of a Gemini reply.

use amphi_core::provider::ProviderToolKind;
use amphi_core::{Deltas, Finish, Result, Usage};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::decode::{Decoder, Reply, citation, stream_error};
use crate::json::{Raw, Str, parse};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Chunk<'a> {
    #[serde(borrow)]
    candidates: Option<Vec<Candidate<'a>>>,
    usage_metadata: Option<Tokens>,
    prompt_feedback: Option<Feedback>,
    error: Raw<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Candidate<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    content: Option<Content<'a>>,
    finish_reason: Option<Str<'a>>,
    finish_message: Option<Str<'a>>,
    continuation_token: Option<Str<'a>>,
    grounding_metadata: Raw<'a>,
    url_context_metadata: Raw<'a>,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    parts: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Piece<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    thought: Option<bool>,
    thought_signature: Option<Str<'a>>,
    function_call: Option<Call<'a>>,
    executable_code: Option<Value>,
}

#[derive(Deserialize)]
struct Call<'a> {
    #[serde(borrow)]
    id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    args: Raw<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Feedback {
    block_reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tokens {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

#[derive(Default)]
pub(super) struct Chunks {
    /// The last count of the prompt's tokens, and of those of the provider's own tools.
    input: [u64; 2],
    /// What the reply rests on, and the pages that were read. The last report of each is whole.
    grounding: Value,
    pages: Value,
}

impl Decoder for Chunks {
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        let chunk: Chunk = parse(data)?;
        if chunk.error.is_some() {
            return Err(stream_error(data));
        }
        self.count(&chunk.usage_metadata.unwrap_or_default(), &mut reply.usage);
        if let Some(reason) = chunk.prompt_feedback.and_then(|feedback| feedback.block_reason) {
            reply.add_refusal(&format!("the prompt was blocked ({reason})"));
            reply.finish = Some(Finish::Refusal);
        }
        let mut candidates = chunk.candidates.iter().flatten();
        let Some(candidate) = candidates.find(|c| c.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        for part in candidate.content.iter().flat_map(|content| &content.parts).flatten() {
            add_part(part.get(), reply, deltas)?;
        }
        for (known, raw) in [
            (&mut self.grounding, candidate.grounding_metadata),
            (&mut self.pages, candidate.url_context_metadata),
        ] {
            if let Some(raw) = raw.filter(|raw| raw.get().contains('"')) {
                reply.count(raw.get().len());
                crate::json::merge(known, &parse(raw.get())?);
            }
        }
        let Some(reason) = candidate.finish_reason.as_deref() else { return Ok(()) };
        if let Some(token) = candidate.continuation_token.as_deref()
            && reason == "CONTINUATION"
        {
            reply.count(token.len());
            reply.keep(json!({"continuation": token}));
            reply.finish = Some(Finish::Paused);
            return Ok(());
        }
        let (explanation, before) = (candidate.finish_message.as_deref(), reply.finish);
        reply.end_with(reason, explanation)?;
        if reply.finish == Some(Finish::Refusal) && before != reply.finish {
            reply.add_refusal(&explanation.map_or(reason.into(), |why| format!("{reason}: {why}")));
        }
        Ok(())
    }

    fn end(&mut self, reply: &mut Reply, deltas: &mut Deltas<'_>) {
        fn list<'a>(object: &'a Value, field: &str) -> &'a [Value] {
            object[field].as_array().map_or(&[], Vec::as_slice)
        }
        for query in list(&self.grounding, "webSearchQueries").iter().filter_map(Value::as_str) {
            reply.note_use(ProviderToolKind::WebSearch, query, deltas);
        }
        for page in list(&self.pages, "urlMetadata") {
            let url = page["retrievedUrl"].as_str().unwrap_or_default();
            reply.note_use(ProviderToolKind::WebFetch, url, deltas);
        }
        let sources = list(&self.grounding, "groundingChunks");
        for support in list(&self.grounding, "groundingSupports") {
            let supports = support["segment"]["text"].as_str().unwrap_or_default();
            for index in list(support, "groundingChunkIndices") {
                let source =
                    index.as_u64().and_then(|index| sources.get(usize::try_from(index).ok()?));
                // Each has one field, such as `web`.
                if let Some(source) = source.and_then(|it| it.as_object()?.values().next())
                    && reply.check_size().is_ok()
                {
                    reply.open(citation(source, supports));
                }
            }
        }
    }
}

impl Chunks {
    /// Each count that is reported replaces the last.
    fn count(&mut self, tokens: &Tokens, usage: &mut Usage) {
        let [prompt, tool_use] = &mut self.input;
        *prompt = tokens.prompt_token_count.unwrap_or(*prompt);
        *tool_use = tokens.tool_use_prompt_token_count.unwrap_or(*tool_use);
        usage.input = prompt.saturating_add(*tool_use);
        usage.cache_read = tokens.cached_content_token_count.unwrap_or(usage.cache_read);
        let answer = tokens.candidates_token_count.unwrap_or(usage.output - usage.reasoning);
        usage.reasoning = tokens.thoughts_token_count.unwrap_or(usage.reasoning);
        usage.output = answer.saturating_add(usage.reasoning);
    }
}

fn add_part(json: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
    let piece: Piece = parse(json)?;
    let text = piece.text.as_deref().unwrap_or_default();
    let is_thought = piece.thought == Some(true);
    let is_answer = piece.function_call.is_some() || !(is_thought || text.is_empty());
    if is_thought {
        reply.add_reasoning(text, deltas);
    }
    match piece.thought_signature.as_deref() {
        Some(signature) if is_answer => {
            reply.count(signature.len());
            reply.keep(json!({"signature": signature}));
        }
        None if is_answer || piece.text.is_some() || !json.contains('"') => {}
        _ => {
            reply.count(json.len());
            reply.keep(json!({"part": parse::<Value>(json)?}));
        }
    }
    if let Some(code) = &piece.executable_code {
        let code = code["code"].as_str().unwrap_or_default();
        reply.note_use(ProviderToolKind::CodeExecution, code, deltas);
    }
    if let Some(call) = piece.function_call {
        let (id, name) = (call.id.unwrap_or_default(), call.name.unwrap_or_default());
        reply.add_call(&id, &name, call.args.map_or("{}", RawValue::get), deltas);
    } else if is_answer {
        reply.add_text(text, deltas);
    }
    // A reply can go on after a finish reason, and then needs another.
    if is_answer && reply.finish == Some(Finish::Stop) {
        reply.finish = None;
    }
    Ok(())
}
