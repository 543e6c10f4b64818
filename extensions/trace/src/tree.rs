//! A trace as text for a terminal.

use std::fmt::{self, Write};

use amphi_core::{Finish, Usage};

use crate::{Attempt, Kind, Status, Step, Trace};

/// How many characters of an input or a result a short tree shows.
const PREVIEW: usize = 100;
const MOST_TRANSITIONS: usize = 12;
/// The labels of the notes that explain how a step ended.
const ALWAYS_SHOWN: [&str; 6] = ["retry", "refusal", "cancelled", "waits", "recipe", "evidence"];

const BOLD: &str = "1";
const DIM: &str = "2";
const RED: &str = "31";
const GREEN: &str = "32";
const YELLOW: &str = "33";
const CYAN: &str = "36";

/// Prints a [`Trace`]. Control characters in the run's content are shown as escapes.
#[derive(Clone, Copy, Debug)]
pub struct Tree<'a> {
    trace: &'a Trace,
    full: bool,
    color: bool,
}

impl Trace {
    /// The trace as a tree of text, with the start of each input and result.
    pub fn tree(&self) -> Tree<'_> {
        Tree { trace: self, full: false, color: false }
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.tree().fmt(f)
    }
}

impl fmt::Display for Tree<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Trace { run_id, attempts } = self.trace;
        writeln!(f, "{} {run_id}", self.paint(BOLD, "run"))?;
        for (number, attempt) in (1..).zip(attempts) {
            if attempts.len() > 1 {
                let title = format!("attempt {number} of {}", attempts.len());
                writeln!(f, "\n{}", self.paint(BOLD, title))?;
            }
            self.attempt(f, attempt)?;
        }
        let (status, usage) = (self.trace.status(), self.trace.usage());
        let calls = [count(usage.model_calls, "model call"), count(usage.tool_calls, "tool call")];
        writeln!(f, "\n{}: {}, {}", self.status(status), calls.join(", "), tokens(usage))?;
        if status == Status::Unfinished {
            writeln!(
                f,
                "The trace has no ending: the run is still going on, or its process died."
            )?;
        }
        Ok(())
    }
}

impl Tree<'_> {
    /// Shows inputs and results whole, and every note.
    pub fn full(self, full: bool) -> Self {
        Self { full, ..self }
    }

    /// Uses ANSI colours.
    pub fn color(self, color: bool) -> Self {
        Self { color, ..self }
    }

    fn attempt(&self, f: &mut fmt::Formatter<'_>, Attempt { steps, .. }: &Attempt) -> fmt::Result {
        let mut rails = Vec::new();
        for (index, (step, is_last)) in steps.iter().zip(last_children(steps)).enumerate() {
            let (branch, rail) = match (step.depth, is_last) {
                (0, _) => ("", ""),
                (_, true) => ("└─ ", "   "),
                (_, false) => ("├─ ", "│  "),
            };
            rails.truncate(step.depth);
            writeln!(f, "{}{}", self.paint(DIM, rails.concat() + branch), self.heading(step))?;
            rails.push(rail);
            let has_children = steps.get(index + 1).is_some_and(|next| next.depth > step.depth);
            self.details(f, &(rails.concat() + if has_children { "│ " } else { "  " }), step)?;
        }
        Ok(())
    }

    fn heading(&self, step: &Step) -> String {
        let name = self.paint(BOLD, one_line(&step.name));
        if step.kind == Kind::Moment {
            return format!("{} {name}", self.paint(YELLOW, "◆"));
        }
        let mut words = Vec::new();
        words.extend((!step.path.is_empty()).then(|| self.paint(DIM, &step.path)));
        words.push(self.paint(CYAN, step.kind.label()));
        words.extend((!step.name.is_empty()).then_some(name));

        let mut facts = vec![words.join(" ")];
        let time = match step {
            Step { replayed: true, .. } => "replayed".into(),
            Step { ran: false, .. } => "not run".into(),
            _ => duration(step.duration_ms),
        };
        facts.push(self.paint(DIM, time));
        facts.extend(step.usage.map(|usage| self.paint(DIM, tokens(usage))));
        facts.extend((step.status != Status::Done).then(|| self.status(step.status)));
        match step.finish {
            Some(Finish::Length) => facts.push(self.paint(RED, "cut off")),
            Some(Finish::Refusal) => facts.push(self.paint(RED, "refused")),
            _ => {}
        }
        facts.join("  ")
    }

    fn details(&self, f: &mut fmt::Formatter<'_>, rails: &str, step: &Step) -> fmt::Result {
        let mut field = |label: &str, color: &str, text: &str| {
            let mut lead = self.paint(color, format!("{}:", one_line(label)));
            let lines = match self.full {
                _ if text.is_empty() => Vec::new(),
                true => text.lines().map(harmless).collect(),
                false => vec![one_line(text)],
            };
            lines.into_iter().try_for_each(|line| {
                let lead = std::mem::replace(&mut lead, " ".repeat(label.len().min(PREVIEW) + 1));
                writeln!(f, "{}{lead} {line}", self.paint(DIM, rails))
            })
        };
        field("in", DIM, &step.input)?;
        for note in &step.notes {
            if self.full || ALWAYS_SHOWN.contains(&&*note.label) {
                field(&note.label, YELLOW, &note.text)?;
            }
        }
        field("out", DIM, &step.output)?;
        field("error", RED, step.error.as_ref().map_or("", |error| error.message()))?;
        if let Some(first) = step.transitions.first() {
            let shown = if self.full { usize::MAX } else { MOST_TRANSITIONS };
            let states =
                step.transitions.iter().take(shown).map(|moved| format!(" → {:?}", moved.to));
            let more = if step.transitions.len() > shown { " → …" } else { "" };
            let lead = self.paint(DIM, format!("{rails}states:"));
            writeln!(f, "{lead} {:?}{}{more}", first.from, states.collect::<String>())?;
        }
        Ok(())
    }

    fn status(&self, status: Status) -> String {
        let color = match status {
            Status::Done => GREEN,
            Status::Failed | Status::Denied => RED,
            _ => YELLOW,
        };
        self.paint(color, status.label())
    }

    fn paint(&self, code: &str, text: impl fmt::Display) -> String {
        if self.color { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_string() }
    }
}

/// For each step, whether it is the last one in its parent.
fn last_children(steps: &[Step]) -> Vec<bool> {
    let (mut is_last, mut seen_at_depth) = (vec![false; steps.len()], Vec::new());
    for (step, is_last) in steps.iter().zip(&mut is_last).rev() {
        seen_at_depth.resize(step.depth + 1, false);
        *is_last = !std::mem::replace(&mut seen_at_depth[step.depth], true);
    }
    is_last
}

fn one_line(text: &str) -> String {
    let (start, cut) = match text.char_indices().nth(PREVIEW) {
        Some((end, _)) => (&text[..end], "…"),
        None => (text, ""),
    };
    harmless(&start.split_whitespace().collect::<Vec<_>>().join(" ")) + cut
}

/// Escapes what could steer a terminal, or reorder the line around it.
fn harmless(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if (c.is_control() && c != '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            let _ = write!(safe, "{}", c.escape_default());
        } else {
            safe.push(c);
        }
    }
    safe
}

fn duration(ms: u64) -> String {
    match ms {
        0 => "<1 ms".into(),
        1..1000 => format!("{ms} ms"),
        1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => format!("{} min {} s", ms / 60_000, ms / 1000 % 60),
    }
}

fn tokens(usage @ Usage { input, output, cache_read, .. }: Usage) -> String {
    let cached = if cache_read > 0 { format!(" ({cache_read} cached)") } else { String::new() };
    let cost = usage.cost().map(|dollars| format!(", ${dollars:.4}")).unwrap_or_default();
    format!("{} in{cached}, {output} out{cost}", count(input, "token"))
}

fn count(number: u64, thing: &str) -> String {
    format!("{number} {thing}{}", if number == 1 { "" } else { "s" })
}
