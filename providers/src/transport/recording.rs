//! Recordings: a header line, then one line of JSON for each exchange. They hold bodies alone,
//! so no URL and no header.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use amphi_core::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use similar::algorithms::{Capture, Replace, myers};
use similar::group_diff_ops;
use similar::udiff::UnifiedHunkHeader;

use super::secrets::Secrets;
use crate::encode::history::is_made_up;
use crate::error::misconfigured;

const MARK: &str = "amphi_recording";
const VERSION: u64 = 1;
const MOST_DIFF_LINES: usize = 60;
const CONTEXT_LINES: usize = 3;
const MOST_LINE_BYTES: usize = 160;

/// An exchange while it happens.
#[derive(Default)]
pub(super) struct Tape {
    pub request: Vec<u8>,
    pub status: u16,
    pub content_type: String,
    pub reply: Vec<u8>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Exchange {
    model: String,
    request: Value,
    pub status: u16,
    pub content_type: String,
    pub reply: String,
}

/// A request without what differs from one run to the next.
fn comparable(request: &[u8]) -> Result<Value> {
    fn settle(value: &mut Value) {
        match value {
            Value::String(id) if is_made_up(id) => *id = "call_without_id".into(),
            // A checkout may have changed the line ends of a prompt or a fixture.
            Value::String(text) if text.contains('\r') => *text = text.replace("\r\n", "\n"),
            Value::Array(items) => items.iter_mut().for_each(settle),
            Value::Object(fields) => fields.values_mut().for_each(settle),
            _ => {}
        }
    }
    let mut request: Value = serde_json::from_slice(request)?;
    settle(&mut request);
    Ok(request)
}

pub(crate) struct Recorder(PathBuf);

impl Recorder {
    pub fn new(path: &Path) -> Result<Self> {
        let mut start = Vec::new();
        // A file that cannot be read is reported when it is written.
        let _ = File::open(path).and_then(|file| file.take(64).read_to_end(&mut start));
        if !start.is_empty() && !String::from_utf8_lossy(&start).contains(MARK) {
            let why = format!("{} is not a recording, and will not be overwritten", path.display());
            return Err(misconfigured(why));
        }
        Ok(Self(std::path::absolute(path)?))
    }

    pub(super) fn add(&self, model: &str, tape: &Tape, secrets: &Secrets) -> Result<()> {
        let redacted = |bytes| secrets.redact(&String::from_utf8_lossy(bytes));
        let exchange = Exchange {
            model: model.to_owned(),
            request: comparable(redacted(&tape.request).as_bytes())?,
            status: tape.status,
            content_type: tape.content_type.clone(),
            reply: redacted(&tape.reply),
        };
        let written = self.append(&(serde_json::to_string(&exchange)? + "\n"));
        written
            .map_err(|why| misconfigured(format!("cannot record to {}: {why}", self.0.display())))
    }

    /// The process's first exchange replaces the file; later ones, of any model, are added.
    fn append(&self, line: &str) -> std::io::Result<()> {
        static BEGUN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
        let mut begun = BEGUN.lock().unwrap_or_else(PoisonError::into_inner);
        if !begun.contains(&self.0) || !self.0.exists() {
            self.0.parent().map(fs::create_dir_all).transpose()?;
            fs::write(&self.0, format!("{}\n", json!({MARK: VERSION})))?;
            begun.insert(self.0.clone());
        }
        File::options().append(true).open(&self.0)?.write_all(line.as_bytes())
    }
}

/// Finds replies by their request, so the order of concurrent runs does not matter.
pub(crate) struct Player {
    source: String,
    /// The replies to each request, and how often it has been asked.
    exchanges: HashMap<String, (Vec<Exchange>, AtomicUsize)>,
}

impl Player {
    pub fn open(path: &Path) -> Result<Self> {
        let source = format!("the recording {}", path.display());
        let text = fs::read_to_string(path);
        Self::new(
            &text.map_err(|why| misconfigured(format!("cannot read {source}: {why}")))?,
            source,
        )
    }

    pub fn new(text: &str, source: String) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
        let header = values.next().and_then(Result::ok).unwrap_or_default();
        match header[MARK].as_u64() {
            Some(VERSION) => {}
            Some(other) => {
                let why = format!(
                    "{source} has format version {other}, and this release reads {VERSION}"
                );
                return Err(misconfigured(why));
            }
            None => return Err(misconfigured(format!("{source} does not start with `{MARK}`"))),
        }
        let mut exchanges = HashMap::<_, (Vec<_>, AtomicUsize)>::new();
        for value in values {
            let mut exchange: Exchange = value
                .and_then(serde_json::from_value)
                .map_err(|why| misconfigured(format!("{source} is damaged: {why}")))?;
            let request = outline(&exchange.model, exchange.request.take());
            exchanges.entry(request).or_default().0.push(exchange);
        }
        Ok(Self { source, exchanges })
    }

    /// A request that was recorded several times gets its replies in turn.
    pub(super) fn answer(&self, model: &str, request: &[u8]) -> Result<&Exchange> {
        let asked = outline(model, comparable(request)?);
        if let Some((replies, count)) = self.exchanges.get(&asked) {
            return Ok(&replies[count.fetch_add(1, Relaxed) % replies.len()]);
        }
        let Some(nearest) =
            self.exchanges.keys().min_by_key(|known| (distance(known, &asked), *known))
        else {
            return Err(misconfigured(format!("{} is empty", self.source)));
        };
        let diff = unified_diff(nearest, &asked);
        let shown: Vec<_> = diff.lines().take(MOST_DIFF_LINES).collect();
        Err(misconfigured(format!(
            "this request is not in {}; if the change is meant, record it again. It differs from \
             the nearest one:\n{}",
            self.source,
            shown.join("\n")
        )))
    }
}

/// A request as lines to compare, which break inside long strings too.
fn outline(model: &str, mut request: Value) -> String {
    request.sort_all_objects();
    let mut lines = format!("{model}\n");
    for mut line in format!("{request:#}").lines().flat_map(|line| line.split_inclusive("\\n")) {
        while !line.is_empty() {
            let piece;
            (piece, line) = line.split_at(line.floor_char_boundary(MOST_LINE_BYTES));
            lines.extend([piece, "\n"]);
        }
    }
    lines
}

/// `TextDiff` does this too, but puts all of its algorithms into every program: 800 kB.
fn unified_diff(recorded: &str, requested: &str) -> String {
    let [old, new] = [recorded, requested].map(|text| text.lines().collect::<Vec<_>>());
    let mut edits = Replace::new(Capture::new());
    let Ok(()) = myers::diff(&mut edits, &old, 0..old.len(), &new, 0..new.len());
    let mut diff = "--- recorded\n+++ requested\n".to_owned();
    for hunk in group_diff_ops(edits.into_inner().into_ops(), CONTEXT_LINES) {
        diff += &format!("{}\n", UnifiedHunkHeader::new(&hunk));
        for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
            diff += &format!("{}{}\n", change.tag(), change.value());
        }
    }
    diff
}

/// How many lines are in one text and not in the other.
fn distance(first: &str, second: &str) -> usize {
    let mut surplus = HashMap::<_, isize>::new();
    first.lines().for_each(|line| *surplus.entry(line).or_default() += 1);
    second.lines().for_each(|line| *surplus.entry(line).or_default() -= 1);
    surplus.values().map(|count| count.unsigned_abs()).sum()
}
