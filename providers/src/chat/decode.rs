//! The chunks of a Chat Completions reply.

use amphi_core::{Deltas, Finish, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::calls::{Calls, Fragment};
use crate::decode::{Decoder, Ending, Reply, Tokens, annotation, stream_error};
use crate::json::{Raw, Str, filled, parse, unquote};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Box<Tokens>>,
    x_groq: Option<Groq>,
    error: Raw<'a>,
    /// Of an error that has no envelope.
    message: Raw<'a>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Box<Tokens>>,
    /// Why the stream was stopped early.
    error: Option<Box<Value>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Change<'a>>,
    message: Option<Box<Change<'a>>>,
    finish_reason: Option<Str<'a>>,
    /// What OpenRouter was told by the model's own provider.
    native_finish_reason: Option<Str<'a>>,
    error: Raw<'a>,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    content: Raw<'a>,
    reasoning_content: Raw<'a>,
    reasoning: Raw<'a>,
    reasoning_details: Raw<'a>,
    refusal: Raw<'a>,
    tool_calls: Option<Vec<Fragment<'a>>>,
    extra_content: Raw<'a>,
    annotations: Raw<'a>,
}

/// A part of Mistral's content.
#[derive(Deserialize)]
struct Piece {
    text: Option<String>,
    thinking: Option<Vec<Piece>>,
    signature: Option<String>,
}

#[derive(Default)]
pub(super) struct Chunks {
    has_begun: bool,
    /// Whether a `delta` has held any text.
    has_streamed_text: bool,
    calls: Calls,
    /// The field that reasoning came in, and goes back in.
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed reasoning.
    details: Vec<Map<String, Value>>,
    /// Mistral's blocks of reasoning, each with any signature.
    blocks: Vec<(String, Option<String>)>,
    /// What Gemini wants back on the message.
    extra_content: Option<Value>,
    annotations: Vec<Value>,
}

impl Decoder for Chunks {
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        let chunk: Chunk = parse(data)?;
        if chunk.error.is_some() || (chunk.message.is_some() && chunk.choices.is_none()) {
            return Err(stream_error(data));
        }
        if let Some(tokens) =
            chunk.usage.as_ref().or(chunk.x_groq.as_ref().and_then(|x| x.usage.as_ref()))
        {
            tokens.update(&mut reply.usage);
        }
        if let Some(error) = chunk.x_groq.and_then(|groq| groq.error).filter(|it| **it != "") {
            return Err(stream_error(&json!({"error": error}).to_string()));
        }
        let mut choices = chunk.choices.iter().flatten();
        let Some(choice) = choices.find(|choice| choice.index.unwrap_or(0) == 0) else {
            return Ok(());
        };
        if let Some(error) = choice.error {
            return Err(stream_error(error.get()));
        }
        let reason = choice.finish_reason.as_deref().unwrap_or_default();
        // Some servers send both `message` and `delta`, streaming or not.
        let is_only = !std::mem::replace(&mut self.has_begun, true) && !reason.is_empty();
        match (&choice.delta, &choice.message) {
            (delta, Some(whole)) if delta.is_none() || is_only => {
                reply.finish.get_or_insert(Finish::Stop);
                // Some end a stream with the whole message once more.
                if !self.has_streamed_text {
                    self.text(whole, reply, deltas)?;
                }
                self.calls.add_whole(
                    whole.tool_calls.as_deref().unwrap_or_default(),
                    reply,
                    deltas,
                )?;
            }
            (Some(delta), _) => {
                self.has_streamed_text |= filled(delta.content).is_some();
                self.text(delta, reply, deltas)?;
                for fragment in delta.tool_calls.iter().flatten() {
                    self.calls.add_fragment(fragment, reply, deltas)?;
                }
            }
            _ => {}
        }
        let native = choice.native_finish_reason.as_deref().filter(|native| {
            matches!(Ending::of(native), Ending::Length | Ending::Refusal | Ending::MalformedCall)
        });
        reply.end_with(native.unwrap_or(reason), None)
    }

    fn end(&mut self, reply: &mut Reply, deltas: &mut Deltas<'_>) {
        // `[DONE]` says that the stream is whole, even if no chunk said why it ended.
        if reply.is_done && self.has_begun {
            reply.finish.get_or_insert(Finish::Stop);
        }
        self.calls.release(reply, deltas);
        if !self.annotations.is_empty() {
            let text = reply.whole_text();
            for source in self.annotations.iter().filter_map(|it| it.get("url_citation")) {
                reply.open(annotation(source, &text));
            }
        }
        if !self.details.is_empty() {
            reply.keep(json!({"details": self.details}));
        } else if self.blocks.iter().any(|(_, signature)| signature.is_some()) {
            let block = |(text, signature): &(_, _)| json!({"text": text, "signature": signature});
            let blocks: Vec<_> = self.blocks.iter().map(block).collect();
            reply.keep(json!({"field": "content", "blocks": blocks}));
        } else if let Some(field) = self.reasoning_field {
            reply.keep(json!({"field": field}));
        }
        if let Some(extra_content) = self.extra_content.take() {
            reply.keep(json!({"extra_content": extra_content}));
        }
    }
}

impl Chunks {
    /// Adds all but the calls.
    fn text(
        &mut self,
        change: &Change<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        // vLLM sends the same text in both fields.
        let reasoning = filled(change.reasoning_content).map(|raw| ("reasoning_content", raw));
        let reasoning = reasoning.or(filled(change.reasoning).map(|raw| ("reasoning", raw)));
        if let Some((field, raw)) = reasoning {
            self.reasoning_field = Some(field);
            reply.add_reasoning(&unquote(raw.get())?, deltas);
        }
        if let Some(raw) = change.reasoning_details.filter(|raw| raw.get() != "[]") {
            reply.count(raw.get().len());
            for detail in parse::<Vec<Map<String, Value>>>(raw.get())? {
                let text = detail.get("text").or(detail.get("summary")).and_then(Value::as_str);
                if let (None, Some(text)) = (reasoning, text) {
                    reply.add_reasoning(text, deltas);
                }
                self.add_detail(detail);
            }
        }
        match filled(change.content) {
            Some(raw) if raw.get().starts_with('[') => {
                self.pieces(parse(raw.get())?, reply, deltas);
            }
            Some(raw) => reply.add_text(&unquote(raw.get())?, deltas),
            None => {}
        }
        if let Some(raw) = filled(change.refusal) {
            reply.add_refusal(&unquote(raw.get())?);
        }
        if let Some(raw) = change.annotations.filter(|raw| raw.get() != "[]") {
            reply.count(raw.get().len());
            self.annotations.extend(parse::<Vec<Value>>(raw.get())?);
        }
        if let Some(raw) = change.extra_content {
            reply.count(raw.get().len());
            self.extra_content = Some(parse(raw.get())?);
        }
        Ok(())
    }

    fn pieces(&mut self, pieces: Vec<Piece>, reply: &mut Reply, deltas: &mut Deltas<'_>) {
        for piece in pieces {
            let signature = piece.signature.filter(|signature| !signature.is_empty());
            if piece.thinking.is_some() || signature.is_some() {
                let thoughts = piece.thinking.into_iter().flatten();
                let thought: String = thoughts.filter_map(|piece| piece.text).collect();
                reply.add_reasoning(&thought, deltas);
                reply.count(signature.as_ref().map_or(0, String::len));
                self.reasoning_field = Some("content");
                match self.blocks.last_mut() {
                    Some((text, open @ None)) => (text.push_str(&thought), *open = signature).1,
                    _ => self.blocks.push((thought, signature)),
                }
            }
            if let Some(text) = piece.text {
                reply.add_text(&text, deltas);
            }
        }
    }

    /// Joins the fragments of one block of reasoning, which ends with its signature.
    fn add_detail(&mut self, detail: Map<String, Value>) {
        let continues = |last: &&mut Map<String, Value>| {
            let is_signed =
                last.get("signature").and_then(Value::as_str).is_some_and(|s| !s.is_empty());
            let is_same = ["type", "index"].iter().all(|key| last.get(*key) == detail.get(*key));
            is_same && !is_signed && !detail.contains_key("data")
        };
        let Some(last) = self.details.last_mut().filter(continues) else {
            return self.details.push(detail);
        };
        for (key, value) in detail {
            match (key.as_str(), last.get_mut(&key), value) {
                ("text" | "summary", Some(Value::String(text)), Value::String(more)) => {
                    text.push_str(&more)
                }
                (_, _, Value::Null) => {}
                (_, _, value) => drop(last.insert(key, value)),
            }
        }
    }
}
