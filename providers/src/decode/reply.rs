//! A reply while it is put together. Every format's decoder writes to one.

use std::ops::Range;
use std::sync::Arc;

use amphi_core::{Delta, Deltas, Finish, Part, Replay, Response, Result, ToolCall, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::error::{cut_short, unreadable};

const MOST_CONTENT_BYTES: usize = 64 << 20;
const MOST_PARTS: usize = 10_000;

/// A part that is still growing.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    part: usize,
    /// For a call, its position among the calls.
    call: usize,
}

#[derive(Default)]
pub(crate) struct Reply {
    issuer: Arc<str>,
    /// The name of the tool whose arguments are the answer.
    answer_tool: Option<String>,
    parts: Vec<Part>,
    calls: usize,
    bytes: usize,
    /// Whether what is added has been shown to the consumer already.
    is_quiet: bool,
    pub finish: Option<Finish>,
    pub usage: Usage,
    /// The usage that the consumer was last told.
    reported: Usage,
    /// Where the last text went, and the addresses that it came from.
    pub(super) last_append: Option<(Slot, Range<usize>)>,
    pub refusal: String,
    /// Whether the format's last event has come.
    pub is_done: bool,
}

impl Reply {
    pub fn new(issuer: Arc<str>, answer_tool: Option<String>) -> Self {
        Self { issuer, answer_tool, parts: Vec::with_capacity(1), ..Self::default() }
    }

    pub fn open(&mut self, part: Part) -> Slot {
        self.parts.push(part);
        Slot { part: self.parts.len() - 1, call: self.calls }
    }

    /// The text part at the end, which is opened if need be.
    pub fn text(&mut self) -> Slot {
        self.last_or_open(Part::Text(String::new()))
    }

    /// The reasoning part at the end, which is opened if need be.
    pub fn reasoning(&mut self) -> Slot {
        self.last_or_open(Part::Reasoning(String::new()))
    }

    fn last_or_open(&mut self, empty: Part) -> Slot {
        if self.parts.last().map(std::mem::discriminant) == Some(std::mem::discriminant(&empty)) {
            return Slot { part: self.parts.len() - 1, call: self.calls };
        }
        self.open(empty)
    }

    pub fn add_text(&mut self, text: &str, deltas: &mut Deltas<'_>) {
        let slot = self.text();
        self.append(slot, text, deltas);
    }

    pub fn add_reasoning(&mut self, text: &str, deltas: &mut Deltas<'_>) {
        let slot = self.reasoning();
        self.append(slot, text, deltas);
    }

    pub fn add_refusal(&mut self, text: &str) {
        self.count(text.len());
        self.refusal.push_str(text);
    }

    pub fn add_call(
        &mut self,
        id: &str,
        name: &str,
        arguments: &str,
        deltas: &mut Deltas<'_>,
    ) -> Slot {
        let slot = self.open(ToolCall { id: id.to_owned(), ..ToolCall::default() }.into());
        self.calls += 1;
        self.count(id.len());
        self.name_call(slot, name, deltas);
        self.append(slot, arguments, deltas);
        slot
    }

    /// Gives a call its name, unless it has one.
    pub fn name_call(&mut self, slot: Slot, name: &str, deltas: &mut Deltas<'_>) {
        if let Some(Part::ToolCall(call)) = self.parts.get_mut(slot.part)
            && call.name.is_empty()
            && !name.is_empty()
        {
            call.name = name.to_owned();
            self.bytes += name.len();
            if !self.is_quiet && self.answer_tool.as_deref() != Some(name) {
                deltas.send(Delta::Call { index: slot.call, name });
                deltas.send(Delta::CallId { index: slot.call, id: &call.id });
            }
        }
    }

    pub fn append(&mut self, slot: Slot, text: &str, deltas: &mut Deltas<'_>) {
        let (whole, delta) = match self.parts.get_mut(slot.part) {
            Some(Part::Text(whole)) => (whole, Delta::Text(text)),
            Some(Part::Reasoning(whole)) => (whole, Delta::Reasoning(text)),
            Some(Part::ToolCall(call)) if self.answer_tool.as_ref() == Some(&call.name) => {
                (&mut call.arguments, Delta::Text(text))
            }
            Some(Part::ToolCall(call)) => {
                (&mut call.arguments, Delta::Arguments { index: slot.call, text })
            }
            _ => return,
        };
        whole.push_str(text);
        self.bytes += text.len();
        let address = text.as_ptr().addr();
        self.last_append = Some((slot, address..address + text.len()));
        if !self.is_quiet {
            deltas.send(delta);
        }
    }

    /// Passes on new token counts, so that they are counted even if the reply is never finished.
    pub(super) fn report_usage(&mut self, deltas: &mut Deltas<'_>) {
        if self.usage != self.reported {
            self.reported = self.usage;
            deltas.send(Delta::Usage(self.usage));
        }
    }

    /// The number of parts, and of bytes.
    pub(super) fn size(&self) -> (usize, usize) {
        (self.parts.len(), self.bytes)
    }

    /// Keeps data that this provider, and no other, gets back in this place.
    pub fn keep(&mut self, data: Value) -> Slot {
        self.open(Part::Replay(Replay { issuer: self.issuer.to_string(), data }))
    }

    pub fn part(&mut self, slot: Slot) -> Option<&mut Part> {
        self.parts.get_mut(slot.part)
    }

    pub fn call(&self, slot: Slot) -> Option<&ToolCall> {
        match self.parts.get(slot.part)? {
            Part::ToolCall(call) => Some(call),
            _ => None,
        }
    }

    pub fn kept(&mut self, slot: Slot) -> Option<&mut Value> {
        match self.part(slot)? {
            Part::Replay(replay) => Some(&mut replay.data),
            _ => None,
        }
    }

    /// Forgets the content, so that the provider's final version can be added in its place.
    pub fn start_over(&mut self, deltas: &Deltas<'_>) {
        self.is_quiet = deltas.started();
        (self.parts, self.calls, self.bytes, self.refusal) = Default::default();
    }

    /// Counts bytes that a decoder holds, or has kept, towards the limit.
    pub fn count(&mut self, bytes: usize) {
        self.bytes += bytes;
    }

    pub fn check_size(&self) -> Result<()> {
        if self.bytes > MOST_CONTENT_BYTES {
            return Err(unreadable("its content is larger than 64 MiB"));
        }
        if self.parts.len() > MOST_PARTS {
            return Err(unreadable("it has more than 10,000 parts"));
        }
        Ok(())
    }

    pub(super) fn into_response(mut self) -> Result<Response> {
        let finish = self.finish.ok_or_else(cut_short)?;
        self.parts.retain(|part| match part {
            Part::Text(text) | Part::Reasoning(text) => !text.is_empty(),
            Part::Replay(replay) => !replay.data.is_null(),
            _ => true,
        });
        if let Some(name) = &self.answer_tool {
            take_answer(&mut self.parts, name);
        }
        let mut response = Response::new(self.parts);
        response.usage = self.usage;
        response.refusal = Some(self.refusal).filter(|refusal| !refusal.is_empty());
        match finish {
            Finish::Length | Finish::Refusal => response.finish = finish,
            _ if response.refusal.is_some() => response.finish = Finish::Refusal,
            _ => {}
        }
        Ok(response)
    }
}

/// Makes the first call of the response tool the reply's only text. Beside real calls it is
/// dropped: the model wrote it without their results.
fn take_answer(parts: &mut Vec<Part>, name: &str) {
    let calls = || parts.iter().filter(|part| matches!(part, Part::ToolCall(_)));
    let is_answer = |part: &Part| matches!(part, Part::ToolCall(call) if call.name == name);
    let is_final = calls().next().is_some() && calls().all(is_answer);
    let mut is_wanted = is_final;
    parts.retain_mut(|part| match part {
        Part::ToolCall(call) if call.name == name => {
            let arguments = std::mem::take(&mut call.arguments);
            *part = Part::Text(if arguments.is_empty() { "{}".into() } else { arguments });
            std::mem::take(&mut is_wanted)
        }
        Part::Text(_) => !is_final,
        _ => true,
    });
}

/// Token counts, as both of OpenAI's protocols report them.
#[derive(Deserialize)]
pub(crate) struct Tokens {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    prompt_cache_hit_tokens: Option<u64>,
    prompt_tokens_details: Option<Details>,
    completion_tokens_details: Option<Details>,
    input_tokens_details: Option<Details>,
    output_tokens_details: Option<Details>,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Details {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
    reasoning_tokens: Option<u64>,
}

impl Tokens {
    /// Counts are cumulative, so each one that is reported replaces the last.
    pub fn update(&self, usage: &mut Usage) {
        let input = self.prompt_tokens_details.or(self.input_tokens_details).unwrap_or_default();
        let output = self.completion_tokens_details.or(self.output_tokens_details);
        for (count, reported) in [
            (&mut usage.input, self.prompt_tokens.or(self.input_tokens)),
            (&mut usage.output, self.completion_tokens.or(self.output_tokens)),
            (&mut usage.cache_read, input.cached_tokens.or(self.prompt_cache_hit_tokens)),
            (&mut usage.cache_write, input.cache_write_tokens),
            (&mut usage.reasoning, output.and_then(|details| details.reasoning_tokens)),
        ] {
            *count = reported.unwrap_or(*count);
        }
    }
}
