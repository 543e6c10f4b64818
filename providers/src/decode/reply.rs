//! A reply while it is put together. Every format's decoder writes to one.

use std::ops::Range;
use std::sync::Arc;

use amphi_core::provider::ProviderToolKind;
use amphi_core::text::clip;
use amphi_core::{Delta, Deltas, Finish, Part, Replay, Response, Result, ToolCall, Usage};
use serde_json::Value;

use super::answer::{check_answer, left_in_text, take_answer};
use super::asked::Asked;
use super::ending::Ending;
use super::opening::{Opening, Sorted};
use super::{repeats, written_calls};
use crate::error::{cut_short, gave_up, malformed_call, unreadable};
use crate::json::is_object;

const MOST_CONTENT_BYTES: usize = 64 << 20;
const MOST_PARTS: usize = 10_000;
const MOST_REASON_BYTES: usize = 2000;

/// A part that is still growing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Slot {
    part: usize,
    /// For a call, its position among the calls.
    call: usize,
}

pub(crate) struct Reply {
    issuer: Arc<str>,
    asked: Asked,
    content: Content,
    /// Whether any of the content has gone out as a delta.
    has_shown: bool,
    /// Whether what is added has been shown already.
    is_quiet: bool,
    pub finish: Option<Finish>,
    pub usage: Usage,
    /// The usage that the consumer was last told.
    reported: Usage,
    /// Where the last text went, and the addresses that it came from.
    pub(super) last_append: Option<(Slot, Range<usize>)>,
    /// Whether the format's last event has come.
    pub is_done: bool,
}

#[derive(Default)]
struct Content {
    parts: Vec<Part>,
    calls: Vec<Draft>,
    bytes: usize,
    refusal: String,
    opening: Opening,
    /// The text part that the opening belongs to.
    opened: Option<Slot>,
    /// Reasoning that came as text.
    thought: String,
    /// Parts that go right after others, in the order of those.
    insertions: Vec<(Slot, Vec<Part>)>,
}

/// What is known of a call beside its part.
#[derive(Default)]
struct Draft {
    /// Where in its arguments a later fragment began with a brace.
    restarts: Vec<usize>,
    /// Its arguments are shown only at the end, once their names are restored.
    is_renamed: bool,
    /// Its arguments were whole, so that any more are a repeat.
    is_repeating: bool,
    is_numbered: bool,
}

impl Reply {
    pub fn new(issuer: Arc<str>, asked: Asked) -> Self {
        let (content, has_shown, is_quiet, finish, usage, reported, last_append, is_done) =
            Default::default();
        Self {
            issuer,
            asked,
            content,
            has_shown,
            is_quiet,
            finish,
            usage,
            reported,
            last_append,
            is_done,
        }
    }

    pub fn open(&mut self, part: Part) -> Slot {
        self.content.parts.push(part);
        Slot { part: self.content.parts.len() - 1, call: self.content.calls.len() }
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
        if self.content.parts.last().map(std::mem::discriminant)
            == Some(std::mem::discriminant(&empty))
        {
            return Slot { part: self.content.parts.len() - 1, call: self.content.calls.len() };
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

    /// Counts a use of one of the provider's own tools, and shows it.
    pub fn note_use(&mut self, kind: ProviderToolKind, input: &str, deltas: &mut Deltas<'_>) {
        *match kind {
            ProviderToolKind::WebSearch => &mut self.usage.web_searches,
            ProviderToolKind::WebFetch => &mut self.usage.web_fetches,
            _ => &mut self.usage.code_executions,
        } += 1;
        deltas.send(Delta::ProviderTool { kind, input });
    }

    pub fn add_refusal(&mut self, text: &str) {
        self.count(text.len());
        self.content.refusal.push_str(text);
    }

    pub fn add_call(
        &mut self,
        id: &str,
        name: &str,
        arguments: &str,
        deltas: &mut Deltas<'_>,
    ) -> Slot {
        let slot = self.open(ToolCall { id: id.to_owned(), ..ToolCall::default() }.into());
        self.content.calls.push(Draft::default());
        self.count(id.len());
        self.name_call(slot, name, deltas);
        self.append(slot, arguments, deltas);
        slot
    }

    /// Whether the request has a tool of this name.
    pub fn offers(&self, tool: &str) -> bool {
        self.asked.tools.get(tool).is_some()
    }

    /// Notes that the server gave this call a number that no other has.
    pub fn mark_numbered(&mut self, slot: Slot) {
        self.content.calls.get_mut(slot.call).into_iter().for_each(|it| it.is_numbered = true);
    }

    /// Gives a call its name, unless it has one.
    pub fn name_call(&mut self, slot: Slot, name: &str, deltas: &mut Deltas<'_>) {
        if let Some(Part::ToolCall(call)) = self.content.parts.get_mut(slot.part)
            && call.name.is_empty()
            && !name.is_empty()
        {
            call.name = name.to_owned();
            self.content.bytes += name.len();
            if let Some(draft) = self.content.calls.get_mut(slot.call) {
                draft.is_renamed = self.asked.renames(name).is_some();
            }
            if !self.is_quiet && !self.asked.is_answer(name) {
                self.has_shown = true;
                deltas.send(Delta::Call { index: slot.call, name });
                deltas.send(Delta::CallId { index: slot.call, id: &call.id });
            }
        }
    }

    pub fn append(&mut self, slot: Slot, text: &str, deltas: &mut Deltas<'_>) {
        let Content { parts, calls, bytes, opening, opened, .. } = &mut self.content;
        let address = text.as_ptr().addr();
        self.last_append = Some((slot, address..address + text.len()));
        *bytes += text.len();
        let delta = match (parts.get_mut(slot.part), calls.get_mut(slot.call)) {
            (Some(Part::Text(_)), _) if !opening.is_past() => {
                *opened = Some(slot);
                let sorted = opening.feed(text, self.asked.tool_names().next().is_some());
                return self.add_sorted(sorted, deltas);
            }
            (Some(Part::Text(whole)), _) => (whole.push_str(text), Delta::Text(text)).1,
            (Some(Part::Reasoning(whole)), _) => (whole.push_str(text), Delta::Reasoning(text)).1,
            (Some(Part::ToolCall(ToolCall { name, arguments, .. })), Some(draft)) => {
                if text.starts_with('{') && !arguments.is_empty() {
                    draft.restarts.push(arguments.len());
                    draft.is_repeating =
                        draft.is_repeating || (arguments.ends_with('}') && is_object(arguments));
                }
                arguments.push_str(text);
                if draft.is_renamed || draft.is_repeating {
                    return;
                }
                argument_delta(&self.asked, name, slot.call, text)
            }
            _ => return,
        };
        self.show(delta, text, deltas);
    }

    fn show(&mut self, delta: Delta<'_>, text: &str, deltas: &mut Deltas<'_>) {
        if !self.is_quiet {
            self.has_shown |= !text.is_empty();
            deltas.send(delta);
        }
    }

    fn add_sorted(&mut self, Sorted { thought, text }: Sorted, deltas: &mut Deltas<'_>) {
        self.content.thought.push_str(&thought);
        self.show(Delta::Reasoning(&thought), &thought, deltas);
        if let Some(Part::Text(whole)) = self.content.opened.and_then(|slot| self.part(slot)) {
            whole.push_str(&text);
            self.show(Delta::Text(&text), &text, deltas);
        }
    }

    /// Takes note of a finish reason, with any words that explain it.
    pub fn end_with(&mut self, reason: &str, explanation: Option<&str>) -> Result<()> {
        let explained = || explanation.map_or(reason.into(), |why| format!("{reason}: {why}"));
        let finish = match Ending::of(reason) {
            Ending::None => return Ok(()),
            Ending::Stop => Finish::Stop,
            Ending::Calls => Finish::ToolCalls,
            Ending::Length => Finish::Length,
            Ending::Paused => Finish::Paused,
            Ending::Refusal => Finish::Refusal,
            Ending::MalformedCall => {
                return Err(malformed_call(clip(&explained(), MOST_REASON_BYTES)));
            }
            Ending::Failure => return Err(gave_up(&clip(&explained(), MOST_REASON_BYTES))),
        };
        // Some servers close every stream with `stop`, whatever came before.
        if !matches!(self.finish, Some(Finish::Length | Finish::Refusal)) {
            self.finish = Some(finish);
        }
        Ok(())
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
        (self.content.parts.len(), self.content.bytes)
    }

    /// Keeps data that this provider, and no other, gets back in this place.
    pub fn keep(&mut self, data: Value) -> Slot {
        self.open(self.replay(data))
    }

    pub fn replay(&self, data: Value) -> Part {
        Part::Replay(Replay { issuer: self.issuer.to_string(), data })
    }

    /// Puts parts right after one that is not the last. Call it in the order of the slots.
    pub fn insert_after(&mut self, slot: Slot, parts: Vec<Part>) {
        self.content.insertions.push((slot, parts));
    }

    pub fn part(&mut self, slot: Slot) -> Option<&mut Part> {
        self.content.parts.get_mut(slot.part)
    }

    pub fn whole_text(&self) -> String {
        self.content.parts.iter().filter_map(Part::as_text).collect()
    }

    pub fn call(&self, slot: Slot) -> Option<&ToolCall> {
        match self.content.parts.get(slot.part)? {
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
    pub fn start_over(&mut self) {
        (self.content, self.is_quiet) = (Content::default(), self.has_shown);
    }

    /// Counts bytes that a decoder holds, or has kept, towards the limit.
    pub fn count(&mut self, bytes: usize) {
        self.content.bytes += bytes;
    }

    pub fn check_size(&self) -> Result<()> {
        if self.content.bytes > MOST_CONTENT_BYTES {
            return Err(unreadable("its content is larger than 64 MiB"));
        }
        if self.content.parts.len() > MOST_PARTS {
            return Err(unreadable("it has more than 10,000 parts"));
        }
        Ok(())
    }

    pub(super) fn into_response(mut self, deltas: &mut Deltas<'_>) -> Result<Response> {
        let finish = self.finish.ok_or_else(cut_short)?;
        let is_whole =
            matches!(finish, Finish::Stop | Finish::ToolCalls) && self.content.refusal.is_empty();
        self.finish_opening(is_whole, deltas)?;
        self.finish_calls(deltas);
        let Content { mut parts, calls, refusal, thought, insertions, .. } = self.content;
        for (slot, after) in insertions.into_iter().rev() {
            parts.splice(slot.part + 1..slot.part + 1, after);
        }
        if !thought.is_empty() {
            parts.insert(0, Part::Reasoning(thought));
        }
        parts.retain(|part| match part {
            Part::Text(text) | Part::Reasoning(text) => !text.is_empty(),
            Part::Replay(replay) => !replay.data.is_null(),
            _ => true,
        });
        if let Some(name) = &self.asked.answer_tool {
            take_answer(&mut parts, name);
        }
        let mut response = Response::new(parts);
        response.usage = self.usage;
        response.refusal = Some(refusal).filter(|refusal| !refusal.is_empty());
        match finish {
            Finish::Length | Finish::Refusal | Finish::Paused => response.finish = finish,
            _ if !is_whole => response.finish = Finish::Refusal,
            _ if calls.is_empty() => check_answer(&response.message.text(), finish, &self.asked)?,
            _ => {}
        }
        Ok(response)
    }

    /// Decides on text that was held back.
    fn finish_opening(&mut self, is_whole: bool, deltas: &mut Deltas<'_>) -> Result<()> {
        let is_call =
            |markup| is_whole && written_calls::is_attempt(markup, self.asked.tool_names());
        let is_call = self.content.opening.markup().is_some_and(is_call);
        let rest = self.content.opening.finish();
        if !is_call {
            self.add_sorted(rest, deltas);
        } else if self.content.calls.is_empty() {
            let calls = written_calls::parse(&rest.text).ok_or_else(|| left_in_text(&rest.text))?;
            for (name, arguments) in calls {
                self.add_call("", &name, &arguments, deltas);
                self.check_size()?;
            }
        }
        Ok(())
    }

    /// Makes each call's arguments what the model meant, in the names that the tool has.
    fn finish_calls(&mut self, deltas: &mut Deltas<'_>) {
        let calls = self.content.parts.iter_mut().filter_map(|part| match part {
            Part::ToolCall(call) => Some(call),
            _ => None,
        });
        for (index, (call, draft)) in calls.zip(&self.content.calls).enumerate() {
            if let Some(once) = repeats::sent_once(&call.arguments, &draft.restarts) {
                call.arguments = once.to_owned();
            }
            if let Some(renames) = self.asked.renames(&call.name) {
                call.arguments = renames.restore(&call.arguments);
                deltas.send(argument_delta(&self.asked, &call.name, index, &call.arguments));
            }
        }
        let Content { parts, calls, .. } = &mut self.content;
        if calls.len() > 1 {
            repeats::drop_resent_calls(parts, |nth| {
                calls.get(nth).is_some_and(|it| it.is_numbered)
            });
        }
    }
}

fn argument_delta<'a>(asked: &Asked, tool: &str, index: usize, text: &'a str) -> Delta<'a> {
    if asked.is_answer(tool) { Delta::Text(text) } else { Delta::Arguments { index, text } }
}
