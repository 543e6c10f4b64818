//! The events of a Converse reply.

use amphi_core::provider::ProviderToolKind;
use amphi_core::{Deltas, Part, Result, Usage};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::decode::{Decoder, Reply, Slot, citation, stream_error};
use crate::error::unreadable;
use crate::json::{Raw, Str, parse, unquote};

/// One event under the name of its type, or a whole reply.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    #[serde(borrow)]
    content_block_start: Option<Change<'a>>,
    content_block_delta: Option<Change<'a>>,
    message_stop: Option<Box<Event<'a>>>,
    metadata: Option<Box<Event<'a>>>,
    output: Option<Output<'a>>,
    stop_reason: Option<Str<'a>>,
    usage: Option<Tokens>,
    error: Raw<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Change<'a> {
    content_block_index: Option<u64>,
    #[serde(borrow, alias = "start")]
    delta: Option<Block<'a>>,
}

#[derive(Deserialize)]
struct Output<'a> {
    #[serde(borrow)]
    message: Message<'a>,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow, default)]
    content: Vec<Block<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    tool_use: Option<Call<'a>>,
    reasoning_content: Option<Reasoning<'a>>,
    citation: Raw<'a>,
    /// Where a whole reply has a text and its citations.
    citations_content: Option<Cited<'a>>,
}

#[derive(Deserialize)]
struct Cited<'a> {
    #[serde(borrow, default)]
    content: Vec<Piece<'a>>,
    #[serde(default)]
    citations: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Piece<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call<'a> {
    #[serde(borrow)]
    tool_use_id: Option<Str<'a>>,
    name: Option<Str<'a>>,
    #[serde(rename = "type")]
    kind: Option<Str<'a>>,
    input: Raw<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reasoning<'a> {
    #[serde(borrow)]
    text: Option<Str<'a>>,
    signature: Option<Str<'a>>,
    redacted_content: Option<Str<'a>>,
    /// Where a whole reply has the first two.
    reasoning_text: Option<Box<Reasoning<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tokens {
    input_tokens: u64,
    output_tokens: u64,
    cache_read_input_tokens: u64,
    cache_write_input_tokens: u64,
}

#[derive(Default)]
pub(super) struct Events {
    /// Each block of text, with its citations.
    texts: Vec<(Option<u64>, Slot, Vec<Value>)>,
    /// A call that the provider runs itself has no slot.
    calls: Vec<(Option<u64>, Option<Slot>)>,
    /// Each block of reasoning: its index, its text, and where it is kept once it is signed.
    thoughts: Vec<(Option<u64>, Slot, Slot)>,
}

impl Decoder for Events {
    fn event(&mut self, data: &str, reply: &mut Reply, deltas: &mut Deltas<'_>) -> Result<()> {
        let event: Event = parse(data)?;
        if event.error.is_some() {
            return Err(stream_error(data));
        }
        for change in event.content_block_start.iter().chain(&event.content_block_delta) {
            if let Some(block) = &change.delta {
                self.add(change.content_block_index, block, reply, deltas)?;
            }
        }
        for (index, block) in (0..).zip(event.output.iter().flat_map(|it| &it.message.content)) {
            self.add(Some(index), block, reply, deltas)?;
        }
        let end = event.message_stop.as_deref().or(event.metadata.as_deref()).unwrap_or(&event);
        if let Some(tokens) = &end.usage {
            let (read, written) = (tokens.cache_read_input_tokens, tokens.cache_write_input_tokens);
            let input = tokens.input_tokens.saturating_add(read).saturating_add(written);
            reply.usage = Usage::tokens(input, tokens.output_tokens);
            (reply.usage.cache_read, reply.usage.cache_write) = (read, written);
        }
        reply.end_with(end.stop_reason.as_deref().unwrap_or_default(), None)
    }

    fn end(&mut self, reply: &mut Reply, _: &mut Deltas<'_>) {
        for (_, slot, sources) in self.texts.drain(..) {
            let Some(Part::Text(text)) = reply.part(slot) else { continue };
            let parts = sources.iter().map(|source| {
                let quotes = source["sourceContent"].as_array().into_iter().flatten();
                let quoted: String = quotes.filter_map(|it| it["text"].as_str()).collect();
                let fields = json!({
                    "url": source["location"]["web"]["url"],
                    "title": source["title"],
                    "cited_text": Some(quoted).filter(|it| !it.is_empty()),
                });
                citation(&fields, text)
            });
            let parts = parts.collect();
            reply.insert_after(slot, parts);
        }
    }
}

impl Events {
    fn add(
        &mut self,
        index: Option<u64>,
        block: &Block<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        let cited = block.citations_content.iter();
        let pieces = cited.clone().flat_map(|it| &it.content).flat_map(|it| &it.text);
        for text in block.text.iter().chain(pieces) {
            let (slot, _) = self.text(index, reply);
            reply.append(slot, text, deltas);
        }
        for source in block.citation.iter().chain(cited.flat_map(|it| &it.citations)) {
            reply.count(source.get().len());
            self.text(index, reply).1.push(parse(source.get())?);
        }
        if let Some(call) = &block.tool_use {
            self.call(index, call, reply, deltas)?;
        }
        if let Some(reasoning) = &block.reasoning_content {
            self.think(
                index,
                reasoning.reasoning_text.as_deref().unwrap_or(reasoning),
                reply,
                deltas,
            );
        }
        Ok(())
    }

    fn text(&mut self, index: Option<u64>, reply: &mut Reply) -> (Slot, &mut Vec<Value>) {
        let open = self.texts.pop_if(|(opened, ..)| *opened == index);
        let open =
            open.unwrap_or_else(|| (index, reply.open(Part::Text(String::new())), Vec::new()));
        let (_, slot, sources) = self.texts.push_mut(open);
        (*slot, sources)
    }

    fn call(
        &mut self,
        index: Option<u64>,
        Call { tool_use_id, name, kind, input }: &Call<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        if let Some(name) = name {
            let id = tool_use_id.as_deref().unwrap_or_default();
            let is_ours = kind.as_deref() != Some("server_tool_use");
            reply.count(name.len());
            self.calls.push((index, is_ours.then(|| reply.add_call(id, name, "", deltas))));
            match &**name {
                _ if is_ours => {}
                "nova_grounding" => reply.note_use(ProviderToolKind::WebSearch, "", deltas),
                "nova_code_interpreter" => {
                    reply.note_use(ProviderToolKind::CodeExecution, "", deltas)
                }
                _ => {}
            }
        }
        let call = self.calls.iter().rfind(|(opened, _)| *opened == index);
        let (_, slot) = call.ok_or_else(|| unreadable("a delta belongs to no block"))?;
        match (*slot, input.map(RawValue::get)) {
            (Some(slot), Some(quoted)) if quoted.starts_with('"') => {
                reply.append(slot, &unquote(quoted)?, deltas)
            }
            (Some(slot), whole) => reply.append(slot, whole.unwrap_or_default(), deltas),
            (None, _) => {}
        }
        Ok(())
    }

    fn think(
        &mut self,
        index: Option<u64>,
        more: &Reasoning<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) {
        if let Some(data) = more.redacted_content.as_deref() {
            reply.count(data.len());
            reply.keep(json!({"reasoningContent": {"redactedContent": data}}));
            return;
        }
        let (_, text, kept) = match self.thoughts.last().filter(|(opened, ..)| *opened == index) {
            Some(open) => *open,
            None => *self.thoughts.push_mut((
                index,
                reply.open(Part::Reasoning(String::new())),
                reply.keep(Value::Null),
            )),
        };
        reply.append(text, more.text.as_deref().unwrap_or_default(), deltas);
        if let Some(signature) = more.signature.as_deref().filter(|it| !it.is_empty())
            && let Some(Part::Reasoning(text)) = reply.part(text)
        {
            let block = json!({"reasoningContent": {"reasoningText": {"text": text, "signature": signature}}});
            reply.count(signature.len());
            reply.kept(kept).into_iter().for_each(|kept| kept.clone_from(&block));
        }
    }
}
