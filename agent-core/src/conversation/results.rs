//! What requests carry in place of results that are too long, or old.

use std::borrow::Cow;

use super::clearing::{Round, Schedule};
use super::offer::defers;
use super::setup::Setup;
use crate::steps::{CLEARED, CUT, READER, Readable, Tool, reader_tool};
use crate::values::platform::unless_bare;
use crate::values::{BYTES_PER_TOKEN, Message, Part, Role, ToolResult, ToolSpec, result_bytes};

/// The most text of one result that a history keeps, unless the model may see more.
const MOST_KEPT_BYTES: usize = 64 << 20;
/// What the runtime's own tools may add to the limit, so that a page or a list of tools is not cut.
const OWN_EXTRA_BYTES: usize = 4096;

/// Messages for some of the positions in a conversation's record.
#[derive(Default)]
pub(super) struct Overlay(Vec<Option<Message>>);

impl Overlay {
    pub fn get(&self, position: usize) -> Option<&Message> {
        unless_bare(self.0.get(position))?.as_ref()
    }

    fn set(&mut self, position: usize, message: Message) {
        self.0.resize(self.0.len().max(position + 1), None);
        self.0[position] = Some(message);
    }

    pub fn forget(&mut self, from: usize, count: usize) {
        self.0.iter_mut().skip(from).take(count).for_each(|message| *message = None);
    }

    /// `record` from this position on, with these messages in place of its own.
    pub fn over<'a>(&self, record: &'a [Message], from: usize) -> Cow<'a, [Message]> {
        if unless_bare(self.0.get(from)).is_none() {
            return record[from..].into();
        }
        (from..record.len()).map(|at| self.get(at).unwrap_or(&record[at]).clone()).collect()
    }
}

#[derive(Default)]
pub(super) struct Results {
    most_bytes: usize,
    /// The name of the tool that reads them.
    reader: Cow<'static, str>,
    has_search: bool,
    schedule: Option<Box<Schedule>>,
    /// How many have been [admitted](Self::admit).
    count: usize,
    /// What requests carry.
    pub shown: Overlay,
    /// This run's long results, plainly cut. A journal knows them so, whatever is shown of them,
    /// and so no resume depends on a notice's words or on clearing.
    pub plain: Overlay,
}

impl Results {
    pub fn configure(&mut self, Setup { config, model, tools, .. }: &Setup) {
        self.most_bytes = config.max_result_bytes;
        let Some(tools) = unless_bare(Some(tools)) else { return };
        (self.reader, self.has_search) = (READER.into(), defers(tools));
        while tools.get(&self.reader).is_some() {
            self.reader.to_mut().push('_');
        }
        self.schedule = config.clearing.as_ref().map(|clearing| {
            let limit = config.compaction.as_ref().map(|compaction| compaction.limit(model));
            let tokens = limit.or(model.context_window()).unwrap_or(u64::MAX) / 2;
            let bytes = usize::try_from(tokens).unwrap_or(usize::MAX);
            Box::new(Schedule::new(clearing, bytes.saturating_mul(BYTES_PER_TOKEN)))
        });
    }

    /// The most text of one result that the record gets.
    pub fn most_kept(&self) -> usize {
        unless_bare(Some(MOST_KEPT_BYTES)).unwrap_or(0).max(self.most_bytes)
    }

    /// The tool that reads what requests lack of `record`, but for the results of `withheld` calls.
    pub fn reader(&self, record: &[Message], withheld: &[String]) -> Option<Tool> {
        let (mut readable, mut numbers) = (Readable::new(), 1..);
        for (position, message) in record.iter().enumerate() {
            let shown = self.shown.get(position).unwrap_or(message).tool_results();
            let pairs = message.tool_results().zip(shown).filter(|_| message.role() == Role::Tool);
            for ((nth, (whole, shown)), number) in pairs.enumerate().zip(&mut numbers) {
                let is_replaced = !std::ptr::eq(whole, shown) && whole != shown;
                if is_replaced && !withheld.contains(&whole.call_id) {
                    readable.insert(number, (message.clone(), nth));
                }
            }
        }
        self.has_reader().then(|| reader_tool(&self.reader, readable, self.most_bytes))
    }

    pub fn has_reader(&self) -> bool {
        unless_bare(self.shown.0.first()).is_some()
    }

    pub fn is_reader(&self, tool: &str) -> bool {
        tool == self.reader
    }

    fn limit(&self, result: &ToolResult) -> usize {
        let is_own =
            self.is_reader(&result.name) || (self.has_search && result.name == ToolSpec::SEARCH);
        self.most_bytes.saturating_add(if is_own { OWN_EXTRA_BYTES } else { 0 })
    }

    fn is_long(&self, result: &ToolResult) -> bool {
        let bytes = text_bytes(result);
        bytes > self.most_bytes && bytes > self.limit(result)
    }

    /// Hears of the run's own results before they join the record. Gives them plainly cut.
    pub fn note_own(&mut self, position: usize, message: &Message) -> Message {
        if !message.tool_results().any(|result| self.is_long(result)) {
            return message.clone();
        }
        let cut = |result: &ToolResult| Part::ToolResult(result.clone().cut(self.limit(result)));
        let plain = message.with_parts(message.tool_results().map(cut));
        self.plain.set(position, plain.clone());
        plain
    }

    /// Decides anew what is shown of each message.
    pub fn admit_all(&mut self, record: &[Message]) {
        (self.count, self.shown) = Default::default();
        self.schedule.iter_mut().for_each(|schedule| schedule.restart());
        for position in (0..record.len()).filter(|at| record[*at].role() == Role::Tool) {
            self.admit(record, position);
        }
    }

    /// Decides what is shown of the next round's results. True if older ones are now cleared.
    pub fn admit(&mut self, record: &[Message], position: usize) -> bool {
        let results = record[position].tool_results();
        let round = Round { position, first_number: self.count + 1 };
        self.count += results.clone().count();
        if results.clone().any(|result| self.is_long(result)) {
            self.show(record, round, false);
        }
        let Some(schedule) = &mut self.schedule else { return false };
        let shown = self.shown.get(position).unwrap_or(&record[position]).tool_results();
        let gain = shown.filter(|result| schedule.clears(result)).map(result_bytes).sum();
        let old = schedule.add(round, gain);
        old.iter().for_each(|round| self.show(record, *round, true));
        !old.is_empty()
    }

    fn show(&mut self, record: &[Message], Round { position, first_number }: Round, is_old: bool) {
        let (message, mut numbers) = (&record[position], first_number..);
        let schedule = self.schedule.as_ref().filter(|_| is_old);
        let parts = message.parts().iter().map(|part| {
            let Part::ToolResult(result) = part else { return part.clone() };
            let place = format!("result {} of `{}`", numbers.next().unwrap_or(0), self.reader);
            let content = match schedule {
                Some(it) if it.clears(result) => vec![format!("{CLEARED}it is {place}]").into()],
                _ if self.is_long(result) => start_of(result, self.limit(result), &place),
                _ => return part.clone(),
            };
            let (call_id, name) = (result.call_id.clone(), result.name.clone());
            Part::ToolResult(ToolResult { call_id, name, content, is_error: result.is_error })
        });
        let shown = self.plain.get(position).unwrap_or(message).shown_as(parts);
        if shown != *message {
            self.shown.set(position, shown);
        }
    }
}

fn text_bytes(result: &ToolResult) -> usize {
    result.content.iter().filter_map(Part::as_text).map(str::len).sum()
}

/// The first `limit` bytes of a result's text with a notice, and all its images and files.
fn start_of(result: &ToolResult, limit: usize, place: &str) -> Vec<Part> {
    let (whole, mut before) = (text_bytes(result), 0);
    let shorten = |part: &Part| {
        let Part::Text(text) = part else { return Some(part.clone()) };
        let room = limit.checked_sub(before);
        let kept = &text[..text.floor_char_boundary(room?)];
        let shown = before + kept.len();
        before += text.len();
        let notice = || {
            format!(
                "\n{CUT}only the first {shown} of {whole} bytes are shown; the whole is {place}]"
            )
        };
        Some(Part::Text(if before > limit { kept.to_owned() + &notice() } else { kept.into() }))
    };
    result.content.iter().filter_map(shorten).collect()
}
