//! Finding a request in a recording, and showing how it differs if it is not there.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use amphi_core::Result;
use serde_json::Value;
use similar::algorithms::{Capture, Replace, myers};
use similar::group_diff_ops;
use similar::udiff::UnifiedHunkHeader;

use super::recording::{Exchange, MARK, VERSION};
use super::recording_v1::gist;
use crate::error::misconfigured;

const MOST_DIFF_LINES: usize = 60;
const CONTEXT_LINES: usize = 3;
const MOST_LINE_BYTES: usize = 160;

/// Finds replies by their request, so the order of concurrent runs does not matter.
pub(crate) struct Player {
    source: String,
    /// Whether requests are known by their bodies.
    pub(super) is_v1: bool,
    /// The replies to each request, and how often it has been asked.
    exchanges: HashMap<String, (Vec<Exchange>, AtomicUsize)>,
    /// In format 1, the first request of each gist.
    by_gist: HashMap<String, String>,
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
        let is_v1 = match header[MARK].as_u64() {
            Some(version @ 1..=VERSION) => version == 1,
            Some(other) => {
                let why = format!(
                    "{source} has format version {other}, and this release reads up to {VERSION}"
                );
                return Err(misconfigured(why));
            }
            None => return Err(misconfigured(format!("{source} does not start with `{MARK}`"))),
        };
        let (mut exchanges, mut by_gist) = (HashMap::<_, (Vec<_>, _)>::new(), HashMap::new());
        for value in values {
            let mut exchange: Exchange = value
                .and_then(serde_json::from_value)
                .map_err(|why| misconfigured(format!("{source} is damaged: {why}")))?;
            let (model, request) = (&exchange.model, exchange.request.take());
            let gist = is_v1.then(|| outline(model, gist(model, request.clone())));
            let request = outline(model, request);
            if let Some(gist) = gist {
                by_gist.entry(gist).or_insert_with(|| request.clone());
            }
            exchanges.entry(request).or_default().0.push(exchange);
        }
        Ok(Self { source, is_v1, exchanges, by_gist })
    }

    /// A request that was recorded several times gets its replies in turn.
    pub(super) fn answer(&self, model: &str, request: Value) -> Result<&Exchange> {
        let asked = outline(model, request.clone());
        let respelled = || self.by_gist.get(&outline(model, gist(model, request)));
        let found = self.exchanges.get(&asked).or_else(|| self.exchanges.get(respelled()?));
        if let Some((replies, count)) = found {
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
