//! Many traces' pages, with one copy of the viewer.

use std::collections::BTreeMap;

use amphi_core::RunId;
use amphi_trace::Trace;
use serde::Serialize;

/// A run's page is `head`, its own part and `tail`.
#[derive(Default, Serialize)]
pub(super) struct Traces {
    head: String,
    tail: String,
    runs: BTreeMap<RunId, String>,
}

impl Traces {
    /// Finds what all the pages share by comparing them, and so knows nothing of the viewer. Each is
    /// made twice, so that they need not be in memory together.
    pub fn of(traces: &[&Trace]) -> Self {
        let Some(first) = traces.first().map(|trace| trace.to_html()) else {
            return Self::default();
        };
        let (mut head, mut tail) = (&*first, &*first);
        let mut shortest = first.len();
        for page in traces.iter().map(|trace| trace.to_html()) {
            if !page.starts_with(head) {
                head = &head[..shared(head.chars(), page.chars())];
            }
            if !page.ends_with(tail) {
                tail = &tail[tail.len() - shared(tail.chars().rev(), page.chars().rev())..];
            }
            shortest = shortest.min(page.len());
        }
        let overlap = (head.len() + tail.len()).saturating_sub(shortest);
        let tail = &tail[tail.ceil_char_boundary(overlap)..];
        let own = |trace: &&Trace| {
            let page = trace.to_html();
            (trace.run_id, page[head.len()..page.len() - tail.len()].to_owned())
        };
        Self {
            head: head.to_owned(),
            tail: tail.to_owned(),
            runs: traces.iter().map(own).collect(),
        }
    }
}

/// How many bytes come before the first difference.
fn shared(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
    one.zip(other).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
}
