//! The events of a Converse reply.

use amphi_core::{Deltas, Part, Result, Usage};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::decode::{Decoder, Reply, Slot, stream_error};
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
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Call<'a> {
    #[serde(borrow)]
    tool_use_id: Option<Str<'a>>,
    name: Option<Str<'a>>,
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
    calls: Vec<(Option<u64>, Slot)>,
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
}

impl Events {
    fn add(
        &mut self,
        index: Option<u64>,
        block: &Block<'_>,
        reply: &mut Reply,
        deltas: &mut Deltas<'_>,
    ) -> Result<()> {
        if let Some(text) = &block.text {
            reply.add_text(text, deltas);
        }
        if let Some(Call { tool_use_id, name, input }) = &block.tool_use {
            if let Some(name) = name {
                let id = tool_use_id.as_deref().unwrap_or_default();
                self.calls.push((index, reply.add_call(id, name, "", deltas)));
            }
            let call = self.calls.iter().rfind(|(opened, _)| *opened == index);
            let (_, slot) = call.ok_or_else(|| unreadable("a delta belongs to no block"))?;
            match input.map(|raw| raw.get()) {
                Some(quoted) if quoted.starts_with('"') => {
                    reply.append(*slot, &unquote(quoted)?, deltas)
                }
                whole => reply.append(*slot, whole.unwrap_or_default(), deltas),
            }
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
