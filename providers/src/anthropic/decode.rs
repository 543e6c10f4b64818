//! The events of a Messages reply.

use amphi_core::provider::ProviderToolKind;
use amphi_core::{Deltas, Finish, Part, Result};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::decode::{Decoder, Reply, Slot, citation, stream_error};
use crate::error::unreadable;
use crate::json::{Raw, Str, or_null, parse, unquote};

/// An event, or a whole message.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow)]
    kind: Option<Str<'a>>,
    index: Option<u64>,
    delta: Option<Change<'a>>,
    content_block: Raw<'a>,
    message: Raw<'a>,
    content: Option<Vec<&'a RawValue>>,
    stop_reason: Option<Str<'a>>,
    stop_details: Raw<'a>,
    usage: Option<Tokens>,
    container: Raw<'a>,
    error: Raw<'a>,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    text: Raw<'a>,
    thinking: Raw<'a>,
    partial_json: Raw<'a>,
    signature: Option<Str<'a>>,
    citation: Raw<'a>,
    container: Raw<'a>,
    stop_reason: Option<Str<'a>>,
    stop_details: Raw<'a>,
}

#[derive(Deserialize)]
struct Start<'a> {
    #[serde(rename = "type", borrow)]
    kind: Str<'a>,
    text: Option<Str<'a>>,
    thinking: Option<Str<'a>>,
    signature: Option<Str<'a>>,
    id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    input: Raw<'a>,
    citations: Option<Vec<Value>>,
}

#[derive(Clone, Copy, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    output_tokens_details: Option<Details>,
    server_tool_use: Option<Uses>,
}

/// What is billed, which leaves out a use that failed.
#[derive(Clone, Copy, Deserialize)]
struct Uses {
    web_search_requests: Option<u64>,
    web_fetch_requests: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
struct Details {
    thinking_tokens: Option<u64>,
}

enum Block {
    Text {
        text: Slot,
        citations: Vec<Value>,
    },
    Call(Slot),
    Thinking {
        text: Slot,
        kept: Slot,
        signature: String,
    },
    /// One that only goes back to the provider, such as a call of its own tools.
    Opaque {
        kept: Slot,
        input: String,
    },
}

pub(super) struct Events {
    blocks: Vec<(Option<u64>, Block)>,
    uncached_input: u64,
    container: Value,
    /// Whether thinking goes back only with a signature.
    is_signed: bool,
}

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        let event: Event = parse(data)?;
        match (event.kind.as_deref().unwrap_or("message"), &event.delta) {
            (kind, _) if kind == "error" || event.error.is_some() => {
                return Err(stream_error(data));
            }
            ("content_block_delta", Some(change)) => {
                return self.extend(event.index, change, reply, deltas);
            }
            ("content_block_start", _) => {
                self.start(event.index, or_null(event.content_block), reply, deltas)?
            }
            ("message_start", _) => self.message(&parse(or_null(event.message))?, reply, deltas)?,
            ("message", _) => self.message(&event, reply, deltas)?,
            ("message_delta", Some(change)) => {
                self.count(event.usage, reply);
                self.note_container(change.container)?;
                stop(change.stop_reason.as_deref(), change.stop_details, reply)?;
            }
            ("content_block_stop", _) => self.close(reply, deltas),
            ("message_stop", _) => reply.is_done = true,
            _ => {}
        }
        Ok(())
    }

    fn end(&mut self, reply: &mut Reply, _: &mut Deltas<'_>) {
        for (_, block) in self.blocks.drain(..) {
            match block {
                Block::Thinking { text, kept, signature }
                    if !(self.is_signed && signature.is_empty()) =>
                {
                    let Some(Part::Reasoning(text)) = reply.part(text) else { continue };
                    let block =
                        json!({"type": "thinking", "thinking": text, "signature": signature});
                    reply.kept(kept).into_iter().for_each(|kept| kept.clone_from(&block));
                }
                Block::Text { text: slot, citations } if !citations.is_empty() => {
                    let Some(Part::Text(text)) = reply.part(slot) else { continue };
                    let mut parts: Vec<_> = citations.iter().map(|it| citation(it, text)).collect();
                    // A blank text is not sent back, and its citations must not go with another.
                    let is_sent = !text.trim().is_empty();
                    parts.extend(is_sent.then(|| reply.replay(json!({"citations": citations}))));
                    reply.insert_after(slot, parts);
                }
                Block::Opaque { kept, input } => {
                    if let (Some(Value::Object(block)), Ok(input)) =
                        (reply.kept(kept), parse(&input))
                    {
                        block.insert("input".into(), input);
                    }
                }
                _ => {}
            }
        }
        if !self.container.is_null() {
            reply.keep(json!({"container": self.container}));
        }
    }
}

impl Events {
    pub fn new(is_signed: bool) -> Self {
        Self { blocks: Vec::new(), uncached_input: 0, container: Value::Null, is_signed }
    }

    fn message(
        &mut self,
        message: &Event<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        for block in message.content.iter().flatten() {
            self.start(None, block.get(), reply, deltas)?;
            self.close(reply, deltas);
        }
        self.note_container(message.container)?;
        self.count(message.usage, reply);
        stop(message.stop_reason.as_deref(), message.stop_details, reply)
    }

    fn note_container(&mut self, container: Raw<'_>) -> Result<()> {
        if let Some(container) = container {
            self.container =
                parse::<Value>(container.get())?.get("id").cloned().unwrap_or_default();
        }
        Ok(())
    }

    /// Takes note of the last block, if it is a call of one of the provider's own tools.
    fn close(&mut self, reply: &mut Reply, deltas: &mut Deltas<'_>) {
        let Some((_, Block::Opaque { kept, input })) = self.blocks.last() else { return };
        let Some(call) = reply.kept(*kept).filter(|it| it["type"] == "server_tool_use") else {
            return;
        };
        let (kind, field) = match call["name"].as_str().unwrap_or_default() {
            "web_search" => (ProviderToolKind::WebSearch, "query"),
            "web_fetch" => (ProviderToolKind::WebFetch, "url"),
            "code_execution" => (ProviderToolKind::CodeExecution, "code"),
            "bash_code_execution" => (ProviderToolKind::CodeExecution, "command"),
            "text_editor_code_execution" => (ProviderToolKind::CodeExecution, "path"),
            _ => return,
        };
        let input: Value = parse(input).unwrap_or_else(|_| call["input"].clone());
        reply.note_use(kind, input[field].as_str().unwrap_or_default(), deltas);
    }

    fn start(
        &mut self,
        index: Option<u64>,
        json: &str,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        let start: Start = parse(json)?;
        reply.count(json.len());
        let mut open = |part, text: Option<Str>| {
            let slot = reply.open(part);
            reply.append(slot, &text.unwrap_or_default(), deltas);
            slot
        };
        let block = match &*start.kind {
            "text" => Block::Text {
                text: open(Part::Text(String::new()), start.text),
                citations: start.citations.unwrap_or_default(),
            },
            "thinking" => Block::Thinking {
                text: open(Part::Reasoning(String::new()), start.thinking),
                kept: reply.keep(Value::Null),
                signature: start.signature.unwrap_or_default().to_string(),
            },
            "tool_use" => {
                // A streamed call opens with an empty object, which its fragments replace.
                let input = start.input.map(RawValue::get).filter(|input| input.contains('"'));
                let (id, name) = (start.id.unwrap_or_default(), start.name.unwrap_or_default());
                Block::Call(reply.add_call(&id, &name, input.unwrap_or_default(), deltas))
            }
            _ => Block::Opaque { kept: reply.keep(parse(json)?), input: String::new() },
        };
        self.blocks.push((index, block));
        Ok(())
    }

    fn extend(
        &mut self,
        index: Option<u64>,
        change: &Change<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        let block = self.blocks.iter_mut().rfind(|(opened, _)| *opened == index);
        let (_, block) = block.ok_or_else(|| unreadable("a delta belongs to no block"))?;
        let text = change.text.or(change.thinking).or(change.partial_json);
        let (held, more) = match (block, text, &change.signature) {
            (Block::Thinking { signature, .. }, None, Some(more)) => (signature, (**more).into()),
            (Block::Opaque { input, .. }, Some(text), _) => (input, unquote(text.get())?),
            (Block::Text { citations, .. }, None, _) if let Some(citation) = change.citation => {
                reply.count(citation.get().len());
                citations.push(parse(citation.get())?);
                return Ok(());
            }
            (
                &mut (Block::Call(slot)
                | Block::Text { text: slot, .. }
                | Block::Thinking { text: slot, .. }),
                Some(text),
                _,
            ) => {
                reply.append(slot, &unquote(text.get())?, deltas);
                return Ok(());
            }
            _ => return Ok(()),
        };
        reply.count(more.len());
        held.push_str(&more);
        Ok(())
    }

    fn count(&mut self, tokens: Option<Tokens>, reply: &mut Reply) {
        let (Some(tokens), usage) = (tokens, &mut reply.usage) else { return };
        for (count, reported) in [
            (&mut self.uncached_input, tokens.input_tokens),
            (&mut usage.cache_read, tokens.cache_read_input_tokens),
            (&mut usage.cache_write, tokens.cache_creation_input_tokens),
            (&mut usage.output, tokens.output_tokens),
            (&mut usage.reasoning, tokens.output_tokens_details.and_then(|d| d.thinking_tokens)),
            (&mut usage.web_searches, tokens.server_tool_use.and_then(|it| it.web_search_requests)),
            (&mut usage.web_fetches, tokens.server_tool_use.and_then(|it| it.web_fetch_requests)),
        ] {
            *count = reported.unwrap_or(*count);
        }
        usage.input =
            self.uncached_input.saturating_add(usage.cache_read).saturating_add(usage.cache_write);
    }
}

fn stop(reason: Option<&str>, details: Raw<'_>, reply: &mut Reply) -> Result<()> {
    reply.end_with(reason.unwrap_or_default(), None)?;
    if reply.finish == Some(Finish::Refusal) {
        let details: Value = parse(or_null(details))?;
        reply.add_refusal(details["explanation"].as_str().unwrap_or_default());
    }
    Ok(())
}
