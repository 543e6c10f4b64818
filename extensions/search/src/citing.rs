//! Passages as a model is shown them, and the citations of them that its reply earns.
//!
//! They are read back from the request, so that it works the same in a later run of the session
//! and after a resume, and so that what a hook took out of a result is not cited.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use amphi_core::ranking::terms;
use amphi_core::{Citation, Message, Request, Role, RunContext};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::document::Passage;
use crate::rules::start_of;
use crate::sentences::{Sentence, sentences};

/// The run's note of the last number that a passage got.
const LAST_NUMBER: &str = "amphi.passages";
/// A model made up any higher number.
const MOST_MARKED: u64 = 1_000_000;
const MOST_SUPPORTED_BYTES: usize = 4000;
const MOST_CITATIONS: usize = 200;
/// How many of the newest passages a sentence without a mark is compared with.
const MOST_COMPARED: usize = 100;

/// One line of a result. As JSON, no document's text can pass for another passage.
#[derive(Serialize, Deserialize)]
struct Shown {
    number: u64,
    source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    text: String,
}

/// Makes the run's last number at least `floor`, takes `count` more, and gives the first of them.
fn take_numbers(cx: &RunContext, floor: u64, count: usize) -> u64 {
    #[derive(Default)]
    struct Turn(Mutex<()>);
    let turn = cx.shared_data::<Turn>();
    let _turn = lock(&turn.0);
    let last = cx.note(LAST_NUMBER).as_u64().unwrap_or(0).max(floor);
    cx.set_note(LAST_NUMBER, last.saturating_add(count as u64));
    last.saturating_add(1)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A tool's result. Each passage gets a number that no other in the conversation has.
pub fn show(cx: &RunContext, passages: Vec<Passage>) -> serde_json::Result<String> {
    let first = take_numbers(cx, 0, passages.len());
    let line = |(passage, place): (Passage, u64)| {
        let (number, source) = (first.saturating_add(place), passage.source());
        serde_json::to_string(&Shown {
            number,
            source,
            url: passage.document.url,
            text: passage.text,
        })
    };
    Ok(passages.into_iter().zip(0..).map(line).collect::<Result<Vec<_>, _>>()?.join("\n"))
}

/// What one agent's model was shown, by all its search tools.
#[derive(Default)]
pub struct Seen(Mutex<Shelf>);

#[derive(Default)]
struct Shelf {
    passages: BTreeMap<u64, Shown>,
    question: String,
}

impl Seen {
    pub fn read(&self, cx: &RunContext, tool: &str, request: &Request) {
        let shelf = &mut *lock(&self.0);
        for result in request.messages.iter().flat_map(Message::tool_results) {
            if result.name == tool && !result.is_error {
                let text = result.text();
                let shown =
                    text.lines().filter_map(|line| serde_json::from_str::<Shown>(line).ok());
                shelf.passages.extend(shown.map(|passage| (passage.number, passage)));
            }
        }
        // A result may have been cleared, and its number must not come to mean another passage.
        let citing = request.messages.iter().filter(|it| it.citations().next().is_some());
        let marks = |reply: &Message| {
            sentences(&reply.text()).into_iter().flat_map(|it| it.numbers).collect::<Vec<_>>()
        };
        let marked = citing.flat_map(marks).filter(|&number| number <= MOST_MARKED).max();
        if let Some(last) = shelf.passages.keys().next_back().copied().max(marked) {
            take_numbers(cx, last, 0);
            let question =
                request.messages.iter().rfind(|it| it.role() == Role::User && !it.is_internal());
            shelf.question =
                question.map(|it| start_of(&it.text(), 4000).into()).unwrap_or_default();
        }
    }

    /// By the numbers that the reply gives, or by its words if it gives none.
    pub fn citations(&self, reply: &str) -> Vec<Citation> {
        let shelf = &*lock(&self.0);
        if shelf.passages.is_empty() {
            return Vec::new();
        }
        let typed =
            serde_json::from_str(reply).ok().filter(|it: &Value| it.is_object() || it.is_array());
        let texts = typed.as_ref().map_or(vec![reply], strings);
        let sentences: Vec<_> = texts.into_iter().flat_map(sentences).collect();
        let mut pairs: Vec<_> =
            sentences.iter().flat_map(|it| shelf.marked(it)).take(MOST_CITATIONS).collect();
        if pairs.is_empty() {
            pairs = shelf.echoed(&sentences);
        }
        let cite = |(words, passage): (&str, &Shown)| Citation {
            supports: start_of(words, MOST_SUPPORTED_BYTES).into(),
            url: passage.url.clone(),
            title: Some(passage.source.clone()),
            cited_text: Some(passage.text.clone()),
        };
        pairs.into_iter().map(cite).collect()
    }
}

impl Shelf {
    fn marked<'a>(&'a self, sentence: &'a Sentence) -> impl Iterator<Item = (&'a str, &'a Shown)> {
        sentence
            .numbers
            .iter()
            .filter_map(|number| Some((sentence.words, self.passages.get(number)?)))
    }

    /// A sentence rests on the passage that has the most of its terms, if that has three in five,
    /// every figure, and something that the question did not say.
    fn echoed<'a>(&'a self, sentences: &[Sentence<'a>]) -> Vec<(&'a str, &'a Shown)> {
        let set = |text: &str| terms(text).into_iter().collect::<HashSet<_>>();
        let (asked, newest) =
            (set(&self.question), self.passages.values().rev().take(MOST_COMPARED));
        let passages: Vec<_> =
            newest.map(|it| (it, set(&format!("{}\n{}", it.source, it.text)))).collect();
        let source = |sentence: &Sentence<'a>| {
            let said = set(sentence.words);
            let support = |has: &HashSet<String>| {
                let shared = said.intersection(has).count();
                let is_figure = |term: &String| term.starts_with(|c: char| c.is_ascii_digit());
                let holds = shared >= 2
                    && 5 * shared >= 3 * said.len()
                    && !said.difference(has).any(is_figure)
                    && said.intersection(has).any(|term| !asked.contains(term));
                holds.then_some(shared)
            };
            // The last of equals is the one that a search ranked first.
            let scored =
                passages.iter().filter_map(|(passage, has)| Some((support(has)?, *passage)));
            scored.max_by_key(|(shared, _)| *shared).map(|(_, passage)| (sentence.words, passage))
        };
        sentences.iter().filter_map(source).take(MOST_CITATIONS).collect()
    }
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(fields) => fields.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
