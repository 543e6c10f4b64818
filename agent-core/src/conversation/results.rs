//! What requests carry in place of results that are too long, or old.

use std::borrow::Cow;

use super::clearing::{Round, Schedule};
use super::offer::defers;
use super::setup::Setup;
use crate::steps::{CLEARED, CUT, READER, Readable, Tool, ToolSet, reader_tool};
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
        self.0.get(position)?.as_ref()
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
        if from >= self.0.len() {
            return record[from..].into();
        }
        (from..record.len()).map(|at| self.get(at).unwrap_or(&record[at]).clone()).collect()
    }
}

/// A conversation's limit on results. It costs no more than that until one is long, or clearing is on.
#[derive(Default)]
pub(super) struct Room {
    most_bytes: usize,
    /// All of the run's.
    tools: Option<ToolSet>,
    results: Option<Box<Results>>,
}

impl Room {
    pub fn configure(&mut self, Setup { config, model, tools, .. }: &Setup, record: &[Message]) {
        (self.most_bytes, self.tools) =
            (config.max_result_bytes, unless_bare(Some(tools)).cloned());
        let is_needed = config.clearing.is_some()
            || self.results.is_some()
            || record.iter().any(|message| self.exceeds(message));
        let Some(tools) = unless_bare(is_needed.then_some(tools)) else { return };
        let schedule = config.clearing.as_ref().map(|clearing| {
            let limit = config.compaction.as_ref().map(|compaction| compaction.limit(model));
            let tokens = limit.or(model.context_window()).unwrap_or(u64::MAX) / 2;
            let bytes = usize::try_from(tokens).unwrap_or(usize::MAX);
            Schedule::new(clearing, bytes.saturating_mul(BYTES_PER_TOKEN))
        });
        let plain = self.results.take().map(|earlier| earlier.plain).unwrap_or_default();
        self.results =
            Some(Box::new(Results { schedule, plain, ..Results::new(self.most_bytes, tools) }));
    }

    /// The most text of one result that the record gets.
    pub fn most_kept(&self) -> usize {
        unless_bare(Some(MOST_KEPT_BYTES)).unwrap_or(0).max(self.most_bytes)
    }

    fn exceeds(&self, message: &Message) -> bool {
        message.tool_results().any(|result| text_bytes(result) > self.most_bytes)
    }

    /// Gets ready for a message of results that is about to join `record`.
    pub fn expect(&mut self, message: &Message, record: &[Message]) {
        if let Some(tools) = unless_bare(self.tools.as_ref())
            && self.results.is_none()
            && self.exceeds(message)
        {
            self.results.insert(Box::new(Results::new(self.most_bytes, tools))).admit_all(record);
        }
    }

    pub fn results(&self) -> Option<&Results> {
        unless_bare(self.results.as_deref())
    }

    pub fn results_mut(&mut self) -> Option<&mut Results> {
        unless_bare(self.results.as_deref_mut())
    }
}

pub(super) struct Results {
    most_bytes: usize,
    /// The name of the tool that reads them.
    reader: String,
    has_search: bool,
    schedule: Option<Schedule>,
    /// How many have been [admitted](Self::admit).
    count: usize,
    /// What requests carry.
    pub shown: Overlay,
    /// This run's long results, plainly cut. A journal knows them so, whatever is shown of them,
    /// and so no resume depends on a notice's words or on clearing.
    pub plain: Overlay,
}

impl Results {
    fn new(most_bytes: usize, tools: &ToolSet) -> Self {
        let mut reader = READER.to_owned();
        while tools.get(&reader).is_some() {
            reader.push('_');
        }
        let (schedule, count, shown, plain) = Default::default();
        Self { most_bytes, reader, has_search: defers(tools), schedule, count, shown, plain }
    }

    /// The tool that reads what requests lack of `record`, but for the results of `withheld` calls.
    pub fn reader(&self, record: &[Message], withheld: &[String]) -> Tool {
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
        reader_tool(&self.reader, readable, self.most_bytes)
    }

    /// Whether requests lack anything.
    pub fn has_reader(&self) -> bool {
        !self.shown.0.is_empty()
    }

    fn limit(&self, result: &ToolResult) -> usize {
        let is_own =
            result.name == self.reader || (self.has_search && result.name == ToolSpec::SEARCH);
        self.most_bytes.saturating_add(if is_own { OWN_EXTRA_BYTES } else { 0 })
    }

    fn is_long(&self, result: &ToolResult) -> bool {
        text_bytes(result) > self.limit(result)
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
