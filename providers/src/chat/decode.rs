//! The chunks of a Chat Completions reply.

use std::borrow::Cow;

use amphi_core::{Deltas, Finish, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::decode::{Decoder, Reply, Slot, Tokens, stream_error};
use crate::error::gave_up;
use crate::json::{Few, Raw, Str, filled, is_object, parse, unquote};

#[derive(Deserialize)]
struct Chunk<'a> {
    #[serde(borrow)]
    choices: Option<Few<Choice<'a>>>,
    usage: Option<Box<Tokens>>,
    x_groq: Option<Groq>,
    error: Raw<'a>,
    /// Of an error that has no envelope.
    message: Raw<'a>,
}

#[derive(Deserialize)]
struct Groq {
    usage: Option<Box<Tokens>>,
}

#[derive(Deserialize)]
struct Choice<'a> {
    index: Option<u32>,
    #[serde(borrow)]
    delta: Option<Change<'a>>,
    message: Option<Box<Change<'a>>>,
    finish_reason: Option<Str<'a>>,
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
    tool_calls: Option<Few<Call<'a>>>,
}

#[derive(Deserialize)]
struct Call<'a> {
    index: Option<i64>,
    #[serde(borrow)]
    id: Option<Str<'a>>,
    function: Option<Function<'a>>,
}

#[derive(Deserialize)]
struct Function<'a> {
    #[serde(borrow)]
    name: Option<Str<'a>>,
    arguments: Raw<'a>,
}

/// A part of Mistral's content.
#[derive(Deserialize)]
struct Piece {
    text: Option<String>,
    thinking: Option<Vec<Piece>>,
}

#[derive(Default)]
pub(super) struct Chunks {
    has_begun: bool,
    /// Each call, with the index that it opened under.
    calls: Vec<(Option<i64>, Slot)>,
    /// The field that reasoning came in, and goes back in.
    reasoning_field: Option<&'static str>,
    /// OpenRouter's signed reasoning.
    details: Vec<Map<String, Value>>,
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
                reply.finish = Some(Finish::Stop);
                self.change(whole, true, reply, deltas)?;
            }
            (Some(delta), _) => self.change(delta, false, reply, deltas)?,
            _ => {}
        }
        reply.finish = match reason {
            "" => reply.finish,
            "length" | "model_length" | "max_tokens" => Some(Finish::Length),
            "content_filter" => Some(Finish::Refusal),
            reason @ ("error" | "abort" | "insufficient_system_resource") => {
                return Err(gave_up(reason));
            }
            _ => Some(Finish::Stop),
        };
        Ok(())
    }

    fn end(&mut self, reply: &mut Reply) {
        if !self.details.is_empty() {
            reply.keep(json!({"details": self.details}));
        } else if let Some(field) = self.reasoning_field {
            reply.keep(json!({"field": field}));
        }
    }
}

impl Chunks {
    fn change(
        &mut self,
        change: &Change<'_>,
        is_whole: bool,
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
        for call in change.tool_calls.iter().flatten() {
            self.call(call, is_whole, reply, deltas)?;
            reply.check_size()?;
        }
        Ok(())
    }

    fn pieces(&mut self, pieces: Vec<Piece>, reply: &mut Reply, deltas: &mut Deltas<'_>) {
        for piece in pieces {
            for thought in piece.thinking.into_iter().flatten().filter_map(|piece| piece.text) {
                self.reasoning_field = Some("content");
                reply.add_reasoning(&thought, deltas);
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

    fn call(
        &mut self,
        call: &Call<'_>,
        is_whole: bool,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        let id = call.id.as_deref().unwrap_or_default();
        let name = call.function.as_ref().and_then(|f| f.name.as_deref()).unwrap_or_default();
        let raw = call.function.as_ref().and_then(|function| function.arguments);
        let arguments = match raw.map_or(r#""""#, |raw| raw.get()) {
            quoted if quoted.starts_with('"') => unquote(quoted)?,
            object => Cow::Borrowed(object),
        };
        match self.continued(call.index, id, name, &arguments, reply).filter(|_| !is_whole) {
            Some(slot) => {
                reply.name_call(slot, name, deltas);
                reply.append(slot, &arguments, deltas);
            }
            None => {
                self.calls.push((call.index, reply.add_call(id, name, &arguments, deltas)));
            }
        }
        Ok(())
    }

    /// The call that a fragment belongs to. Servers reuse indices and ids, or leave them out.
    fn continued(
        &self,
        index: Option<i64>,
        id: &str,
        name: &str,
        arguments: &str,
        reply: &Reply,
    ) -> Option<Slot> {
        let same_id =
            |slot: Slot| id.is_empty() || reply.call(slot).is_some_and(|call| call.id == id);
        let mut candidates = self.calls.iter().rev().filter(|(_, slot)| same_id(*slot));
        let same_index = candidates.clone().find(|(opened, _)| *opened == index);
        if name.is_empty() {
            // Some give each fragment an id of its own.
            let by_index =
                || self.calls.iter().rfind(|(opened, _)| index.is_some() && *opened == index);
            return same_index.or(candidates.next()).or_else(by_index).map(|(_, slot)| *slot);
        }
        let slot = same_index?.1;
        let open = reply.call(slot)?;
        let starts_anew = (arguments.is_empty() && id.is_empty()) || arguments.starts_with('{');
        let is_another = open.name != name
            || (starts_anew && open.arguments.ends_with('}') && is_object(&open.arguments));
        (open.name.is_empty() || !is_another).then_some(slot)
    }
}
